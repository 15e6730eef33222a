"""The transactions to check, with what the model made of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from frauddesk.arrays import Bools, Floats, Ints, Labels
from frauddesk.bundle.bundle import Bundle, layout_of
from frauddesk.bundle.reference import DailyTotals, Performance
from frauddesk.config.durations import DAY
from frauddesk.data.outcomes import FRAUD, UNDATED, UNKNOWN, Outcomes
from frauddesk.data.transactions import Transactions
from frauddesk.engine.decide import assess, decide
from frauddesk.features import compute
from frauddesk.models.calibration import Scores
from frauddesk.models.inputs import Inputs
from frauddesk.monitoring import signals
from frauddesk.monitoring.attacks import find_attacks
from frauddesk.policy.actions import APPROVE, CHALLENGE, DECISIONS, DECLINE
from frauddesk.policy.policy import Policy
from frauddesk.policy.rows import PolicyRows

_SOME_REPORTED = 0.2  # of the frauds among declines, if nobody acted on the declines


@dataclass(frozen=True)
class OutcomeMatches:
    """Of the recent outcomes, how many found their transaction."""

    matched: int
    unmatched: int
    since: int | None
    certain: bool  # that their transactions should be in the data


@dataclass(frozen=True)
class MonitoredTraffic:
    """The transactions to check, with their history and outcomes."""

    transactions: Transactions  # with their history
    rows: Ints  # those under watch
    outcomes: Outcomes | None  # None if no source of outcomes covers those rows
    for_features: Outcomes | None
    as_of: int
    matching: OutcomeMatches | None = None
    live: bool = False  # from the service, which goes on, so that a problem can be over
    stored: pl.DataFrame | None = None  # what the service did with each of `rows`, by any model
    # The policies that this model decided them under, by version.
    policies: Mapping[int, Policy] = field(default_factory=dict)
    silence: int = 0  # since the service last decided a transaction, by the wall clock


class MonitorRun:
    """The transactions to check, with what the model made of them.

    Each array has a value per row under watch. Rows that another model decided are replayed,
    and those of attacks are left out.
    """

    def __init__(
        self, bundle: Bundle, observed: MonitoredTraffic, tested: Performance | None
    ) -> None:
        self.bundle, self.reference = bundle, bundle.reference
        self.expected = tested or (self.reference.performance if self.reference else None)
        transactions, position = observed.transactions, observed.rows
        inputs = bundle.inputs(transactions, observed.for_features).rows(position)
        asked = PolicyRows.of(transactions, position)
        assessed = decide(bundle, inputs, asked)
        self.attacks = find_attacks(bundle, transactions, position, assessed.hits)
        calm = np.ones(len(position), bool)
        for attack in self.attacks:
            calm &= ~np.isin(position, attack.rows)
        if calm.any() and not calm.all():
            position, inputs = position[calm], inputs.rows(np.flatnonzero(calm))
            kept = None if observed.stored is None else observed.stored.filter(calm)
            observed = replace(observed, rows=position, stored=kept)
            asked = PolicyRows.of(transactions, position)
            assessed = decide(bundle, inputs, asked)

        self.observed = observed
        self.rows = signals.MonitoredRows(transactions, bundle.reading, position, inputs)
        self.time = transactions.time[position]
        self.calendar = DailyTotals(transactions.clock.day(self.time))
        self.amount = None if transactions.amount is None else transactions.amount[position]
        self.score, self.probability = assessed.score, assessed.probability
        decision, explored = assessed.decision, assessed.explored
        self.own = own = np.zeros(len(position), bool)  # which rows this model decided live
        if (stored := observed.stored) is not None:
            self.own = own = (stored["model"] == bundle.id).to_numpy()
            self.score = np.where(own, stored["score"].to_numpy(), self.score)
            explored = np.where(own, stored["explored"].to_numpy(), explored)
            if self.probability is not None:
                self.probability = np.where(own, stored["probability"].to_numpy(), self.probability)
            made = stored["decision"].cast(pl.Enum(DECISIONS)).to_physical().to_numpy()
            let_through = stored["let_through_chance"].fill_null(0).to_numpy() > 0
            decision = np.where(own, np.where(let_through, DECLINE, made), decision)
        # As in the reference, a review that was kept for unusual rows is no alert.
        self.decision: Labels = np.where(explored, APPROVE, decision).astype(np.int8)
        scores = Scores(self.score, self.probability)
        # Whether a review was wanted, with or without a place, and the places that each day had.
        self.wants_review = bundle.policy.propose(scores, asked, assessed.ruling).review
        self.capacity = np.array([bundle.policy.capacity_on(day) for day in self.calendar.days])
        if stored is not None:
            self._as_it_stood(inputs, np.where(own, stored["policy"].fill_null(0).to_numpy(), 0))

    def _as_it_stood(self, inputs: Inputs, version: Ints) -> None:
        """Go by the policy that each row was decided under. A later rule asked for nothing then."""
        observed, now = self.observed, self.bundle
        earlier = {number: one for number, one in observed.policies.items() if one != now.policy}
        read = {name: one for policy in earlier.values() for name, one in policy.features.items()}
        if more := {name: one for name, one in read.items() if name not in now.all_features}:
            values = compute(list(more.values()), observed.transactions, observed.for_features)
            layout = layout_of(now.all_features | more)
            inputs = Inputs(np.hstack([inputs.x, values[observed.rows]]), layout)
        last = np.zeros(len(self.calendar.days), np.int64)
        np.maximum.at(last, self.calendar.place, version)
        for number, policy in earlier.items():
            if not len(some := np.flatnonzero(version == number)):
                continue
            rows, own = PolicyRows.of(observed.transactions, observed.rows[some]), inputs.rows(some)
            probability = None if self.probability is None else self.probability[some]
            hits = policy.rules.hits(rows, own, probability)
            assessed = assess(policy, Scores(self.score[some], probability), hits, own, rows, {})
            self.wants_review[some] = assessed.proposal.review
            days = self.calendar.days[last == number]
            self.capacity[last == number] = [policy.capacity_on(day) for day in days]

    @cached_property
    def whole_days(self) -> Bools:
        """For each day, whether all its hours are in. A night alone is unlike a day."""
        hours = self.reference.hours if self.reference else np.arange(1, 25) / 24
        return signals.whole_days(self.observed.transactions.clock.local(self.time), list(hours))

    @cached_property
    def _day_starts(self) -> Ints:
        first: Ints = self.calendar.place.searchsorted(np.arange(len(self.calendar.days)))
        return self.time[first]

    def coverage(self, length: int) -> Floats:
        """For each day, how much of a look-back the data held at its first transaction."""
        return signals.coverage(self.observed.transactions.time, self._day_starts, length)

    @cached_property
    def warm_days(self) -> Bools:
        """For each day, whether the model could look as far back as it could in the reference."""
        features, reference = self.bundle.features, self.reference
        even = dict.fromkeys(features, 1 / max(len(features), 1))
        importance, age = (reference.importance, reference.age) if reference else (even, 28 * DAY)
        time = self.observed.transactions.time
        return signals.is_warm(time, self._day_starts, features, importance, age)

    @cached_property
    def fitted_on(self) -> Bools:
        """The replayed rows that the model may have learnt from, which would flatter it."""
        if self.observed.stored is None or self.reference is None:
            return np.zeros(len(self.time), bool)
        # The reference leaves out the last day of the fit, unless that was whole.
        return ~self.own & (self.time < self.reference.end + DAY)

    @property
    def testable(self) -> Bools:
        """The rows whose outcomes are a fair test of the model."""
        testable: Bools = self.warm_days[self.calendar.place] & ~self.fitted_on
        return testable

    @property
    def lacks_outcomes(self) -> bool:
        """The model reads known frauds and was given none, so it alerts less than it should."""
        return self.bundle.reads_outcomes and self.observed.outcomes is None

    @cached_property
    def known(self) -> Labels:
        """Each row's label as it stands now."""
        outcomes, position = self.observed.outcomes, self.observed.rows
        if outcomes is None:
            return np.full(len(position), UNKNOWN, np.int8)
        labels = outcomes.known_before(self.observed.as_of + 1)[position]
        labels[self._declined_in_silence(outcomes, labels)] = UNKNOWN
        return labels

    @cached_property
    def weight(self) -> Floats:
        weight = self.observed.outcomes.log.weight if self.observed.outcomes else None
        return np.ones(len(self.time)) if weight is None else weight[self.observed.rows]

    @cached_property
    def matured(self) -> Bools:
        return self.observed.as_of - self.time >= (self.bundle.label_delay or 0)

    @cached_property
    def reported_by_now(self) -> Floats:
        """The share of a row's chance of being reported that has passed."""
        delays = np.array(self.reference.delays if self.reference else ())
        outcomes = self.observed.outcomes
        if not len(delays) or not outcomes or _is_undated(outcomes):
            return self.matured.astype(float)
        return delays.searchsorted(self.observed.as_of - self.time, side="right") / len(delays)

    @cached_property
    def acted_on(self) -> bool:
        """Whether the decisions changed which outcomes can be seen, and how soon."""
        if (stored := self.observed.stored) is not None:
            return not stored["shadow"].all() or stored["verdict"].is_not_null().any()
        return self._declines_were_enforced

    @cached_property
    def _stopped(self) -> Bools:
        """A file has no results of challenges, so any of them may not have been paid."""
        return np.isin(self.decision, (DECLINE, CHALLENGE))

    @cached_property
    def _declines_were_enforced(self) -> bool:
        """A file does not say. But most declines are fraud, so if hardly any was reported, they
        were never paid."""
        outcomes, declined = self.observed.outcomes, self._stopped
        if outcomes is None or self.probability is None:
            return False
        labels = outcomes.known_before(self.observed.as_of + 1)[self.observed.rows]
        due = self.probability[declined] @ self.reported_by_now[declined]
        return bool((labels[declined] == FRAUD).sum() < _SOME_REPORTED * due)

    def _declined_in_silence(self, outcomes: Outcomes, labels: Labels) -> Bools:
        if self.observed.live or not self._declines_were_enforced:
            return np.zeros(len(labels), bool)
        silent = ~np.isin(self.observed.rows, outcomes.log.position)
        declined: Bools = self._stopped & silent
        return declined


def _is_undated(outcomes: Outcomes) -> bool:
    dates = outcomes.log.known_at[outcomes.log.fraud]
    return bool(len(dates) and (dates == UNDATED).mean() > 0.5)
