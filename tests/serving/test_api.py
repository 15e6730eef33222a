"""What a caller sees."""

import re
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
import sqlalchemy as sa
from serving_kit import CAPACITY, card_number, decide, serving

import frauddesk
from frauddesk.data.scoring_data import load_for_scoring
from frauddesk.store import tables
from frauddesk.training.record import always_given


@pytest.fixture
def client(world, db):
    with serving(world.bundle(), db) as client:
        yield client


@pytest.fixture
def plain_client(world, sqlite_db):
    """For what never reaches the database."""
    with serving(world.bundle(), sqlite_db) as client:
        yield client


def feature(client, id_, name):
    """A stored feature of a decision."""
    runtime = client.runtime
    query = sa.select(tables.decisions.c.features).join_from(
        tables.decisions, tables.log, tables.log.c.seq == tables.decisions.c.seq
    )
    with runtime.database.reading() as connection:
        stored = connection.scalar(query.where(tables.log.c.id == id_))
    return memoryview(stored).cast("f")[list(runtime.bundle.features).index(name)]


def test_a_retry_counts_once_and_other_content_conflicts(client, world):
    with ThreadPoolExecutor(6) as pool:
        first, *others = pool.map(lambda _: decide(client, world.payment("a")), range(6))
    assert others == [first] * 5
    as_json = world.payment("a", "2025-04-20T12:00:00Z", amount=float(world.new[0]["amount"]))
    assert decide(client, as_json) == first
    conflict = client.post("/v1/decisions", json=world.payment("a", amount=1))
    assert (conflict.status_code, conflict.json()["field"]) == (409, "transaction_id")

    decide(client, world.payment("same second"))
    decide(client, world.payment("later", "2025-04-20 12:00:01"))
    assert feature(client, "same second", "card_count_1d") == 0
    assert feature(client, "later", "card_count_1d") == 2
    assert client.get("/v1/decisions/a").json().items() >= first.items()
    assert client.get("/v1/decisions/nobody").status_code == 404


def test_capacity_holds_under_concurrency_restarts_and_a_wrong_clock(world, db):
    def reviews(client, day, numbers):
        payments = [
            world.payment(f"{day} {n}", f"{day} 12:00:00", amount=6000, card=card_number(n))
            for n in numbers
        ]
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(lambda payment: decide(client, payment), payments))
        assert all(answer["reasons"][0]["feature"] == "rule:huge" for answer in answers)
        return sum(answer["decision"] == "review" for answer in answers)

    main = CAPACITY - 1  # one is kept for unusual rows that no rule speaks of
    with serving(world.bundle(), db) as client:
        assert reviews(client, "2025-04-20", range(24)) == main
        assert reviews(client, "2026-01-01", [0]) == 1
        assert reviews(client, "2025-04-20", [30]) == 0
    with serving(world.bundle(), db) as client:
        assert reviews(client, "2025-04-20", range(40, 44)) == 0
        assert reviews(client, "2025-04-21", range(4)) == main
        assert reviews(client, "2026-01-01", range(1, 5)) == main


def test_outcomes_wait_for_their_transaction_and_their_time(client, world):
    def frauds_seen(id_, time):
        decide(client, world.payment(id_, time))
        return feature(client, id_, "card_known_frauds_30d")

    early = {"id": "a", "fraud": True, "known_at": "2025-04-22"}
    for _ in range(2):
        assert client.post("/v1/outcomes", json=early).json() == {"id": "a", "matched": False}
    assert "frauddesk_unmatched_outcomes 1.0" in client.get("/metrics").text
    assert frauds_seen("a", "2025-04-20 12:00:00") == 0
    assert "frauddesk_unmatched_outcomes 0.0" in client.get("/metrics").text
    assert client.get("/v1/decisions/a").json()["label"] is None
    assert frauds_seen("b", "2025-04-22 23:59:59") == 0  # a date counts from its end
    assert frauds_seen("c", "2025-04-23 00:00:00") == 1

    for fraud in (False, True, True, False):  # corrections, all at one moment
        client.post("/v1/outcomes", json={"id": "c", "fraud": fraud})
        assert client.get("/v1/decisions/c").json()["label"] == ("fraud" if fraud else "legitimate")
    assert len(client.get("/v1/decisions/c").json()["outcomes"]) == 3
    client.post("/v1/outcomes", json={"id": "b", "fraud": True})
    assert frauds_seen("d", "2025-04-23 00:00:01") == 2


def test_outcomes_join_on_the_processors_id(client, world):
    decide(client, world.payment("a/1"))
    decide(client, world.payment("b"))
    assert not client.post("/v1/outcomes", json={"id": "ch_1", "fraud": True}).json()["matched"]
    for _ in range(2):
        record = client.patch("/v1/decisions/a/1", json={"processor_id": "ch_1"}).json()
    assert (record["processor_ids"], record["label"]) == (["ch_1"], "fraud")
    assert client.post("/v1/outcomes", json={"id": "ch_1", "fraud": False}).json()["matched"]
    assert client.get("/v1/decisions/ch_1").json()["id"] == "a/1"
    assert client.patch("/v1/decisions/b", json={"processor_id": "ch_1"}).status_code == 409
    assert client.patch("/v1/decisions/c", json={"status": "approved"}).status_code == 404


