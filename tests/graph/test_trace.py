"""Following money."""

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from frauddesk import InputError
from frauddesk.api.graph import Tracer

ROLES = {"time": "time", "time_unit": "step", "sender": "from", "receiver": "to", "amount": "sum"}


def tracer(rows, *more, names=None, **settings):
    frame = pl.DataFrame(rows, ["time", "from", "to", "sum", *more], orient="row", strict=False)
    return Tracer(frame, names=names and pl.DataFrame(names), **ROLES | settings)


def ends(trace):
    totals = trace.ends.group_by("account", "end").agg(pl.sum("amount"))
    return {(account, end): pytest.approx(amount) for account, end, amount in totals.rows()}


def test_money_is_shared_out_in_proportion_and_only_forward_in_time():
    rows = [(1, "B", "early", 5), (2, "A", "B", 100), (3, "X", "B", 300), (4, "B", "C", 200)]
    books = tracer([*rows, (5, "Y", "B", 800), (6, "B", "D", 500)])
    assert ends(books.trace("A")) == {("C", "held"): 50, ("D", "held"): 25, ("B", "held"): 25}
    assert ends(books.trace("C", back=True)) == {("A", "own funds"): 50, ("X", "own funds"): 150}
    assert ends(books.trace("early", back=True)) == {("B", "own funds"): 5}
    assert ends(books.trace("A", until=5)) == {("C", "held"): 50, ("B", "held"): 50}
    assert ends(books.trace("A", hops=1)) == {("B", "hop limit"): 75, ("B", "held"): 25}
    assert ends(books.trace("A", smallest=0.3))["B", "too small"] == 25


@pytest.mark.parametrize("power", [-9, 0, 18])
def test_amounts_have_no_noise_from_floating_point(power):
    def sums(*texts):
        return [float(f"{text}e{power}") for text in texts]

    moves = zip(
        (1, 2, 3, 4), "AAXB", "BBBC", sums("0.1", "1000.2", "1000.3", "2000.58"), strict=True
    )
    found = tracer([(*move[:3], f"{move[3]:.12f}") for move in moves]).trace("A")
    assert list(found.started.values()) == sums("1000.3")
    assert found.transfers["traced"].to_list() == sums("0.1", "1000.2", "1000.29")
    assert found.ends["amount"].to_list() == sums("1000.29", "0.01")


def test_money_that_comes_round_again_is_counted_once():
    found = tracer([(1, "A", "B", 10), (2, "B", "A", 10), (3, "A", "C", 10)]).trace("A")
    assert (found.started, ends(found)) == ({None: 10}, {("C", "held"): 10})


def test_within_one_time_receipts_come_first_unless_an_order_says_otherwise():
    rows = [(1, "A", "end", 10, 1), (1, "Z", "A", 10, 2)]
    assert ends(tracer(rows, "n").trace("Z")) == {("end", "held"): 10}
    assert ends(tracer(rows, "n", order="n").trace("Z")) == {("A", "held"): 10}


def test_inputs_are_shared_among_outputs_and_the_fee():
    inputs = [(1, "A", None, 30, "t", 5), (1, "B", None, 70, "t", 6)]
    outputs = [(1, None, "C", 50, "t", 0), (1, None, "D", 40, "t", 1)]
    books = tracer(
        [*outputs, *inputs, (2, "D", None, 20, "cash", 0)], "tx", "n", id="tx", order="n"
    )
    assert ends(books.trace("A")) == {
        ("C", "held"): 15,
        ("D", "held"): 6,
        ("(outside the file)", "outside"): 6,
        ("transaction t", "fee"): 3,
    }
    assert books.trace(transaction="t").started == {None: 100}
    sources = ends(books.trace(transaction="t", back=True))
    assert sources == {("A", "own funds"): 27, ("B", "own funds"): 63}


@pytest.mark.parametrize("column", ["asset", "currency"])
def test_assets_are_never_mixed(column):
    rows = [(1, "A", "B", "10", "EUR"), (2, "B", "C", "10", "USD"), (3, "A", "B", "9" * 30, "ETH")]
    found = tracer(rows, column).trace("A")
    assert found.started == {"ETH": 1e30, "EUR": 10}
    assert set(found.ends["account"]) == {"B"}


