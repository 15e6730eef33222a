from serving_kit import (  # noqa: F401
    db,
    new_database,
    postgres,
    receiver,
    secrets_set,
    sqlite_db,
    start_server,
    world,
)
