"""Bundles whose columns differ from those that a database has served, and blocks' letter case."""

from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest
from desk_kit import Desk, add_accounts
from serving_kit import decide, eventually, serving
from typer.testing import CliRunner

import frauddesk
from frauddesk import InputError
from frauddesk.cli.app import app
from frauddesk.store import compatibility

RENAMED = {"card": "card_id"}


def table(**changes):
    random, rows = np.random.default_rng(0), range(600)
    columns = {
        "id": [f"t{row}" for row in rows],
        "time": [datetime(2025, 3, 1) + timedelta(hours=row) for row in rows],
        "amount": random.uniform(5, 90, len(rows)).round(2),
        "card": [f"card_{row % 20:05}" for row in rows],
        "shop": [f"shop_{row % 7}" for row in rows],
        "channel": random.choice(["web", "app"], len(rows)),
    }
    return pl.DataFrame(columns).with_columns(**changes)


def with_twins():
    return table(card=pl.col("card").replace("card_00019", "CARD_00001"))


@cache
def bundle(kind="first"):
    rules = [
        {"name": "huge", "when": "amount > 5000", "action": "review"},
        {"name": "tiny", "when": "amount < 1", "action": "approve"},
    ]
    frame, settings = table(), {"id": "id", "entity": ["card", "shop"]}
    if kind == "renamed":
        frame, settings["entity"] = frame.rename(RENAMED), ["card_id", "shop"]
    elif kind == "no shop":
        frame, settings["entity"] = frame.drop("shop"), ["card"]
    elif kind == "other id":
        frame, settings["id"] = frame.rename({"id": "reference"}), "reference"
    elif kind == "twins":
        frame = with_twins()
    settings["features"] = [{"kind": "count", "per": settings["entity"][0], "window": "90d"}]
    return frauddesk.train(frame, time="time", amount="amount", rules=rules, **settings).bundle


class Shop(Desk):
    def pay(self, id_, card="card_00003", amount=0.5, name="card", **changes):
        self.day += 0.5
        time = str(datetime(2025, 3, 26) + timedelta(days=self.day))
        fields = {"id": id_, "time": time, "amount": amount, name: card, "shop": "shop_1"}
        return decide(self.client, fields | {"channel": "web"} | changes)

    def list(self, action, entity, value):
        fields = {"action": action, "entity": entity, "value": value, "reason": "a test"}
        assert self.person("lead").post("/lists", **fields).status_code == 303

    def wait_for(self, model):
        eventually(lambda: self.client.get("/health").json()["model"] == model.id)


@contextmanager
def shop(model, db, history=None, day=0, **settings):
    with serving(model, db, history, **settings) as client:
        add_accounts(db)
        yield Shop(None, client, day)


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)))
    return result.exit_code, " ".join(result.output.split())


def test_every_way_in_refuses_a_renamed_column(db):
    with shop(bundle(), db, table()) as desk:
        for way in (frauddesk.promote, frauddesk.start_challenger, frauddesk.promote_if_better):
            with pytest.raises(InputError, match=r"card_id.*--renamed|--renamed card=card_id"):
                way(bundle("renamed"), db=db)
        assert desk.pay("a")["model"] == bundle().id
    for settings in ({}, {"customer": "card_id"}):
        with (
            pytest.raises(InputError, match="--renamed card=card_id"),
            shop(bundle("renamed"), db, **settings),
        ):
            pass


@pytest.mark.parametrize("way", ["promote", "restart"])
def test_history_lists_cases_and_erasure_outlast_a_rename(db, way):
    new = bundle("renamed")
    with shop(bundle(), db, table()) as desk:
        case = desk.alert("before", "card_00003")
        desk.list("block", "card", "card_00004")
        count = desk.features("a", "card_00005")["card_count_90d"]
        if way == "promote":
            frauddesk.promote(new, db=db, renamed=RENAMED)
            desk.wait_for(new)
            assert desk.pay("live", "card_00004", name="card_id")["decision"] == "decline"
    with shop(new, db, day=2, renamed=RENAMED if way == "restart" else {}) as desk:
        assert desk.features("b", "card_00005")["card_id_count_90d"] == count + 1 == 31
        assert desk.alert("after", "card_00003", name="card_id") == case
        assert desk.pay("a", "card_00005", name="card_id", time="2025-03-27 00:00:00")["id"] == "a"
        for name in ("card", "card_id"):
            assert desk.pay(name, "card_00004", name=name)["decision"] == "decline"
        assert "card_00003" in desk.person("ana").read(f"/cases/{case}")
        desk.list("block", "card_id", "card_00003")

        frauddesk.rollback(db=db)
        desk.wait_for(bundle())
        assert desk.pay("back", "card_00003", name="card_id")["decision"] == "decline"
        erased = frauddesk.erase("card_00003", db=db)
        assert (erased.transactions, erased.cases, erased.list_entries) == (33, 1, 1)
        assert "card_00003" not in str(desk.sql("SELECT body FROM log"))
    with shop(new, db, table().rename(RENAMED)) as desk:
        assert "card_00003" not in str(desk.sql("SELECT body FROM log"))


