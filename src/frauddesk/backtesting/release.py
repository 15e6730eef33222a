"""The case for and against releasing the tested model, short enough for one page."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Literal

from frauddesk.backtesting.headline import without_legitimate
from frauddesk.config.durations import DAY, describe_duration
from frauddesk.metrics.evaluation import Evaluation
from frauddesk.metrics.figures import FEW_FRAUDS, Figures
from frauddesk.policy.week import describe_exceptions
from frauddesk.wording import counted, decimal, money, number, percent, small, with_interval

_MOST_WEAK_SLICES = 3
_LONGEST_QUOTE = 70
_SHORTEST_TEST = 7 * DAY  # traffic, fraud and staffing all differ by the day of the week
_MOST_DECLINED = 0.1
_MOST_GOOD_DECLINED = 0.03

Stance = Literal["release", "trial", "audit", "unproven", "blocked", "against", "none"]


def release_argument(summary: Figures, evaluation: Evaluation) -> Figures:
    """Sentences drawn from the summary's figures, so that the two can't disagree."""
    stance, verdict = _verdict(summary, evaluation)
    return {
        "stance": stance,
        "verdict": verdict,
        "policy": list(_policy(summary)),
        "test": list(_test(summary)),
        "labels": list(_labels(summary, evaluation)),
        "negative_results": list(_negative_results(summary))
        or ["None was found, which is not proof that there is none."],
        "rethink": list(_rethink(summary)),
    }


def _verdict(summary: Figures, evaluation: Evaluation) -> tuple[Stance, str]:
    test, today = summary["test"], summary["today"]
    if not summary["data"]["labelled"]:
        return "none", (
            "Without labels the test shows the workload, but not whether the alerts are fraud."
        )
    if cause := without_legitimate(test):
        return "none", f"There is no verdict. {cause}"
    if not test["frauds"]:
        return "none", "The test has no known fraud, so it can't show that the model works."
    if test["saving"]["value"] is None:
        return "unproven", "The test shows what the alerts find, but can't show that they pay."
    saving, other = test["saving"], "approving everything"
    if today and saving["low"] > 0:
        saving, other = today["saving"], "today's policy"
    if saving["high"] < 0:
        return "against", f"The test speaks against a release: the model costs more than {other}."
    obstacles = "; ".join(_obstacles(test, evaluation))
    if saving["low"] <= 0:
        besides = f" Besides, {obstacles}." if obstacles else ""
        return (
            "unproven",
            f"The test can't tell whether the model costs less than {other}.{besides}",
        )
    if obstacles:
        return "blocked", f"The test is no ground for a release, whatever it saved: {obstacles}."
    few = summary["few_frauds"] or summary["model"]["regime"] == "few labels"
    support = "supports a cautious trial, on few frauds" if few else "supports a release"
    serious = any(finding["serious"] for finding in summary["audit"]["findings"])
    proviso = " First explain the audit's serious findings." if serious else ""
    stance: Stance = "audit" if serious else "trial" if few else "release"
    return stance, f"The test {support}: the model costs less than {other}.{proviso}"


def _obstacles(test: Figures, evaluation: Evaluation) -> Iterator[str]:
    """What no saving makes up for."""
    decided, matured = evaluation.decided, test["matured"]
    first, last = evaluation.counted[[0, -1]]
    time = decided.dataset.transactions.time[decided.test]
    # Seven days of rows span a little less than a week.
    if (length := int(time[last] - time[first])) < _SHORTEST_TEST - DAY / 2:
        yield f"its counted rows cover only {describe_duration(length)}, and it takes a full week"
    if matured["unknown"] > test["rows"]:
        share = matured["unknown"] / (matured["unknown"] + test["rows"])
        yield f"{percent(share)} of its matured rows have no outcome"
    declined = max(test["declined_share"]["value"], test["workload"]["declined_share"])
    if declined > _MOST_DECLINED:
        yield f"the policy declines {percent(declined)} of payments (over {_MOST_DECLINED:.0%})"
    if (good := test["good_declined_share"]["value"]) > _MOST_GOOD_DECLINED:
        yield (
            f"the policy declines {percent(good)} of good customers' payments "
            f"(over {_MOST_GOOD_DECLINED:.0%})"
        )


def _policy(summary: Figures) -> Iterator[str]:
    policy, work = summary["policy"], summary["test"]["workload"]
    others = describe_exceptions(work["weekday_capacity"])
    room = f"up to {number(policy['capacity'])} a day{others} in order of arrival"
    if summary["score_kind"] == "anomaly":
        yield f"Review a transaction whose anomaly score is above {number(policy['bar'])}, {room}."
    else:
        bar, rest = money(policy["bar"], summary["currency"]), "cheaper of approve and decline"
        if "challenges" in work:
            rest = "cheapest of approve, challenge and decline"
        yield (
            f"Review a transaction when that is expected to save more than {bar}, {room}. "
            f"Otherwise take the {rest}."
        )
    if rules := [rule for rule in (summary["rules"] or {}).get("each", []) if rule["in_force"]]:
        guards = sum(rule["guard"] for rule in rules)
        kinds = ((len(rules) - guards, "rule"), (guards, "guard"))
        yield f"Apply {' and '.join(counted(*kind) for kind in kinds if kind[0])} before the model."
    if share := summary["anomaly_share"]:
        yield f"Keep {percent(share['share'])} of the reviews for unusual rows that look safe."
    declines = counted(work["declines_per_day"], "decline") if work["declines"] else "no declines"
    reviews = counted(work["reviews_per_day"], "review")
    if "challenges" in work:
        reviews += f", {counted(work['challenges_per_day'], 'challenge')}"
    yield f"Expect {reviews} and {declines} a day, as over {work['period']}."


def _test(summary: Figures) -> Iterator[str]:
    test, shown = summary["test"], partial(money, currency=summary["currency"])
    frauds = "" if test["confusion"] is None else f" and {counted(test['frauds'], 'fraud')}"
    settled = "each period's earlier rows" if summary["periods"] else "earlier rows"
    yield (
        f"It runs from {test['start']} to {test['end']}, with "
        f"{counted(test['rows'] or test['all_rows'], 'transaction')}{frauds}. The columns, the "
        f"model and the policy were all settled on {settled}."
    )
    if summary["periods"]:
        yield summary["periods"]["text"]
    if test["frauds"]:
        yield f"The policy caught {with_interval(test['recall'], percent)} of the frauds."
    if test["frauds"] and test["saving"]["value"] is not None:
        yield f"Its saving on approving everything was {with_interval(test['saving'], shown)}."
    if (today := summary["today"]) and today["saving"]["value"] is not None:
        yield f"Its saving on today's policy was {with_interval(today['saving'], shown)}."


def _labels(summary: Figures, evaluation: Evaluation) -> Iterator[str]:
    test, dataset = summary["test"], evaluation.decided.dataset
    if dataset.outcomes is None:
        yield "There are none. Unusual is not the same as fraud: have analysts judge the alerts."
        return
    if dataset.timeline.delay is None:
        yield "No label timing was given, so outcomes count as known at once. Real ones come late."
    else:
        delay = describe_duration(dataset.timeline.delay)
        yield f"No report within {delay} counts as legitimate."
    if without_legitimate(test):
        yield "No figure counts any test row, because too few are known to be legitimate."
    elif uncounted := test["all_rows"] - test["rows"]:
        yield (
            f"No figure counts the {percent(uncounted / test['all_rows'])} of the test rows that "
            "are too young or have no outcome."
        )
    shares = {row["cause"]: row["share"] for row in (summary["errors"] or {}).get("causes", [])}
    if disputed := shares.get("conflicting_labels"):
        yield f"Labels conflict on {counted(round(disputed * test['rows']), 'counted row')}."
    yield (
        "Fraud that nobody reported counts as legitimate, and payments that were blocked at the "
        "time say nothing."
    )


def _negative_results(summary: Figures) -> Iterator[str]:
    test, weak = summary["test"], summary["slices"]["weak"]
    shown = partial(money, currency=summary["currency"])
    if without_legitimate(test):
        yield "Without known legitimate rows, this test can't show where the model fails."
    elif not test["frauds"]:
        yield "Without known frauds, this test can't show where the model fails."
    elif test["frauds"] < FEW_FRAUDS:
        yield f"With only {counted(test['frauds'], 'fraud')} to judge by, weaknesses can hide."
    elif few := summary["few_frauds"]:
        yield few["text"]
    for period in (summary["periods"] or {}).get("each", []):
        if (saved := period["saving"]["value"] or 0) < 0:
            yield f"In the period from {period['start']}, the policy lost {shown(-saved)}."
    against = {"approving everything": test, "today's policy": summary["today"]}
    if dearer := [
        name for name, part in against.items() if part and (part["saving"]["value"] or 0) < 0
    ]:
        yield f"The policy cost more than {' and '.join(dearer)}."
    for part in weak[:_MOST_WEAK_SLICES]:
        yield f"In the slice “{_short(part['label'])}”, {part['weakness']}."
    if more := len(weak[_MOST_WEAK_SLICES:]):
        yield f"{counted(more, 'more slice')} {'is' if more == 1 else 'are'} weak."
    if (summary["ageing"] or {}).get("trend") == "falls":
        yield summary["ageing"]["text"]
    if (reliability := summary["reliability"]) and not reliability["within_interval"]:
        yield (
            f"The mean probability, {percent(reliability['mean_probability'])}, is off the fraud "
            f"rate of {percent(test['fraud_rate']['value'])}."
        )
    cost = test["cost"]
    simpler = [
        cost[name] for name in ("threshold_half", "threshold_best") if cost[name] is not None
    ]
    if test["frauds"] and simpler and min(simpler) < min(cost["policy"], cost["approve_all"]):
        yield (
            f"Declining from one cut-off, with no reviews, cost {shown(min(simpler))} against "
            f"this policy's {shown(cost['policy'])}."
        )
    for rival in summary["rivals"]:
        if ((lead := rival["precision_over_tested"])["low"] or 0) > 0:
            yield f"{rival['name']} beat it by {decimal(lead['value'])} in average precision."
    each = (summary["rules"] or {}).get("each", [])
    if costly := [rule["name"] for rule in each if rule["in_force"] and rule["verdict"] == "worse"]:
        yield f"Rules that cost more than they save: {_short(', '.join(costly))}."
    yield from _losing_candidates(summary["model"]["candidates"])
    if serious := [f["topic"] for f in summary["audit"]["findings"] if f["serious"]]:
        yield f"The audit has serious findings: {_short(', '.join(dict.fromkeys(serious)))}."


def _losing_candidates(candidates: list[Figures]) -> Iterator[str]:
    chosen = next((row for row in candidates if row["chosen"]), None)
    losers = [row for row in candidates if not row["chosen"] and row["log_loss"] is not None]
    if chosen and chosen["log_loss"] and losers:
        worst = max(losers, key=lambda row: row["log_loss"])
        name = re.sub(r", \d+ features.*", "", worst["name"])
        yield (
            f"Before the test, the weakest learner ({_short(name)}) had a log loss of "
            f"{small(worst['log_loss'])}, against {small(chosen['log_loss'])} for the tested model."
        )


def _rethink(summary: Figures) -> Iterator[str]:
    test = summary["test"]
    if alerts := test["workload"]["alerts_per_day"]:
        yield f"Alerts a day halve or double from {number(alerts)}, which shows before any label."
    if (test["frauds"] or 0) >= FEW_FRAUDS:
        floors = [
            f"{name} falls under {percent(test[name]['low'])}"
            for name in ("precision", "recall")
            if test[name]["low"]
        ]
        rate = test["fraud_rate"]
        floors.append(f"the fraud rate leaves {percent(rate['low'])} to {percent(rate['high'])}")
        yield f"Over {test['length']} of matured rows, {', or '.join(floors)}."
    else:
        yield f"A test period with {FEW_FRAUDS} known frauds becomes possible: backtest again."
    if summary["ageing"]:
        stages, falls = summary["ageing"]["stages"], summary["ageing"]["trend"] == "falls"
        yield (
            f"The model is older than {stages[0]['up_to']}, after which it faded."
            if falls
            else f"The model is older than {stages[-1]['up_to']}, the greatest age tested."
        )
    yield "Costs, the team's capacity, the products or the meaning of a column change."


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_QUOTE else f"{text[: _LONGEST_QUOTE - 1]}…"
