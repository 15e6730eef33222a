"""What the contract's small examples can't show: hubs, bounds, shapes and the other thread."""

import threading
from itertools import combinations

import numpy as np
import pytest
from features.reference import DAY, HOUR
from features.test_contract import LIVE, TRANSFER, as_file, by_time, observed, swept

from frauddesk import features as kinds
from frauddesk.data.clock import Clock
from frauddesk.features.live import LiveState, snapshots
from frauddesk.features.network.flows import MOST_ACCOUNTS, MOST_PAYMENTS

ACCOUNTS = {"per": "payer", "among": ["payer", "payee"], "accounts": ("payer", "payee")}
CYCLE = kinds.Cycle(**TRANSFER, window="30d")


def transfer(payer, payee, hour, amount=100.0):
    row = {"payer": str(payer), "payee": str(payee), "time": int(hour * HOUR), "amount": amount}
    return row | {"reports": [], "unknowable": False}


def last(rows, *features):
    """The last row's values, on which the sweep and the live state must agree."""
    rows, state = by_time(rows), LiveState(features, Clock(), lateness=0)
    state.load(*as_file(rows[:-1]))
    values = swept(rows, features)[-1]
    np.testing.assert_array_equal(observed(state, rows[-1:])[0], values)
    return values.tolist()


@pytest.mark.parametrize("hops", [2, 3, 6, 7])
def test_a_cycle_runs_forward_in_time(hops):
    forward = [transfer(hop, (hop + 1) % hops, hop) for hop in range(hops)]
    assert last(forward, CYCLE) == [hops if hops <= 6 else 0]
    backward = [transfer(hop, (hop + 1) % hops, -hop) for hop in range(hops)]
    assert last(backward, CYCLE) == [2 if hops == 2 else 0]


def test_a_cycle_may_have_to_keep_its_amount():
    alike = kinds.Cycle(**TRANSFER, window="30d", tolerance=0.2)
    for middle, found in ((110.0, 3), (10.0, 0)):
        rows = [transfer("a", "b", 1), transfer("b", "c", 2, middle), transfer("c", "a", 3)]
        assert last(rows, CYCLE, alike) == [3, found]


@pytest.mark.parametrize(("others", "found"), [(MOST_PAYMENTS - 1, 3), (MOST_PAYMENTS, 0)])
def test_no_cycle_runs_through_a_hub(others, found):
    rows = [transfer(customer, "hub", 1) for customer in ["a", *range(others)]]
    assert last([*rows, transfer("hub", "b", 2), transfer("b", "a", 3)], CYCLE) == [found]


@pytest.mark.parametrize(("payers", "found"), [(MOST_ACCOUNTS, 3), (MOST_ACCOUNTS + 1, 0)])
def test_the_search_for_a_cycle_is_bounded(payers, found):
    rows = [transfer(payer, "b", 2) for payer in range(payers)] * 2
    assert last([transfer("a", 0, 1), *rows, transfer("b", "a", 3)], CYCLE) == [found]


def test_repeats_count_as_transfers_and_not_as_accounts_and_self_transfers_as_neither():
    rows = [transfer("a", "b", 1)] * 3 + [transfer("b", "b", 2), transfer("b", "c", 3, 270.0)]
    features = [kind(**TRANSFER, way="in", window="1d") for kind in (kinds.Degree, kinds.Fan)]
    features.append(kinds.PassThrough(**TRANSFER, window="1d"))
    assert last(rows, *features) == [3, 1, np.float32(0.9)]


def test_a_whole_burst_shows_the_silence_before_it():
    rows = [transfer("a", "b", 0), transfer("c", "b", 2399), transfer("b", "d", 2400)]
    assert last(rows, kinds.Dormancy(**TRANSFER, window="180d")) == [100 * DAY / 1e6]


def test_a_hub_joins_nobody_and_passes_on_no_fraud():
    rows = [transfer(customer, "shop", 1) for customer in range(51)] + [transfer(0, "friend", 1)]
    rows[5]["reports"] = [(2 * HOUR, True)]
    rows.append(transfer(0, "anyone", 30))
    measures = (kinds.ComponentSize, kinds.Neighbours, kinds.FraudHops)
    np.testing.assert_equal(last(rows, *(kind(**ACCOUNTS) for kind in measures)), [2, 2, np.nan])
    assert last(rows, *(kind(**ACCOUNTS, hub=51) for kind in measures)) == [53, 2, 1]


