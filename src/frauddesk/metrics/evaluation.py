"""A bundle's decisions on the test period, and the matured labels that figures may count."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from frauddesk.arrays import Bools, Floats, Ints, Labels
from frauddesk.audit import Audit
from frauddesk.bundle.bundle import FitRecord
from frauddesk.config import Settings
from frauddesk.config.policy import RuleSetting
from frauddesk.data.dataset import Dataset
from frauddesk.data.outcomes import FRAUD, LEGITIMATE, UNKNOWN
from frauddesk.features.source import Key
from frauddesk.metrics.bootstrap import FEWEST_CLUSTERS, Bootstrap, Clusters, choose_clusters
from frauddesk.models.calibration import Scores
from frauddesk.models.scorer import Reason
from frauddesk.policy.actions import Prices
from frauddesk.policy.memory import Marks
from frauddesk.policy.policy import Policy
from frauddesk.policy.rows import PolicyRows
from frauddesk.policy.week import weekday_of

_FEW_LEGITIMATE = 30


@dataclass(frozen=True)
class TrainingCounts:
    """What figures need to know of the rows before the test period, where those are not held.

    The trial's data set then holds the test rows, and of the earlier ones only the frauds.
    """

    first: int  # the time of the first transaction
    rows_before: dict[int, int]  # at each of `counted_moments`, up to the end of the test period
    new: dict[Key, Bools]  # for each test row, whether its entity had no recent transaction


@dataclass(frozen=True)
class RuleEffect:
    """One rule on the test rows, beside the model and the other rules in force."""

    setting: RuleSetting
    in_force: bool
    unmeasurable: bool
    hits: Bools
    decision_with: Labels
    decision_without: Labels


@dataclass(frozen=True)
class CurrentPolicy:
    """The team's present policy on the test rows."""

    source: str  # in words
    decision: Labels  # within the tested policy's capacity
    unlimited: Labels  # with every review that it asks for
    blocked: Bools  # declined for real, and so without an outcome


@dataclass(frozen=True)
class Staffing:
    """The same scores, decided for a team of another size."""

    analysts: int  # more than were tested, or fewer if negative
    capacity: int
    review_threshold: float
    decision: Labels


@dataclass(frozen=True)
class Coefficient:
    """One term of the logistic baseline."""

    feature: str
    step: str  # one standard deviation in the feature's own units, or the case that is flagged
    value: float  # log-odds per standard deviation
    whole: float | None  # for a yes-or-no term, the log-odds from no to yes


@dataclass(frozen=True)
class RefitPeriod:
    """The time from one refit to the next."""

    start: int
    rows: slice  # among the test rows
    fitted_at: int  # of the model that served
    fit: FitRecord
    review_threshold: float
    verdict: str | None  # on the challenger of the stretch before, where one must win in shadow
    problem: str | None  # why the refit at its start failed


@dataclass(frozen=True)
class RefitReplay:
    """The test period under a schedule of refits."""

    stretches: tuple[RefitPeriod, ...]
    decision: Labels  # for each test row
    risk: Floats  # its probability, or else its score


@dataclass(frozen=True)
class TestedPeriod:
    """One of several periods in a row, with what was fitted before it."""

    start: int
    rows: slice  # among the test rows
    fit: FitRecord
    policy: Policy
    audit: Audit


@dataclass(frozen=True)
class PolicyInputs:
    """A tested policy and all that it was told, so that a period can be decided again."""

    policy: Policy
    scores: Scores
    rows: PolicyRows
    ruling: Labels  # as the first step gave it
    marks: Marks | None


@dataclass(frozen=True)
class PeriodDecisions:
    """What a bundle, and each alternative to it, decided in the test period.

    Each array has a value per test row, matured or not.
    """

    settings: Settings
    dataset: Dataset
    audit: Audit
    fit: FitRecord
    test: slice  # of the transactions, from the cutoff to the end of the data
    score: Floats
    probability: Floats | None  # None for an anomaly score
    decision: Labels
    explored: Bools  # reviewed for being unusual, although the model called it safe
    # What the same policy decides without the anomaly share; None if there is no such share.
    decision_without_exploring: Labels | None
    capacity: int
    review_threshold: (
        float  # the expected saving, or the anomaly score, above which a row is reviewed
    )
    threshold: float | None  # the probability from which declining was cheapest before the test
    rivals: dict[str, Floats]  # scores of "LightGBM" and "Logistic regression", where fitted
    unusualness: dict[str, Floats]  # each detector's score, and the "blend"
    importance: dict[str, float]  # mean absolute contribution per feature, largest first
    labels: dict[str, str]  # feature name to a short description in words
    reasons: Callable[[Ints], list[list[Reason]]]  # for positions among the test rows
    rules: tuple[RuleEffect, ...] = ()
    # With only the rules that can't be measured; None if no other is in force.
    decision_without_rules: Labels | None = None
    today: CurrentPolicy | None = None
    columns: tuple[str, ...] = ()  # the user's that the model reads, the most important first
    unavailable: Bools | None = None  # a main feature that most rows have is missing
    crowded_out: Bools | None = None  # the policy wanted a review, but the day was full
    staffing: tuple[Staffing, ...] = ()
    coefficients: tuple[Coefficient, ...] = ()  # of the logistic baseline
    look_ahead: dict[str, Floats] = field(default_factory=dict)  # scores made the wrong way
    census: TrainingCounts | None = None  # where the data set lacks the rows before the test period
    let_through_chance: Floats | None = None  # where the bundle lets declines through
    decision_without_draw: Labels | None = None
    decision_without_limit: Labels | None = None  # on the model's declines, if there is one
    challengeable: Bools | None = None  # whether or not challenges are turned on
    challenges_toggled: Labels | None = None  # the decisions with them turned the other way
    refits: RefitReplay | None = None
    periods: tuple[TestedPeriod, ...] = ()  # where several are pooled
    policy_inputs: tuple[PolicyInputs, ...] = ()  # of each period


