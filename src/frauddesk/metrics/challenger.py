"""A challenger against the champion, on the same transactions and the same draws.

Only the champion's decisions were acted on, so what it declined has no outcome. Each such row
counts against the challenger as far as it could, unless rows that were let through speak for it.
So it is with its challenges, where those that were passed speak for the rest.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from frauddesk.arrays import Floats, Ints, Labels
from frauddesk.config import Costs
from frauddesk.config.durations import describe_duration
from frauddesk.data.dataset import Dataset
from frauddesk.data.outcomes import FRAUD, UNKNOWN
from frauddesk.metrics.bootstrap import Bootstrap, Estimate, choose_clusters, undefined
from frauddesk.metrics.decisions import total_over
from frauddesk.metrics.figures import Figures, masked
from frauddesk.policy.actions import CHALLENGE, DECLINE, REVIEW, Prices, is_alert
from frauddesk.wording import counted, money, percent

BETTER, WORSE, UNCLEAR, TOO_EARLY = "better", "worse", "can't tell", "too early"


@dataclass(frozen=True)
class ChallengerTest:
    """A challenger's decisions beside those that were served."""

    dataset: Dataset  # with the outcomes that the champion's decisions left
    rows: Ints  # ascending; each of the following has a value for each
    served: Labels  # the champion's decisions
    chance: Floats  # of being let through, and 0 or NaN for a row that had none
    challenger: Labels
    costs: Costs

    @property
    def champion(self) -> Labels:
        """Without the draw, which either model would run."""
        return np.where(self.chance > 0, DECLINE, self.served).astype(np.int8)


def judge(test: ChallengerTest) -> Figures:
    dataset, outcomes, end = test.dataset, test.dataset.outcomes, test.dataset.timeline.end
    time = dataset.transactions.time[test.rows]
    days = len(np.unique(dataset.transactions.clock.day(time)))
    matured = int(test.rows.searchsorted(outcomes.count_matured(end))) if outcomes else 0
    label = outcomes.matured_before(end)[test.rows[:matured]] if outcomes else np.empty(0, np.int8)
    figures: Figures = {
        "rows": len(test.rows),
        "days": days,
        "matured_rows": matured,
        "frauds": (label == FRAUD).sum(),
        "champion": _workload(test.champion, days),
        "challenger": _workload(test.challenger, days),
        "saving": undefined(),
        "recall_gain": undefined(),
        "precision_gain": undefined(),
        "unknown": None,
        "intervals": None,
    }
    if (test.served == CHALLENGE).any() or (test.challenger == CHALLENGE).any():
        for side, made in (("champion", test.champion), ("challenger", test.challenger)):
            figures[side]["challenges_per_day"] = (made == CHALLENGE).sum() / max(days, 1)
    if (label == FRAUD).any():
        _weigh(test, label, figures)
    figures["verdict"] = _verdict(figures)
    return dict(
        masked(figures | {"text": _say(figures, dataset.timeline.delay, dataset.schema.currency)})
    )


def _workload(decision: Labels, days: int) -> Figures:
    return {
        "reviews_per_day": (decision == REVIEW).sum() / max(days, 1),
        "declines_per_day": (decision == DECLINE).sum() / max(days, 1),
        "recall": undefined(),
        "precision": undefined(),
    }


