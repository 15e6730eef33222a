"""Recent stored traffic, with only what is needed to decide on it again.

The serving model's scores and inputs are stored with its decisions, and are reused. Only loaded
history and other models' decisions are scored, and only features that the model lacks are computed.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import sqlalchemy as sa

from frauddesk.arrays import Bools, Floats, Ints, Labels
from frauddesk.bundle.bundle import Bundle, layout_of
from frauddesk.config.durations import DAY, SECOND
from frauddesk.data.outcomes import UNKNOWN
from frauddesk.data.transactions import Transactions
from frauddesk.engine.reasons import FAILED_CHALLENGES
from frauddesk.errors import InputError
from frauddesk.features import Feature, compute
from frauddesk.models.calibration import Scores
from frauddesk.models.inputs import Inputs
from frauddesk.policy.policy import Policy
from frauddesk.store import tables
from frauddesk.store.log import OUTCOME, TRANSACTION, Log
from frauddesk.store.sql import read_frame
from frauddesk.store.traffic import StoredTraffic, read_decisions, read_past, with_labels

_ENTRY, _MADE = tables.log.c, tables.decisions.c
_FLOAT = 4  # bytes in a stored input


@dataclass(frozen=True)
class RecentTraffic:
    """The transactions to decide on again. All but `transactions` has a value for each of the
    `rows`."""

    transactions: Transactions  # in order of time, with the past that features need
    rows: Ints  # in order of arrival
    counted: Bools  # the others only use up the capacity of the first day
    scores: Scores
    inputs: Inputs  # the features that rules read
    ruled: pl.Series  # the stored reasons, as JSON, of those that a list or a rule hit
    label: Labels  # as known now
    matured: Bools
    stopped: Bools  # as by a decline, so that silence about it means nothing
    passed: Bools  # a challenge
    stands_for: Floats  # itself and, if it passed a challenge, some that did not

    @property
    def failures(self) -> Ints:
        """How many failed challenges each row's payer had when it was decided."""
        count = self.ruled.str.extract(rf'"feature":"{FAILED_CHALLENGES}"[^}}]*"text":"\D*(\d+)')
        return count.cast(pl.Int64).fill_null(0).to_numpy()

    def hit_by(self, feature: str) -> Bools:
        """The rows whose stored reasons name a rule or a list."""
        name = pl.DataFrame({"feature": [feature]}).to_struct().struct.json_encode()[0]
        found = self.ruled.str.contains(name.removesuffix("}"), literal=True)
        return found.fill_null(False).to_numpy()


def read_recent(
    log: Log, bundle: Bundle, policies: Collection[Policy], since: int, now: int
) -> RecentTraffic:
    """The transactions after `since`, for `bundle`'s model under any of some policies."""
    as_of, start = now + SECOND - 1, since - DAY
    known = bundle.features | {n: f for one in policies for n, f in one.features.items()}
    ruled_on = {name: known[name] for one in policies for name in one.rules.reads("feature")}
    ruled_on |= {
        name: f for one in policies if one.guarding for name, f in one.guarding.features.items()
    }
    explores = any(policy.reserved for policy in policies)
    wanted: dict[str, Feature] = {**(bundle.features if explores else {}), **ruled_on}
    places = [place for place, name in enumerate(bundle.features) if name in wanted]
    stored = _stored(log, bundle.id, start, as_of, places)
    unscored = stored["score"].is_null().to_numpy()

    missing = {name: one for name, one in wanted.items() if name not in bundle.features}
    if unscored.any():
        missing = {**bundle.features, **missing}
    columns = {name for one in policies for own in one.conditions for name in own.reads("column")}
    traffic = _read(log, bundle, missing.values(), columns, stored, start, as_of)
    transactions = traffic.transactions
    # An erasure may have taken some between the two reads.
    position = pl.DataFrame({"seq": transactions.row}).with_row_index("row")
    stored = stored.join(position, on="seq").sort("seq")
    rows, unscored = stored["row"].cast(pl.Int64).to_numpy(), stored["score"].is_null().to_numpy()

    computed = Inputs(np.zeros((len(transactions), 0), np.float32), layout_of({}))
    if missing:
        values = compute(list(missing.values()), transactions, traffic.for_features)
        computed = Inputs(values, layout_of(missing))
    score: Floats = stored["score"].to_numpy(writable=True)
    if unscored.any():
        score[unscored] = bundle.scorer.score(computed.rows(rows[unscored]))
    # Rules read it a column at a time.
    inputs = Inputs(np.empty((len(rows), len(wanted)), np.float32, order="F"), layout_of(wanted))
    if names := [name for name in wanted if name in missing]:
        inputs.x[:, inputs.positions(names)] = computed.columns(names).x[rows]
    if places and not unscored.all():
        span = pl.Array(pl.Float32, places[-1] - places[0] + 1)
        served = stored["inputs"].drop_nulls().bin.reinterpret(dtype=span).to_numpy()
        for place in places:
            (column,) = inputs.positions([bundle.layout.names[place]])
            inputs.x[~unscored, column] = served[:, place - places[0]]
    unusualness = bundle.scorer.unusualness(inputs) if explores else None

    outcomes, weight = traffic.outcomes, traffic.outcomes.log.weight
    label = outcomes.known_before(as_of + 1)
    if not _hears_of_fraud(log):
        silent = np.ones(len(label), bool)
        silent[outcomes.log.position] = False
        label[silent] = UNKNOWN
    return RecentTraffic(
        transactions=transactions,
        rows=rows,
        counted=transactions.time[rows] > since,
        scores=Scores.of(score, bundle.calibrator, unusualness),
        inputs=inputs,
        ruled=stored["ruled"],
        label=label[rows],
        matured=rows < outcomes.count_matured(as_of + 1),
        stopped=outcomes.log.unknowable[rows],
        passed=traffic.decisions["challenge"].eq_missing("passed").to_numpy()[rows],
        stands_for=np.where(traffic.challenged, 1.0 if weight is None else weight, 1.0)[rows],
    )


