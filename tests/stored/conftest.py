from serving_kit import new_database, postgres, secrets_set  # noqa: F401
