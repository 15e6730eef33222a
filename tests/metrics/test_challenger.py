import numpy as np
import polars as pl
import pytest

from frauddesk.config import Costs
from frauddesk.config.durations import DAY
from frauddesk.data.clock import Clock
from frauddesk.data.dataset import Dataset
from frauddesk.data.outcomes import OutcomeLog, Outcomes, after_declines
from frauddesk.data.schema import Schema
from frauddesk.data.timeline import Timeline
from frauddesk.data.transactions import Transactions
from frauddesk.metrics.challenger import ChallengerTest, judge
from frauddesk.policy.actions import APPROVE, DECLINE, Prices

ROWS, DELAY = 6000, 10 * DAY
TIME = np.arange(ROWS) * DAY // 100
ALL = np.arange(ROWS)


def compared(fraud, champion, challenger, share=0.0, seed=0, end=100 * DAY):
    """The champion and the challenger decline the rows that they flag."""
    rows = Transactions(ALL, None, TIME, np.full(ROWS, 100.0), pl.DataFrame(), Clock())
    frauds = np.flatnonzero(fraud)
    log = OutcomeLog(frauds, fraud[frauds], TIME[frauds], frauds * 0, ("",), np.zeros(ROWS, bool))
    chance = champion * share
    stopped = champion & (np.random.default_rng(seed).random(ROWS) >= chance)
    outcomes = after_declines(Outcomes(log, TIME, DELAY), stopped, chance, heard=~stopped)
    schema = Schema(clock=Clock(), id=None, amount="amount", entities=(), columns={})
    timeline = Timeline(end, end + 1, DELAY, delay_estimated=False)
    dataset = Dataset("", rows, outcomes, schema, timeline, {}, {}, {}, ())
    served, other = (np.where(flags, DECLINE, APPROVE) for flags in (stopped, challenger))
    return judge(ChallengerTest(dataset, ALL, served, chance, other, Costs()))


def true_saving(fraud, champion, challenger):
    prices = Prices.of(np.full(ROWS, 100.0), ROWS, Costs())
    old, new = (prices.cost(flags * DECLINE, fraud * 1.0) for flags in (champion, challenger))
    return (old - new).sum()


FRAUD = ALL % 20 == 0
HALF = ALL % 40 == 0


def test_catching_more_is_better_and_young_rows_do_not_count():
    figures = compared(FRAUD, HALF, FRAUD, end=60 * DAY)
    assert (figures["verdict"], figures["matured_rows"]) == ("better", 5001)
    assert figures["saving"]["value"] == 125 * 115
    assert figures["recall_gain"]["low"] > 0.9
    assert compared(FRAUD, HALF, FRAUD, end=DELAY - 1)["verdict"] == "too early"


def test_approving_what_the_champion_declined_is_not_taken_as_a_gain():
    figures = compared(FRAUD, HALF, np.zeros(ROWS, bool))
    assert figures["verdict"] == "can't tell"
    assert figures["saving"]["value"] == figures["unknown"]["worst"] == -150 * 115
    assert compared(FRAUD, HALF, np.zeros(ROWS, bool), share=0.3)["verdict"] == "worse"


def test_declines_that_were_let_through_show_that_the_champion_is_too_harsh():
    harsh = HALF | (ALL % 4 == 1)
    assert compared(FRAUD, harsh, HALF)["verdict"] == "can't tell"
    savings = [compared(FRAUD, harsh, HALF, share=0.5, seed=seed)["saving"] for seed in range(20)]
    truth = true_saving(FRAUD, harsh, HALF)
    assert np.mean([saving["value"] for saving in savings]) == pytest.approx(truth, rel=0.06)
    assert sum(0 < saving["low"] <= truth <= saving["high"] for saving in savings) >= 17


def test_an_equally_good_challenger_is_seldom_called_better():
    verdicts = []
    for seed in range(40):
        luck = np.random.default_rng(seed + 100).random((2, ROWS))
        verdicts.append(compared(FRAUD, *(FRAUD & (luck < 0.5)), share=0.2, seed=seed)["verdict"])
    assert verdicts.count("better") <= 2
