from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from frauddesk.config import Costs
from frauddesk.config.durations import DAY
from frauddesk.config.policy import RuleSetting
from frauddesk.engine.decide import replay
from frauddesk.models.calibration import Scores
from frauddesk.policy.actions import (
    APPROVE,
    DECLINE,
    MUST_REVIEW,
    NO_REVIEW,
    NO_RULE,
    REVIEW,
    Prices,
    ruling_of,
)
from frauddesk.policy.capacity import allocate
from frauddesk.policy.policy import Policy, Proposal
from frauddesk.policy.rows import PolicyRows
from frauddesk.policy.thresholds import (
    decline_threshold,
    default_capacity,
    first_each_day,
    saving_threshold,
    unusualness_threshold,
)


def rows_on(day, amount=None):
    return PolicyRows(day * DAY, day, amount, column=None, ids=None)


def decide(policy, probability, amount, day, ruling=None):
    ruling = np.full(len(day), NO_RULE, np.int8) if ruling is None else ruling
    return replay(policy, Scores(probability, probability), rows_on(day, amount), ruling)


def test_each_decision_is_priced_as_documented():
    prices = Prices.of(np.array([100.0] * 6 + [-50, np.nan]), 8, Costs())
    decision = np.array([APPROVE, APPROVE, REVIEW, REVIEW, DECLINE, DECLINE, APPROVE, DECLINE])
    fraud = np.array([1.0, 0, 1, 0, 1, 0, 1, 0])
    assert prices.cost(decision, fraud) == pytest.approx([115, 0, 16.5, 5, 0, 30, 15, 20])


def test_without_amounts_a_fraud_costs_a_flat_sum():
    assert Prices.of(None, 1, Costs()).cost(np.array([APPROVE]), np.ones(1)).tolist() == [500]


def test_once_capacity_is_used_up_the_cheaper_of_the_rest_is_taken():
    policy = Policy(costs=Costs(), capacity=1)
    probability = np.array([0.001, 0.1, 0.1, 0.3, 0.3])
    decision = decide(policy, probability, np.full(5, 200.0), np.array([0, 0, 0, 0, 1]))
    assert decision.tolist() == [APPROVE, REVIEW, APPROVE, DECLINE, REVIEW]


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 3)), max_size=40), st.integers(0, 4))
def test_capacity_goes_to_the_first_to_arrive(rows, capacity):
    wanted, day = np.array([w for w, _ in rows], bool), np.array([d for _, d in rows], int)
    expected = [w and rows[:index].count((True, d)) < capacity for index, (w, d) in enumerate(rows)]
    proposal = Proposal.fixed(rows_on(day), wanted, np.zeros_like(wanted))
    made = allocate(Policy(costs=Costs(), capacity=capacity), proposal)
    assert (made.decision == REVIEW).tolist() == expected
    assert first_each_day(wanted, day, capacity).tolist() == expected


def test_the_bar_keeps_capacity_for_the_large_case_that_comes_late():
    amount, day = np.tile([100.0, 100, 100, 5000], 20), np.repeat(np.arange(20), 4)
    probability = np.full(80, 0.1)
    bar = saving_threshold(Prices.of(amount, 80, Costs()), probability, day, capacity=1)
    decision = decide(
        Policy(costs=Costs(), capacity=1, review_threshold=bar), probability, amount, day
    )
    assert amount[decision == REVIEW].tolist() == [5000] * 20


def test_the_best_threshold_is_the_cheapest_one():
    prices = Prices.of(np.full(5, 100.0), 5, Costs())
    probability = np.array([0.9, 0.6, 0.4, 0.2, 0.1])
    assert decline_threshold(prices, probability, np.array([1.0, 0, 1, 0, 0])) == 0.4
    assert decline_threshold(prices, probability, np.zeros(5)) is None


def test_default_capacity_is_a_hundredth_of_a_median_day_and_at_least_one():
    assert default_capacity(np.repeat([1, 2, 3], [10, 700, 90_000])) == 7
    assert default_capacity(np.arange(5)) == 1


