"""Challengers, and declines that were let through."""

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    pass
