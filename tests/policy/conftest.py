from attack_kit import shop  # noqa: F401
from serving_kit import db, new_database, postgres, secrets_set, sqlite_db  # noqa: F401
