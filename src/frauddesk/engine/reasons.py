"""Reasons for single decisions, and the importance of each feature overall."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from frauddesk.arrays import Bools, Floats, Ints, Matrix
from frauddesk.bundle.bundle import Bundle
from frauddesk.engine.decide import Decisions
from frauddesk.engine.facts import Facts
from frauddesk.models.inputs import Inputs
from frauddesk.models.scorer import Reason
from frauddesk.policy.actions import (
    APPROVE,
    CHALLENGE,
    DECISIONS,
    DECLINE,
    MUST_REVIEW,
    asks_challenge,
)
from frauddesk.policy.memory import REMEMBERED, REMEMBERED_CHALLENGE, STOOD_DOWN
from frauddesk.wording import counted

MOST_REASONS = 5
CARRIED = 0.8  # of what raised the score
_MOST_JOINED = 4  # topics in the last reason
_SLIGHT = 0.01  # of what raised the score
_IMPORTANCE_ROWS, _QUICK_ROWS = 500, 50
UNUSUAL = "unusual: "
ALSO = ". Also "
ANOMALY_LABEL = "how unusual the transaction is overall"
_OVER_LIMIT = Reason(
    "rule:decline limit", "approve", 0.0, "the model would decline, but has reached its limit"
)
FAILED_CHALLENGES = "rule:failed challenges"


def reasons(
    bundle: Bundle, inputs: Inputs, explored: Bools, made: Decisions | None = None
) -> list[list[Reason]]:
    """The policy's part in what was `made`, and then what raised each row's score most or, where
    it is `explored`, what is unusual about it."""
    unusual = explored | (bundle.calibrator is None)
    scored = bundle.has_model
    found: dict[int, list[Reason]] = defaultdict(list)
    if len(rows := np.flatnonzero(~unusual & scored)):
        values, shares, _ = contributions(bundle, inputs.rows(rows))
        for row, own, share in zip(rows.tolist(), values, shares, strict=True):
            found[row] = _strongest(bundle, own, share)
    if len(rows := np.flatnonzero(unusual & scored)):
        seen = inputs.rows(rows)
        places = seen.positions(bundle.layout.names)
        values, shares = seen.x[:, places], _unusual(bundle, seen)[:, places]
        for row, own, share in zip(rows.tolist(), values, shares, strict=True):
            said = _strongest(bundle, own, share)
            found[row] = [replace(one, text=UNUSUAL + one.text) for one in said]
    for row, own in enumerate([] if made is None else policy_reasons(bundle, made)):
        found[row][:0] = own
    return [found[row] for row in range(len(inputs))]


def policy_reasons(bundle: Bundle, made: Decisions) -> list[list[Reason]]:
    """The rules that each row hits, and the limits that it met."""
    found = [
        [rule.reason for rule in own]
        for own in bundle.policy.rules.matched(made.obeyed(bundle.policy))
    ]
    challenged = made.decision == CHALLENGE
    for reason, rows in (
        (REMEMBERED, made.remembered & ~challenged),
        (REMEMBERED_CHALLENGE, made.remembered & challenged),
        (STOOD_DOWN, made.stood_down),
    ):
        for row in np.flatnonzero(rows):
            found[row].append(reason)
    left_to = "the policy" if made.probability is None else "the model"
    for row in np.flatnonzero(made.queue_full):
        word = DECISIONS[made.decision[row]]
        who = left_to if made.ruling[row] == MUST_REVIEW else "the rule"
        text = f"the review queue was full, so {who} says {word}"
        found[row].append(Reason("rule:queue full", word, 0.0, text))
    for row in np.flatnonzero(made.over_limit):
        found[row].append(replace(_OVER_LIMIT, value=DECISIONS[made.decision[row]]))
    for place, reason in _about_challenges(made):
        found[place].append(reason)
    return found


def _about_challenges(made: Decisions) -> Iterator[tuple[int, Reason]]:
    def said(row: int, feature: str, text: str) -> tuple[int, Reason]:
        return row, Reason(feature, DECISIONS[made.decision[row]], 0.0, text)

    failures, can = made.proposal.failures, made.proposal.challengeable
    for row, count in enumerate([] if failures is None else failures.tolist()):
        if count:
            text = f"this payer failed or abandoned {counted(count, 'challenge')} within a day"
            yield said(row, FAILED_CHALLENGES, text)
    unmet = asks_challenge(made.ruling) & np.isin(made.decision, (APPROVE, DECLINE))
    for row in np.flatnonzero(unmet if can is None else unmet & ~can).tolist():
        yield said(row, "rule:no challenge", "this transaction can't be challenged")
    for row in np.flatnonzero(made.over_cap).tolist():
        text = "the model would challenge, but has reached its limit"
        yield said(row, "rule:challenge limit", text)


def telling_rows(alert: Bools) -> list[Ints]:
    """The alerts, and then the other rows, from which importance is judged."""
    kinds = (np.flatnonzero(alert), np.flatnonzero(~alert))
    return [rows[:: -(-len(rows) // _IMPORTANCE_ROWS)] for rows in kinds if len(rows)]


def importance(bundle: Bundle, inputs: Inputs, alert: Bools) -> dict[str, float]:
    """Mean absolute contribution, with alerts and other rows counting half each."""
    means = []
    for rows in telling_rows(alert):
        seen, shares = bundle.scorer.contributions(inputs.rows(rows))
        means.append(np.abs(shares).mean(axis=0))
    sizes = zip(seen.layout.names, np.mean(means, axis=0).tolist(), strict=True)
    return dict(sorted(((name, size) for name, size in sizes if size), key=lambda pair: -pair[1]))


def quick_importance(bundle: Bundle, inputs: Inputs, score: Floats) -> dict[str, float]:
    """Among the riskiest rows and a spread of the rest."""
    ranked = np.argsort(-score, kind="stable")
    rows = np.append(ranked[:_QUICK_ROWS], ranked[:: max(len(ranked) // _QUICK_ROWS, 1)])
    return importance(bundle, inputs.rows(rows), np.arange(len(rows)) < _QUICK_ROWS)


def contributions(bundle: Bundle, inputs: Inputs) -> tuple[Matrix, Floats, Floats]:
    """The bundle's features, their contributions, and what each row's being ordinary took off.

    What an anomaly score adds goes to the features that were unusual.
    """
    places, ordinary = inputs.positions(bundle.layout.names), np.zeros(len(inputs))
    if bundle.scorer.model is None:
        return inputs.x[:, places], _unusual(bundle, inputs)[:, places], ordinary
    seen, shares = bundle.scorer.contributions(inputs)
    if seen.x.shape[1] > inputs.x.shape[1]:  # the anomaly score comes last
        added, ordinary = shares[:, -1:].clip(min=0), shares[:, -1].clip(max=0)
        if added.any():
            unusual = _unusual(bundle, inputs)
            total = unusual.sum(axis=1, keepdims=True)
            shares = shares[:, :-1] + added * unusual / np.where(total > 0, total, 1)
    return inputs.x[:, places], shares[:, places], ordinary


def _unusual(bundle: Bundle, inputs: Inputs) -> Floats:
    """How far out each feature is. Up to one standard deviation is ordinary, unless all are."""
    squares = bundle.scorer.what_is_unusual(inputs)
    beyond = (squares - 1).clip(min=0)
    return np.where(beyond.any(axis=1, keepdims=True), beyond, squares)


@dataclass(frozen=True)
class ReasonGroup:
    """One reason, and the features whose contributions add up to it."""

    reason: Reason
    parts: list[Reason]


def groups(
    bundle: Bundle, values: Matrix, shares: Floats
) -> tuple[list[ReasonGroup], list[ReasonGroup]]:
    """One row's leading reasons, and then all the others, from raising to lowering."""
    facts, raising = Facts(bundle, values, shares), list(_by_topic(bundle, values, shares))
    leading = _leading(raising, shares)
    rest = raising[sum(map(len, leading)) :] + list(_by_topic(bundle, values, -shares))[::-1]

    def group(topics: list[list[int]]) -> ReasonGroup:
        parts = (facts.single(place) for places in topics for place in places)
        return ReasonGroup(_reason(facts, topics), merged(parts))

    return list(map(group, leading)), [group([places]) for places in rest]


