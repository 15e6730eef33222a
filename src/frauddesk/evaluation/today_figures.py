"""How the tested policy compares with today's."""

from frauddesk.arrays import Labels
from frauddesk.evaluation import decisions
from frauddesk.evaluation.bootstrap import verdict
from frauddesk.evaluation.evidence import Evidence, Figures
from frauddesk.evaluation.trial import Today
from frauddesk.evaluation.wording import counted, number
from frauddesk.policy.prices import DECLINE, REVIEW, is_alert


def against_today(evidence: Evidence, decision: Labels, today: Today | None) -> Figures | None:
    """Any decisions on the test rows beside today's, paired on the same rows and draws."""
    if today is None:
        return None
    gain, unlimited = (
        decisions.gain(evidence, decision, d) for d in (today.decision, today.unlimited)
    )
    return {
        "source": today.source,
        **_outcome(evidence, today.decision),
        "tested": _outcome(evidence, decision),
        "saving": gain,
        "verdict": verdict(gain),
        "blocked": int(today.blocked.sum()),
        "blocked_let_through": int((today.blocked & (decision != DECLINE)).sum()),
        "unlimited": _outcome(evidence, today.unlimited) | {"saving": unlimited}
        if (today.unlimited != today.decision).any()
        else None,
    }


def today_sentences(today: Figures | None) -> list[str]:
    """The comparison in one sentence, for the first screen."""
    if today is None:
        return []
    value, low, high = (today["saving"][part] for part in ("value", "low", "high"))
    if value is None:
        return [
            f"Today's policy raises {counted(today['alerts_per_day'], 'alert')} a day, and "
            "without frauds to price this test can't tell which is better."
        ]
    opening = {
        "better": "It is better than today's policy",
        "worse": "It is worse than today's policy",
        "can't tell": "This test can't tell whether it beats today's policy",
    }[today["verdict"]]
    on_top = ", on top of what is blocked today" if today["blocked"] else ""
    return [
        f"{opening}: with the same analysts it costs {_gap(value)} than today's "
        f"{number(today['cost'])} (95% interval: {_gap(low)} to {_gap(high)}){on_top}."
    ]


def _gap(saved: float) -> str:
    return f"{number(abs(saved))} {'less' if saved >= 0 else 'more'}"


def today_assumptions(today: Today | None) -> list[str]:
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


def _outcome(evidence: Evidence, decision: Labels) -> Figures:
    made, fraud = decision[evidence.counted], evidence.fraud
    return {
        "cost": float(evidence.cost(decision).sum()) if evidence.priced else None,
        "alerts_per_day": float(is_alert(decision).sum() / evidence.days),
        "reviews_per_day": float((decision == REVIEW).sum() / evidence.days),
        "caught": int((fraud & is_alert(made)).sum()) if len(made) else None,
        "good_declined": int((~fraud & (made == DECLINE)).sum()) if len(made) else None,
    }
