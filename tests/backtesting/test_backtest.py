"""The parts of the report that fit or replay a real model."""

import numpy as np
import pytest
from backtest_kit import payment, small_trial

import frauddesk
from frauddesk.backtesting.look_ahead import instant_outcomes
from frauddesk.data.simulator import ROLES, simulate

SETTINGS = ROLES | {
    "entity": ["card"],
    "label_delay": "10d",
    "test_from": "2025-03-10",
    "review_capacity": 1,
    "reviews_per_analyst": 1,
    "model": "linear",
    "parameters": {"l2": 30},
}


@pytest.fixture(scope="module")
def run():
    world = simulate(cards=300, days=100)
    return lambda **settings: frauddesk.backtest(
        world.transactions, labels=world.chargebacks, **SETTINGS | settings
    )


@pytest.fixture(scope="module")
def honest(run):
    return run()


def test_one_more_analyst_equals_a_backtest_with_that_capacity(run, honest):
    fewer, tested, more, most = honest.summary["staffing"]["teams"]
    larger = run(review_capacity=2).summary
    assert (more["capacity"], more["bar"]) == (2, larger["policy"]["bar"])
    assert most["bar"] < tested["bar"] != more["bar"]
    assert more["cost"] == pytest.approx(larger["test"]["cost"]["policy"])
    assert more["saving"]["value"] == pytest.approx(tested["cost"] - more["cost"], rel=1e-5)
    assert fewer["reviews_per_day"] == 0


def test_looking_ahead_flatters_the_model_and_changes_nothing_else(run, honest):
    cheating = run(look_ahead=True)
    assert cheating.bundle.model_dump_json() == honest.bundle.model_dump_json()
    assert cheating.scores.equals(honest.scores)
    assert cheating.summary | {"look_ahead": None} == honest.summary
    shuffled, instant = cheating.summary["look_ahead"]["wrong_ways"]
    assert shuffled["gap"]["value"] > 0
    assert instant["gap"]["value"] > 0
    assert "The wrong way" in cheating.report()
    assert "The wrong way" not in honest.report()


def test_the_baselines_coefficients_come_largest_first(honest):
    sizes = [abs(term["coefficient"]) for term in honest.summary["coefficients"]["terms"]]
    assert len(sizes) > 15
    assert sizes == sorted(sizes, reverse=True)


def test_instant_labels_are_the_final_ones_known_just_after_each_payment():
    reports = [(0, True, 30), (1, True, 2), (1, False, 40)]
    dataset = small_trial([payment(day) for day in range(3)], reports).dataset
    instant = instant_outcomes(dataset.outcomes, dataset.timeline.end)
    known = [instant.known_before(moment) for moment in dataset.transactions.time]
    assert np.array(known).tolist() == [[-1, -1, -1], [1, -1, -1], [1, 0, -1]]
