"""Replicas in processes of their own, which are killed or frozen while their database crashes."""

import itertools
import math
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from datetime import timedelta

import httpx2
import psycopg
import pytest
import sqlalchemy as sa
from serving_kit import decide, eventually, serving

from frauddesk.api import keys, promote
from frauddesk.api.keys import revoke_key
from frauddesk.config.serving import Serving
from frauddesk.serving import startup
from frauddesk.store import replicas
from frauddesk.store.database import WRITE_LOCK, Database

WRITER = (
    "SELECT pid, query_start FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE granted AND "
    "locktype = 'advisory' AND mode = 'ExclusiveLock' AND datname = current_database()"
)


def sql(db, statement):
    with psycopg.connect(db, autocommit=True) as connection:
        result = connection.execute(statement)
        return result.fetchall() if result.description else None


class Answers(dict):
    """Callers pause at `allowed`, so the payments can't run out while the test is held up."""


@contextmanager
def traffic(servers, payments, callers=4, allowed=math.inf):
    """Sends each payment to the servers in turn until one answers. Gives the answers so far."""
    answers, waiting, stopping = Answers(), enumerate(payments), threading.Event()
    answers.allowed = allowed

    def call():
        for number, payment in waiting:
            while len(answers) > answers.allowed and not stopping.wait(0.02):
                pass
            for turn in itertools.count(number):
                if stopping.is_set():
                    return
                with suppress(httpx2.TransportError):
                    client = servers[turn % len(servers)].client
                    response = client.post("/v1/decisions", json=payment)
                    if response.status_code == 200:
                        answers[payment["transaction_id"]] = response.json()
                        break
                    assert response.status_code == 503, response.text
                time.sleep(0.02)

    with ThreadPoolExecutor(callers) as pool:
        calls = [pool.submit(call) for _ in range(callers)]
        try:
            yield answers
        finally:
            stopping.set()
    for one in calls:
        one.result()


def more(answers, count=60):
    wanted = len(answers) + count
    answers.allowed = max(answers.allowed, wanted + 200)
    eventually(lambda: len(answers) >= wanted)


def test_a_start_together_a_kill_and_a_crash_of_the_database(
    world, postgres, start_server, sqlite_db, monkeypatch
):
    db = postgres.new_database()
    for unsafe in ("synchronous_commit = off", "default_transaction_isolation = 'repeatable read'"):
        sql(db, f"ALTER DATABASE {db.rpartition('/')[2]} SET {unsafe}")
    command = [world.backtested() / "model", "--db", db]
    command += ["--history", world.history, "--labels", world.labels]
    with monkeypatch.context() as patch:
        patch.delenv("FRAUDDESK_API_KEY")
        patch.delenv("FRAUDDESK_CARD_KEY")
        servers = [start_server(*command, wait=False) for _ in range(3)]
    for server in servers:
        server.wait_until_ready()
    said = "".join(server.output for server in servers)
    (key,) = re.findall(r"fd_\S+", said)
    assert said.count("Sign in as admin") == said.count("Loading the history") == 1
    for server in servers:
        server.client.headers["Authorization"] = f"Bearer {key}"

    with traffic(servers, world.new, allowed=0) as answers:
        more(answers)
        servers[0].process.kill()
        more(answers)
        postgres.stop("immediate")
        postgres.start()
        more(answers)
        for server in servers[1:]:
            eventually(lambda server=server: server.client.get("/health").status_code == 200)
        more(answers)

    decided = [
        id_ for (id_,) in sql(db, "SELECT id FROM log JOIN decisions USING (seq) ORDER BY seq")
    ]
    assert answers.keys() <= set(decided)
    assert len(decided) == len(set(decided))
    payments = {row["transaction_id"]: row for row in world.new}
    with serving(world.bundle(), sqlite_db, world.history, [world.labels]) as alone:
        for id_ in decided:
            wanted = decide(alone, payments[id_])
            assert answers.get(id_, wanted) == wanted
    for id_, answer in list(answers.items())[::10]:
        assert decide(servers[1].client, payments[id_]) == answer