@pytest.mark.parametrize(
    ("actions", "decisions"),
    [
        ([], [APPROVE, REVIEW, DECLINE]),
        (["review"], [REVIEW] * 3),
        (["review", "exclude"], [APPROVE, APPROVE, DECLINE]),
        (["review", "decline", "exclude"], [DECLINE] * 3),
        (["decline", "approve", "review"], [APPROVE] * 3),
    ],
)
def test_approve_beats_decline_beats_exclude_beats_review(actions, decisions):
    ruling = ruling_of(
        [RuleSetting(name="r", when="x", action=a) for a in actions],
        np.ones((3, len(actions)), bool),
    )
    policy = Policy(costs=Costs(), capacity=3)
    made = decide(policy, np.array([0.001, 0.1, 0.99]), np.full(3, 200.0), np.zeros(3, int), ruling)
    assert made.tolist() == decisions


def test_reviews_that_rules_ask_for_stop_at_capacity():
    ruling = np.full(3, MUST_REVIEW, np.int8)
    policy = Policy(costs=Costs(), capacity=1)
    made = decide(policy, np.array([0.001, 0.001, 0.99]), None, np.zeros(3, int), ruling)
    assert made.tolist() == [REVIEW, APPROVE, DECLINE]


def test_the_bar_is_learnt_with_the_rules_in_force():
    amount, day = np.tile([100.0, 100, 100, 5000], 20), np.repeat(np.arange(20), 4)
    prices, probability = Prices.of(amount, 80, Costs()), np.full(80, 0.1)
    ruling = np.where(amount > 100, NO_REVIEW, NO_RULE).astype(np.int8)
    assert saving_threshold(prices, probability, day, 1, ruling) == 0
    assert saving_threshold(prices, probability, day, 1) > 0


def test_the_unusualness_bar_leaves_room_for_rules_and_passes_over_excluded_rows():
    score, ruling = np.arange(100.0), np.full(100, NO_RULE, np.int8)
    ruling[:4], ruling[80:] = MUST_REVIEW, NO_REVIEW
    bar = unusualness_threshold(score, np.zeros(100, int), 10, 100, ruling)
    assert ((score > bar) & (ruling == NO_RULE)).sum() == 6


def test_one_wild_day_does_not_raise_the_unusualness_bar():
    score, day = np.tile(np.arange(100.0), 10), np.repeat(np.arange(10), 100)
    score[day == 3] += 1000
    assert (score[day == 0] > unusualness_threshold(score, day, 5, 100)).sum() == 5


def test_a_small_team_has_work_although_unusual_rows_come_in_bursts():
    random, day = np.random.default_rng(0), np.repeat(np.arange(400), 100)
    score = random.normal(size=len(day)) + random.normal(scale=0.5, size=400)[day]
    bar = unusualness_threshold(score[day < 200], day[day < 200], 3, 100)
    asked = np.bincount(day, score > bar)[200:]
    assert 0.85 < asked.clip(max=3).mean() / 3 < 0.95


def test_days_with_hardly_any_traffic_do_not_lower_the_unusualness_bar():
    day = np.repeat(np.arange(14), [100] * 10 + [3] * 4)
    score = np.append(np.tile(np.arange(100.0), 10), np.zeros(12))
    assert 94 < unusualness_threshold(score, day, 5, 100) < 95


def test_a_weekday_has_its_own_capacity_and_reserves_the_same_share():
    policy = Policy(costs=Costs(), capacity=4, reserved=2, weekdays={"sat": 2, "sun": 0})
    friday = (date(2025, 1, 3) - date(1970, 1, 1)).days
    assert np.array(policy.pools())[:, [4, 5, 6, 0]].tolist() == [[2, 1, 0, 2], [2, 1, 0, 2]]
    assert [policy.capacity_on(friday + n) for n in range(4)] == [4, 2, 0, 4]
    day = np.repeat(friday + np.arange(4), 5)
    reviewed = decide(policy, np.full(20, 0.1), np.full(20, 200.0), day) == REVIEW
    assert reviewed.reshape(4, 5).sum(axis=1).tolist() == [2, 1, 0, 2]


def test_the_version_follows_what_the_team_chose_and_not_what_was_learnt():
    policy = Policy(costs=Costs(), capacity=4)
    assert policy.changed(review_threshold=9, decline_threshold=0.5).version == policy.version
    assert policy.changed(capacity=5).version != policy.version
    assert policy.changed(costs=Costs(margin=0.5)).version != policy.version
