"""Reasons for single decisions, and the importance of each feature overall."""

from collections import defaultdict

import numpy as np

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.bundle.bundle import Bundle
from frauddesk.data.masking import HIDDEN, mask_card_numbers
from frauddesk.engine.decide import Decisions
from frauddesk.features import words
from frauddesk.models.inputs import Inputs
from frauddesk.models.scorer import Reason
from frauddesk.policy.actions import DECISIONS, MUST_REVIEW
from frauddesk.policy.memory import REMEMBERED, STOOD_DOWN

MOST_REASONS = 3
_IMPORTANCE_ROWS, _QUICK_ROWS = 500, 50
UNUSUAL = "unusual: "
ANOMALY_LABEL = "how unusual the transaction is overall"
_OVER_LIMIT = Reason(
    "rule:decline limit", "approve", 0.0, "the model would decline, but has reached its limit"
)


def reasons(
    bundle: Bundle, inputs: Inputs, explored: Bools, made: Decisions | None = None
) -> list[list[Reason]]:
    """The policy's part in what was `made`, and then what raised each row's score most or, where
    it is `explored`, what is unusual about it."""
    unusual = explored | (bundle.calibrator is None)
    scored = bundle.has_model
    found: dict[int, list[Reason]] = defaultdict(list)
    if len(rows := np.flatnonzero(~unusual & scored)):
        seen, shares = bundle.scorer.contributions(inputs.rows(rows))
        found.update(zip(rows.tolist(), _strongest(bundle, seen, shares, ""), strict=True))
    if len(rows := np.flatnonzero(unusual & scored)):
        seen = inputs.rows(rows)
        shares = bundle.scorer.what_is_unusual(seen)
        found.update(zip(rows.tolist(), _strongest(bundle, seen, shares, UNUSUAL), strict=True))
    for row, own in enumerate([] if made is None else policy_reasons(bundle, made)):
        found[row][:0] = own
    return [found[row] for row in range(len(inputs))]


def policy_reasons(bundle: Bundle, made: Decisions) -> list[list[Reason]]:
    """The rules that each row hits, and the limits that it met."""
    found = [
        [rule.reason for rule in own]
        for own in bundle.policy.rules.matched(made.obeyed(bundle.policy))
    ]
    for reason, rows in ((REMEMBERED, made.remembered), (STOOD_DOWN, made.stood_down)):
        for row in np.flatnonzero(rows):
            found[row].append(reason)
    left_to = "the policy" if made.probability is None else "the model"
    for row in np.flatnonzero(made.queue_full):
        word = DECISIONS[made.decision[row]]
        who = left_to if made.ruling[row] == MUST_REVIEW else "the rule"
        text = f"the review queue was full, so {who} says {word}"
        found[row].append(Reason("rule:queue full", word, 0.0, text))
    for row in np.flatnonzero(made.over_limit):
        found[row].append(_OVER_LIMIT)
    return found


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


def _strongest(bundle: Bundle, inputs: Inputs, shares: Floats, prefix: str) -> list[list[Reason]]:
    """Features that come to the same sentence are one reason, under the strongest of them."""
    names, found = inputs.layout.names, []
    ranked = np.argsort(-shares, axis=1, kind="stable")
    for values, share, columns in zip(inputs.x, shares, ranked, strict=True):
        own: dict[str, Reason] = {}
        for c in columns:
            if len(own) == MOST_REASONS or (own and share[c] <= 0):
                break
            reason = reason_for(bundle, names[c], float(values[c]), float(share[c]), prefix)
            own.setdefault(reason.text, reason)
        found.append(list(own.values()))
    return found


def reason_for(bundle: Bundle, name: str, value: float, share: float, prefix: str) -> Reason:
    if (feature := bundle.features.get(name)) is None:
        return Reason(name, value, share, f"anomaly score is {value:.1f}; ordinary is about 0")
    if name in bundle.secret_inputs:
        return Reason(name, None, share, f"{prefix}{feature.label} is {HIDDEN}")
    text, shown = prefix + feature.explain(value), feature.shown(value)
    if isinstance(shown, str):  # an old bundle may list card numbers
        text, shown = mask_card_numbers(text), mask_card_numbers(shown)
    if name in bundle.typical:
        text += f" (typically {words.number(bundle.typical[name])})"
    return Reason(name, shown, share, text)
