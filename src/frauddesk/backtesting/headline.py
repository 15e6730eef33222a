"""The few sentences that a reader sees first."""

import shlex
from collections.abc import Callable
from functools import partial

import numpy as np

from frauddesk import wording
from frauddesk.data.timeline import TEST_SHARE
from frauddesk.metrics.baselines import today_sentences
from frauddesk.metrics.figures import Figures
from frauddesk.policy.week import describe_exceptions
from frauddesk.wording import counted, number, percent


def headline(summary: Figures) -> list[str]:
    """The first sentence is the answer, and the last says how sure it is."""
    answer, *rest = _sentences(summary)
    replays = [summary[name]["text"] for name in ("periods", "refits") if summary[name]]
    sure = rest[-1] + _caution(summary["few_frauds"])
    challenge = summary["challenge"]
    replays += [challenge["text"]] if challenge and challenge["on"] else []
    return [answer, *today_sentences(summary["today"]), *rest[:-1], *replays, sure]


def without_legitimate(test: Figures) -> str | None:
    """Why no row counts, where the labels name frauds and little else."""
    matured = test["matured"]
    if not (matured and matured["lacks_legitimate"]):
        return None
    good = matured["legitimate"]
    known = f"only {counted(good, 'known legitimate row')}" if good else "no known legitimate row"
    rest = f" and {counted(matured['unknown'], 'row')} with no outcome" * (matured["unknown"] > 0)
    return (
        f"The test period has {known}, beside {counted(matured['frauds'], 'fraud')}{rest}, so it "
        "can't show what the model would cost good customers."
    )


def _sentences(summary: Figures) -> list[str]:
    test, shown = summary["test"], partial(wording.money, currency=summary["currency"])
    if cause := without_legitimate(test):
        advice = (
            "If a payment that nobody reported is legitimate, label it so, or list only the "
            "frauds with --labels and give --label-delay."
        )
        return [f"{cause} No saving is claimed.", _work(test), advice]
    if test["confusion"] is None:
        return _without_outcomes(summary)
    if not test["frauds"]:
        return _without_fraud(summary)
    if test["cost"]["policy"] is None:
        no_saving = "The score only ranks what is unusual, so no saving is claimed."
        return [_yield(test), _catches(test), _work(test), no_saving, _sure_of_yield(test)]
    if summary["model"]["regime"] == "many labels":
        return [
            _saving(test, shown),
            _costs(test, shown),
            _catches(test),
            _work(test),
            _sure_of_saving(test, shown),
        ]
    money = f"{_saving(test, shown)} {_costs(test, shown)}"
    return [_yield(test), _catches(test), _work(test), money, _sure_of_saving(test, shown)]


def _without_outcomes(summary: Figures) -> list[str]:
    test = summary["test"]
    why = (
        "No test row has matured with a known outcome"
        if summary["data"]["labelled"]
        else "There are no labels"
    )
    return [
        f"The model would have raised {_alerts_a_day(test)}.",
        f"{why}, so alerts per fraud found is undefined, and no saving is claimed.",
        f"The test period has {counted(test['all_rows'], 'transaction')} over {test['length']}.",
        _work(test),
    ]


def _without_fraud(summary: Figures) -> list[str]:
    test = summary["test"]
    cost = test["cost"]["policy"]
    lost = wording.money(cost, summary["currency"])
    spent = f"With nothing to save, the alerts would have lost {lost}."
    return [
        "The test period has no known fraud, so it can't show what the model catches.",
        f"Recall and alerts per fraud found are undefined on its "
        f"{counted(test['rows'], 'transaction')}.",
        *([spent] if cost else []),
        _work(test),
        _earlier_start(summary["timeline"]["traffic"], test["all_rows"]),
    ]


def _earlier_start(traffic: Figures, test_rows: int) -> str:
    """The latest start that leaves a fair share of the earlier frauds to test on."""
    rows = np.cumsum(traffic["rows"])
    frauds = np.array(traffic["frauds"])[rows <= rows[-1] - test_rows]
    later = frauds[::-1].cumsum()[::-1]
    starts = np.flatnonzero((later >= TEST_SHARE * frauds.sum()) & (later < frauds.sum()))
    if not len(starts):
        return "If the data has frauds before it, try an earlier --test-from."
    start = starts[-1]
    return (
        f"Try --test-from {shlex.quote(traffic['edges'][start])}, which leaves {later[start]:,} "
        f"of the {frauds.sum():,} earlier frauds to test on."
    )


