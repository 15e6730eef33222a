"""Alerts on on-chain transactions."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("cases", sa.Column("chain_status", sa.Text))
    op.add_column("cases", sa.Column("urgency", sa.Integer, nullable=False, server_default="0"))
    op.drop_index("cases_by_risk", "cases")
    op.create_index("cases_by_risk", "cases", ["closed_at", "urgency", "at_risk"])
    op.create_table(
        "chain_alerts",
        sa.Column("case_id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("tx", sa.Text, nullable=False, unique=True),
        sa.Column("request", sa.Text, index=True),
        sa.Column("sender", sa.Text, nullable=False, index=True),
        sa.Column("nonce", sa.BigInteger),
        sa.Column("kinds", sa.Text, nullable=False),
        sa.Column("parties", sa.Text, nullable=False),
        sa.Column("simulated", sa.Boolean, nullable=False),
        sa.Column("status", sa.Text, nullable=False, index=True),
        sa.Column("block_number", sa.BigInteger, index=True),
        sa.Column("block_hash", sa.Text, index=True),
        sa.Column("failed", sa.Boolean, nullable=False),
        sa.Column("changed_at", sa.BigInteger, nullable=False),
        sa.Column("checked_at", sa.BigInteger),
        sa.Column("check_at", sa.BigInteger, index=True),
        sa.Column("verdict", sa.Text),
        sa.Column("analyst", sa.Text),
        sa.Column("judged_at", sa.BigInteger),
        sa.Column("revision", sa.Integer, nullable=False),
    )
    op.create_table(
        "chain_evidence",
        sa.Column("case_id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("result", sa.Text, nullable=False),
        sa.Column("calls", sa.Text, nullable=False),
        sa.Column("movements", sa.Text, nullable=False),
    )
    op.create_table(
        "chain_blocks",
        sa.Column("hash", sa.Text, primary_key=True),
        sa.Column("number", sa.BigInteger, nullable=False, index=True),
        sa.Column("orphaned", sa.Boolean, nullable=False),
    )
