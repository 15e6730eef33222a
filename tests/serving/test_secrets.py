"""What a database and a bundle may hold, and what is done about those of earlier versions."""

import hashlib
import json
import logging
import re
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from data_samples import payments
from desk_kit import Person, add_accounts
from serving_kit import card_number, decide, serving

import frauddesk
from frauddesk.bundle import secrets
from frauddesk.bundle.storage import CONTENT, MANIFEST
from frauddesk.data import masking, reader
from frauddesk.store import tables
from frauddesk.store.database import Database

ROLES = {"time": "time", "id": "id", "amount": "amount", "entity": "card", "label": "fraud"}
NOTE, PASSWORD, OTHER, CODE = "Please ring my doorbell twice", "opensesame", "tiger77", "7319"
EMAIL = "ann@example.com"
FILE = payments(
    Kennwort=[PASSWORD, PASSWORD, *[OTHER] * 8],
    csc=[CODE, "8246", "9135"],
    courier=[NOTE, "leave it with my neighbour"],
    gender=["female", "male"],
    email=[EMAIL, "bob@example.com"],
)
PRIVATE = [NOTE, PASSWORD, OTHER, "female", f":{CODE}"]
REVIEW = {"name": "all", "when": "amount > 0", "action": "review"}


def train(**settings):
    return frauddesk.train(FILE, model="linear", review_capacity=50, **ROLES | settings)


def payment(id_, **changes):
    return FILE.row(0, named=True) | {"id": id_, "time": "2024-03-01 10:00:00"} | changes


def sql(db, statement):
    with closing(Database(db)) as database, database.writing() as connection:
        result = connection.exec_driver_sql(statement)
        return result.all() if result.returns_rows else None


def everything(db):
    text = str([sql(db, f"SELECT * FROM {name}") for name in tables.metadata.tables])
    files = [] if "://" in db else [Path(db), Path(f"{db}-wal")]
    return text + "".join(str(file.read_bytes()) for file in files if file.exists())


def case_page(client, db):
    add_accounts(db)
    ((case,),) = sql(db, "SELECT id FROM cases")
    person = Person(client)
    person.sign_in("ana")
    return person.get(f"/cases/{case}").text


def held(text):
    return [value for value in PRIVATE if value.lower() in text.lower()]


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """The folder of a bundle that reads secrets, as version 0.2 saved it."""
    folder = tmp_path_factory.mktemp("old")
    rules = [{"name": "leaked", "when": f"Kennwort = '{PASSWORD}'", "action": "review"}, REVIEW]
    with pytest.MonkeyPatch.context() as earlier:
        earlier.setattr(reader, "secret_columns", lambda *_: {})
        bundle = train(rules=rules, only=["Kennwort", "csc", "amount"], out=folder / "b").bundle
    content = bundle.model_dump(mode="json")
    for field in ("screened", "secrets", "unstored"):
        del content["reading"][field]
    for column in content["reading"]["columns"].values():
        del column["spelling"]
    (folder / "b" / CONTENT).write_text(text := json.dumps(content))
    manifest = json.loads((folder / "b" / MANIFEST).read_text())
    manifest["sha256"] = hashlib.sha256(text.encode()).hexdigest()
    (folder / "b" / MANIFEST).write_text(json.dumps(manifest))
    assert PASSWORD in text
    return folder / "b", bundle


def test_by_default_nothing_private_is_kept_and_addresses_are(sqlite_db):
    bundle = train(rules=[REVIEW]).bundle
    assert held(bundle.model_dump_json()) == []
    with serving(bundle, sqlite_db, FILE) as client:
        assert decide(client, payment("new")) == decide(client, payment("new"))
        assert held(page := case_page(client, sqlite_db)) == []
        assert EMAIL in page
    assert held(stored := everything(sqlite_db)) == []
    assert EMAIL in stored
    assert not frauddesk.purge(db=sqlite_db)


def test_a_rule_or_the_user_can_ask_for_text_and_traits(sqlite_db):
    rule = {"name": "bell", "when": "courier LIKE '%bell%'", "action": "review"}
    with serving(train(rules=[rule], store="gender").bundle, sqlite_db) as client:
        decide(client, payment("new"))
        decide(client, payment("stray", courier="Bearer 0123456789abcdef0123"))
    assert held(stored := everything(sqlite_db)) == [NOTE, "female"]
    assert "0123456789abcdef" not in stored


