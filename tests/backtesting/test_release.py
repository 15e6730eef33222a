from dataclasses import replace

import numpy as np
import pytest
from backtest_kit import make_trial

from frauddesk.backtesting.summary import summarise
from frauddesk.bundle.bundle import Candidate
from frauddesk.data.outcomes import UNKNOWN
from frauddesk.metrics.evaluation import counted_labels
from frauddesk.policy.actions import DECLINE
from frauddesk.report import render_report


@pytest.mark.parametrize(
    ("kind", "stance", "words"),
    [
        ({}, "audit", "supports a release"),
        ({"review_cost": 75}, "unproven", "can't tell"),
        ({"review_cost": 500}, "against", "speaks against"),
        ({"fraud_rate": 0}, "none", "no known fraud"),
        ({"anomaly": True}, "unproven", "can't show that they pay"),
        ({"labelled": False}, "none", "Without labels"),
    ],
)
def test_the_verdict_claims_no_more_than_the_test_shows(kind, stance, words):
    summary = summarise(make_trial(**kind))
    assert words in summary["release"]["verdict"]
    assert summary["release"]["stance"] == stance
    commands = " ".join(step["command"] or "" for step in summary["recommendation"]["steps"])
    assert ("frauddesk serve" in commands) == (words == "supports a release")
    lost = "The policy cost more than approving everything."
    loses = (summary["test"]["saving"]["value"] or 0) < 0
    assert (lost in summary["release"]["negative_results"]) == loses
    assert all(summary["release"].values())
    assert (
        (summary["staffing"] is None)
        == (summary["ageing"] is None)
        == (not summary["test"]["frauds"])
    )


def test_losers_weak_slices_and_a_better_rival_are_negative_results():
    decided = make_trial()
    loser = Candidate(name="Stumps, 3 features", log_loss=0.08, average_precision=0.2, chosen=False)
    fit = decided.fit.model_copy(update={"candidates": (*decided.fit.candidates, loser)})
    worse = replace(
        decided, fit=fit, score=decided.score[::-1], probability=decided.probability / 9
    )
    text = " ".join(summarise(worse)["release"]["negative_results"])
    for words in ("(Stumps) had a log loss of 0.08", "In the slice", "LightGBM beat it", "is off"):
        assert words in text


def knowing_only(decided, legitimate):
    """Of the test period's good rows, only about so many have an outcome."""
    outcomes, unknowable = decided.dataset.outcomes, np.ones(decided.test.stop, bool)
    unknowable[: decided.test.start + legitimate] = False
    outcomes = replace(outcomes, log=replace(outcomes.log, unknowable=unknowable))
    return replace(decided, dataset=replace(decided.dataset, outcomes=outcomes))


@pytest.mark.parametrize("legitimate", [0, 5])
def test_without_legitimate_rows_there_is_no_saving_and_no_verdict(legitimate):
    decided = knowing_only(make_trial(), legitimate)
    summary = summarise(decided)
    assert summary["test"]["saving"]["value"] is summary["test"]["precision"]["value"] is None
    assert (counted_labels(decided) == UNKNOWN).all()
    assert "known legitimate" in summary["headline"][0]
    assert summary["release"]["verdict"].startswith("There is no verdict")
    assert "hit a good customer" not in render_report(summary)


def declining(share, **kind):
    decided = make_trial(decline_cost=0, margin=0, **kind)
    declined = decided.score > np.quantile(decided.score, 1 - share)
    return replace(decided, decision=np.where(declined, DECLINE, decided.decision).astype(np.int8))


@pytest.mark.parametrize(
    ("decided", "cause"),
    [
        (lambda: make_trial(days=5, delay=None), "cover only 2.5 days"),
        (lambda: declining(0.3, fraud_rate=0.4), "% of payments"),
        (lambda: declining(0.08), "% of good customers"),
        (lambda: knowing_only(make_trial(), 500), "have no outcome"),
    ],
)
def test_a_saving_alone_does_not_support_a_release(decided, cause):
    summary = summarise(decided())
    assert summary["test"]["saving"]["low"] > 0
    assert cause in summary["release"]["verdict"]
    assert "support" not in summary["release"]["verdict"]


def test_the_headline_gives_the_declined_shares_and_the_period_of_daily_figures():
    summary = summarise(declining(0.3))
    test, text = summary["test"], " ".join(summary["headline"])
    declined = test["confusion"]["decline"]
    good = declined["legitimate"] / (test["rows"] - test["frauds"])
    assert f"{sum(declined.values()) / test['rows']:.0%} of transactions, and {good:.0%} of" in text
    assert f"a day over the {test['workload']['days']} days from {test['start'][:10]} to" in text