def _weigh(test: ChallengerTest, label: Labels, figures: Figures) -> None:
    """Fill in what the matured rows show."""
    size, amount = len(label), test.dataset.transactions.amount
    rows, known, fraud = test.rows[:size], label != UNKNOWN, label == FRAUD
    old, new, drawn = test.champion[:size], test.challenger[:size], test.chance[:size] > 0
    weight = known / np.where(drawn, test.chance[:size], 1)
    stands_for = test.dataset.outcomes.log.weight if test.dataset.outcomes else None
    challenged = old == CHALLENGE
    if stands_for is not None:
        weight[challenged] *= stands_for[rows[challenged]]
    spoken_for = challenged & (weight[challenged] > 1).any()
    prices = Prices.of(None if amount is None else amount[rows], size, test.costs)
    truths = np.zeros(size), np.ones(size)
    if_good, if_fraud = (prices.cost(old, truth) - prices.cost(new, truth) for truth in truths)
    worst, best = np.minimum(if_good, if_fraud), np.maximum(if_good, if_fraud)
    # Every row starts at its worst, and each known outcome corrects as many as it stands for.
    # That is unbiased where there was a draw, and stays cautious while few have been drawn.
    gains = worst + weight * (np.where(fraud, if_fraud, if_good) - worst)
    clusters = choose_clusters(test.dataset, rows, fraud)
    bootstrap = Bootstrap.of(clusters, fraud, seed=0)
    figures["saving"] = total_over(bootstrap, gains, prices.loss * fraud)
    figures["intervals"] = {"unit": clusters.unit, "clusters": clusters.count}
    unspoken = ~known & ~(drawn & (test.served[:size] == DECLINE)) & ~spoken_for
    figures["unknown"] = {
        "rows": (~known).sum(),
        "let_through": (known & drawn).sum(),
        "disputed": (unspoken & (old != new)).sum(),
        "worst": worst[unspoken].sum(),
        "best": best[unspoken].sum(),
    }
    alerts = {"champion": is_alert(old), "challenger": is_alert(new)}
    for name in ("recall", "precision"):
        parts = []
        for side, alert in alerts.items():
            parts.append(
                (weight * (alert & fraud), weight * (fraud if name == "recall" else alert))
            )
            figures[side][name] = bootstrap.share(*parts[-1])
        figures[f"{name}_gain"] = _share_gain(bootstrap, *parts)


def _share_gain(
    bootstrap: Bootstrap, old: tuple[Floats, Floats], new: tuple[Floats, Floats]
) -> Estimate:
    """Each share is a part and a whole. An unseen bunch of frauds could favour either side."""
    if not (old[1].any() and new[1].any()):
        return undefined()
    before, after = (bootstrap.sums(part) / bootstrap.sums(whole) for part, whole in (old, new))
    whole = np.minimum(bootstrap.sums(old[1]), bootstrap.sums(new[1]))
    return bootstrap.mean(after - before, whole, bootstrap.bunch(old[0] + new[0]) / 2, -1, 1)


def _verdict(figures: Figures) -> str:
    saving, unknown = figures["saving"], figures["unknown"]
    if saving["value"] is None:
        return TOO_EARLY
    if saving["low"] > 0:
        return BETTER
    return WORSE if saving["high"] + unknown["best"] - unknown["worst"] < 0 else UNCLEAR


def _say(figures: Figures, delay: int | None, currency: str | None) -> list[str]:
    shown = partial(money, currency=currency)
    rows, matured, saving = figures["rows"], figures["matured_rows"], figures["saving"]
    if not rows:
        return ["It is too early: the champion has decided nothing since the challenger's fit."]
    seen = f"Both decided {counted(rows, 'transaction')} on {counted(figures['days'], 'day')}"
    if matured < rows and delay:
        seen += (
            f", and {percent(1 - matured / rows)} of them are not counted, as they are younger "
            f"than the label delay of {describe_duration(delay)}"
        )
    if figures["verdict"] == TOO_EARLY:
        return ["It is too early: no fraud is known among matured transactions.", f"{seen}."]
    verb, value, low, high = "saves", saving["value"], saving["low"], saving["high"]
    if value < 0:
        verb, value, low, high = "loses", -value, -high, -low
    opening = {BETTER: "The challenger is better", WORSE: "The challenger is worse"}
    sentences = [
        f"{opening.get(figures['verdict'], 'Neither is clearly better')}: against the champion it "
        f"{verb} {shown(value)} (95% interval: {shown(low)} to {shown(high)}), with "
        f"{counted(figures['frauds'], 'known fraud')}.",
        f"{seen}.",
    ]
    if (unknown := figures["unknown"])["disputed"]:
        sentences.append(
            f"They differ on {counted(unknown['disputed'], 'transaction')} with no outcome, such "
            "as the champion's declines. That counts against the challenger, whose saving could be "
            f"up to {shown(unknown['best'] - unknown['worst'])} higher. See --let-through."
        )
    return sentences
