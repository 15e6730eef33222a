"""What came of each challenge, and the policy's memory of those that were not passed."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.add_column("decisions", sa.Column("challenge", sa.Text))
    op.add_column("decisions", sa.Column("challenge_at", sa.BigInteger))
    op.create_table(
        "failed_challenges",
        sa.Column("payer", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("payment", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("time", sa.BigInteger, nullable=False, index=True),
    )
    heard = sa.text("challenge IS NOT NULL")
    op.create_index(
        "decisions_challenged", "decisions", ["seq"], sqlite_where=heard, postgresql_where=heard
    )