def _saving(test: Figures, shown: Callable[[float], str]) -> str:
    saving = test["saving"]["value"]
    if saving == 0:
        return f"The model would have saved nothing in {test['length']}."
    verb = "saved" if saving > 0 else "lost"
    return f"The model would have {verb} {shown(abs(saving))} in {test['length']}."


def _costs(test: Figures, shown: Callable[[float], str]) -> str:
    policy, approve_all = test["cost"]["policy"], test["cost"]["approve_all"]
    challenges = ", challenges" if "challenges" in test["workload"] else ""
    comparison = "more than the" if policy > approve_all else "against"
    return (
        f"Fraud, reviews{challenges} and wrong declines would have cost {shown(policy)}, "
        f"{comparison} {shown(approve_all)} for approving everything."
    )


def _yield(test: Figures) -> str:
    per_fraud = test["alerts_per_fraud"]["value"]
    if per_fraud is None:
        return f"The model would have found no fraud with {_alerts_a_day(test)}."
    return (
        f"The model would have raised {counted(per_fraud, 'alert')} per fraud found, "
        f"at {_alerts_a_day(test)}."
    )


def _catches(test: Figures) -> str:
    caught = test["frauds"] - test["confusion"]["approve"]["fraud"]
    stopped = test["money_stopped"]["value"]
    money = "" if stopped is None else f", and stopped {percent(stopped)} of the fraud money"
    return (
        f"It flagged {number(caught)} of the {counted(test['frauds'], 'fraud')} among "
        f"{counted(test['rows'], 'transaction')} that it had never seen{money}."
    )


def _work(test: Figures) -> str:
    work = test["workload"]
    sentence = (
        f"Analysts would have had {counted(work['reviews_per_day'], 'review')} a day over "
        f"{work['period']}, with room for {number(work['capacity'])}"
        f"{describe_exceptions(work['weekday_capacity'])}"
    )
    if not work["declines"]:
        return f"{sentence}, and nothing would have been declined."
    if test["confusion"] is None:
        return (
            f"{sentence}, beside {counted(work['declines_per_day'], 'decline')} a day, which is "
            f"{percent(work['declined_share'])} of transactions."
        )
    good, fraud = (test["confusion"]["decline"][kind] for kind in ("legitimate", "fraud"))
    return (
        f"{sentence}. Of {counted(good + fraud, 'decline')}, {number(good)} hit a good customer: "
        f"it would have declined {percent(test['declined_share']['value'])} of transactions, and "
        f"{percent(test['good_declined_share']['value'])} of good customers' payments."
    )


def _sure_of_saving(test: Figures, shown: Callable[[float], str]) -> str:
    low, high = test["saving"]["low"], test["saving"]["high"]
    if low == high:
        return "There were too few alerts to put an interval on that."
    if high < 0:
        span = f"a loss of {shown(-high)} to {shown(-low)} (95% interval)"
    elif low < 0:
        span = (
            f"anything from a loss of {shown(-low)} to a saving of {shown(high)} "
            "(95% interval), so this test does not show that the model pays"
        )
    else:
        span = f"a saving of {shown(low)} to {shown(high)} (95% interval)"
    return f"Allowing for luck, periods like this one average {span}."


def _sure_of_yield(test: Figures) -> str:
    recall = test["recall"]
    return (
        f"The share of frauds that it finds is between {percent(recall['low'])} and "
        f"{percent(recall['high'])} (95% interval)."
    )


def _caution(few: Figures | None) -> str:
    if few is None:
        return ""
    advice = f" For a longer test, run it again as: {few['command']}" if few["command"] else ""
    return f" {few['text']}{advice}"


def _alerts_a_day(test: Figures) -> str:
    work = test["workload"]
    return f"{counted(work['alerts_per_day'], 'alert')} a day over {counted(work['days'], 'day')}"
