"""What a challenge step adds, on rows whose costs can be worked out by hand."""

from dataclasses import replace

import numpy as np
import pytest
from backtest_kit import payment, small_trial

from frauddesk.config import Costs
from frauddesk.data.outcomes import after_challenges, after_declines
from frauddesk.metrics.challenger import ChallengerTest, judge
from frauddesk.metrics.challenges import challenge_figures
from frauddesk.metrics.evaluation import Evaluation
from frauddesk.policy.actions import APPROVE, CHALLENGE


def test_at_the_break_even_abandonment_the_step_saves_nothing():
    """One fraud of 100 and ten sales of 28.5 each, all approved as tested."""
    rows = [payment(day, card=str(day)) for day in range(11)]
    trial = small_trial(
        rows,
        [(0, True, 1)],
        challengeable=np.ones(11, bool),
        challenges_toggled=np.full(11, CHALLENGE, np.int8),
    )
    step = challenge_figures(Evaluation.of(trial))
    assert (step["cost_without"], step["good_challenged"]) == (100, 10)
    assert step["cost_with"] == pytest.approx(1.1 + 15 + 0.1 * 285)
    assert 1.1 + 15 + step["break_even"]["value"] * 285 == pytest.approx(100)
    assert "stops paying once 29% give up" in step["text"]


def test_a_challenger_is_charged_for_the_frauds_that_challenges_stopped():
    """Of 200 frauds and 1,000 good payments that were challenged, 30 and 900 passed."""
    place = np.arange(1_200)
    fraud = place % 6 == 0
    passed = np.where(fraud, place % 120 < 18, fraud.cumsum() % 10 != 0)
    rows = [payment(one / 20, card=str(one), decision=CHALLENGE) for one in place]
    dataset = small_trial(rows, [(one, True, 70) for one in place[fraud & passed]]).dataset
    seen = after_declines(dataset.outcomes, ~passed, np.zeros(1_200), heard=passed)
    seen = after_challenges(seen, passed, ~passed, stops=0.85, loses=0.1, now=dataset.timeline.end)
    served, approved = np.full(1_200, CHALLENGE), np.full(1_200, APPROVE)
    test = ChallengerTest(
        replace(dataset, outcomes=seen), place, served, place * 0.0, approved, Costs()
    )
    truth = 1_200 * 0.1 + 1_000 * 0.1 * 28.5 - 200 * 0.85 * 100
    assert judge(test)["saving"]["value"] == pytest.approx(truth)