def test_two_dense_groups_with_a_bridge_are_two_communities():
    pairs = [*combinations(range(5), 2), *combinations(range(5, 12), 2), (4, 5)]
    rows = [transfer(*pair, 1) for pair in pairs]
    measures = [k(**ACCOUNTS) for k in (kinds.ComponentSize, kinds.CommunitySize, kinds.Coreness)]
    assert last([*rows, transfer(4, 0, 30)], *measures) == [12, 5, 4]
    assert last([*rows, transfer(5, 0, 30)], *measures) == [12, 7, 6]


def test_a_circle_counts_its_own_kind_and_only_by_links_that_were_made_again():
    pairs = [("a", "phone"), ("b", "phone"), ("b", "tablet"), ("c", "tablet")] * 2
    rows = [transfer(*pair, 1) for pair in [*pairs, ("c", "thief"), ("d", "thief")]]
    graph = {"per": "payer", "among": ["payer", "payee"]}
    measures = kinds.CircleSize(**graph), kinds.CircleSize(**ACCOUNTS), kinds.ComponentSize(**graph)
    assert last([*rows, transfer("a", "phone", 30)], *measures) == [3, 5, 7]
    assert last([*rows, transfer("d", "phone", 30)], *measures) == [1, 1, 7]


def traffic(size=1500):
    random = np.random.default_rng(0)
    ends, hours = random.zipf(1.2, (2, size)) % 300, np.sort(random.integers(0, 120, size))
    rows = list(map(transfer, *ends, hours, random.integers(50, 150, size) / 10))
    return [
        row | {"reports": [(row["time"] + HOUR, True)] * int(row["amount"] < 6)} for row in rows
    ]


def test_neither_the_order_of_rows_nor_the_names_of_accounts_change_a_bit():
    rows, features = traffic(), [f for f in LIVE if f.group in ("flows", "graph")]
    order = sorted(np.random.default_rng(1).permutation(len(rows)), key=lambda i: rows[i]["time"])
    renamed = [
        rows[index] | {end: str(int(rows[index][end]) * 7 % 307) for end in ("payer", "payee")}
        for index in order
    ]
    wanted = swept(rows, features)[order]
    np.testing.assert_array_equal(swept(renamed, features), wanted)
    np.testing.assert_array_equal(observed(LiveState(features, Clock(), 0), renamed), wanted)


def finish_snapshots():
    snapshots._BACKGROUND.submit(lambda: None).result()


def test_a_snapshot_is_taken_on_another_thread_before_it_is_needed(monkeypatch):
    threads, take = [], snapshots.take_snapshot

    def watched(*arguments):
        threads.append(threading.current_thread())
        return take(*arguments)

    monkeypatch.setattr(snapshots, "take_snapshot", watched)
    rows = [transfer(step % 7, step % 11, step / 4) for step in range(400)]
    features = [kinds.PageRank(**ACCOUNTS)]
    values = observed(LiveState(features, Clock(), lateness=0), rows)
    np.testing.assert_array_equal(values, swept(rows, features))
    assert [thread is threading.current_thread() for thread in threads] == [True] + [False] * 4


def test_a_late_transfer_does_not_hold_up_answers_about_a_large_graph(monkeypatch):
    monkeypatch.setattr(snapshots, "_QUICK_ROWS", 0)
    state = LiveState([kinds.ComponentSize(**ACCOUNTS)], Clock(), lateness=9 * DAY)
    now = [transfer("a", "z", 30)]
    assert observed(state, [transfer("a", "b", 1), *now])[-1] == 2
    busy = threading.Event()
    snapshots._BACKGROUND.submit(busy.wait, 60)
    assert observed(state, [transfer("b", "c", 2), *now])[-1] == 2
    busy.set()
    finish_snapshots()
    assert observed(state, now) == 3
