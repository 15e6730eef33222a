"""Results of monitoring."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "health_checks",
        sa.Column("checked_at", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("headline", sa.Text, nullable=False),
        sa.Column("unmatched", sa.Integer, nullable=False),
        sa.Column("summary", sa.Text, nullable=False),
    )
