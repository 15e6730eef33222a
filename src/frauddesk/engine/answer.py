"""One live decision, and its full explanation."""

from dataclasses import dataclass, field, replace

import numpy as np

from frauddesk.arrays import Matrix
from frauddesk.bundle.bundle import Bundle
from frauddesk.data.events import Event
from frauddesk.engine import reasons as explain
from frauddesk.engine.reasons import reason_for
from frauddesk.models.inputs import Inputs
from frauddesk.models.scorer import Reason
from frauddesk.policy.actions import Action
from frauddesk.policy.rules import is_rule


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

    @property
    def lacks_reasons(self) -> bool:
        """Whether it is a review or decline whose model's reasons were left for later."""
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
    inputs = Inputs(answer.features[np.newaxis], bundle.layout)
    seen, (shares,) = bundle.scorer.contributions(inputs)
    order = np.argsort(-np.abs(shares), kind="stable")
    if bundle.calibrator is None and shares.any():
        shares = shares * (answer.score / shares.sum())
    said: dict[str, Reason] = {}
    for c in order[: np.count_nonzero(shares)].tolist():
        name, value = seen.layout.names[c], seen.x.item(0, c)
        reason = reason_for(bundle, name, value, shares.item(c), "")
        if first := said.get(reason.text):
            reason = replace(first, contribution=first.contribution + reason.contribution)
        said[reason.text] = reason
    reasons = sorted(said.values(), key=lambda reason: -reason.contribution)
    base_value = answer.score - float(shares.sum())
    return replace(
        answer, reasons=[*filter(is_rule, answer.reasons), *reasons], base_value=base_value
    )


@dataclass(slots=True)
class NewDecision:
    """A new decision. Card numbers in `event` and in the answer's id are stand-ins."""

    seq: int
    event: Event
    answer: Answer
    given_id: str