@pytest.mark.parametrize("kind", ["exchange", "mixer", "bridge"])
def test_the_trail_ends_at_a_named_service(kind):
    address = "0x" + "aB" * 20
    names = {"address": [address.lower(), "A"], "name": ["Big", "Ann"], "kind": [kind, None]}
    books = tracer([(1, "A", address, 10), (2, address, "C", 10)], names=names)
    assert books.trace("A").ends.rows() == [(address.lower(), "Big", kind, 10, None)]
    assert ends(books.trace("C", back=True)) == {(address.lower(), kind): 10}
    assert ends(books.trace(address)) == {("C", "held"): 10}


def test_a_linked_bridge_carries_the_trail_to_the_other_chain():
    rows = [
        (1, "A", "in", 10, "eth", "USDC"),
        (1, "A", "in", 7, "eth", "DAI"),
        (2, "out", "C", 10_000, "bsc", "USD"),
        (3, "in", "bystander", 10, "eth", "USDC"),
    ]
    names = {"address": ["in", "out"], "kind": ["bridge"] * 2, "to_address": ["out", None]}
    names |= {"asset": ["eth:USDC", None], "to_asset": ["bsc:USD", None], "rate": [1000, None]}
    books = tracer(rows, "chain", "token", asset="chain+token", names=names)
    found = books.trace("A").ends.select("account", "end", "amount", "asset").rows()
    assert found == [("C", "held", 10_000, "bsc:USD"), ("in", "bridge", 7, "eth:DAI")]
    assert ends(books.trace("C", back=True)) == {("A", "own funds"): 10}


def test_rows_that_move_no_money_are_counted_and_left_out():
    rows = [(1, "A", "B", 5, "a", "paid")] * 2 + [(1, "A", "B", 5, "b", "paid")]
    rows += [(2, "B", "B", 9, "c", "paid"), (3, "B", "C", 9, "d", "declined")]
    found = tracer([*rows, (4, "B", "C", -1, "e", "paid")], "tx", "status", id="tx").trace("A")
    assert ends(found) == {("B", "held"): 10}
    assert [note[-3:] for note in found.notes] == [": 1"] * 4


@pytest.mark.parametrize(
    ("question", "names", "message"),
    [
        ({"account": "nobody"}, None, "has no account 'nobody'"),
        ({"account": "B"}, None, "sent no money. Try with --back"),
        ({"transaction": "t"}, None, "Name it with --id"),
        ({}, None, "either --account or --transaction"),
        ({"account": "A", "since": "May"}, None, "Can't read --since"),
        ({"account": "A"}, {"address": ["B"], "kind": ["exhcange"]}, "row 1, column 'kind'"),
        ({"account": "A"}, {"address": ["B"] * 2, "kind": ["mixer", "other"]}, "another kind"),
    ],
)
def test_wrong_input_is_named(question, names, message):
    with pytest.raises(InputError, match=message):
        tracer([(1, "A", "B", 5)], names=names).trace(**question)


ACCOUNTS = st.sampled_from("ABCDE")
TRANSFERS = st.lists(
    st.tuples(st.integers(1, 6), ACCOUNTS, ACCOUNTS, st.integers(1, 99)), max_size=25
)


@given(TRANSFERS, st.booleans(), st.randoms(use_true_random=False))
def test_no_more_is_traced_than_was_sent_whatever_the_order_of_the_file(rows, back, random):
    rows = [(3, "A", "B", 10), (3, "C", "A", 10), *rows]
    found = tracer(rows).trace("A", back=back, smallest=0.01)
    moved = sum(row[3] for row in rows if row[1] != row[2] and row[2 if back else 1] == "A")
    assert found.ends["amount"].sum() == pytest.approx(found.started[None])
    assert found.started[None] <= moved
    assert (found.transfers["traced"] <= found.transfers["amount"]).all()
    assert found.transfers["time"].is_sorted(descending=back)
    held = dict.fromkeys("BCDE", 0) | {"A": moved}
    for near, far, traced in found.transfers.select("sender", "receiver", "traced").rows():
        near, far = (far, near) if back else (near, far)
        held[near], held[far] = held[near] - traced, held[far] + traced
        assert held[near] > -1e-9
    random.shuffle(rows)
    assert tracer(rows).trace("A", back=back, smallest=0.01).ends.equals(found.ends)


@given(TRANSFERS)
def test_forward_and_back_agree(rows):
    books = tracer([(0, "source", "A", 50), *rows, (7, "B", "sink", 80)])
    reached = books.trace("source", smallest=0).ends.filter(account="sink")["amount"].sum()
    came = books.trace("sink", back=True, smallest=0).ends.filter(account="source")["amount"].sum()
    assert reached == pytest.approx(came, abs=1e-9)
