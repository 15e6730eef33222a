"""The events that came by the processors' webhooks."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.create_table(
        "processor_events",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("processor", sa.Text, nullable=False),
        sa.Column("type", sa.Text, nullable=False),
        sa.Column("attempt", sa.Text, index=True),
        sa.Column("reference", sa.Text, index=True),
        sa.Column("intent", sa.Text, index=True),
        sa.Column("status", sa.Text),
        sa.Column("challenge", sa.Text),
        sa.Column("received_at", sa.BigInteger, nullable=False),
        sa.Column("seq", sa.BigInteger, index=True),
    )
