from desk_kit import desk, sqlite_desk  # noqa: F401
from serving_kit import db, new_database, postgres, secrets_set, sqlite_db, world  # noqa: F401
