"""What a challenge step adds to the policy, and the abandonment at which it stops paying."""

import numpy as np

from frauddesk.arrays import Labels
from frauddesk.metrics.bootstrap import Estimate, undefined, verdict
from frauddesk.metrics.decisions import gain
from frauddesk.metrics.evaluation import Evaluation
from frauddesk.metrics.figures import Figures
from frauddesk.policy.actions import CHALLENGE, DECLINE, REVIEW
from frauddesk.wording import money, percent


def challenge_figures(evaluation: Evaluation) -> Figures | None:
    """The tested policy against the one that was learnt with challenges turned the other way."""
    decided, settings = evaluation.decided, evaluation.decided.settings
    other, challengeable = decided.challenges_toggled, decided.challengeable
    if other is None or challengeable is None or not evaluation.priced:
        return None
    both = (decided.decision, other)
    with_step, without = both if settings.challenge else both[::-1]
    challenged, fraud = with_step[evaluation.counted] == CHALLENGE, evaluation.fraud
    saving, good = gain(evaluation, with_step, without), challenged & ~fraud
    at_stake = float(evaluation.prices.lost_sale[good].sum())
    figures = {
        "on": settings.challenge,
        "when": settings.challenge_when,
        "eligible_share": challengeable.mean(),
        "max_rate": settings.max_challenge_rate,
        "challenged_share": (with_step == CHALLENGE).mean(),
        "per_day": (with_step == CHALLENGE).sum() / evaluation.days,
        "frauds_challenged": (challenged & fraud).sum(),
        "good_challenged": good.sum(),
        "good_lost": good.sum() * settings.challenge_abandon_rate,
        **_side(evaluation, with_step, "with"),
        **_side(evaluation, without, "without"),
        "approve_all": (evaluation.prices.loss * fraud).sum(),
        "saving": saving,
        "verdict": None if saving["value"] is None else verdict(saving),
        "abandon_rate": settings.challenge_abandon_rate,
        "break_even": _break_even(saving, at_stake, settings.challenge_abandon_rate),
    }
    return figures | {"text": _say(figures, decided.dataset.schema.currency)}


def _side(evaluation: Evaluation, decision: Labels, name: str) -> Figures:
    made = decision[evaluation.counted]
    return {
        f"cost_{name}": evaluation.cost(decision).sum(),
        f"declines_{name}": (made == DECLINE).sum(),
        f"reviews_{name}": (made == REVIEW).sum(),
    }


def _break_even(saving: Estimate, at_stake: float, assumed: float) -> Estimate:
    """The true rate at which the same decisions save nothing. Each point more than was assumed
    loses a hundredth of the challenged good customers' sales."""
    if not at_stake:
        return undefined()

    def rate(saved: float | None) -> float | None:
        return None if saved is None else float(np.clip(assumed + saved / at_stake, 0, 1))

    return Estimate(value=rate(saving["value"]), low=rate(saving["low"]), high=rate(saving["high"]))


def _say(figures: Figures, currency: str | None) -> str:
    step = "The challenge step" if figures["on"] else "A challenge step (--challenge)"
    if not figures["challenged_share"]:
        return f"{step} would have had nothing to challenge."
    saved = figures["cost_without"] - figures["cost_with"]
    result = (
        f"saved {money(saved, currency)} more" if saved >= 0 else f"lost {money(-saved, currency)}"
    )
    text = (
        f"{step} would have {result} by challenging {percent(figures['challenged_share'])} of "
        f"transactions, if {percent(figures['abandon_rate'])} of good customers give up at it"
        f"{'' if figures['when'] else ' and any transaction can be challenged'}."
    )
    if figures["verdict"] == "can't tell":
        text += " That difference could be luck."
    match figures["break_even"]["value"]:
        case None:
            return text
        case 0:
            return f"{text} On these rows it would not pay even if none gave up."
        case 1:
            return f"{text} On these rows it would pay even if all gave up."
        case rate:
            return f"{text} The step stops paying once {percent(rate)} give up."
