"""Starting, stopping, failing and changing the service."""

import itertools
import json
import re
import runpy
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import httpx2
import polars as pl
import pytest
import sqlalchemy as sa
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from filelock import FileLock
from serving_kit import card_number, decide, eventually, serving
from typer.testing import CliRunner

from frauddesk import InputError
from frauddesk.api import keys, promote
from frauddesk.api.bundles import find_bundle
from frauddesk.cli.app import app
from frauddesk.store import tables
from frauddesk.store.database import Database
from frauddesk.store.lock import _SERVE_LOCK


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def everything_in(db):
    database = Database(db)
    with database.reading() as connection:
        rows = {t.name: connection.execute(t.select()).all() for t in tables.metadata.sorted_tables}
    database.close()
    return rows


def test_migrations_make_the_declared_tables_and_a_newer_database_is_refused(db):
    database = Database(db)
    database.migrate()
    with database.writing() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(InputError, match="newer frauddesk"):
        database.migrate()
    database.close()


def test_a_command_migrates_a_database_unless_an_older_service_is_using_it(db):
    with closing(Database(db)) as database, ExitStack() as service:
        config = Config()
        config.set_main_option("script_location", "frauddesk.store:migrations")
        with database.writing() as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, "0002")
        if database.path:
            service.enter_context(FileLock(f"{database.path}.lock"))
        else:
            older = service.enter_context(database.reading())
            service.callback(older.invalidate)
            older.execute(sa.select(sa.func.pg_advisory_lock(_SERVE_LOCK)))
        with pytest.raises(InputError, match="An older frauddesk is serving"):
            keys.add_key("shop", db=db)
        assert database.is_outdated()
        service.close()
        keys.add_key("shop", db=db)
        assert not database.is_outdated()


def test_loading_the_past_again_changes_nothing(world, db):
    history, labels = (
        pl.read_csv(file, infer_schema=False) for file in (world.history, world.labels)
    )
    with serving(world.bundle(), db, history[:3000], [labels]):
        pass
    with serving(world.bundle(), db, world.history):
        first = everything_in(db)
    assert sum(row.kind == "outcome" for row in first["log"]) + len(first["unmatched"]) == len(
        labels
    )
    with serving(world.bundle(), db, history, [labels]) as client:
        again = everything_in(db)
        assert (again["log"], again["unmatched"]) == (first["log"], first["unmatched"])
        decide(client, history.row(-1, named=True))
        assert everything_in(db)["log"] == first["log"]
    altered = history[:1].with_columns(amount=1)
    with (
        pytest.raises(InputError, match="another time or amount"),
        serving(world.bundle(), db, altered),
    ):
        pass


def test_card_numbers_stay_out_and_a_wrong_card_key_is_refused(world, db, monkeypatch, tmp_path):
    monkeypatch.delenv("FRAUDDESK_CARD_KEY")
    card = card_number(1)
    with serving(world.bundle(), db, world.history) as client:
        decide(client, world.payment(card, card=card, merchant=f"shop {card}", country=card))
        client.patch(f"/v1/decisions/{card}", json={"processor_id": card_number(2)})
        client.post("/v1/outcomes", json={"id": card_number(3), "fraud": True, "source": card})
    secret = (tmp_path / "config/frauddesk/card.key").read_text().strip()
    stored = str({name: list(map(tuple, rows)) for name, rows in everything_in(db).items()})
    assert not any(card_number(number) in stored for number in range(250))
    assert card[-4:] in stored
    assert secret not in stored
    monkeypatch.setenv("FRAUDDESK_CARD_KEY", "another" * 5)
    with pytest.raises(InputError, match="card key"), serving(world.bundle(), db):
        pass


