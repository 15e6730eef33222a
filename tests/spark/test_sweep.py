"""The tasks of the sweep, run one after another without Spark, against one machine's bits."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from features import test_attempts
from features.test_contract import DELAY, FEATURES, as_file, payments
from hypothesis import given, settings
from hypothesis import strategies as st

from frauddesk.errors import InputError
from frauddesk.features import Count, FraudRate, Maximum, SinceLast, ZScore, compute
from frauddesk.features.attempts import payers_of
from frauddesk.features.declaration import HistoryFeature
from frauddesk.features.sweep import picked_rows
from frauddesk.spark.partitions import Partition, by_task
from frauddesk.spark.routes import plan_routes, refuse_unsplittable
from frauddesk.spark.sweep import Sweep
from frauddesk.spark.totals import is_additive

SPLITTABLE = [feature for feature in FEATURES if feature.partition is not None]
SUMS = [f for f in SPLITTABLE if isinstance(f, HistoryFeature) and is_additive(f)]
HOUR = 3_600_000_000


def slab_of(rows, wanted=None):
    transactions, outcomes = as_file(rows)
    wanted = np.ones(len(rows), bool) if wanted is None else np.array(wanted)
    return Partition(np.arange(len(rows)), transactions, outcomes.log, DELAY, wanted)


def delivered(work, items):
    parcels = defaultdict(list)
    for task, item in items:
        for to, parcel in work(task, item):
            parcels[to].insert(0, parcel)
    return dict(sorted(parcels.items()))


def planned(features, whole, size):
    cuts = np.unique(whole.time[::size])[1:]
    partitions = [
        (n, whole.take(own)) for n, own in by_task(cuts.searchsorted(whole.time, "right"))
    ]
    firsts = np.cumsum([0, *(len(partition) for _, partition in partitions)])
    plan = Sweep(tuple(features), plan_routes(features, whole, 1, size), cuts, firsts)
    return plan, delivered(plan.out, partitions)


def swept(features, whole, size):
    plan, parcels = planned(features, whole, size)
    starts = plan.starts([plan.change(parcels[task]) for task in range(len(plan.cuts) + 1)])
    back = delivered(lambda task, own: plan.back(task, own, starts), parcels.items())
    return np.concatenate([plan.assembled(own).x for own in back.values()])


def assert_same_bits(found, expected):
    np.testing.assert_array_equal(np.isnan(found), np.isnan(expected))
    found, expected = (np.nan_to_num(x).view(np.uint32) for x in (found, expected))
    np.testing.assert_array_equal(found, expected)


def hourly(count, **fields):
    return [{"time": hour * HOUR, "amount": 1.0 + hour % 7} | fields for hour in range(count)]


@pytest.mark.parametrize("features", [SPLITTABLE, SUMS], ids=["overlapping", "tallied"])
@settings(max_examples=15)
@given(rows=payments, data=st.data())
def test_tasks_give_every_bit_of_one_machine(features, rows, data):
    wanted = data.draw(st.lists(st.integers(0, 3), min_size=len(rows), max_size=len(rows)))
    whole = slab_of(rows, np.array(wanted) < 3)
    expected = compute(features, whole.transactions, whole.outcomes)[whole.wanted]
    assert_same_bits(swept(features, whole, size=8), expected)


def test_a_hot_entity_is_cut_by_time_and_a_late_report_reaches_its_stretch():
    rows = hourly(1000, card="hot")
    rows[3]["reports"] = [(900 * HOUR, True)]
    features = [Maximum(per="card", window="1d"), FraudRate(per="card", window="1d")]
    whole = slab_of(rows)
    plan, parcels = planned(features, whole, size=100)
    sizes = [sum(map(len, own)) for task, own in parcels.items() if task >= plan.first_tasks[0]]
    assert len(sizes) == 10
    assert max(sizes) <= 100 + 24 + DELAY // HOUR + 1
    expected = compute(features, whole.transactions, whole.outcomes)
    assert expected[901, 1] > expected[899, 1]
    assert_same_bits(swept(features, whole, size=100), expected)


def test_sums_of_a_hot_entity_need_no_overlap_however_long_the_window():
    rows = hourly(1000, shop="hot")
    rows[500]["amount"] = 1e12
    features = [ZScore(per="shop", window="15d"), Count(per="shop", window="90d")]
    whole = slab_of(rows)
    plan, parcels = planned(features, whole, size=20)
    assert max(parcels) < plan.first_tasks[0]
    assert_same_bits(swept(features, whole, 20), compute(features, whole.transactions))


def test_a_look_back_that_no_task_can_hold_is_refused_with_a_size_that_can():
    features, whole = [SinceLast(per="card", window="30d")], slab_of(hourly(1000, card="hot"))
    with pytest.raises(InputError, match=r"card_seconds_since_last_30d .* --task-rows 240 "):
        plan_routes(features, whole, 1, 100)
    assert plan_routes(features, whole, 1, 240)[0].tasks > 2


def test_keys_that_contain_another_share_its_route():
    features = [Count(per=key, window="1d") for key in ("card", "card+shop", "shop", "other+card")]
    routes = plan_routes(features, slab_of(hourly(10, card="1", shop="a", other="b")), 1, 100)
    assert {route.key: set(route.features) for route in routes} == {
        ("card",): {0, 1, 3},
        ("shop",): {2},
    }


def test_features_of_other_entities_are_refused_by_name():
    feature = next(feature for feature in FEATURES if feature.partition is None)
    with pytest.raises(InputError) as refusal:
        refuse_unsplittable([Count(per="card", window="1d"), feature])
    assert feature.name in str(refusal.value)


@test_attempts.seeded
@given(rows=test_attempts.payments, size=st.integers(4, 30))
def test_a_guard_counts_alike_when_a_hot_segment_is_cut_between_tasks(rows, size):
    features, whole = test_attempts.FEATURES, test_attempts.as_file(rows)
    picked = picked_rows(payers_of(features), whole)
    marks = [pl.Series(payers.column, own) for payers, own in picked.items()]
    marked = replace(whole, columns=whole.columns.hstack(marks))
    partition = Partition(np.arange(len(rows)), marked, None, None, np.ones(len(rows), bool))
    assert_same_bits(swept(features, partition, size), compute(features, whole))
