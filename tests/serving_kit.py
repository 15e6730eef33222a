"""Fixtures for tests of the service: databases, small bundles and running servers.

Import the ones that you need into a `conftest.py`. Everything listens on loopback only.
"""

import os
import re
import subprocess
import sys
import threading
import time
import uuid
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx2
import polars as pl
import pytest
from filelock import FileLock
from starlette.testclient import TestClient

import frauddesk
from benchmarks.postgres import server_programs, temporary_server
from frauddesk.config.serving import Serving
from frauddesk.data.simulator import simulate
from frauddesk.serving import startup
from frauddesk.serving.app import create_app

API_KEY = "key-for-tests"
SECRETS = {"FRAUDDESK_API_KEY": API_KEY, "FRAUDDESK_CARD_KEY": "c" * 32}
AUTHORISED = {"Authorization": f"Bearer {API_KEY}"}
WEBHOOK_SECRET = "s" * 32
TEST_FROM = "2025-04-20"
CAPACITY = 3


def card_number(number):
    """A made-up number that passes Luhn's check."""
    digits = f"400000{number * 7919:09d}"
    total = sum(sum(divmod(int(d) * (2 - i % 2), 10)) for i, d in enumerate(digits[::-1]))
    return f"{digits}{-total % 10}"


@dataclass(frozen=True)
class World:
    """A simulated issuer. `new` are the rows after the `history`, as its file spells them."""

    folder: Path
    new: list[dict]

    @property
    def history(self):
        return self.folder / "history.csv"

    @property
    def labels(self):
        return self.folder / "chargebacks.csv"

    def bundle(self, name="labelled"):
        return frauddesk.load_bundle(self.backtested(name) / "model")

    def scores(self, name="labelled"):
        """The backtest's row for each id."""
        table = pl.read_parquet(self.backtested(name) / "scores.parquet")
        return {row["id"]: row for row in table.iter_rows(named=True)}

    def backtested(self, name="labelled"):
        """`labelled` has rules and keeps a review for unusual rows; `unlabelled` has neither.
        `challenging` challenges online payments."""
        settings = {"time": "time", "id": "transaction_id", "amount": "amount"}
        settings |= {"entity": ["card", "merchant"], "review_capacity": CAPACITY}
        if name != "unlabelled":
            settings |= {"labels": self.labels, "label_time": "reported_at", "label_delay": "14d"}
        if name == "challenging":
            settings |= {"entity": ["card", "device"], "model": "trees", "challenge": True}
            settings |= {"challenge_when": "channel = 'online'", "max_challenge_rate": 0.03}
            settings["rules"] = [
                {"name": "prove it", "when": "amount = 77.77", "action": "challenge"},
                {"name": "known", "when": "amount = 66.66 OR amount < 2", "action": "decline"},
            ]
        if name == "labelled":
            settings |= {"anomaly_share": 0.34, "model": "trees"}
            settings["features"] = [{"kind": "known_frauds", "per": "card", "window": "30d"}]
            settings["rules"] = [
                {"name": "huge", "when": "amount > 5000", "action": "review"},
                {"name": "tiny", "when": "amount < 1", "action": "approve"},
                {"name": "hurried", "when": "card_count_1d >= 4", "action": "decline"},
            ]
        with FileLock(self.folder / f"{name}.lock"):
            if not (self.folder / name / "model").exists():
                file = self.folder / "transactions.csv"
                frauddesk.backtest(file, test_from=TEST_FROM, out=self.folder / name, **settings)
        return self.folder / name

    def payment(self, id_, time="2025-04-20 12:00:00", **changes):
        return self.new[0] | {"transaction_id": id_, "time": time} | changes


@cache
def _world(root):
    folder = root / "world"
    with FileLock(root / "world.lock"):
        if not folder.exists():
            _write_world(folder)
    text = pl.read_csv(folder / "transactions.csv", infer_schema=False)
    return World(folder, text.filter(pl.col("time") >= TEST_FROM).to_dicts())


