"""What the tested policy adds to today's, and what each rule adds."""

import numpy as np

from frauddesk.arrays import Labels
from frauddesk.metrics import decisions
from frauddesk.metrics.bootstrap import undefined, verdict
from frauddesk.metrics.evaluation import CurrentPolicy, Evaluation, RuleEffect
from frauddesk.metrics.figures import Figures
from frauddesk.policy.actions import DECLINE, REVIEW, is_alert
from frauddesk.policy.rules import GUARD
from frauddesk.wording import counted, money


def against_today(
    evaluation: Evaluation, decision: Labels, today: CurrentPolicy | None
) -> Figures | None:
    """Any decisions on the test rows beside today's, paired on the same rows and draws."""
    if today is None:
        return None
    gain, unlimited = (
        decisions.gain(evaluation, decision, d) for d in (today.decision, today.unlimited)
    )
    return {
        "source": today.source,
        "currency": evaluation.decided.dataset.schema.currency,
        **_outcome(evaluation, today.decision),
        "tested": _outcome(evaluation, decision),
        "saving": gain,
        "verdict": verdict(gain),
        "blocked": int(today.blocked.sum()),
        "blocked_let_through": int((today.blocked & (decision != DECLINE)).sum()),
        "unlimited": _outcome(evaluation, today.unlimited) | {"saving": unlimited}
        if (today.unlimited != today.decision).any()
        else None,
    }


def today_sentences(today: Figures | None, subject: str = "It") -> list[str]:
    """The comparison in one sentence, for the first screen."""
    if today is None:
        return []
    value, low, high = (today["saving"][part] for part in ("value", "low", "high"))
    if value is None:
        return [
            f"Today's policy raises {counted(today['alerts_per_day'], 'alert')} a day, and "
            "without frauds to price this test can't tell which is better."
        ]
    inside = subject[0].lower() + subject[1:]
    opening = {
        "better": f"{subject} is better than today's policy",
        "worse": f"{subject} is worse than today's policy",
        "can't tell": f"This test can't tell whether {inside} beats today's policy",
    }[today["verdict"]]
    on_top = ", on top of what is blocked today" if today["blocked"] else ""

    def gap(saved: float) -> str:
        return f"{money(abs(saved), today['currency'])} {'less' if saved >= 0 else 'more'}"

    return [
        f"{opening}: with the same analysts it costs {gap(value)} than today's "
        f"{money(today['cost'], today['currency'])} "
        f"(95% interval: {gap(low)} to {gap(high)}){on_top}."
    ]


def today_assumptions(today: CurrentPolicy | None) -> list[str]:
    if today is None:
        return []
    sentences = [f"Today's policy is {today.source}."]
    if over := int((today.unlimited != today.decision).sum()):
        sentences.append(
            f"It asks for {counted(over, 'review')} beyond the capacity, taken as approved. "
            "If your team does more, raise --review-capacity."
        )
    if blocked := int(today.blocked.sum()):
        sentences.append(
            f"It blocked {counted(blocked, 'test transaction')}, which no figure counts: keep "
            "blocking those."
        )
    return [" ".join(sentences)]


def _outcome(evaluation: Evaluation, decision: Labels) -> Figures:
    made, fraud = decision[evaluation.counted], evaluation.fraud
    return {
        "cost": float(evaluation.cost(decision).sum()) if evaluation.priced else None,
        "alerts_per_day": float(is_alert(decision).sum() / evaluation.days),
        "reviews_per_day": float((decision == REVIEW).sum() / evaluation.days),
        "caught": int((fraud & is_alert(made)).sum()) if len(made) else None,
        "good_declined": int((~fraud & (made == DECLINE)).sum()) if len(made) else None,
    }


def rule_figures(evaluation: Evaluation) -> Figures | None:
    decided = evaluation.decided
    if not decided.rules:
        return None
    together = None
    if decided.decision_without_rules is not None:
        gain = decisions.gain(evaluation, decided.decision, decided.decision_without_rules)
        together = {"adds": gain, "verdict": verdict(gain)}
    return {"each": [_rule(evaluation, rule) for rule in decided.rules], "together": together}


def _rule(evaluation: Evaluation, rule: RuleEffect) -> Figures:
    hit, setting = rule.hits[evaluation.counted], rule.setting
    crowded = evaluation.decided.crowded_out
    unseen = rule.in_force and crowded is not None and crowded
    measured = bool(len(hit)) and not rule.unmeasurable
    figures: Figures = {
        **setting.model_dump(include={"name", "when", "action", "policy", "shadow", "expires"}),
        "guard": setting.name.startswith(GUARD),
        "in_force": rule.in_force,
        "unmeasurable": rule.unmeasurable,
        "hits": int(rule.hits.sum()),
        "hits_per_day": rule.hits.sum() / evaluation.days,
        "amount": None
        if evaluation.amount is None
        else np.fmax(evaluation.amount[rule.hits], 0).sum(),
        "changed": int((rule.decision_with != rule.decision_without).sum()),
        "queue_full": int((rule.hits & unseen).sum()) if setting.action == "review" else 0,
        "known_hits": int(hit.sum()),
    }
    caught, bootstrap = hit & evaluation.fraud, evaluation.bootstrap
    gain = (
        decisions.gain(evaluation, rule.decision_with, rule.decision_without)
        if measured
        else undefined()
    )
    return figures | {
        "frauds": int(caught.sum()) if measured else None,
        "precision": bootstrap.share(caught, hit) if measured else undefined(),
        "fraud_loss": bootstrap.total(
            caught * evaluation.prices.loss,
            hit.any() * bootstrap.bunch(evaluation.prices.loss * evaluation.fraud),
        )
        if measured
        else undefined(),
        "adds": gain,
        "verdict": "unmeasurable" if rule.unmeasurable else verdict(gain),
    }
