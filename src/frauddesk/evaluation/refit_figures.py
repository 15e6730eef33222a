"""What refits saved against the frozen model, and what letting declines through cost."""

import numpy as np

from frauddesk.arrays import Labels
from frauddesk.config.durations import describe_duration, parse_duration
from frauddesk.config.refitting import REFIT_WINDOW
from frauddesk.evaluation.bootstrap import undefined, verdict
from frauddesk.evaluation.decisions import gain, total_over
from frauddesk.evaluation.evidence import Evidence, Figures
from frauddesk.evaluation.ranking import Ranking
from frauddesk.evaluation.trial import Replay, Stretch
from frauddesk.evaluation.wording import number
from frauddesk.policy.prices import DECLINE, REVIEW, Prices, is_alert


def refit_figures(evidence: Evidence, frozen: Ranking) -> Figures | None:
    """Both are priced on every outcome in the file, although the refits saw only some."""
    trial, replay = evidence.trial, evidence.trial.refits
    if replay is None or trial.settings.refit_every is None:
        return None
    refitted = Ranking.of(replay.risk[evidence.counted], evidence.bootstrap)
    saved = gain(evidence, replay.decision, trial.decision)
    every = describe_duration(parse_duration(trial.settings.refit_every))
    return {
        "every": every,
        "window": describe_duration(parse_duration(trial.settings.train_window or REFIT_WINDOW)),
        "promote": trial.settings.refit_promote,
        "frozen": _side(evidence, trial.decision, frozen),
        "refitted": _side(evidence, replay.decision, refitted),
        "saving": saved,
        "verdict": verdict(saved) if saved["value"] is not None else None,
        "precision_over_frozen": refitted.precision_over(frozen),
        "stretches": [_stretch(evidence, replay, stretch) for stretch in replay.stretches],
        "text": _say(every, dict(saved)),
    }


def let_through_figures(evidence: Evidence) -> Figures | None:
    trial, settings = evidence.trial, evidence.trial.settings
    if (chance := trial.let_through_chance) is None or trial.decision_without_draw is None:
        return None
    let = (chance > 0) & (trial.decision != DECLINE)
    loss = Prices.of(evidence.amount, len(let), settings.costs).loss
    return {
        "share": settings.let_through,
        "to": settings.let_through_to,
        "declines": (chance >= 0).sum(),
        "had_a_chance": (chance > 0).sum(),
        "rows": let.sum(),
        "frauds": (let[evidence.counted] & evidence.fraud).sum(),
        "most_in_a_day": np.bincount(evidence.day, loss * let).max(),
        "cost": gain(evidence, trial.decision_without_draw, trial.decision),
    }


def _side(evidence: Evidence, decision: Labels, ranking: Ranking) -> Figures:
    fraud, made = evidence.fraud, decision[evidence.counted]
    return {
        "cost": evidence.cost(decision).sum() if evidence.priced else None,
        "average_precision": ranking.average_precision,
        "recall": evidence.bootstrap.share(fraud & is_alert(made), fraud),
        "good_declined": (~fraud & (made == DECLINE)).sum() if len(made) else None,
        "reviews_per_day": (decision == REVIEW).sum() / evidence.days,
        "declines_per_day": (decision == DECLINE).sum() / evidence.days,
    }


def _stretch(evidence: Evidence, replay: Replay, stretch: Stretch) -> Figures:
    trial, show = evidence.trial, evidence.trial.dataset.transactions.clock.show
    among = np.arange(*evidence.counted.searchsorted([stretch.rows.start, stretch.rows.stop]))
    frozen = refitted = None
    saved = undefined()
    if evidence.priced and len(among):
        old, new = (evidence.cost(made)[among] for made in (trial.decision, replay.decision))
        frozen, refitted = old.sum(), new.sum()
        at_stake = (evidence.prices.loss * evidence.fraud)[among]
        saved = total_over(evidence.bootstrap_of(among), old - new, at_stake)
    return {
        "start": show(stretch.start),
        "fitted_at": show(stretch.fitted_at),
        "model": stretch.fit.model,
        "fitted_rows": stretch.fit.rows,
        "fitted_frauds": stretch.fit.frauds,
        "bar": stretch.bar,
        "shadow_verdict": stretch.verdict,
        "problem": stretch.problem,
        "rows": len(among),
        "frauds": evidence.fraud[among].sum(),
        "cost_frozen": frozen,
        "cost_refitted": refitted,
        "saving": saved,
    }


def _say(every: str, saved: Figures) -> str:
    if saved["value"] is None:
        return f"Refitting every {every} can't be priced: that takes probabilities and frauds."
    if saved["low"] == saved["high"] == 0:
        return f"Refitting every {every} would have changed no counted decision."
    sign = 1 if saved["value"] >= 0 else -1
    low, high = sorted(sign * saved[end] + 0.0 for end in ("low", "high"))
    return (
        f"Refitting every {every} would have {'saved' if sign > 0 else 'cost'} "
        f"{number(abs(saved['value']))} more than the frozen model (95% interval: {number(low)} "
        f"to {number(high)}){', which is within chance' if low <= 0 else ''}."
    )
