"""The desk's lists: patterns, pasted batches, what they would have matched, and clashes."""

from datetime import UTC, datetime, timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest
from desk_kit import Desk, add_accounts, text_of
from serving_kit import card_number, decide, serving

import frauddesk
from frauddesk.config.durations import DAY, SECOND
from frauddesk.store import lists
from frauddesk.store.log import Log

ROLES = {
    "time": "time", "id": "id", "amount": "amount", "label": "fraud", "label_delay": "1d",
    "entity": ["card", "email", "ip", "shop"], "model": "linear",
}  # fmt: skip


@cache
def table():
    row, random = np.arange(1200), np.random.default_rng(0)
    fraud = random.random(len(row)) < 0.1
    return pl.DataFrame(
        {
            "id": [f"t{n}" for n in row],
            "time": np.datetime64("2025-03-01", "us") + row * np.timedelta64(30, "m"),
            "amount": (random.uniform(5, 50, len(row)) + 40 * fraud).round(2),
            "card": [card_number(n % 60) for n in row.tolist()],
            "email": [f"u{n % 50}@{'mailinator.com' if n % 50 < 5 else 'shop.org'}" for n in row],
            "ip": [f"10.{250 if n % 40 < 2 else 1}.0.{n % 40}" for n in row],
            "shop": [("Acme, Inc.", "shop_1", "shop_2")[n % 3] for n in row],
            "fraud": fraud.astype(int),
        }
    )


@cache
def bundle():
    return frauddesk.train(table(), **ROLES).bundle


class Shop(Desk):
    def listed(self, **changes):
        """The list that decides a payment, if any."""
        self.day += 1
        payment = table().drop("fraud").row(10, named=True)
        payment |= {"id": f"p{self.day}", "time": "2025-03-26 12:00:00", **changes}
        answer = decide(self.client, payment)
        first = answer["reasons"][0] if answer["reasons"] else {"feature": ""}
        if not first["feature"].endswith(" list"):
            return None
        assert answer["decision"] == first["value"]
        return first["feature"].removeprefix("rule:").removesuffix(" list")

    def add(self, action, entity, value, **fields):
        fields = {"action": action, "entity": entity, "value": value, "reason": "why"} | fields
        response = self.lead.post("/lists", **fields)
        if response.status_code == 303:
            return 303, self.lead.read(response.headers["location"])
        return response.status_code, text_of(response)


@pytest.fixture
def shop(db):
    with serving(bundle(), db, table()) as client:
        add_accounts(db)
        opened = Shop(None, client)
        opened.lead = opened.person("lead")
        yield opened


def test_patterns_and_batches_match_and_are_counted(shop):
    assert "10.250.0.0/24 60" in shop.add("block", "ip", "10.250.0.0/24", check="yes")[1]
    assert shop.listed(ip="10.250.0.77") is None
    assert "10.250.0.0/24 61 why" in shop.add("block", "ip", "10.250.0.0/24")[1]  # with that one
    assert [shop.listed(ip=ip) for ip in ("10.250.0.77", "10.250.1.1")] == ["block", None]
    assert "*@mailinator.com 120 why" in shop.add("block", "email", "*@Mailinator.com")[1]
    assert shop.listed(email="New@MAILINATOR.com") == "block"
    assert shop.listed(email="new@notmailinator.com") is None
    assert "555555* unknown" in shop.add("block", "card", "555555")[1]
    assert shop.listed(card="5555 5555 5555 4444") == "block"

    page = shop.add("block", "card", f"{card_number(1)}, {card_number(2)}\r\n{card_number(3)}")[1]
    assert "3 entries are in force" in page
    assert f"{card_number(2)[-4:]} 20 why" in page
    assert [shop.listed(card=card_number(n)) for n in (1, 2, 3, 4)] == [*["block"] * 3, None]
    stored = str([shop.sql(f"SELECT * FROM {name}") for name in ("list_entries", "audit")])
    assert card_number(2) not in stored
    assert "Acme, Inc. 400 why" in shop.add("allow", "shop", "Acme, Inc.")[1]

    assert "SQ *COFFEE 0 why" in shop.add("block", "shop", "SQ *COFFEE")[1]

    for entity, value in (
        ("card", "411111******1111"),
        ("card", f"{card_number(5)}\n10.0.0.0/8"),
        ("ip", "10.250.0"),
        ("ip", "10.250.0.0/33"),
        ("email", "bad*@shop.org"),
        ("shop", "*@shop.org"),
        ("shop", "411111*"),
    ):
        assert shop.add("block", entity, value)[0] == 422, value
    assert shop.listed(card=card_number(5)) is None
    shop.lead.post("/lists/remove", entry=1)
    assert shop.listed(ip="10.250.0.77") is None


