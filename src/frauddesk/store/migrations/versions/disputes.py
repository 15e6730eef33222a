"""Disputes of any reason, and early fraud warnings."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.create_table(
        "disputes",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("reference", sa.Text, primary_key=True),
        sa.Column("fraud", sa.Boolean, nullable=False),
        sa.Column("reason", sa.Text),
        sa.Column("opened_at", sa.BigInteger),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("result", sa.Text),
        sa.Column("result_at", sa.BigInteger),
    )
