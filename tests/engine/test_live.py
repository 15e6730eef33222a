import numpy as np
import polars as pl
import pytest
from data_samples import ROLES, payments

import frauddesk
from frauddesk.config.durations import DAY
from frauddesk.config.policy import Costs
from frauddesk.data.clock import Clock
from frauddesk.data.events import Event
from frauddesk.data.events.present import TrafficClock
from frauddesk.features.amounts import Sum
from frauddesk.features.live import LiveState
from frauddesk.features.live.arrivals import Arrivals
from frauddesk.policy.actions import APPROVE, REVIEW
from frauddesk.policy.capacity import LeapCheck, allocate
from frauddesk.policy.policy import Policy, Proposal
from frauddesk.policy.rows import PolicyRows


@pytest.mark.parametrize(("second", "third"), [(1000, REVIEW), (0, APPROVE)])
def test_only_a_return_to_the_present_gives_a_place_back(second, third):
    """On day 1000 traffic leaps to day 1030. A clock that shows day 0 says nothing about that."""
    day, leaps = np.array([1030, second, 1030]), LeapCheck()
    rows, leaps.now = PolicyRows(day * DAY, day, None, column=None, ids=None), 1000 * DAY
    proposal = Proposal.fixed(rows, np.array([True, False, True]), np.zeros(3, bool))
    made = allocate(Policy(costs=Costs(), capacity=1), proposal, leaps=leaps)
    assert made.decision.tolist() == [REVIEW, APPROVE, third]


def test_a_run_of_wrong_clocks_expires_nothing_unless_it_lasts():
    state = LiveState([Sum(per=("card",), window="1d")], Clock(), 0)

    def spent(card, time, times=1):
        events = [Event(None, time, 1.0, {"card": card})] * times
        return state.observe(Arrivals(events, state.clock), [()] * times)[-1, 0]

    spent("a", 0, 200)
    spent("broken", 3000 * DAY, 200)
    assert spent("a", 1) == 200
    spent("b", 3000 * DAY, 10_000)
    assert not state.has_past_of(2)


@pytest.mark.parametrize(
    ("arrivals", "now"),
    [
        ([300] * 3, 100),  # a few wrong clocks
        ([104], 104),  # a long weekend
        ([300] * 51, 300),  # a pause
        ([300] * 500 + [101] * 51, 101),  # the end of a run of wrong clocks
        ([40] * 5_000, 100),  # a backfill
        ([-900] * 500, 100),  # one from before the history
    ],
)
def test_now_is_the_end_of_the_busiest_stretch_that_recent_arrivals_reach(arrivals, now):
    present = TrafficClock.of(np.arange(1_001) * DAY // 10)
    present.add(day * DAY for day in arrivals)
    assert present.now == now * DAY


def test_a_full_explanation_repeats_no_sentence_and_adds_up():
    rows = payments().drop("fraud")
    decider = frauddesk.live(frauddesk.train(rows, **ROLES).bundle)
    answer = decider.decide(rows.row(0, named=True), explain=True)
    texts = [reason.text for reason in answer.reasons]
    assert len(set(texts)) == len(texts) > 3
    total = sum(reason.contribution for reason in answer.reasons)
    assert answer.base_value + total == pytest.approx(answer.score)


def test_columns_may_be_named_like_patterns():
    rows, random = payments().drop("fraud"), np.random.default_rng(0)
    number = pl.Series("*", random.normal(size=len(rows)))
    rows = rows.hstack([number, pl.Series("^a.*$", random.choice(["x", "y"], len(rows)))])
    rule = {"name": "odd", "when": """"*" > 1 AND "^a.*$" = 'x'""", "action": "decline"}
    result = frauddesk.backtest(rows, rules=[rule], **ROLES)
    declined = result.scores.filter(decision="decline").row(0, named=True)
    decider = frauddesk.live(result.bundle, history=rows)
    answer = decider.decide(rows.row(declined["row"], named=True))
    assert (answer.decision, answer.score) == ("decline", pytest.approx(declined["score"]))


@pytest.mark.parametrize("spread", [DAY, 4 * DAY, 60 * DAY])
def test_now_is_the_same_however_arrivals_share_their_turns(spread):
    random = np.random.default_rng(0)
    together, singly = TrafficClock(), TrafficClock()
    for start in random.integers(0, 200 * DAY, 60):
        times = (start + random.integers(0, spread, 5)).tolist()
        together.add(times)
        for time in times:
            singly.add([time])
        assert (together.now, together.settled) == (singly.now, singly.settled)