def test_a_block_ends_only_when_it_is_removed_or_runs_out(shop):
    shop.add("block", "ip", "10.9.0.1")
    status, page = shop.add("allow", "ip", "10.9.0.2\n10.9.0.1")
    assert (status, "is blocked by entry 1" in page) == (422, True)
    assert "longer already" in shop.add("block", "ip", "10.9.0.1", days="1")[1]
    assert shop.sql("SELECT id, expires_at FROM list_entries") == [(1, None)]
    shop.add("allow", "ip", "10.9.*\n10.9.0.3")
    assert [shop.listed(ip=f"10.9.0.{n}") for n in (1, 2)] == ["block", "allow"]
    assert "Taken off the allow list: 1" in shop.add("block", "ip", "10.9.0.3")[1]
    assert shop.listed(ip="10.9.0.3") == "block"


def test_a_value_that_looks_like_a_pattern_blocks_only_itself(shop):
    runtime = shop.client.runtime
    with runtime.database.writing() as connection:
        naming, log = runtime.casework.naming(runtime.bundle), Log(connection)
        lists.block(log, naming, ("email",), "*@shop.org", length=DAY, reason="x", author="ana")
        log.flush()
    assert [shop.listed(email=one) for one in ("*@shop.org", "jo@shop.org")] == ["block", None]
    assert shop.sql("SELECT expires_at - added_at FROM list_entries") == [(DAY,)]


def test_a_backtest_runs_the_entries_from_their_own_times(shop, db, tmp_path, monkeypatch):
    shop.add("block", "card", card_number(1))
    shop.add("block", "email", "*@mailinator.com", days="1")
    shop.add("allow", "ip", "10.250.0.0/24")
    shop.add("block", "shop", "shop_1")  # added after all of the data
    shop.add("block", "shop", "Acme, Inc.")
    since = datetime(2025, 3, 23, 6)
    moment = round(since.replace(tzinfo=UTC).timestamp()) * SECOND
    shop.sql(
        f"UPDATE list_entries SET added_at = {moment}, "
        f"expires_at = expires_at - added_at + {moment} WHERE id <= 3"
    )
    text = frauddesk.show_policy(db=db, out=(file := tmp_path / "policy.toml"))
    assert card_number(1) not in text
    assert not frauddesk.publish_policy(file, db=db).difference

    result = frauddesk.backtest(table(), config=file, **ROLES)
    rows = table().join(result.scores.select("id", "decision"), on="id")
    named = result.alerts.filter(
        pl.any_horizontal(pl.col(pl.String).str.contains("on the block list"))
    )
    after, first_day = pl.col("time") >= since, pl.col("time") < since + timedelta(days=1)
    matched = (pl.col("card") == card_number(1)) | (
        pl.col("email").str.ends_with("@mailinator.com") & first_day
    )
    blocked = rows.filter(after & matched)
    assert len(blocked) > 3
    assert len(rows.filter(~after & matched)) > 3
    assert set(named["id"]) == set(blocked["id"])
    assert set(blocked["decision"]) == {"decline"}
    allowed = rows.filter(after & ~matched & pl.col("ip").str.starts_with("10.250."))
    assert set(allowed["decision"]) == {"approve"}
    assert "mailinator" not in result.record.text(tmp_path)

    monkeypatch.setenv("FRAUDDESK_CARD_KEY", "another" * 8)
    with pytest.raises(frauddesk.InputError, match="would match nothing"):
        frauddesk.backtest(table(), config=file, **ROLES)
