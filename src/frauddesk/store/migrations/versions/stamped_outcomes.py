"""Which waiting outcomes came with no date, and so count for every later arrival."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("unmatched", sa.Column("stamped", sa.Boolean))
