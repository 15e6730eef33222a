"""Cycles and fans."""

import polars as pl
import pytest

from benchmarks.planting import STYLES, everyday_traffic, plant
from benchmarks.rings import ROLES, account_precision, amlsim
from frauddesk.api.graph import rings

BACKGROUND = everyday_traffic(6_000, seed=0).cast({"sender": pl.String, "receiver": pl.String})
CYCLE = [("a", "b", 500.0, 10), ("b", "c", 495.0, 10), ("c", "d", 491.0, 11), ("d", "a", 488.0, 12)]
GATHER = [(f"s{n}", "hub", 100.0 + 7 * n, 20 + n // 2) for n in range(6)] + [
    ("hub", "z", 690.0, 23)
]


def with_rows(rows):
    return pl.concat([BACKGROUND, pl.DataFrame(rows, BACKGROUND.schema, orient="row")])


def strong(traffic, **settings):
    found = rings(traffic, **ROLES | settings).accounts.filter(pl.col("score") >= 2)
    return sorted((own["pattern"][0], sorted(own["account"])) for own in found.partition_by("ring"))


def test_each_pattern_is_found_with_exactly_its_members_and_transfers():
    scatter = [(to.upper(), by.upper(), amount, 60 - time) for by, to, amount, time in GATHER[:-1]]
    stray = ("stray", "hub", 400.0, 21)
    traffic = with_rows([*CYCLE, *GATHER, *scatter, ("Z", "HUB", 715.0, 37), stray])
    fan = ["hub", *(f"s{n}" for n in range(6)), "z"]
    expected = [("cycle", list("abcd")), ("gather", fan), ("scatter", [a.upper() for a in fan])]
    assert strong(traffic) == expected
    found = rings(traffic, **ROLES)
    cycle = found.transfers.filter(ring=found.accounts.filter(account="a")["ring"][0])
    assert traffic[cycle["row"]].rows() == CYCLE
    assert found.accounts["score"].is_sorted(descending=True)


def test_friends_shops_and_payrolls_make_no_strong_ring():
    assert strong(BACKGROUND) == []


@pytest.mark.parametrize("hop", [("c", "d", 491.0, 5), ("c", "d", 200.0, 11)])
def test_a_cycle_runs_forward_in_time_and_keeps_its_amount(hop):
    assert "a" not in rings(with_rows([*CYCLE[:2], hop, CYCLE[3]]), **ROLES).accounts["account"]


def test_a_cycle_stays_in_one_asset():
    traffic = with_rows(CYCLE).with_columns(token=pl.col("sender") == "c")
    assert strong(traffic, asset="token") == []


def test_repeats_self_transfers_and_a_hub_change_no_ring():
    again = [(by, to, amount, time + 3) for by, to, amount, time in CYCLE]
    to_hub = BACKGROUND.select("sender", pl.lit("bank"), "amount", "time").rows()
    from_hub = [("bank", by, amount * 0.99, time + 30) for by, _, amount, time in to_hub]
    traffic = with_rows([*CYCLE, *again, ("b", "b", 495.0, 10), *to_hub, *from_hub])
    assert strong(traffic) == [("cycle", list("abcd"))]


def test_neither_the_order_of_the_file_nor_the_unit_of_time_matters():
    traffic, _ = plant(everyday_traffic(6_000, seed=0), STYLES["5 rings of each"], seed=0)
    other = rings(traffic.reverse(), **ROLES | {"time_unit": "s"})
    assert other.accounts.equals(rings(traffic, **ROLES).accounts)


def test_a_cycle_through_transactions_with_inputs_and_outputs():
    halves = [
        row
        for n, (by, to, amount, time) in enumerate(CYCLE)
        for row in ((by, None, amount + 1, time, f"t{n}"), (None, to, amount, time, f"t{n}"))
    ]
    traffic = BACKGROUND.with_columns(tx=pl.int_range(pl.len()).cast(pl.String))
    traffic = pl.concat([traffic, pl.DataFrame(halves, traffic.schema, orient="row")])
    assert strong(traffic, id="tx") == [("cycle", list("abcd"))]


@pytest.mark.parametrize(("rows", "found"), [(CYCLE, 1), (GATHER, 1), (CYCLE[:1], 0)])
def test_a_tiny_file(rows, found):
    assert len(rings(pl.DataFrame(rows, BACKGROUND.schema, orient="row"), **ROLES).rings) == found


def test_without_amounts_cycles_are_found_by_their_timing():
    found = rings(with_rows(CYCLE), **ROLES | {"amount": None})
    assert sorted(found.accounts.filter(ring=1)["account"]) == list("abcd")
    assert "Without --amount" in found.notes[-1]


def test_rings_planted_in_amlsim(real_data):
    assert account_precision(amlsim("cycle"), STYLES["plain"], seed=7) > 0.95


@pytest.mark.parametrize("ids", [False, True])
@pytest.mark.parametrize("copied", [2_000, 6_000])
def test_exports_that_overlap_give_the_same_rings_and_say_so(copied, ids):
    once = with_rows(CYCLE).unique(maintain_order=True)
    twice = pl.concat([once, once.tail(copied)]).with_row_index("line")
    found = rings(twice, **ROLES | ({"id": "line"} if ids else {}))
    assert found.accounts.equals(rings(once, **ROLES).accounts)
    assert any(note.startswith("Repeats") and "left out" in note for note in found.notes)