def test_a_challenger_reads_a_renamed_column(sqlite_db):
    with shop(bundle(), sqlite_db, table()) as desk:
        frauddesk.start_challenger(bundle("renamed"), db=sqlite_db, renamed=RENAMED)
        desk.pay("a", amount=20)
        assert not frauddesk.promote_if_better(db=sqlite_db).promoted
        scores = "SELECT score FROM {}decisions"
        assert desk.sql(scores.format("challenger_")) == desk.sql(scores.format(""))


def test_a_rename_that_went_undeclared_can_be_declared_later(db, monkeypatch):
    with shop(bundle(), db, table()):
        pass
    with monkeypatch.context() as patch:
        patch.setattr(compatibility, "_check_traffic", lambda *_: None)
        with shop(bundle("renamed"), db, customer="card_id") as desk:
            desk.pay("a", name="card_id")
            desk.list("block", "card_id", "card_00003")
    frauddesk.promote(bundle("renamed"), db=db, renamed=RENAMED)
    erased = frauddesk.erase("card_00003", db=db)
    assert (erased.transactions, erased.list_entries) == (31, 1)


def test_a_rollback_may_not_disable_a_block(sqlite_db):
    with shop(bundle("no shop"), sqlite_db, table()) as desk:
        with pytest.raises(InputError, match="--added shop"):
            frauddesk.promote(bundle(), db=sqlite_db)
        frauddesk.promote(bundle(), db=sqlite_db, added=["shop"])
        desk.wait_for(bundle())
        desk.list("block", "shop", "shop_1")
        status, said = run("rollback", "--db", sqlite_db)
        assert status == 2
        assert "no column 'shop', which the desk's lists" in said


def test_a_bundle_may_not_refuse_what_callers_send(sqlite_db):
    with shop(bundle().model_copy(update={"required": ()}), sqlite_db) as desk:
        desk.pay("a", channel=None)
        with pytest.raises(InputError, match="without 'channel', and 1 of the last 1 had"):
            frauddesk.promote(bundle().model_copy(update={"required": ("channel",)}), db=sqlite_db)
        with pytest.raises(InputError, match="--renamed id=reference"):
            frauddesk.promote(bundle("other id"), db=sqlite_db)
        for wrong in ({"reference": "id"}, {"nothing": "reference"}, {"card": "shop"}):
            with pytest.raises(InputError, match="--renamed"):
                frauddesk.promote(bundle("other id"), db=sqlite_db, renamed=wrong)
        assert run("rollback", "--db", sqlite_db, "--renamed", "id")[0] == 2
        changes = {"renamed": {"id": "reference"}, "added": ["channel"]}
        frauddesk.promote(bundle("other id"), db=sqlite_db, **changes)
        desk.wait_for(bundle("other id"))
        assert desk.pay("b")["id"] == "b"


def test_blocks_ignore_case_and_allows_do_not(db):
    with shop(bundle(), db, table()) as desk:
        desk.pay("twin", "CARD_00003")
    with shop(bundle(), db, table().head(1).with_columns(id=pl.lit("more")), day=1) as desk:
        desk.list("block", "card", "card_00003")
        desk.list("allow", "card", "card_00004")
        assert desk.pay("a", "CARD_00003")["decision"] == "decline"
        assert desk.pay("b", "card_00004", 6000)["decision"] == "approve"
        assert desk.pay("c", "CARD_00004", 6000)["decision"] == "review"


@pytest.mark.parametrize("seen_in", ["training", "history"])
def test_blocks_are_exact_where_case_tells_keys_apart(sqlite_db, seen_in):
    given = (bundle("twins"), None) if seen_in == "training" else (bundle(), with_twins())
    with shop(given[0], sqlite_db, given[1]) as desk:
        desk.list("block", "card", "card_00001")
        desk.list("block", "shop", "shop_2")
        assert desk.pay("a", "card_00001")["decision"] == "decline"
        assert desk.pay("b", "CARD_00001")["decision"] == "approve"
        assert desk.pay("c", shop="SHOP_2")["decision"] == "decline"
