"""What a challenge step adds, on rows whose costs can be worked out by hand."""

import numpy as np
import pytest
from backtest_kit import payment, small_trial

from frauddesk.metrics.challenges import challenge_figures
from frauddesk.metrics.evaluation import Evaluation
from frauddesk.policy.actions import CHALLENGE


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