def test_an_old_bundle_scores_as_it_did_and_writes_no_secret(old, db):
    folder, trained = old
    bundle = frauddesk.load_bundle(folder)
    was = frauddesk.score(trained, FILE).scores
    now = frauddesk.score(bundle, FILE).scores
    assert now["score"].equals(was["score"])
    assert PASSWORD not in str(now.rows())
    with serving(bundle, db, FILE) as client:
        answer = decide(client, payment("new"))
        assert answer["score"] == pytest.approx(was["score"][0], abs=1e-5)
        assert json.loads((folder / MANIFEST).read_text())["sha256"].startswith(answer["model"])
        assert set(held(page := case_page(client, db))) <= {NOTE}
        assert not re.search(rf"\b{CODE[0]},?{CODE[1:]}\b", page)
    assert set(held(everything(db))) <= {NOTE}  # nothing in the bundle says what `courier` is
    ((features,),) = sql(db, "SELECT features FROM decisions")
    assert int(CODE) not in memoryview(features).cast("f")


def test_stored_secrets_are_announced_previewed_and_deleted(old, db, monkeypatch, caplog):
    with monkeypatch.context() as earlier:
        earlier.setattr(secrets, "secret_in", lambda *_: None)
        earlier.setattr("frauddesk.store.purging.check_at_start", lambda _, bundle: bundle)
        with serving(frauddesk.load_bundle(old[0]), db, FILE) as client:
            decide(client, payment("new"))
    bundle = frauddesk.load_bundle(old[0])
    with caplog.at_level(logging.WARNING), serving(bundle, db) as client:
        assert "frauddesk purge" in caplog.text
        found = frauddesk.purge(db=db)
        assert (found.values, found.models) == ({"Kennwort": 201, "csc": 201}, 1)
        assert PASSWORD in str(sql(db, "SELECT reason FROM cases"))
        assert frauddesk.purge(delete=True, db=db).values == found.values
        assert decide(client, payment("later"))["model"] == bundle.id
    assert set(held(everything(db))) <= {NOTE}
    assert not frauddesk.purge(db=db)
    caplog.clear()
    with serving(bundle, db):
        assert "frauddesk purge" not in caplog.text


def test_a_secret_is_purged_from_a_reason_that_is_named_for_another_column(old, db):
    with serving(frauddesk.load_bundle(old[0]), db, FILE) as client:
        decide(client, payment("new"))
    text = f"amount is 5.00. Also csc is {CODE}"
    reason = f'{{"feature": "amount", "value": 5, "contribution": 1, "text": "{text}"}}'
    sql(db, f"UPDATE decisions SET reasons = '[{reason}]'")
    frauddesk.purge(delete=True, db=db)
    ((stored,),) = sql(db, "SELECT reasons FROM decisions")
    assert '"amount is 5.00. Also csc is [secret]"' in stored


def test_grouped_card_numbers_that_were_stored_whole_are_masked(db, monkeypatch):
    def grouped(number, gap):
        return gap.join(re.findall("....", card_number(number)))

    id_, card, shop = f"v2.{card_number(1)}", grouped(2, "."), f"paid by {grouped(3, '/')}"
    file = FILE.select(*ROLES.values()).with_columns(shop=pl.lit("corner"))
    bundle = frauddesk.train(
        file, model="linear", review_capacity=50, rules=[REVIEW], **ROLES
    ).bundle
    sent = payment(id_, card=card, shop=shop)
    with monkeypatch.context() as earlier:
        earlier.setattr(masking, "_card_numbers", lambda _: ())
        with serving(bundle, db) as client:
            decide(client, sent)
    ((case,),) = sql(db, "SELECT id FROM cases")
    sql(db, f"INSERT INTO notes (case_id, at, author, text) VALUES ({case}, 0, 'ann', '{shop}')")
    sql(db, "UPDATE facts SET value = 'yes' WHERE name = 'hides numbers in keys'")
    assert all(whole in everything(db) for whole in (id_, card, shop))

    with serving(bundle, db) as client:
        assert decide(client, sent)["decision"] == "review"  # a retry is no conflict
        decide(client, payment("again", card=card))
    assert [whole for whole in (id_, card, shop) if whole in everything(db)] == []
    assert sql(db, "SELECT case_id FROM alerts") == [(case,), (case,)]
