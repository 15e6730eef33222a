from dataclasses import replace

import numpy as np
import pytest
from backtest_kit import make_trial
from sklearn.metrics import average_precision_score

from frauddesk.backtesting.summary import summarise
from frauddesk.metrics.evaluation import Evaluation
from frauddesk.metrics.scores import ageing, difference


def test_a_steady_model_shows_no_trend():
    evaluation = Evaluation.of(make_trial())
    figures = ageing(evaluation)
    first = figures["stages"][0]
    rows = slice(first["rows"])
    expected = average_precision_score(evaluation.fraud[rows], evaluation.decided.score[rows])
    assert first["average_precision"]["value"] == pytest.approx(expected)
    assert sum(stage["rows"] for stage in figures["stages"]) == len(evaluation.counted)
    assert figures["trend"] == "can't tell"


def test_a_fading_model_is_named_in_the_release_argument():
    decided = make_trial()
    late = np.arange(len(decided.score)) > len(decided.score) / 2
    summary = summarise(replace(decided, score=np.where(late, decided.score[::-1], decided.score)))
    assert summary["ageing"]["trend"] == "falls"
    assert summary["ageing"]["text"] in summary["release"]["negative_results"]


def test_independent_errors_add_in_squares():
    one, other = {"value": 10, "low": 7, "high": 15}, {"value": 20, "low": 8, "high": 24}
    assert difference(one, other) == {"value": -10, "low": -15, "high": 3}