def test_a_frozen_replica_loses_its_turn_its_jobs_and_its_say(world, postgres, start_server):
    db, bundle = postgres.new_database(), world.backtested() / "model"
    frozen = start_server(bundle, "--db", db)
    eventually(lambda: "does the jobs" in frozen.output)
    revoked = {"Authorization": f"Bearer {keys.add_key('shop', db=db)}"}
    eventually(lambda: frozen.client.get("/metrics", headers=revoked).status_code == 200)

    def frozen_while_writing():
        frozen.process.send_signal(signal.SIGSTOP)
        time.sleep(0.05)
        writer = sql(db, WRITER)
        time.sleep(0.2)
        if writer and writer == sql(db, WRITER):
            return True
        frozen.process.send_signal(signal.SIGCONT)
        return False

    payments = map(lambda number: world.payment(f"p{number}"), itertools.count())  # noqa: C417
    with serving(world.bundle(), db) as other, traffic([frozen], payments) as answers:
        more(answers, 10)
        eventually(frozen_while_writing)
        payment = world.payment("a")
        eventually(lambda: other.post("/v1/decisions", json=payment).status_code == 200)
        revoke_key("shop", db=db)
        new = promote.promote(world.bundle("unlabelled"), db=db)
        eventually(lambda: other.get("/health").json()["model"] == new)
        assert decide(other, world.payment("b"))["model"] == new
        eventually(lambda: other.runtime.heartbeat.leading)

        frozen.process.send_signal(signal.SIGCONT)
        assert frozen.client.get("/metrics", headers=revoked).status_code == 401
        more(answers, 10)
    used = sql(db, "SELECT model FROM decisions ORDER BY seq")
    assert [model for (model,), _ in itertools.groupby(used)][1:] == [new]
    stored = sql(db, "SELECT id FROM log JOIN decisions USING (seq)")
    assert answers.keys() <= {id_ for (id_,) in stored}


def test_a_replica_beats_during_its_turn(world, postgres):
    db = postgres.new_database()
    with (
        closing(startup.start(world.bundle(), None, (), Serving(db=db))) as runtime,
        runtime.session(),
    ):
        ((writer, since),) = sql(db, WRITER)
        beats = f"SELECT id FROM replicas WHERE writer = {writer} AND seen_at > '{since}'"
        eventually(lambda: sql(db, beats))


def test_a_slow_replica_keeps_its_turn_for_as_long_as_it_beats(postgres, monkeypatch):
    monkeypatch.setattr(replicas, "_FROZEN", timedelta(0))
    db = postgres.new_database()
    with closing(Database(db)) as database, closing(psycopg.connect(db)) as slow:
        database.migrate()
        slow.execute(f"SELECT pg_advisory_xact_lock({WRITE_LOCK})")
        eventually(lambda: sql(db, f"{WRITER} AND wait_event_type = 'Client'"))
        with database.reading().execution_options(isolation_level="AUTOCOMMIT") as connection:
            replicas.beat(connection, "slow", slow.info.backend_pid, None)
            sql(db, "UPDATE replicas SET seen_at = seen_at + interval '1 hour'")
            assert not replicas.end_stuck_writer(connection)
            sql(db, "UPDATE replicas SET seen_at = seen_at - interval '1 hour'")
            assert replicas.end_stuck_writer(connection)


def test_a_writer_that_stalls_within_a_statement_is_ended(postgres, monkeypatch):
    db = postgres.new_database()
    with closing(Database(db)) as database, closing(psycopg.connect(db)) as stalled:
        database.migrate()
        stalled.execute(f"SELECT pg_advisory_xact_lock({WRITE_LOCK})")

        def ended():
            with database.reading() as connection:
                return replicas.end_stuck_writer(connection)

        def stall():
            with stalled.cursor().copy("COPY facts FROM STDIN"):
                assert not ended()
                monkeypatch.setattr(replicas, "SILENCE", timedelta(0))
                eventually(ended)
                eventually(lambda: not sql(db, WRITER))

        with pytest.raises(psycopg.OperationalError):
            stall()


def test_a_command_that_stalls_between_statements_loses_its_turn(postgres):
    with closing(Database(postgres.new_database())) as database:

        def stall():
            with database.writing() as stalled:
                limit = stalled.exec_driver_sql("SHOW idle_in_transaction_session_timeout")
                assert limit.scalar() == "1min"
                database.allow_stall(stalled, 1)
                with database.writing():
                    pass

        with pytest.raises(sa.exc.DBAPIError):
            stall()