def _stored(log: Log, model: str, start: int, end: int, places: list[int]) -> pl.DataFrame:
    """What was stored with each transaction's decision. The score and inputs are this model's."""
    own = _MADE.model == model
    wanted = [
        _ENTRY.seq,
        sa.case((own, _MADE.score)).label("score"),
        _MADE.shadow,
        sa.case((_MADE.reasons.contains('"feature":"rule:'), _MADE.reasons)).label("ruled"),
    ]
    if places:
        first, count = places[0] * _FLOAT + 1, (places[-1] - places[0] + 1) * _FLOAT
        span = sa.func.substr(_MADE.features, first, count, type_=sa.LargeBinary)
        wanted.append(sa.case((own, span)).label("inputs"))
    query = sa.select(*wanted).outerjoin_from(tables.log, tables.decisions, _MADE.seq == _ENTRY.seq)
    recent = _ENTRY.kind == TRANSACTION, _ENTRY.time.between(start, end), _ENTRY.seq + 0 <= log.head
    return read_frame(log.connection, query.where(*recent))


def _read(
    log: Log,
    bundle: Bundle,
    features: Collection[Feature],
    columns: set[str],
    stored: pl.DataFrame,
    start: int,
    as_of: int,
) -> StoredTraffic:
    columns = columns.union(*(one.columns for one in features))
    start -= max((one.length for one in features), default=0)
    further = bundle.label_delay if any(one.reads_outcomes for one in features) else None
    transactions, reported = read_past(log, bundle.reading, columns, start, as_of + 1, further or 0)
    if reported is None:
        raise InputError("The recent transactions have just been deleted. Try again.")
    # Most decisions are plain approvals, of which there is no more to read.
    notable = (_MADE.decision != "approve") | _MADE.let_through_chance.is_not(None)
    notable |= _MADE.challenge.is_not(None)
    decisions = read_decisions(log, transactions, notable).drop("shadow")
    decisions = decisions.join(stored["seq", "shadow"], "seq", "left", maintain_order="left")
    approved = pl.when(pl.col("shadow").is_not_null()).then(pl.lit("approve"))
    decisions = decisions.with_columns(pl.col("decision").fill_null(approved))
    reported = replace(reported, delay=bundle.label_delay)
    traffic = with_labels(log, transactions, reported, decisions, as_of, up_to_now=True)
    return traffic.weighed(bundle.policy.costs)


def _hears_of_fraud(log: Log) -> bool:
    """Where no outcome was ever reported, silence says nothing."""
    return log.connection.scalar(sa.select(sa.exists().where(_ENTRY.kind == OUTCOME))) or False
