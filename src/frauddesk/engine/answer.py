"""One live decision, and its full explanation."""

from dataclasses import dataclass, field, replace

import numpy as np

from frauddesk.arrays import Floats, Matrix
from frauddesk.bundle.bundle import Bundle
from frauddesk.data.events import Event
from frauddesk.engine import reasons as explain
from frauddesk.engine.facts import Facts
from frauddesk.engine.reasons import ReasonGroup
from frauddesk.models.inputs import Inputs
from frauddesk.models.scorer import Reason
from frauddesk.policy.actions import Action
from frauddesk.policy.rules import is_rule

_ORDINARY = "as a whole, the transaction is not very unusual"


@dataclass(slots=True)
class Answer:
    """One live decision, with its reasons."""

    id: str
    decision: str
    probability: float | None  # None from a bundle without labels
    score: float
    reasons: list[Reason]
    model: str
    explored: bool  # reviewed only for being unusual
    partial_history: bool  # it came so late that part of its past had expired
    features: Matrix = field(repr=False, compare=False)  # in the order of `Bundle.features`
    shadow: bool = False
    base_value: float | None = None  # only once explained
    # Of a would-be decline, if the bundle lets some through. It was, unless `decision` is decline.
    let_through_chance: float | None = None
    seq: int = field(default=0, repr=False, compare=False)  # its number in a service's log
    policy: int | None = field(default=None, compare=False)  # its version, in a service
    shadow_hits: list[Reason] = field(default_factory=list)  # stored, and kept from the caller
    challenge: str | None = field(default=None, compare=False)  # its result, once reported

    @property
    def lacks_reasons(self) -> bool:
        """Whether it is an alert whose model's reasons were left for later."""
        return Action.named(self.decision).is_alert and all(map(is_rule, self.reasons))


def with_reasons(bundle: Bundle, answer: Answer) -> Answer:
    """The answer as `LiveScorer.decide` gives it when it has the time."""
    if not answer.lacks_reasons:
        return answer
    inputs = Inputs(answer.features[np.newaxis], bundle.layout)
    (found,) = explain.reasons(bundle, inputs, np.array([answer.explored]))
    return replace(answer, reasons=[*answer.reasons, *found])


def explained(bundle: Bundle, answer: Answer) -> Answer:
    """The answer with every feature that moved the score, from the one that raised it most.

    The contributions and `base_value` add up to `score`. An anomaly score is no sum of parts, so
    its distance from the ordinary 0 is shared out by how far out each feature is. Features that
    come to the same sentence are one reason, under the strongest of them.
    """
    shares, ordinary = _contributions(bundle, answer)
    facts = Facts(bundle, answer.features, shares)
    order = np.argsort(-np.abs(shares), kind="stable")[: np.count_nonzero(shares)]
    reasons = explain.merged([*map(facts.single, order.tolist()), *ordinary])
    base_value = answer.score - sum(reason.contribution for reason in reasons)
    return replace(
        answer, reasons=[*filter(is_rule, answer.reasons), *reasons], base_value=base_value
    )


def grouped(bundle: Bundle, answer: Answer) -> tuple[list[ReasonGroup], list[ReasonGroup]]:
    """What `explained` lists, by topic: the leading reasons, and all the others."""
    shares, ordinary = _contributions(bundle, answer)
    leading, others = explain.groups(bundle, answer.features, shares)
    others += [ReasonGroup(reason, [reason]) for reason in ordinary]
    return leading, sorted(others, key=lambda group: -group.reason.contribution)


def _contributions(bundle: Bundle, answer: Answer) -> tuple[Floats, list[Reason]]:
    """Each feature's, and the anomaly score's if that lowered the score."""
    inputs = Inputs(answer.features[np.newaxis], bundle.layout)
    _, (shares,), (ordinary,) = explain.contributions(bundle, inputs)
    if bundle.calibrator is None and shares.any():
        shares = shares * (answer.score / shares.sum())
    if not ordinary or (anomalies := bundle.scorer.anomalies) is None:
        return shares, []
    value = round(float(bundle.scorer.unusualness(inputs)[0]), 4)
    return shares, [Reason(anomalies.feature, value, float(ordinary), _ORDINARY)]


@dataclass(slots=True)
class NewDecision:
    """A new decision. Card numbers in `event` and in the answer's id are stand-ins."""

    seq: int
    event: Event
    answer: Answer
    given_id: str
