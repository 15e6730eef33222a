"""Accounts that share devices and cards."""

import polars as pl
import pytest
from serving_kit import card_number

from frauddesk import InputError
from frauddesk.api.graph import rings

RING = [f"ring{n}" for n in range(8)]


def payments(address=lambda n: f"at{n}"):
    """Some couples share a device and a card, and one kiosk is everybody's."""
    rows = [
        (f"user{n}", f"d{home}", card_number(home), f"shop{(n + visit) % 25}", address(n))
        for n in range(600)
        for home in [n // 2 * 2 if n < 40 else n]
        for visit in range(2)
    ]
    rows += [(f"user{n}", "kiosk", card_number(n), "shop1", address(n)) for n in range(100, 300)]
    rows += [
        (name, f"bad{(n + visit) % 3}", card_number(900 + n % 2), "shop2", address(n))
        for n, name in enumerate(RING)
        for visit in range(2)
    ]
    frame = pl.DataFrame(rows, ["user", "device", "card", "shop", "place"], orient="row")
    return frame.with_columns(time=pl.int_range(pl.len()))


def test_a_dense_cluster_is_found_and_hubs_join_nobody():
    found = rings(payments(), time="time", entity=["user", "device", "card", "shop"])
    assert sorted(found.accounts["account"]) == RING
    assert found.rings.select("pattern", pl.col("score") > 2).rows() == [("cluster", True)]
    shared = set(found.transfers["shared"])
    assert {"device: bad0", f"card: ************{card_number(900)[-4:]}"} <= shared
    assert len(shared) == 5
    assert len(found.notes) == 2


def test_a_chain_of_sharing_does_not_swallow_a_cluster():
    frame = payments(lambda n: f"at{n // 2}" if n < 300 else f"own{n}")
    chain = pl.format("link{}", (pl.col("user").str.extract(r"(\d+)").cast(int) + 1) // 2)
    frame = frame.with_columns(link=pl.when(pl.col("time") < 400).then(chain).otherwise("user"))
    found = rings(frame, time="time", entity=["user", "device", "card", "place", "link"])
    assert set(RING) <= set(found.accounts.filter(ring=1)["account"])
    assert found.rings["accounts"].max() < 20


def test_cards_that_end_alike_stay_apart_as_accounts():
    cards = ["4111111111111111", "4000000000061111", "5555555555554444"]
    frame = pl.DataFrame({"time": [1, 2, 3], "card": cards, "device": ["one"] * 3})
    accounts = rings(frame, time="time", entity=["card", "device"]).accounts["account"]
    assert sorted(a.lstrip("*") for a in accounts) == ["1111", "1111 #2", "4444"]


def test_nothing_shared_and_nothing_to_share():
    frame = payments().filter(pl.col("time").is_between(100, 900))
    assert rings(frame, time="time", entity=["user", "device+card"]).accounts.is_empty()
    with pytest.raises(InputError, match="--entity ACCOUNT --entity DEVICE"):
        rings(frame, time="time", entity="user")