@dataclass(frozen=True)
class Matured:
    """The test rows that are old enough to have an outcome, by what is known of them."""

    frauds: int
    legitimate: int
    unknown: int

    @classmethod
    def of(cls, dataset: Dataset, test: slice) -> Self:
        if dataset.outcomes is None:
            return cls(0, 0, 0)
        end = dataset.timeline.end
        old = slice(test.start, min(test.stop, dataset.outcomes.count_matured(end)))
        label = dataset.outcomes.matured_before(end)[old]
        return cls(*(int((label == kind).sum()) for kind in (FRAUD, LEGITIMATE, UNKNOWN)))

    @property
    def lacks_legitimate(self) -> bool:
        """Whether the labels pick out frauds and little else, so that no alert could be wrong."""
        few = self.legitimate < min(max(self.frauds, _FEW_LEGITIMATE), self.unknown)
        return self.frauds > 0 and (few or 10 * self.legitimate < self.frauds)


def counted_labels(decided: PeriodDecisions) -> Labels:
    """Each test row's label, or UNKNOWN where no figure counts the row."""
    dataset = decided.dataset
    if dataset.outcomes is None or Matured.of(dataset, decided.test).lacks_legitimate:
        return np.full(len(decided.score), UNKNOWN, np.int8)
    return dataset.outcomes.matured_before(dataset.timeline.end)[decided.test]


@dataclass(frozen=True)
class Evaluation:
    """A test period's decisions, with the matured labels that figures may count."""

    decided: PeriodDecisions
    # A value per test row:
    label: Labels
    day: Ints  # review day, counted from the first of the test period
    amount: Floats | None
    # A value per counted row, of which there are none without labels:
    counted: Ints  # position among the test rows
    fraud: Bools
    prices: Prices
    clusters: Clusters
    bootstrap: Bootstrap

    @classmethod
    def of(cls, decided: PeriodDecisions) -> Self:
        dataset, transactions = decided.dataset, decided.dataset.transactions
        label = counted_labels(decided)
        day = transactions.clock.day(transactions.time[decided.test])
        amount = None if transactions.amount is None else transactions.amount[decided.test]
        counted = np.flatnonzero(label != UNKNOWN)
        fraud = label[counted] == FRAUD
        prices = Prices.of(
            None if amount is None else amount[counted], len(counted), decided.settings.costs
        )
        clusters = choose_clusters(dataset, counted + decided.test.start, fraud)
        bootstrap = Bootstrap.of(clusters, fraud, decided.settings.seed)
        return cls(
            decided, label, day - day.min(), amount, counted, fraud, prices, clusters, bootstrap
        )

    @property
    def weekdays(self) -> Ints:
        """The day of the week of each review day."""
        transactions = self.decided.dataset.transactions
        first = transactions.clock.day(transactions.time[self.decided.test]).min()
        return weekday_of(np.arange(first, first + self.days, dtype=np.int64))

    @property
    def days(self) -> int:
        """Review days in the whole test period, quiet ones included."""
        return int(self.day.max()) + 1

    @property
    def period(self) -> str:
        """The `days` in words, for figures that are given per day."""
        transactions = self.decided.dataset.transactions
        clock, ends = transactions.clock, transactions.time[self.decided.test][[0, -1]]
        first, last = (clock.show(end) if clock.counts else clock.show(end)[:10] for end in ends)
        span = f"from {'time ' if clock.counts else ''}{first} to {last}"
        return f"the {self.days:,} days {span}" if self.days > 1 else f"the one day {span}"

    @property
    def priced(self) -> bool:
        """Whether money can be claimed, which takes outcomes and a calibrated model."""
        return self.decided.probability is not None and len(self.counted) > 0

    @property
    def shown_score(self) -> Floats:
        """What readers see of each test row's risk."""
        return self.decided.score if self.decided.probability is None else self.decided.probability

    def counted_in(self, rows: slice) -> Ints:
        """The places among the counted rows of those in a stretch of the test rows."""
        return np.arange(*self.counted.searchsorted([rows.start, rows.stop]))

    def bootstrap_of(self, among: Ints) -> Bootstrap:
        """For some of the counted rows. If they hold too few clusters, as one week holds too few
        days, they are cut into clusters of their own."""
        part, decided = self.bootstrap.within(among), self.decided
        if np.count_nonzero(part.rows) < FEWEST_CLUSTERS:
            rows = self.counted[among] + decided.test.start
            clusters = choose_clusters(decided.dataset, rows, part.fraud)
            part = Bootstrap.of(clusters, part.fraud, decided.settings.seed)
        return replace(part, usual_bunch=max(self.clusters.bunching, 1))

    def cost(self, decision: Labels) -> Floats:
        """What decisions on all test rows cost on each counted one."""
        return self.prices.cost(decision[self.counted], self.fraud.astype(np.float64))
