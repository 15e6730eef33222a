"""The review desk's tables. Times go by the wall clock, apart from `known_at` and `until`.

`customer` and `key` columns hold the keyed hashes of `store.entities`.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    text,
)

from frauddesk.store.tables import Sequence, decisions, metadata

_OPEN, _WAITING = text("closed_at IS NULL"), text("action IS NULL")
_REPORTED = text("reported IS NOT NULL")
NOT_APPROVED, _HAS_OUTCOME = text("decision <> 'approve'"), text("fraud IS NOT NULL")

# From `due_at` to `verdict`, a case sums up its waiting alerts or, once closed, all of them.
cases = Table(
    "cases",
    metadata,
    Column("id", Sequence, primary_key=True),
    Column("customer", BigInteger, nullable=False, index=True),
    Column("label", Text, nullable=False),
    Column("opened_at", BigInteger, nullable=False),
    Column("closed_at", BigInteger),
    Column("due_at", BigInteger, nullable=False),
    Column("alerts", Integer, nullable=False),
    Column("amount", Double),
    Column("at_risk", Double, nullable=False),
    Column("reason", Text, nullable=False),
    Column("verdict", Text),
    Column("revision", Integer, nullable=False),  # counts the times that verdicts were given
    Column("claimed_by", Text, index=True),
    Column("claimed_until", BigInteger),
    Column("chain_status", Text),  # null for payments; see `store.chain.alerts`
    Column("urgency", Integer, nullable=False, server_default="0"),  # above 0 only on a chain
    Index("one_open_case", "customer", unique=True, sqlite_where=_OPEN, postgresql_where=_OPEN),
    Index("cases_by_risk", "closed_at", "urgency", "at_risk"),
    sqlite_autoincrement=True,  # the record must not give an erased case's number to another
)

alerts = Table(
    "alerts",
    metadata,
    Column("seq", Sequence, primary_key=True, autoincrement=False),  # of its transaction
    Column("id", Text, nullable=False),
    Column("case_id", BigInteger, nullable=False, index=True),
    Column("opened_at", BigInteger, nullable=False, index=True),
    Column("due_at", BigInteger, nullable=False),
    Column("amount", Double),
    Column("probability", Double),
    Column("at_risk", Double, nullable=False),
    Column("reason", Text, nullable=False),
    Column("fallback", Text, nullable=False),  # the cheaper of approve and decline
    Column("action", Text),  # what the caller should do; null while the alert waits
    Column("stopped", Boolean),  # whether the first action was to decline
    Column("expired", Boolean),  # whether the deadline took that action
    Column("verdict", Text),
    Column("analyst", Text),
    Column("judged_at", BigInteger, index=True),
    Column("revision", Integer, nullable=False),  # counts what the caller has been told
    Column("reported", Boolean),  # whether the latest outcome from outside the desk is fraud
    Column("fraud", Boolean),  # what stands, of those outcomes and the verdict
    Index("alerts_waiting", "due_at", sqlite_where=_WAITING, postgresql_where=_WAITING),
    Index("alerts_reported", "judged_at", sqlite_where=_REPORTED, postgresql_where=_REPORTED),
)

notes = Table(
    "notes",
    metadata,
    Column("id", Sequence, primary_key=True),
    Column("case_id", BigInteger, nullable=False, index=True),
    Column("at", BigInteger, nullable=False),
    Column("author", Text, nullable=False),
    Column("verdict", Text),
    Column("text", Text, nullable=False),
)

# Whose each transaction is. `block` is a stretch of the log: leading with it keeps a commit's
# writes within a few pages, where an index on the customer alone would scatter them.
sightings = Table(
    "sightings",
    metadata,
    Column("block", Integer, primary_key=True, autoincrement=False),
    Column("customer", BigInteger, primary_key=True),
    Column("seq", BigInteger, primary_key=True),
    sqlite_with_rowid=False,
)

# Like `sightings`, for every other entity. See `store.indexing` for this and the next two.
appearances = Table(
    "appearances",
    metadata,
    Column("block", Integer, primary_key=True, autoincrement=False),
    Column("key", BigInteger, primary_key=True),
    Column("seq", BigInteger, primary_key=True),
    sqlite_with_rowid=False,
)

# What transactions are filtered by. Each index has it all, so no filter reads anything wider.
_FILTERED = ("time", "seq", "amount", "decision", "fraud", "known_at", "former", "former_at")
payments = Table(
    "payments",
    metadata,
    Column("seq", Sequence, primary_key=True, autoincrement=False),
    Column("time", BigInteger, nullable=False),  # of the event
    Column("amount", Double),
    Column("decision", Text),  # null for loaded history
    Column("fraud", Boolean),  # what its reports and its verdict come to
    Column("known_at", BigInteger),  # null if that was known as it was given
    Column("former", Boolean),  # what stands until then
    Column("former_at", BigInteger),  # and from when
    Column("decided_by", Text),  # a rule, a guard or a list; null for the model
    Index("payments_by_time", *_FILTERED),
    Index("payments_held", *_FILTERED, sqlite_where=NOT_APPROVED, postgresql_where=NOT_APPROVED),
    Index("payments_known", *_FILTERED, sqlite_where=_HAS_OUTCOME, postgresql_where=_HAS_OUTCOME),
)

# For results. `payments` may have these as plain approvals.
_IN_DRAW, _TRIED = text("let_through_chance IS NOT NULL"), text("challenge IS NOT NULL")
Index("decisions_challenged", decisions.c.seq, sqlite_where=_TRIED, postgresql_where=_TRIED)
Index("decisions_in_draw", decisions.c.seq, sqlite_where=_IN_DRAW, postgresql_where=_IN_DRAW)

rule_hits = Table(
    "rule_hits",
    metadata,
    Column("rule", Text, primary_key=True),
    Column("time", BigInteger, primary_key=True),  # of the event
    Column("seq", BigInteger, primary_key=True, index=True),
    sqlite_with_rowid=False,
)

# The entities of each transaction that stands as a fraud.
fraud_links = Table(
    "fraud_links",
    metadata,
    Column("key", BigInteger, primary_key=True, autoincrement=False),
    Column("seq", BigInteger, primary_key=True, index=True),
    Column("customer", BigInteger, nullable=False),
    Column("known_at", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

list_entries = Table(
    "list_entries",
    metadata,
    Column("id", Sequence, primary_key=True),
    Column("action", Text, nullable=False),
    Column("entity", Text, nullable=False),  # JSON
    Column("key", BigInteger, nullable=False, unique=True),
    Column("label", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("added_at", BigInteger, nullable=False),
    Column("expires_at", BigInteger),
    sqlite_autoincrement=True,
)

# Webhook messages that the caller has not yet accepted. On a chain, `seq` is minus the case.
deliveries = Table(
    "deliveries",
    metadata,
    Column("id", Text, primary_key=True),
    Column("seq", BigInteger, nullable=False, index=True),
    Column("body", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("next_at", BigInteger, nullable=False, index=True),
    Column("problem", Text),
)

# Those of an alert's ids that pass for card numbers by chance, encrypted under the card key.
sealed_ids = Table(
    "sealed_ids",
    metadata,
    Column("seq", BigInteger, primary_key=True, autoincrement=False),  # of its transaction
    Column("stand_in", Text, primary_key=True),
    Column("sealed", LargeBinary, nullable=False),
)

# Chargeback files between their preview and its confirmation.
uploads = Table(
    "uploads",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("reports", Text, nullable=False),  # JSON
    Column("expires_at", BigInteger, nullable=False),
)

# See `review.pages.submissions`.
submissions = Table(
    "submissions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("answer", LargeBinary),  # sealed; null while the form is being worked on
    Column("expires_at", BigInteger, nullable=False),
)

users = Table(
    "users",
    metadata,
    Column("name", Text, primary_key=True),
    Column("role", Text, nullable=False),
    Column("password_hash", Text, nullable=False),
    Column("active", Boolean, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("signed_in_at", BigInteger),
)

sessions = Table(
    "sessions",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("csrf", Text, nullable=False),
    Column("started_at", BigInteger, nullable=False),
    Column("seen_at", BigInteger, nullable=False),
)

sign_in_attempts = Table(
    "sign_in_attempts",
    metadata,
    Column("name_digest", Text, nullable=False),
    Column("address", Text, nullable=False),
    Column("at", BigInteger, nullable=False, index=True),
)

# Triggers keep this append-only: see `store.audit`.
audit = Table(
    "audit",
    metadata,
    Column("id", Sequence, primary_key=True),
    Column("at", BigInteger, nullable=False, index=True),
    Column("actor", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("case_id", BigInteger, index=True),
    Column("key", BigInteger, index=True),  # of the entity, in a line about a list
    Column("detail", Text, nullable=False),
    Index("audit_by_actor", "actor", "id"),
    sqlite_autoincrement=True,
)

# Keeps a file of history from bringing back a customer who was erased.
erased = Table(
    "erased",
    metadata,
    Column("customer", BigInteger, primary_key=True, autoincrement=False),
    Column("until", BigInteger, nullable=False),
)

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

# JSON, which may be long: see `chain.screening record`.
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
