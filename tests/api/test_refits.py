import numpy as np
import polars as pl
import pytest

import frauddesk
from frauddesk.config.durations import DAY
from frauddesk.errors import InputError

ROWS, DAYS = 6000, 200
SETTINGS = {"time": "day", "time_unit": "d", "label": "fraud", "amount": "amount"}
SETTINGS |= {"label_delay": "5d", "review_capacity": 1, "model": "linear"}
SETTINGS |= {"parameters": {"l2": 30}}
REPLAY = SETTINGS | {"test_from": "100", "refit_every": "35d", "train_window": "60d"}


@pytest.fixture(scope="module")
def moving():
    """Fraud goes with one measure until day 100, and then with another."""
    random = np.random.default_rng(0)
    day, (old, new) = np.arange(ROWS) * DAYS / ROWS, random.normal(size=(2, ROWS))
    fraud = np.where(day < 100, old, new) + random.normal(0, 0.3, ROWS) > 1.6
    amount = random.uniform(20, 200, ROWS).round(2)
    return pl.DataFrame({"day": day, "old": old, "new": new, "amount": amount, "fraud": fraud})


@pytest.fixture(scope="module")
def replayed(moving):
    return frauddesk.backtest(moving, **REPLAY)


def test_refits_beat_a_frozen_model_when_fraud_moves(replayed):
    refits = replayed.summary["refits"]
    first, *later = refits["stretches"]
    assert refits["verdict"] == "better"
    assert refits["frozen"]["cost"] == replayed.summary["test"]["cost"]["policy"]
    assert first["saving"]["value"] == 0
    assert sum(one["saving"]["value"] for one in later) == pytest.approx(refits["saving"]["value"])
    assert [one["fitted_at"] for one in later] == ["135", "170"]
    assert refits["text"] in replayed.report()


def test_a_refit_knows_neither_later_outcomes_nor_those_of_its_declines(moving, replayed):
    declined = replayed.scores.filter(decision="decline").filter(pl.col("time") < 135)["row"]
    hidden = pl.int_range(pl.len()).is_in(declined.implode()) | (pl.col("day") >= 130)
    other = moving.with_columns(fraud=pl.col("fraud") ^ hidden)
    once = REPLAY | {"as_of": "169"}
    ours = replayed.summary["refits"]["stretches"][1]
    theirs = frauddesk.backtest(other, **once).summary["refits"]["stretches"][1]
    fit = ("model", "fitted_rows", "fitted_frauds", "bar")
    assert len(declined)
    assert [ours[key] for key in fit] == [theirs[key] for key in fit]


def test_a_challenger_that_must_win_serves_a_stretch_later(moving):
    letting = {"let_through": 0.5, "let_through_to": "approve", "let_through_daily": 900}
    settings = REPLAY | letting | {"refit_promote": "if-better", "train_window": "35d"}
    result = frauddesk.backtest(moving, **settings)
    stretches = result.summary["refits"]["stretches"]
    assert [one["shadow_verdict"] for one in stretches] == [None, None, "better"]
    assert [one["fitted_at"] for one in stretches] == ["100", "100", "135"]
    let = result.scores.filter(pl.col("let_through_chance") > 0, decision="approve")
    assert result.summary["let_through"]["rows"] == len(let) > 0
    assert result.summary["let_through"]["most_in_a_day"] <= 900
    assert "Declines that were let through" in result.report()


def test_a_file_has_a_rolling_window_too(moving):
    record = frauddesk.train(moving, train_window="50d", **SETTINGS).bundle.record
    assert record.periods[0].start == pytest.approx(150 * DAY, abs=DAY)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"refit_every": "1d"}, "makes 99 refits"),
        ({"refit_every": "200d"}, "makes 0 refits"),
        ({"refit_every": "0d"}, "longer than zero"),
        ({"refit_every": "4d", "refit_promote": "if-better"}, "no outcome matures"),
    ],
)
def test_a_schedule_that_cannot_be_replayed_is_refused(moving, flags, words):
    with pytest.raises(InputError, match=words):
        frauddesk.backtest(moving, **REPLAY | flags)