def test_keys_can_be_added_and_revoked(world, db):
    with serving(world.bundle(), db) as client:
        key = run("keys", "add", "checkout", "--db", db).stdout.strip()
        client.headers["Authorization"] = f"Bearer {key}"
        eventually(lambda: client.get("/metrics").status_code == 200)
        assert run("keys", "revoke", "checkout", "--db", db).exit_code == 0
        eventually(lambda: client.get("/metrics").status_code == 401)
    assert re.match(r"checkout: made .*, revoked", run("keys", "list", "--db", db).stdout)
    assert run("keys", "revoke", "checkout", "--db", db).exit_code == 2
    assert key not in str(everything_in(db)["api_keys"])


def test_a_second_service_on_sqlite_is_refused(world, sqlite_db):
    with serving(world.bundle(), sqlite_db) as client:
        with (
            pytest.raises(InputError, match=r"Another frauddesk serve.*Replicas need PostgreSQL"),
            serving(world.bundle(), sqlite_db),
        ):
            pass
        decide(client, world.new[0])


def test_models_switch_and_roll_back_under_traffic(world, db):
    names = {world.bundle(name).id: name for name in ("labelled", "unlabelled")}
    scores = {name: world.scores(name) for name in names.values()}
    rows, (old, new) = iter(world.new), names

    def serve_until(client, model):
        def answered_by_it():
            answer = decide(client, next(rows))
            wanted = scores[names[answer["model"]]][answer["id"]]
            assert answer["score"] == pytest.approx(wanted["score"], abs=1e-9)
            return answer["model"] == model

        for _ in range(3):
            eventually(answered_by_it)

    with serving(world.bundle(), db, world.history, [world.labels]) as client:
        serve_until(client, old)
        assert run("promote", world.backtested("unlabelled") / "model", "--db", db).exit_code == 0
        serve_until(client, new)
        first = client.get(f"/v1/decisions/{world.new[0]['transaction_id']}?explain=true").json()
        assert first["model"] == old
    with serving(world.bundle(), db) as client:  # the same command does not undo the promotion
        assert client.get("/health").json()["model"] == new
        assert promote.rollback(db=db) == old
        serve_until(client, old)
    assert "no earlier model" in run("rollback", "--db", db).output


def assert_recovers(client, world, break_database, mend_database):
    """A request that failed must leave no trace in the scores that follow."""
    scores, rows = world.scores(), iter(world.new)
    break_database()
    for row in rows:
        if (response := client.post("/v1/decisions", json=row)).status_code != 200:
            break
    assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
    mend_database()
    eventually(lambda: client.get("/health").status_code == 200)
    for again in [row, *itertools.islice(rows, 60)]:
        answer, wanted = decide(client, again), scores[again["transaction_id"]]
        assert (answer["decision"], answer["score"]) == (wanted["decision"], wanted["score"])


def test_it_recovers_when_postgres_comes_back(world, postgres):
    with serving(world.bundle(), postgres.new_database(), world.history, [world.labels]) as client:

        def stop():
            postgres.stop()
            eventually(lambda: client.get("/health").status_code == 503)
            assert client.get("/v1/decisions/a").status_code == 503

        assert_recovers(client, world, stop, postgres.start)


def test_it_recovers_when_sqlite_has_room_again(world, sqlite_db):
    with serving(world.bundle(), sqlite_db, world.history, [world.labels]) as client:
        pages = [2**30]

        def limit(desk, _):
            desk.log.connection.exec_driver_sql(f"PRAGMA max_page_count = {pages[-1]}")

        client.runtime.listeners.append(limit)
        assert_recovers(client, world, lambda: pages.append(1), pages.pop)


