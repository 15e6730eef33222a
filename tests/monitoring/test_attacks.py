"""The monitor tells an attack from a broken feed."""

import polars as pl
from attack_kit import shop  # noqa: F401

import frauddesk


def urgent(shop, new):  # noqa: F811
    found = frauddesk.monitor(shop.bundle, new, history=shop.history.head(-900)).findings
    return {(one["kind"], one["subject"]) for one in found if one["level"] == "attention"}


def test_an_attack_is_not_blamed_on_the_feed(shop):  # noqa: F811
    calm = shop.history.tail(900)
    attack = pl.DataFrame(shop.card_testing(900, start=-200_000)).with_columns(
        pl.col("time").str.to_datetime()
    )
    attacked = pl.concat([calm, attack], how="diagonal_relaxed")
    assert urgent(shop, attacked) == urgent(shop, calm) | {("attacks", None)}
    assert ("attacks", None) not in urgent(shop, calm)


def test_a_broken_feed_is_not_called_an_attack(shop):  # noqa: F811
    found = urgent(shop, shop.history.tail(900).with_columns(device=pl.lit("dev_0")))
    assert ("inputs", "device") in found
    assert ("attacks", None) not in found