@pytest.mark.parametrize("shadow", [False, True])
def test_labels_follow_what_really_happened(world, sqlite_db, shadow):
    with serving(world.bundle(), sqlite_db, shadow=shadow) as client:
        for minute in range(4):
            answer = decide(
                client, world.payment(minute, f"2025-04-20 12:0{minute}:00", amount=0.5)
            )
        assert (answer["decision"], answer["shadow"]) == ("approve", shadow)
        for id_ in ("stopped", "let through"):
            assert (
                decide(client, world.payment(id_, "2025-04-20 13:00:00"))["decision"] == "decline"
            )
        client.patch("/v1/decisions/0", json={"status": "declined"})
        client.patch("/v1/decisions/let through", json={"status": "approved"})
        for number in range(7):  # most of the traffic
            decide(client, world.payment(f"later {number}", "2025-06-01 00:00:00"))
        labels = [
            client.get(f"/v1/decisions/{i}").json()["label"]
            for i in (0, 1, "stopped", "let through")
        ]
    assert labels == [None, "legitimate", "legitimate" if shadow else None, "legitimate"]


@pytest.mark.parametrize("name", ["labelled", "unlabelled"])
def test_contributions_add_up_to_the_score(world, sqlite_db, name):
    with serving(world.bundle(name), sqlite_db) as client:
        answers = [decide(client, row, explain="true") for row in world.new[:3]]
        stored = client.get(f"/v1/decisions/{answers[0]['id']}", params={"explain": True}).json()
    assert stored["reasons"] == answers[0]["reasons"]
    for answer in answers:
        total = sum(reason["contribution"] for reason in answer["reasons"])
        assert answer["base_value"] + total == pytest.approx(answer["score"])
        assert answer["base_value"] == pytest.approx(answers[0]["base_value"], abs=1e-9)


def test_wrong_requests_name_the_field(plain_client, world):
    deep = {"a": {"b": [{"c": {"d": {"e": {"f": {"g": {"h": 1}}}}}}]}}
    for changes, field in [
        ({"time": "soon"}, "time"),
        ({"time": None}, "time"),
        ({"transaction_id": " "}, "transaction_id"),
        ({"transaction_id": "x" * 256}, "transaction_id"),
        ({"amount": None}, "amount"),
        ({"card": None}, "card"),
        ({"amount": "lots"}, "amount"),
        ({"amount": 1e13}, "amount"),
        ({"card": ["a"]}, "card"),
        ({"note": "x" * 4097}, "note"),
        (deep, "a.b.0.c.d.e.f.g"),
    ]:
        response = plain_client.post("/v1/decisions", json=world.payment("a") | changes)
        assert (response.status_code, response.json()["field"]) == (422, field)
    for body in (b"", b"[1]", b'{"a": NaN}', b"\xff", b"[" * 100_000):
        assert plain_client.post("/v1/decisions", content=body).status_code == 422
    assert plain_client.post("/v1/outcomes", content=b" " * 300_000).status_code == 413
    assert plain_client.post("/v1/decisions", content=iter([b" " * 200_000] * 2)).status_code == 413
    for outcome, field in [({}, "fraud"), ({"fraud": 1, "known_at": "soon"}, "known_at")]:
        response = plain_client.post("/v1/outcomes", json={"id": "a"} | outcome)
        assert (response.status_code, response.json()["field"]) == (422, field)
    unsure = plain_client.post("/v1/outcomes", json={"id": "a", "fraud": "maybe"})
    assert unsure.json()["detail"] == "fraud: must be true or false."


def test_unseen_and_missing_optional_values_are_scored(plain_client, world):
    payment = world.payment("a", country="Atlantis", other_field={"x": 1})
    del payment["device"]
    assert 0 < decide(plain_client, payment)["probability"] < 1


def test_important_fields_are_those_that_training_always_had(world):
    bundle = world.bundle()
    batch = load_for_scoring(
        bundle.reading, world.history, None, [world.labels], delay=bundle.label_delay, needed=()
    )
    past, inputs = batch.transactions, bundle.inputs(batch.transactions, batch.outcomes)
    required = always_given(bundle, past, inputs, cutoff=past.time[-1])
    assert {"amount", "card"} <= set(required)
    assert "device" not in required  # payments in a shop have none


def test_only_examples_health_and_docs_need_no_key(plain_client, world):
    client = plain_client
    examples = client.get("/v1/examples", headers={"Authorization": ""}).json()
    assert [decide(client, example)["id"] for example in examples] == [
        example["transaction_id"] for example in examples
    ]
    real = {value for row in world.new for value in row.values()}
    assert not real & {
        value for example in examples for name, value in example.items() if name != "time"
    }

    client.headers["Authorization"] = "Bearer wrong"
    for path in ("/v1/decisions", "/v1/outcomes"):
        assert client.post(path, json=examples[0]).status_code == 401
    for path in ("/v1/decisions/a", "/metrics"):
        assert client.get(path).status_code == 401
    assert client.get("/health").json()["status"] == "ok"
    page = client.get("/docs").text
    assert "://" not in page
    for asset in re.findall(r'(?:src|href)="([^"]+)"', page):
        assert client.get(asset).status_code == 200


def test_without_an_id_column_ids_are_assigned(world, db):
    rows = pl.read_csv(world.history).drop("transaction_id").head(300)
    bundle = frauddesk.train(rows, time="time", amount="amount", entity="merchant").bundle
    for history in (pl.concat([rows[:200], rows[:1]]), rows, rows):
        with serving(bundle, db, history) as client, client.runtime.database.reading() as reading:
            stored = reading.scalar(
                sa.select(sa.func.count()).where(tables.log.c.kind == "transaction")
            )
    assert stored == 301
    with serving(bundle, db) as client:
        first, second = (decide(client, world.new[0])["id"] for _ in range(2))
        assert first != second
        assert client.get(f"/v1/decisions/{first}").status_code == 200
        client.headers["Idempotency-Key"] = "order 7"
        assert {decide(client, world.new[1])["id"] for _ in range(2)} == {"order 7"}