def merged(found: Iterable[Reason]) -> list[Reason]:
    """Those that come to the same sentence are one, under the first of them."""
    said: dict[str, Reason] = {}
    for reason in found:
        if first := said.get(reason.text):
            reason = replace(first, contribution=first.contribution + reason.contribution)
        said[reason.text] = reason
    return sorted(said.values(), key=lambda reason: -reason.contribution)


def _strongest(bundle: Bundle, values: Matrix, shares: Floats) -> list[Reason]:
    """If nothing raised the score, what lowered it least."""
    facts, leading = (
        Facts(bundle, values, shares),
        _leading(_by_topic(bundle, values, shares), shares),
    )
    if not leading:
        return [facts.single(int(shares.argmax()))] if len(shares) else []
    return [_reason(facts, topics) for topics in leading]


def _by_topic(bundle: Bundle, values: Matrix, shares: Floats) -> Iterator[list[int]]:
    """The features with a positive share, topic by topic. The strongest come first."""
    places = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares > 0)]
    topics = bundle.topics.of(values)[places]
    totals = np.bincount(topics, shares[places])
    for topic in np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)].tolist():
        yield places[topics == topic].tolist()


def _leading(raising: Iterable[list[int]], shares: Floats) -> list[list[list[int]]]:
    """Each reason's topics. It has one, but the last takes more while too little is carried."""
    leading: list[list[list[int]]] = []
    raised, carried = shares.clip(min=0).sum(), 0.0
    for places in raising:
        size = shares[places].sum()
        if len(leading) < MOST_REASONS and (not leading or size >= _SLIGHT * raised):
            leading.append([places])
        elif carried < CARRIED * raised and len(leading[-1]) < _MOST_JOINED:
            leading[-1].append(places)
        else:
            break
        carried += size
    return leading


def _reason(facts: Facts, topics: list[list[int]]) -> Reason:
    first, *more = map(facts.together, topics)
    if not more:
        return first
    total = first.contribution + sum(one.contribution for one in more)
    return replace(first, contribution=total, text=ALSO.join(r.text for r in (first, *more)))
