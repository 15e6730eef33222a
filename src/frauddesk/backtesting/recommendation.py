"""What the report's first screen tells a reader to do: the main risks, and the next steps."""

from collections.abc import Iterator
from itertools import islice

from frauddesk.metrics.figures import Figures
from frauddesk.wording import counted, number, percent

_MOST_RISKS, _MOST_STEPS = 3, 4  # the release argument has the other risks
_LONGEST_QUOTE = 170


def recommendation(summary: Figures) -> Figures:
    """The gravest risk comes first. `section` is the part of the report that has its evidence."""
    risks, steps = islice(_risks(summary), _MOST_RISKS), islice(_steps(summary), _MOST_STEPS)
    return {
        "risks": [{"text": text, "section": section} for text, section in risks],
        "steps": [{"text": text, "command": command} for text, command in steps],
    }


def _risks(summary: Figures) -> Iterator[tuple[str, str]]:
    test, weak = summary["test"], summary["slices"]["weak"]
    if serious := _serious(summary):
        more = f" ({counted(len(serious) - 1, 'more serious finding')}.)" * (len(serious) > 1)
        yield _short(serious[0]) + more, "audit"
    if summary["model"].get("own_score"):
        yield "The scores are yours. If they saw the future, so did this test.", "assumptions"
    if not summary["data"]["labelled"]:
        yield "Unusual is not the same as fraud, and nothing here tells them apart.", "examples"
    elif summary["timeline"]["label_delay_days"] is None:
        yield "Outcomes were taken as known at once. Real ones come late.", "assumptions"
    if few := summary["few_frauds"]:
        yield few["text"], "trust"
    if (step := summary["challenge"]) and step["on"] and step["good_challenged"]:
        share = f"{percent(step['abandon_rate'])} of good customers"
        yield f"It is only assumed that {share} give up at a challenge.", "challenge"
    if (summary["ageing"] or {}).get("trend") == "falls":
        yield summary["ageing"]["text"], "ageing"
    if weak:
        more = f" ({counted(len(weak) - 1, 'more weak slice')}.)" * (len(weak) > 1)
        yield f"In “{_short(weak[0]['label'])}”, {weak[0]['weakness']}.{more}", "slices"
    if (reliability := summary["reliability"]) and not reliability["within_interval"]:
        expected, seen = reliability["mean_probability"], test["fraud_rate"]["value"]
        text = f"The model expected {percent(expected)} fraud, and there was {percent(seen)}."
        yield text, "reliability"
    if _short_of_analysts(test["workload"]):
        full, days = (number(test["workload"][key]) for key in ("days_at_capacity", "days"))
        yield f"The review queue was full on {full} of {days} days.", "people"
    if test["frauds"] and test["saving"]["value"] is not None:
        if not summary["today"]:
            yield (
                "The saving is against approving everything, not against what you do today.",
                "money",
            )
        yield "The saving rests on assumed costs.", "assumptions"


def _steps(summary: Figures) -> Iterator[tuple[str, str | None]]:
    test, few, stance = summary["test"], summary["few_frauds"], summary["release"]["stance"]
    if _serious(summary):
        yield "Explain the audit's serious findings, or mend the data.", None
    if not summary["data"]["labelled"]:
        yield "Have analysts judge the alerts in alerts.csv.", None
        yield "Test again once you have chargebacks:", "frauddesk backtest --labels FILE"
    elif not test["frauds"]:
        yield summary["headline"][-1], None
    elif test["saving"]["value"] is None:
        yield "Have analysts judge the alerts in alerts.csv.", None
    if longer := few and few["command"]:
        yield "Test on more frauds:", longer
    if (step := summary["challenge"]) and not step["on"] and step["verdict"] == "better":
        yield (
            "If your checkout can ask for 3-D Secure, test that:",
            "frauddesk backtest --challenge",
        )
    if stance in ("release", "trial", "audit"):
        yield "Try it against card testing:", "frauddesk drill model --history FILE"
        how = " on part of the traffic" if stance == "trial" else ""
        yield f"Serve the tested model{how}:", "frauddesk serve model --history FILE"
    elif stance == "blocked":
        yield "Mend what the verdict names, and test again.", None
        yield "--test-from lengthens the test, and --max-decline-rate limits declines.", None
    elif stance in ("against", "unproven") and test["saving"]["value"] is not None:
        if stance == "unproven" and not longer:
            yield "Test on more history, with an earlier --test-from.", None
        yield "Check that the assumed costs are yours. They shape every decision.", None
        yield "Look for a better model, away from the test period:", "frauddesk compare"


def _serious(summary: Figures) -> list[str]:
    return [finding["text"] for finding in summary["audit"]["findings"] if finding["serious"]]


def _short_of_analysts(work: Figures) -> bool:
    return bool(work["capacity"] and work["days_at_capacity"] > work["days"] / 2 > 1)


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_QUOTE else f"{text[: _LONGEST_QUOTE - 1]}…"
