"""Projections and the estimated saving, on simulated months whose truth is known."""

import numpy as np
import polars as pl
import pytest

from benchmarks.results import COSTS, coverage, rate_trials, saving_trials
from frauddesk.results.delays import Cohort, DelayCurve
from frauddesk.results.saving import Samples, saving_figures


@pytest.mark.parametrize("traffic", [{}, {"burst": 3, "waves": 0.6}], ids=["even", "bunched"])
def test_projected_rates_hold_the_truth_about_95_times_in_100(traffic):
    trials = [trial for seed in range(60) for trial in rate_trials(seed, **traffic)]
    assert len(trials) == 180
    assert 0.91 <= coverage(trials) < 0.995
    projected, true = np.mean([(one["value"], truth) for one, truth in trials], axis=0)
    assert projected == pytest.approx(true, rel=0.04)


def test_the_saving_holds_the_truth_about_95_times_in_100_although_the_model_is_off():
    trials = [trial for seed in range(80) for trial in saving_trials(seed)]
    assert 0.88 <= coverage(trials) < 0.995
    ((unchecked, truth),), ((checked, _),) = saving_trials(0, share=0), saving_trials(0, share=0.2)
    assert unchecked["value"] > 1.5 * truth
    assert checked["high"] - checked["low"] < 0.4 * (unchecked["high"] - unchecked["low"])


def test_a_young_service_borrows_the_delays_of_training_or_projects_nothing():
    delay, age, own = np.full(5, 2.0), np.full(5, 10.0), np.arange(5)
    assert DelayCurve.fit(delay, age, own) is None
    curve = DelayCurve.fit(delay, age, own, trained=np.linspace(1, 60, 40))
    month = Cohort(np.array([30.0]), np.array([1_000.0]), np.array([10.0]))
    assert month.final_rate(curve, 1)["value"] == pytest.approx(0.02, rel=0.1)
    today = Cohort(np.array([0.1]), np.array([1_000.0]), np.array([0.0]))
    assert today.final_rate(curve, 1)["value"] is None


def test_what_is_known_is_not_estimated_and_a_rules_declines_are_neither():
    payments = pl.DataFrame(
        {
            "decision": ["review", "decline", "decline", "review"],
            "decided_by": ["model", "model", "guard", "model"],
            "fraud": [True, False, None, False],
            "stopped": [True, True, True, False],
            "amount": [100.0, 200.0, 1.0, 50.0],
        }
    ).with_columns(
        probability=0.5, chance=0.0, acted=True, age=1.0, judged=False, through_or_judged=False
    )
    figures = saving_figures(payments, Samples.among(payments, COSTS, None, None), COSTS)
    assert figures["total"] == dict.fromkeys(("value", "low", "high"), 115 - 40 - 2 * 5)
    assert figures["not_estimated"] == {"payments": 1, "if_all_good": -20.1, "if_all_fraud": 16}
