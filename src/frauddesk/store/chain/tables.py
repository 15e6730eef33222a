"""The tables of on-chain alerts. None of this enters the log, so no model ever learns from it."""

from sqlalchemy import BigInteger, Boolean, Column, Integer, Table, Text

from frauddesk.store.tables import metadata

# Each has a case of its own.
chain_alerts = Table(
    "chain_alerts",
    metadata,
    Column("case_id", BigInteger, primary_key=True, autoincrement=False),
    Column("tx", Text, nullable=False, unique=True),
    Column("request", Text, index=True),  # a digest of what was sent to be simulated
    Column("sender", Text, nullable=False, index=True),
    Column("nonce", BigInteger),  # known only if it was simulated
    Column("kinds", Text, nullable=False),  # with spaces between
    Column("parties", Text, nullable=False),  # the addresses that search finds it by, likewise
    Column("simulated", Boolean, nullable=False),
    Column("status", Text, nullable=False, index=True),
    Column("block_number", BigInteger, index=True),  # once withdrawn, of the block that it was in
    Column("block_hash", Text, index=True),
    Column("failed", Boolean, nullable=False),  # in that block it did not do what the alert says
    Column("changed_at", BigInteger, nullable=False),
    Column("checked_at", BigInteger),  # when the node last answered about it
    Column("check_at", BigInteger, index=True),  # null if it needs no more asking
    Column("verdict", Text),
    Column("analyst", Text),
    Column("judged_at", BigInteger),
    Column("revision", Integer, nullable=False),  # counts what the caller has been told
)

# JSON, which may be long: see `chain.dossier`.
chain_evidence = Table(
    "chain_evidence",
    metadata,
    Column("case_id", BigInteger, primary_key=True, autoincrement=False),
    Column("result", Text, nullable=False),
    Column("calls", Text, nullable=False),
    Column("movements", Text, nullable=False),
)

# The recent blocks that the caller has reported, where no node is asked.
chain_blocks = Table(
    "chain_blocks",
    metadata,
    Column("hash", Text, primary_key=True),
    Column("number", BigInteger, nullable=False, index=True),
    Column("orphaned", Boolean, nullable=False),
)
