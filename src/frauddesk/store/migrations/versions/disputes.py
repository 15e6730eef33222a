"""Disputes of any reason, early fraud warnings, and what else results are counted from."""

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
    op.add_column("payments", sa.Column("decided_by", sa.Text))
    drawn = sa.text("let_through_chance IS NOT NULL")
    op.create_index(
        "decisions_in_draw", "decisions", ["seq"], sqlite_where=drawn, postgresql_where=drawn
    )
