"""The tables by which the desk finds payments. The service fills them from the log as it starts."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_table(
        "appearances",
        sa.Column("block", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("key", sa.BigInteger, primary_key=True),
        sa.Column("seq", sa.BigInteger, primary_key=True),
        sqlite_with_rowid=False,
    )
    sequence = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "payments",
        sa.Column("seq", sequence, primary_key=True, autoincrement=False),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("amount", sa.Double),
        sa.Column("decision", sa.Text),
        sa.Column("fraud", sa.Boolean),
        sa.Column("known_at", sa.BigInteger),
        sa.Column("former", sa.Boolean),
        sa.Column("former_at", sa.BigInteger),
    )
    filtered = ["time", "seq", "amount", "decision", "fraud", "known_at", "former", "former_at"]
    op.create_index("payments_by_time", "payments", filtered)
    partial = {"payments_held": "decision <> 'approve'", "payments_known": "fraud IS NOT NULL"}
    for name, condition in partial.items():
        where = sa.text(condition)
        op.create_index(name, "payments", filtered, sqlite_where=where, postgresql_where=where)
    op.create_table(
        "rule_hits",
        sa.Column("rule", sa.Text, primary_key=True),
        sa.Column("time", sa.BigInteger, primary_key=True),
        sa.Column("seq", sa.BigInteger, primary_key=True, index=True),
        sqlite_with_rowid=False,
    )
