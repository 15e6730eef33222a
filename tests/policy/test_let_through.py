from dataclasses import astuple

import numpy as np
import polars as pl
import pytest

from frauddesk.config import Costs
from frauddesk.config.durations import DAY
from frauddesk.data.clock import Clock
from frauddesk.data.transactions import Transactions
from frauddesk.models.calibration import Scores
from frauddesk.policy.actions import APPROVE, DECLINE, MUST_DECLINE, NO_RULE, REVIEW
from frauddesk.policy.capacity import allocate
from frauddesk.policy.policy import LetThrough, Policy
from frauddesk.policy.rows import PolicyRows

ROWS, DAYS = 4000, 40
TIME = np.arange(ROWS) * DAYS * DAY // ROWS
AMOUNT = np.random.default_rng(0).integers(1, 30_000, ROWS) / 100
LOSS = AMOUNT + Costs().chargeback_fee


def grant(ruling=NO_RULE, capacity=1000, probability=0.99, amount=AMOUNT, **terms):
    usual = {"share": 0.2, "to": "approve", "most": 1e6, "daily": 1e9, "key": "one"}
    policy = Policy(costs=Costs(), capacity=capacity, let_through=LetThrough(**usual | terms))
    ids = pl.Series(np.arange(ROWS)).cast(pl.String)
    rows = Transactions(np.arange(ROWS), ids, TIME, amount, pl.DataFrame(), Clock())
    ruling = np.full(ROWS, ruling, np.int8)
    probability = np.broadcast_to(probability, ROWS)
    proposal = policy.propose(Scores(probability, probability), PolicyRows.of(rows), ruling)
    return allocate(policy, proposal)


def test_the_share_is_drawn_by_the_key():
    let = grant().decision == APPROVE
    assert let.mean() == pytest.approx(0.2, abs=0.02)
    assert (let == (grant().decision == APPROVE)).all()
    assert (let & (grant(key="two").decision == APPROVE)).mean() == pytest.approx(0.04, abs=0.015)


def test_the_caps_hold_and_the_chance_is_zero_where_they_stop_a_row():
    decision, _, chance, *_ = astuple(grant(most=200, daily=600))
    let = decision == APPROVE
    assert LOSS[let].max() <= 200
    assert 550 < np.bincount(TIME // DAY, LOSS * let).max() <= 600
    spent = pl.DataFrame({"day": TIME // DAY, "loss": LOSS * let})
    before = spent.select(pl.col("loss").cum_sum().over("day")).to_series().to_numpy() - LOSS * let
    np.testing.assert_array_equal(chance, 0.2 * ((LOSS <= 200) & (before + LOSS <= 600.001)))


def test_weights_add_up_to_all_that_had_a_chance():
    draws = [grant(daily=1500, key=str(key)) for key in range(5)]
    weighted = sum((1 / one.let_through_chance[one.decision == APPROVE]).sum() for one in draws)
    assert weighted == pytest.approx(
        sum((one.let_through_chance > 0).sum() for one in draws), rel=0.06
    )


def test_reviews_of_both_kinds_share_the_capacity():
    doubtful = np.arange(ROWS) % 10 == 0
    decision, _, chance, *_ = astuple(
        grant(capacity=4, probability=np.where(doubtful, 0.3, 0.99), to="review")
    )
    assert set(np.bincount(TIME // DAY, decision == REVIEW)) == {4}
    assert (decision[~doubtful] == REVIEW).any()
    assert APPROVE not in decision[~doubtful]
    assert not np.nan_to_num(chance.reshape(DAYS, -1)[:, 60:]).any()


@pytest.mark.parametrize("case", [{"ruling": MUST_DECLINE}, {"amount": np.full(ROWS, np.nan)}])
def test_a_rule_or_an_unknown_amount_stops_it(case):
    assert set(grant(share=1, **case).decision) == {DECLINE}
