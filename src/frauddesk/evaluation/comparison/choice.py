"""Which arm wins on the folds, and how to say so."""

from collections.abc import Mapping

from frauddesk.evaluation.comparison.arms import DEFAULT
from frauddesk.evaluation.evidence import Figures
from frauddesk.evaluation.today_figures import today_sentences
from frauddesk.evaluation.wording import counted, number, with_interval

RULE = (
    "An arm replaces the default if, on the folds, it clearly saves more money, or clearly ranks "
    "better (average precision) and saves no less. Of several, the one that saves most wins."
)


def choose_arm(over_default: Mapping[str, Figures]) -> str:
    """From each arm's paired differences to the default."""
    savings = {
        name: gains["saving"]["value"] or 0
        for name, gains in over_default.items()
        if gains["saving"]["verdict"] == "better"
        or (
            gains["average_precision"]["verdict"] == "better"
            and (gains["saving"]["value"] or 0) >= 0
        )
    }
    return max(savings, key=savings.__getitem__, default=DEFAULT)


def headline(summary: Figures) -> list[str]:
    arms, chosen = summary["arms"], summary["chosen"]
    folds, test = arms[chosen]["folds"], arms[chosen]["test"]
    evidence = f"{len(summary['folds']['each'])} folds with "
    evidence += counted(summary["folds"]["frauds"], "fraud")
    if chosen == DEFAULT:
        sentences = [
            "Keep the default model.",
            f"No other arm is clearly better on {evidence}.",
        ]
    else:
        gain = folds["over_default"]["saving"]
        ranks = "" if gain["verdict"] == "better" else "ranks clearly better and "
        sentences = [
            f"Choose {chosen}.",
            f"On {evidence} it {ranks}{_saves(gain)}.",
        ]
    for verdict, opening in (("worse", "Clearly costlier"), ("better", "Clearly cheaper")):
        if names := [
            name
            for name, arm in arms.items()
            if name not in (DEFAULT, chosen)
            and arm["folds"]["over_default"]["saving"]["verdict"] == verdict
        ]:
            sentences.append(f"{opening} than the default: {', '.join(names)}.")
    return [*sentences, _on_test(summary, test), *today_sentences(test["today"])]


def _on_test(summary: Figures, test: Figures) -> str:
    if not summary["test"]["frauds"]:
        return "The test period has no fraud that counts, so it can't check the choice."
    opening = "On the test period, scored after the choice, "
    if not (gains := test["over_default"]):
        return f"{opening}the default {_saves(test['saving'], 'approving everything')}."
    verdict = {
        "better": "which confirms the choice",
        "worse": "which contradicts the choice",
        "can't tell": "which can't tell them apart",
    }[gains["saving"]["verdict"]]
    return f"{opening}it {_saves(gains['saving'])}, {verdict}."


def _saves(gain: Figures, over: str = "the default") -> str:
    return f"saves {with_interval(gain, number, f' over {over}')}"
