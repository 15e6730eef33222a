"""The replicas that serve, and the lease that says which of them does the chores."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "replicas",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("backend", sa.Integer, nullable=False),
        sa.Column("writer", sa.Integer),
        sa.Column("seen_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("ready_for", sa.Text),
    )
    op.create_table(
        "leases",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("holder", sa.Text, nullable=False),
        sa.Column("ends_at", sa.DateTime(timezone=True), nullable=False),
    )
