"""What the report needs to decide the test period again, under the reader's own settings.

Its size is bounded: rows that the tested policy simply approved are listed only if they are among
the riskiest, and the page checks that a reader's settings would approve the others too.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.config.policy import WEEKDAYS
from frauddesk.data.outcomes import FRAUD
from frauddesk.metrics.evaluation import Evaluation, PolicyInputs
from frauddesk.metrics.figures import Figures
from frauddesk.policy.actions import MUST_APPROVE, Prices, ruling_for
from frauddesk.policy.capacity import LIMIT_DAYS
from frauddesk.policy.policy import FLOOR_FILLS

RISKIEST_ROWS = 25_000
MOST_ROWS = 100_000  # with those that the tested policy did not simply approve
_LEARNT = {"review_threshold", "decline_floors", "challenge_floors", "usual_day"}
_BAND = 1.25  # from one band of amounts to the next


def explorer_data(evaluation: Evaluation, riskiest: int = RISKIEST_ROWS) -> Figures | None:
    """None if the tested policy acted on too many rows. Settings have a policy file's names."""
    parts = evaluation.decided.policy_inputs
    if not parts:
        return None
    policy, ends = parts[-1].policy, np.cumsum([len(part.rows) for part in parts])
    memory, each = _Marked(parts), riskiest // len(parts)
    periods = [
        _period(evaluation, part, slice(end - len(part.rows), end), memory, each)
        for part, end in zip(parts, ends, strict=True)
    ]
    if sum(len(period["rows"]["day"]) for period in periods) > MOST_ROWS:
        return None
    amount, terms = evaluation.amount, policy.let_through
    return {
        "settings": policy.costs.model_dump()
        | {
            "review_capacity": policy.capacity,
            "max_decline_rate": policy.max_decline_rate,
            "challenge": policy.challenging is not None,
            "max_challenge_rate": policy.max_challenge_rate,
        },
        "week": [policy.weekdays.get(name) for name in WEEKDAYS],
        "let_through": terms and terms.model_dump(exclude={"key"}),
        "limit_days": LIMIT_DAYS,
        "floor_fills": FLOOR_FILLS,
        "calibrated": evaluation.decided.probability is not None,
        "has_amount": amount is not None,
        "days": evaluation.days,
        "first_weekday": evaluation.weekdays[0],
        "frauds": evaluation.fraud.sum(),
        "fraud_amount": 0
        if amount is None
        else np.fmax(amount[evaluation.label == FRAUD], 0).sum(),
        "periods": periods,
    }


def _period(
    evaluation: Evaluation, part: PolicyInputs, own: slice, memory: "_Marked", riskiest: int
) -> Figures:
    policy, scores, rows = part.policy, part.scores, part.rows
    proposal = policy.propose(scores, rows, part.ruling)
    score = scores.score if scores.probability is None else scores.probability
    loss = Prices.of(rows.amount, len(rows), policy.costs).loss
    marked = memory.rows(part)
    unusual = None
    if policy.reserved and scores.unusualness is not None:
        unusual = scores.unusualness > policy.unusual_threshold

    # Each day's last row is there so that every row's arrival is counted on its own day.
    listed = proposal.claims | marked | np.append(np.diff(rows.day) != 0, True)
    risk = score if scores.probability is None else score * loss
    listed[np.argsort(-risk, kind="stable")[:riskiest]] = True
    at, terms = np.flatnonzero(listed), policy.let_through
    share = evaluation.decided.settings.anomaly_share or policy.reserved / max(policy.capacity, 1)
    guarding, can = policy.guarding, proposal.challengeable
    return {
        **policy.model_dump(include=_LEARNT),
        "anomaly_share": share if policy.reserved else 0,
        "guarding": guarding and guarding.model_dump(include={"days", "most_returning"}),
        "rows": {
            "day": evaluation.day[own][at],
            "arrivals": np.diff(at, prepend=-1),  # itself, and those left out before it
            "score": score[at],
            "amount": None if rows.amount is None else rows.amount[at],
            "label": evaluation.label[own][at],
            "ruling": ruling_for(part.ruling, can)[at],
            "challengeable": None if can is None else can[at].astype(int),
            "held": None if proposal.held is None else proposal.held[at],
            "unusual": None if unusual is None else unusual[at].astype(int),
            "drawn": terms and terms.draw(listed, rows, loss)[1][at].astype(int),
        },
        "marks": memory.table(part, np.flatnonzero(marked), at),
        "left_out": _corners(score, rows.amount, ~listed & (part.ruling != MUST_APPROVE)),
    }


class _Marked:
    """The rows that bear on the policy's memory. Numbers stand in for customers and devices."""

    def __init__(self, parts: Sequence[PolicyInputs]) -> None:
        marks = [part.marks for part in parts if part.marks]
        self._devices = _numbered(name for one in marks for name in one.device[one.confident])
        self._customers = _numbered(name for one in marks for name in one.customer)
        self._start = parts[0].rows.time[0]

    def rows(self, part: PolicyInputs) -> Bools:
        """A device that is never declined with confidence is never remembered."""
        marked = np.zeros(len(part.rows), bool)
        if marks := part.marks:
            for row in np.flatnonzero(marks.any).tolist():
                marked[row] = bool(marks.customer[row]) or marks.device[row] in self._devices
        return marked

    def table(self, part: PolicyInputs, rows: Ints, listed: Ints) -> Figures | None:
        if not (marks := part.marks):
            return None
        return {
            "row": listed.searchsorted(rows),
            "time": part.rows.time[rows] - self._start,
            "customer": [self._customers.get(name) for name in marks.customer[rows]],
            "device": [self._devices.get(name) for name in marks.device[rows]],
            "confident": marks.confident[rows],
            "allowed": marks.allowed[rows],
        }


def _numbered(names: Iterable[str | None]) -> dict[str, int]:
    return {name: number for number, name in enumerate(dict.fromkeys(filter(None, names)))}


def _corners(score: Floats, amount: Floats | None, left_out: Bools) -> list[list[float]]:
    """The highest score in each band of amounts, at both ends of the band. What an action saves
    rises with the score and is linear in the amount, so if these are approved, all rows are."""
    paid = np.zeros(len(score)) if amount is None else np.fmax(amount, 0)
    band = (np.log1p(paid) // np.log(_BAND))[left_out]
    score, paid = score[left_out], paid[left_out]
    return [
        [score[inside].max(), end(paid[inside])]
        for inside in (band == one for one in np.unique(band))
        for end in (np.min, np.max)
    ]