def _write_world(folder):
    spelling = {"datetime_format": "%Y-%m-%d %H:%M:%S"}
    folder.mkdir()
    simulation = simulate(cards=250, days=130)
    cards = {name: card_number(int(name[5:])) for name in simulation.transactions["card"]}
    table = simulation.transactions.with_columns(pl.col("card").replace(cards))
    table.sort("time", "transaction_id").write_csv(folder / "transactions.csv", **spelling)
    simulation.chargebacks.write_csv(folder / "chargebacks.csv", **spelling)
    text = pl.read_csv(folder / "transactions.csv", infer_schema=False)
    text.filter(pl.col("time") < TEST_FROM).write_csv(folder / "history.csv")


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """The workers of one run share it, and so fit each of its bundles once."""
    own = tmp_path_factory.getbasetemp()
    return _world(own.parent if "PYTEST_XDIST_WORKER" in os.environ else own)


@pytest.fixture(scope="session")
def postgres():
    if (programs := server_programs()) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    with temporary_server(programs, fsync=False) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def new_database(request, tmp_path):
    """Makes empty databases. A test that uses it, or `db`, runs on both kinds."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres").new_database
    return lambda: str(tmp_path / f"{uuid.uuid4().hex}.db")


@pytest.fixture
def db(new_database):
    return new_database()


@pytest.fixture
def sqlite_db(tmp_path):
    return str(tmp_path / "frauddesk.db")


@pytest.fixture(autouse=True)
def secrets_set(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    for name, value in SECRETS.items():
        monkeypatch.setenv(name, value)


@contextmanager
def serving(bundle, db, history=None, labels=(), **settings):
    """The service within this process, as an HTTP client that also has its `runtime`."""
    runtime = startup.start(bundle, history, labels, Serving(db=db, **settings))
    with closing(runtime), TestClient(create_app(runtime), headers=AUTHORISED) as client:
        client.runtime = runtime
        yield client


def decide(client, payment, **parameters):
    response = client.post("/v1/decisions", json=payment, params=parameters)
    assert response.status_code == 200, response.text
    return response.json()


@pytest.fixture
def receiver(monkeypatch):
    """Takes webhooks. It answers with its `status`, and keeps what it has `received`.
    Its `on_message` sees each body before the answer."""
    monkeypatch.setenv("FRAUDDESK_WEBHOOK_SECRET", WEBHOOK_SECRET)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status = server.status
            server.received.append((self.path, self.headers, body))
            server.on_message(body)
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket.listen(64)  # the usual 5 would turn messages away that come together
        server.received, server.status, server.on_message = [], 204, lambda _: None
        server.url = f"http://127.0.0.1:{server.server_port}/hook?shop=1"
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


class Server:
    """`frauddesk serve` in a process of its own, on a free port."""

    def __init__(self, arguments, output):
        self._output = output
        command = [sys.executable, "-m", "frauddesk", "serve", *map(str, arguments), "--port", "0"]
        with output.open("w") as stream:
            self.process = subprocess.Popen(
                command, stdout=stream, stderr=stream, cwd=output.parent
            )
        self.client = httpx2.Client(headers=AUTHORISED, trust_env=False, timeout=60)

    @property
    def output(self):
        return self._output.read_text()

    def wait_until_ready(self):
        eventually(lambda: self.process.poll() is not None or "/docs" in self.output, 180)
        assert self.process.poll() is None, self.output
        self.client.base_url = self.url = re.search(r"http://127.0.0.1:\d+", self.output)[0]

    def close(self):
        self.client.close()
        self.process.kill()
        self.process.wait()


@pytest.fixture
def start_server(tmp_path):
    """Call it with the arguments of `frauddesk serve`. The servers end with the test."""
    with ExitStack() as servers:

        def start(*arguments, wait=True):
            output = tmp_path / f"{uuid.uuid4().hex}.log"
            server = servers.enter_context(closing(Server(arguments, output)))
            if wait:
                server.wait_until_ready()
            return server

        yield start
