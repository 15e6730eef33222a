"""Refits from the database, the challenger, and promotion on its evidence."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import numpy as np
import polars as pl
import pytest
import sqlalchemy as sa
from serving_kit import CAPACITY
from typer.testing import CliRunner

import frauddesk
from frauddesk.api.promote import compare_challenger, start_challenger, stop_challenger
from frauddesk.cli import app
from frauddesk.config import Settings
from frauddesk.config.durations import DAY
from frauddesk.config.serving import Serving
from frauddesk.data.outcomes import UNKNOWN
from frauddesk.errors import InputError
from frauddesk.policy.policy import LetThrough
from frauddesk.serving import startup
from frauddesk.serving.session import DecisionRequest
from frauddesk.store import retention
from frauddesk.store.database import Database
from frauddesk.store.decisions import StoredLedger
from frauddesk.store.log import Log
from frauddesk.store.tables import challenger_decisions, log
from frauddesk.training.stored_traffic import load_stored

QUICK = {"model": "linear", "parameters": {"l2": 30}}  # which leaves nothing to select


@contextmanager
def service(world, db, bundle=None, labels=True, **settings):
    """Without HTTP, which would take longer than all the rest."""
    files = [world.labels] * labels
    settings = Serving(db=db, **settings)
    with closing(
        startup.start(bundle or world.bundle(), world.history, files, settings)
    ) as runtime:
        yield runtime


def send(runtime, payments):
    with runtime.session() as desk:
        return desk.decide([DecisionRequest(payment) for payment in payments])


def shadow_log(db):
    query = sa.select(log.c.id, challenger_decisions).join_from(
        challenger_decisions, log, log.c.seq == challenger_decisions.c.seq, isouter=True
    )
    with closing(Database(db)) as database, database.reading() as connection:
        return connection.execute(query.order_by(challenger_decisions.c.seq)).all()


def with_policy(bundle, **changes):
    return bundle.model_copy(update={"policy": bundle.policy.model_copy(update=changes)})


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.mark.parametrize("new_database", ["postgres"], indirect=True)
def test_a_refit_needs_no_config_and_depends_on_no_hash(world, new_database, monkeypatch, tmp_path):
    champion, bundles = world.bundle(), []
    for key in "ab":
        monkeypatch.setenv("FRAUDDESK_CARD_KEY", key * 32)
        with service(world, db := new_database()) as runtime:
            send(runtime, world.new[:600])
        result = frauddesk.train(db=db, out=tmp_path / key, review_cost=4, **QUICK)
        bundles.append(result.bundle)
    refitted = bundles[0]
    assert refitted.id == bundles[1].id
    assert (refitted.policy.rules, refitted.reading) == (champion.policy.rules, champion.reading)
    assert (refitted.policy.capacity, refitted.policy.reserved) == (CAPACITY, 1)
    assert refitted.policy.costs.review_cost == 4
    assert refitted.lineage.settings["features"] == champion.lineage.settings["features"]
    assert refitted.record.rows > champion.record.rows
    assert "declines have no outcome" in " ".join(result.assumptions)
    assert db not in (tmp_path / "b" / "run.toml").read_text()

    frauddesk.promote(tmp_path / "b", db=db)
    with service(world, db) as runtime:
        assert send(runtime, [world.payment("next")])[0].model == refitted.id


def test_a_bundle_that_does_not_remember_its_settings_is_refitted_too(world, sqlite_db):
    champion = world.bundle().model_copy(update={"lineage": None})
    with service(world, sqlite_db, champion):
        refitted = frauddesk.train(db=sqlite_db, train_window="80d", **QUICK).bundle
        assert refitted.reading.kind_of(("card",)) == "card"
    assert (refitted.policy.rules, refitted.policy.reserved) == (champion.policy.rules, 1)
    assert refitted.record.rows < 0.8 * champion.record.rows


@pytest.mark.parametrize("labels", [True, False])
def test_history_without_labels_stays_unknown_when_a_chargeback_comes(world, sqlite_db, labels):
    past = pl.read_csv(world.history)["transaction_id"]
    with service(world, sqlite_db, labels=labels) as runtime:
        send(runtime, world.new[:400])
        with runtime.session() as desk:
            assert desk.record_outcome(past[-1], True)
        send(runtime, world.new[400:410])
    dataset = load_stored(sqlite_db, Settings(), {"label_delay": "1d"}).dataset
    unknown = dataset.outcomes.known_at_end() == UNKNOWN
    assert unknown[: len(past)].mean() == (0 if labels else 1)
    assert not unknown[len(past) :].all()


@pytest.mark.parametrize("name", ["labelled", "unlabelled"])
def test_after_a_flood_a_refit_brings_the_queue_under_capacity(world, sqlite_db, name):
    """Every day the same dear product sells 60 times, on cards that have a past."""
    cards = sorted({payment["card"] for payment in world.new})
    random = np.random.default_rng(0)

    def day(number):
        return [
            world.payment(f"{number}-{n}", f"2025-04-{number} {n // 3 + 2:02}:{n % 3}0:00")
            | {"card": str(random.choice(cards)), "amount": f"{random.uniform(300, 1500):.2f}"}
            for n in range(60)
        ]

    def wanted(bundle, payments, earlier):
        roomy = with_policy(bundle, capacity=10_000, reserved=0)
        history = pl.concat([pl.read_csv(world.history, infer_schema=False), pl.DataFrame(earlier)])
        labels = world.labels if name == "labelled" else None
        made = frauddesk.score(roomy, pl.DataFrame(payments), history=history, labels=labels)
        return made.decisions["review"]

    # A linear model is sure to find a dear product riskier, where trees may or may not.
    learning = {"labels": world.labels, "label_time": "reported_at", "label_delay": "14d"} | QUICK
    roles = {"time": "time", "id": "transaction_id", "amount": "amount"}
    roles |= {"entity": ["card", "merchant"]} | (learning if name == "labelled" else {})
    champion = with_policy(
        frauddesk.train(world.history, **roles).bundle, capacity=10, review_threshold=-1
    )
    flood, after = [*day(20), *day(21), *day(22), *day(23)], [*day(24), *day(25)]
    with service(world, sqlite_db, champion, labels=name == "labelled") as runtime:
        send(runtime, flood)
    refitted = frauddesk.train(db=sqlite_db, **QUICK if name == "labelled" else {}).bundle
    assert wanted(refitted, after, flood) <= 2 * 10 < wanted(champion, after, flood)


def test_the_challenger_decides_as_it_would_have_live(world, new_database):
    """A report that arrives late and is dated early must stay unknown to earlier payments."""
    challenger, new = world.bundle(), world.new[:300]

    def traffic(runtime, between=lambda: None):
        answers = send(runtime, new[:130])
        between()
        with runtime.session() as desk:
            for payment in new[:60]:
                desk.record_outcome(payment["transaction_id"], True, payment["time"])
        return answers + send(runtime, new[130:])

    with service(world, new_database(), challenger) as runtime:
        expected = [(one.id, one.decision, one.probability) for one in traffic(runtime)]
    champion = with_policy(challenger, capacity=0, reserved=0)
    with service(world, db := new_database(), champion) as runtime:
        start_challenger(challenger, db=db)
        served = traffic(runtime, between=lambda: compare_challenger(db=db))
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: compare_challenger(db=db).summary, range(2)))
    assert [(row.id, row.decision, row.probability) for row in shadow_log(db)] == expected
    assert "review" not in {answer.decision for answer in served}
    assert results[0] == results[1]
    assert (results[0]["rows"], results[0]["verdict"]) == (300, "too early")

    frauddesk.erase(new[0]["card"], db=db)
    left = sum(payment["card"] != new[0]["card"] for payment in new)
    assert len([row for row in shadow_log(db) if row.id]) == len(shadow_log(db)) == left
    assert stop_challenger(db=db) == challenger.id
    assert shadow_log(db) == []


def test_in_shadow_a_challenger_can_win_by_approving_declines(world, sqlite_db):
    """Nobody acted on the declines or on the draw, so every outcome is there to be seen."""
    good = world.bundle()
    costs = good.policy.costs.model_copy(update={"decline_cost": 0.01, "margin": 0})
    terms = LetThrough(share=0.5, to="approve", most=100, daily=300, key="secret")
    harsh = with_policy(good, costs=costs, let_through=terms)
    with service(world, sqlite_db, harsh, shadow=True) as runtime:
        send(runtime, world.new[::2])
    start_challenger(good, db=sqlite_db)
    figures = compare_challenger(db=sqlite_db).summary
    assert (figures["verdict"], figures["unknown"]["rows"]) == ("better", 0)
    assert figures["unknown"]["let_through"] == 0


def test_retention_reaches_the_challenger_and_the_days_money(world, sqlite_db):
    start = 20_199 * DAY  # of 21 April 2025
    champion = with_policy(world.bundle(), capacity=0, reserved=0)
    with closing(startup.start(champion, None, [], Serving(db=sqlite_db))) as runtime:
        start_challenger(world.bundle(), db=sqlite_db)
        send(runtime, [world.payment(f"{n}", f"2025-04-{n} 12:00:00") for n in (20, 21, 22)])
        compare_challenger(db=sqlite_db)
        with runtime.database.writing() as connection:
            places, days = StoredLedger(connection), range(start // DAY - 1, start // DAY + 1)
            for day in days:
                places.stake(day, 100)
            while retention.delete_transactions(Log(connection), start, start):
                pass
            assert [places.staked(day) for day in days] == [0, 100]
    assert [row.id for row in shadow_log(sqlite_db)] == ["21", "22"]


def test_promotion_waits_for_evidence_and_can_be_undone(world, sqlite_db, tmp_path):
    good, db = world.backtested() / "model", ["--db", sqlite_db]
    wasteful = with_policy(world.bundle(), capacity=1000, reserved=0, review_threshold=-1000)
    with service(world, sqlite_db, wasteful) as runtime:
        assert run("promote", "--if-better", *db).exit_code == 3
        send(runtime, world.new[:50])
        early = run("promote", good, "--if-better", *db)
        assert (early.exit_code, "too early" in early.output) == (3, True)
        send(runtime, world.new[50::2])
    assert run("challenger", "compare", "--out", tmp_path / "c.json", *db).exit_code == 0
    figures = json.loads((tmp_path / "c.json").read_text())
    assert 0 < figures["matured_rows"] < figures["rows"] == 50 + len(world.new[50::2])
    assert run("promote", "--if-better", *db).exit_code == 0
    assert "There is no challenger" in run("challenger", "compare", *db).output
    assert "is the one that serves" in run("challenger", "start", good, *db).output
    assert frauddesk.rollback(db=sqlite_db) == wasteful.id


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"file": "more.csv"}, "Name no file"),
        ({"train_window": "10d"}, "well over the label delay"),
        ({"amount": "fee"}, "Leave --amount out"),
        ({"ignore": "colour"}, "colour"),
    ],
)
def test_a_refit_refuses_what_it_cannot_do(world, sqlite_db, flags, words):
    with service(world, sqlite_db), pytest.raises(InputError, match=words):
        frauddesk.train(db=sqlite_db, **flags)