def test_nothing_acknowledged_is_lost_to_kill_9(world, db, start_server):
    folder = world.backtested() / "model"
    server = start_server(folder, "--db", db, "--history", world.history, "--labels", world.labels)
    acknowledged, enough = {}, threading.Event()

    def send(payments):
        with suppress(httpx2.TransportError):
            for payment in payments:
                acknowledged[payment["transaction_id"]] = decide(server.client, payment)
                if len(acknowledged) >= 200:
                    enough.set()

    # These come days after the rest, and so add load without changing any score.
    noise = [[world.payment(f"{n} {i}", "2025-04-26 00:00:00") for i in range(999)] for n in "abc"]
    with ThreadPoolExecutor(4) as pool:
        senders = [pool.submit(send, payments) for payments in (world.new, *noise)]
        enough.wait(60)
        server.process.kill()
    for sender in senders:
        sender.result()
    with serving(world.bundle(), db) as client:
        assert len(acknowledged) >= 200
        for id_, answer in acknowledged.items():
            assert client.get(f"/v1/decisions/{id_}").json().items() >= answer.items()
        scores = world.scores()
        for row in world.new[:150]:
            answer, wanted = decide(client, row), scores[row["transaction_id"]]
            assert (answer["decision"], answer["score"]) == (wanted["decision"], wanted["score"])


def test_a_first_start_the_checkout_example_and_a_clean_stop(world, start_server, monkeypatch):
    monkeypatch.delenv("FRAUDDESK_API_KEY")
    server = start_server(world.backtested() / "model")
    key, card = re.search(r"fd_\S+", server.output)[0], card_number(1)
    server.client.headers["Authorization"] = f"Bearer {key}"
    refused = server.client.post("/v1/decisions", json=world.payment("a", amount=f"{card} x"))
    assert refused.status_code == 422
    assert card not in refused.text

    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/checkout.py"))
    desk = example["FraudDesk"](server.url, key, timeout=60)
    payment = world.payment("order 1", amount=0.5)
    assert example["checkout"](desk, payment, lambda _: ("ch_1", True)) == "paid"
    desk.report_fraud("ch_1")
    record = server.client.get("/v1/decisions/order 1").json()
    assert (record["status"], record["label"]) == ("approved", "fraud")

    server.process.terminate()
    assert server.process.wait(60) == 0
    assert example["checkout"](desk, payment, lambda _: ("ch_2", True)) == "paid"
    lines = [json.loads(line) for line in server.output.splitlines() if line.startswith("{")]
    assert lines[-1]["message"] == "Stopped"
    assert {"status": 422, "field": "amount"}.items() <= next(
        x for x in lines if "status" in x
    ).items()
    assert server.output.count(key) == 1
    assert card not in server.output


def test_wrong_starts_are_refused_clearly(world, tmp_path, sqlite_db):
    good = world.backtested() / "model"
    damaged = shutil.copytree(good, tmp_path / "damaged")
    (damaged / "bundle.json").write_text("{}")
    newer = shutil.copytree(good, tmp_path / "newer")
    (newer / "manifest.json").write_text('{"version": 99}')
    (tmp_path / "text.db").write_text("not a database " * 99)
    for bundle, flags, words in [
        (damaged, [], "damaged"),
        (newer, [], "Upgrade"),
        (good, ["--db", tmp_path / "text.db"], "not a database"),
        (good, ["--db", "mysql://me:secret@127.0.0.1/x"], "--db takes"),
        (good, ["--lateness", "soon"], "not a duration"),
        (good, ["--history", tmp_path / "absent.csv"], "absent.csv"),
    ]:
        result = run("serve", bundle, "--port", 0, "--db", sqlite_db, *flags)
        assert result.exit_code == 2
        assert words in result.output
        assert "secret" not in result.output
        assert not Path(sqlite_db).exists()


def test_a_bundle_loads_from_mlflow(world, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    client = pytest.importorskip("mlflow").MlflowClient()
    run_id = client.create_run(client.create_experiment("e", str(tmp_path / "art"))).info.run_id
    client.log_artifacts(run_id, str(world.backtested() / "model"), "model/artifacts/bundle")
    assert find_bundle(f"runs:/{run_id}/model").id == world.bundle().id
    with pytest.raises(InputError, match="Can't download"):
        find_bundle("models:/absent/1")
