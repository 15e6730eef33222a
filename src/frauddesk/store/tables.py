"""The tables. Times are microseconds since 1970, and no column holds a card number."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

metadata = MetaData()

# SQLite makes a primary key the row's own address only if it is spelled INTEGER.
Sequence = BigInteger().with_variant(Integer(), "sqlite")

# All that live state is built from, in the order in which it happened. See `store.log`.
log = Table(
    "log",
    metadata,
    Column("seq", Sequence, primary_key=True, autoincrement=False),
    Column("kind", Text, nullable=False),
    Column("id", Text, nullable=False),
    Column("time", BigInteger),
    Column("amount", Double),
    Column("body", Text, nullable=False),  # JSON
    Column("recorded_at", BigInteger, nullable=False),  # by the wall clock
    Index("log_by_id", "id"),
    Index("log_by_time", "kind", "time"),
)

decisions = Table(
    "decisions",
    metadata,
    Column("seq", Sequence, primary_key=True, autoincrement=False),  # of its transaction
    Column("model", Text, nullable=False),
    Column("decision", Text, nullable=False),
    Column("probability", Double),
    Column("score", Double, nullable=False),
    Column("reasons", Text, nullable=False),  # JSON
    Column("features", LargeBinary, nullable=False),  # little-endian float32, in the model's order
    Column("explored", Boolean, nullable=False),
    Column("partial_history", Boolean, nullable=False),
    Column("shadow", Boolean, nullable=False),
    Column("decided_at", BigInteger, nullable=False),  # by the wall clock
    Column("let_through_chance", Double),  # of a would-be decline; null for any other
    Column("policy", Integer),  # its version; null from a release that had none
    Column("challenge", Text),  # its result, as the caller last reported it
    Column("challenge_at", BigInteger),  # by the wall clock
)

# What the challenger would have decided. See `store.challengers`.
challenger_decisions = Table(
    "challenger_decisions",
    metadata,
    Column("seq", Sequence, primary_key=True, autoincrement=False),  # of its transaction
    Column("decision", Text, nullable=False),
    Column("probability", Double),
    Column("score", Double, nullable=False),
    Column("explored", Boolean, nullable=False),
    Column("day", BigInteger, nullable=False),
)

let_through_days = Table(
    "let_through_days",
    metadata,
    Column("day", BigInteger, primary_key=True, autoincrement=False),
    Column("staked", BigInteger, nullable=False),  # in hundredths
)

review_days = Table(
    "review_days",
    metadata,
    Column("day", BigInteger, primary_key=True, autoincrement=False),
    Column("pool", Text, primary_key=True),
    Column("taken", Integer, nullable=False),
)

# See `store.declines`. A row of these three goes with the transaction that wrote it.
remembered_declines = Table(
    "remembered_declines",
    metadata,
    Column("device", BigInteger, primary_key=True, autoincrement=False),  # and customer, hashed
    Column("time", BigInteger, nullable=False, index=True),
    Column("until", BigInteger, nullable=False),
)

guarded_customers = Table(
    "guarded_customers",
    metadata,
    Column(
        "customer", BigInteger, primary_key=True, autoincrement=False
    ),  # a returning one, hashed
    Column("time", BigInteger, nullable=False, index=True),  # of the latest hit
)

failed_challenges = Table(
    "failed_challenges",
    metadata,
    Column("payer", BigInteger, primary_key=True, autoincrement=False),  # hashed
    Column("payment", BigInteger, primary_key=True, autoincrement=False),  # its id, hashed
    Column("time", BigInteger, nullable=False, index=True),
)

# Other systems' ids for our transactions.
aliases = Table(
    "aliases",
    metadata,
    Column("alias", Text, primary_key=True),
    Column("id", Text, nullable=False, index=True),
)

# Outcomes move from here to the log when their transaction, or an alias for it, arrives.
unmatched = Table(
    "unmatched",
    metadata,
    Column("id", Text, nullable=False, index=True),
    Column("fraud", Boolean, nullable=False),
    Column("known_at", BigInteger),
    Column("source", Text, nullable=False),
    Column("stamped", Boolean),  # it came live with no date
)

# See `store.disputes`.
disputes = Table(
    "disputes",
    metadata,
    Column("id", Text, primary_key=True),  # of its transaction
    Column("kind", Text, primary_key=True),
    Column("reference", Text, primary_key=True),
    Column("fraud", Boolean, nullable=False),
    Column("reason", Text),
    Column("opened_at", BigInteger),
    Column("source", Text, nullable=False),
    Column("result", Text),
    Column("result_at", BigInteger),
)

# See `store.processor_events`.
processor_events = Table(
    "processor_events",
    metadata,
    Column("key", Text, primary_key=True),
    Column("processor", Text, nullable=False),
    Column("type", Text, nullable=False),
    Column("attempt", Text, index=True),
    Column("reference", Text, index=True),
    Column("intent", Text, index=True),
    Column("status", Text),
    Column("challenge", Text),
    Column("received_at", BigInteger, nullable=False),  # by the wall clock
    Column("seq", BigInteger, index=True),  # of its transaction; null while it waits
)

models = Table(
    "models",
    metadata,
    Column("id", Text, primary_key=True),
    Column("bundle", Text, nullable=False),  # JSON
    Column("format", Integer, nullable=False),
)

# See `store.policies`.
policies = Table(
    "policies",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("cause", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("at", BigInteger, nullable=False),  # by the wall clock
    Column("note", Text, nullable=False),
    Column("model", Text, nullable=False),  # that served then
    Column("restores", Integer),  # the version that a revert went back to
    Column("content", Text, nullable=False),  # JSON
)

api_keys = Table(
    "api_keys",
    metadata,
    Column("name", Text, primary_key=True),
    Column("digest", Text, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("revoked_at", BigInteger),
)

facts = Table(
    "facts",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)
