"""Challengers, and declines that were let through."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

Sequence = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("decisions", sa.Column("let_through_chance", sa.Double))
    op.create_table(
        "let_through_days",
        sa.Column("day", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("staked", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "challenger_decisions",
        sa.Column("seq", Sequence, primary_key=True, autoincrement=False),
        sa.Column("decision", sa.Text, nullable=False),
        sa.Column("probability", sa.Double),
        sa.Column("score", sa.Double, nullable=False),
        sa.Column("explored", sa.Boolean, nullable=False),
        sa.Column("day", sa.BigInteger, nullable=False),
    )
