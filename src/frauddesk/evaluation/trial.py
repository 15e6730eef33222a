"""A fitted bundle's decisions on the test period, before any figure is drawn from them."""

from collections.abc import Callable
from dataclasses import dataclass, field

from frauddesk.arrays import Bools, Floats, Ints, Labels
from frauddesk.bundle.record import FitRecord
from frauddesk.config import Settings
from frauddesk.config.rules import RuleSetting
from frauddesk.data.audit import Audit
from frauddesk.data.dataset import Dataset
from frauddesk.evaluation.census import Census
from frauddesk.models.reasons import Reason


@dataclass(frozen=True)
class RuleTrial:
    """One rule on the test rows, beside the model and the other rules in force."""

    setting: RuleSetting
    in_force: bool
    unmeasurable: bool
    hits: Bools
    decision_with: Labels
    decision_without: Labels


@dataclass(frozen=True)
class Today:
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
    bar: float
    decision: Labels


@dataclass(frozen=True)
class Coefficient:
    feature: str
    step: str  # one standard deviation in the feature's own units, or the case that is flagged
    value: float  # log-odds per standard deviation
    whole: float | None  # for a yes-or-no term, the log-odds from no to yes


@dataclass(frozen=True)
class Stretch:
    """The time from one refit to the next."""

    start: int
    rows: slice  # among the test rows
    fitted_at: int  # of the model that served
    fit: FitRecord
    bar: float
    verdict: str | None  # on the challenger of the stretch before, where one must win in shadow
    problem: str | None  # why the refit at its start failed


@dataclass(frozen=True)
class Replay:
    """The test period under a schedule of refits."""

    stretches: tuple[Stretch, ...]
    decision: Labels  # for each test row
    risk: Floats  # its probability, or else its score


@dataclass(frozen=True)
class Trial:
    """Each array has a value per test row, matured or not."""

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
    bar: float  # the expected saving, or the anomaly score, above which a row is reviewed
    threshold: float | None  # the probability from which declining was cheapest before the test
    rivals: dict[str, Floats]  # scores of "LightGBM" and "Logistic regression", where fitted
    unusualness: dict[str, Floats]  # each detector's score, and the "blend"
    importance: dict[str, float]  # mean absolute contribution per feature, largest first
    labels: dict[str, str]  # feature name to a short description in words
    reasons: Callable[[Ints], list[list[Reason]]]  # for positions among the test rows
    rules: tuple[RuleTrial, ...] = ()
    # With only the rules that can't be measured; None if no other is in force.
    decision_without_rules: Labels | None = None
    today: Today | None = None
    columns: tuple[str, ...] = ()  # the user's that the model reads, the most important first
    unavailable: Bools | None = None  # a main feature that most rows have is missing
    crowded_out: Bools | None = None  # the policy wanted a review, but the day was full
    staffing: tuple[Staffing, ...] = ()
    coefficients: tuple[Coefficient, ...] = ()  # of the logistic baseline
    look_ahead: dict[str, Floats] = field(default_factory=dict)  # scores made the wrong way
    census: Census | None = None  # where the data set lacks the rows before the test period
    let_through_chance: Floats | None = None  # where the bundle lets declines through
    decision_without_draw: Labels | None = None
    refits: Replay | None = None
