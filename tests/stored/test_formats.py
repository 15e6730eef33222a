"""What a release stored opens whole, and gives the answers that it gave. See make_archive.py."""

import json
import shutil
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from desk_kit import Person
from serving_kit import decide, serving

import frauddesk
from frauddesk.bundle.storage import FORMAT_VERSION, MANIFEST
from frauddesk.config import CONFIG_NAME, load_settings
from frauddesk.store.database import Database
from frauddesk.store.models import read_model

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def stored(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path / "stored", filter="data")
    return tmp_path / "stored"


@pytest.fixture
def expected(stored):
    return json.loads((stored / "expected.json").read_text())


def migrations():
    config = Config()
    config.set_main_option("script_location", "frauddesk.store:migrations")
    config.set_main_option("path_separator", "os")
    return config


def contents(db):
    with closing(Database(db)) as database, database.reading() as connection:
        tables = sa.MetaData()
        tables.reflect(connection)
        return {
            table.name: [dict(row) for row in connection.execute(table.select()).mappings()]
            for table in tables.sorted_tables
        }


def as_stored(file, db):
    """A copy of the SQLite file at `db`, at the revision that it was stored in."""
    if "://" not in db:
        return str(shutil.copy(file, db))
    rows, config = contents(file), migrations()
    with closing(Database(db)) as database, database.writing() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, rows.pop("alembic_version")[0]["version_num"])
        tables = sa.MetaData()
        tables.reflect(connection)
        for table in (tables.tables[name] for name in rows if rows[name]):
            connection.execute(table.insert(), rows[table.name])
            if (key := table.autoincrement_column) is not None:
                counter = sa.func.pg_get_serial_sequence(table.name, key.name)
                connection.execute(sa.select(sa.func.setval(counter, sa.func.max(key))))
    return db


def test_todays_formats_have_an_archive():
    revision = ScriptDirectory.from_config(migrations()).get_current_head()
    assert f"bundle-{FORMAT_VERSION}-database-{revision}.tar.xz" in [path.name for path in ARCHIVES]


def test_a_config_means_what_it_meant(stored, expected):
    settings = load_settings(stored / CONFIG_NAME).model_dump(mode="json")
    # What rules have gained since must be at the values that change nothing.
    as_before = {"shadow": False, "expires": None, "when_full": "model"}
    rules = [as_before | rule for rule in expected["settings"]["rules"]]
    expected = expected | {"settings": expected["settings"] | {"rules": rules}}
    assert {name: settings[name] for name in expected["settings"]} == expected["settings"]


@pytest.mark.parametrize("name", ["labelled", "unlabelled"])
def test_a_bundle_keeps_its_id_and_its_scores(stored, expected, name):
    manifest = json.loads((stored / name / MANIFEST).read_text())
    assert manifest["sha256"].startswith(frauddesk.load_bundle(stored / name).id)
    scores = frauddesk.score(stored / name, stored / "history.csv").scores
    was = expected["scores"][name]
    assert scores["decision"].to_list() == was["decision"]
    assert scores["score"].to_list() == pytest.approx(was["score"], abs=1e-4)
    assert scores["probability"].to_list() == pytest.approx(was["probability"], abs=1e-5)


def test_a_bundle_keeps_its_id_in_a_database_and_loses_it_when_changed(stored, tmp_path):
    db = str(tmp_path / "new.db")
    checksum = json.loads((stored / "labelled" / MANIFEST).read_text())["sha256"]
    bundle = frauddesk.load_bundle(stored / "labelled")
    with serving(bundle, db), closing(Database(db)) as database, database.reading() as connection:
        assert read_model(connection, checksum[:12]).id == checksum[:12]
    assert bundle.model_copy(update={"label_delay": 1}).id != checksum[:12]


def test_a_database_keeps_every_row_and_serves_as_it_did(stored, expected, new_database):
    db = as_stored(stored / "frauddesk.db", new_database())
    before = contents(db)
    with closing(Database(db)) as database:
        database.migrate()
    after = contents(db)
    del before["alembic_version"]
    for table, rows in before.items():
        kept = [{column: row[column] for column in rows[0]} for row in after[table] if rows]
        assert [row for row in rows if row not in kept] == [], table

    with serving(frauddesk.load_bundle(stored / "labelled"), db) as client:
        for id_, record in expected["records"].items():
            assert record.items() <= client.get(f"/v1/decisions/{id_}").json().items()
        for payment, was in zip(expected["later"], expected["answers"], strict=True):
            answer = decide(client, payment)
            assert (answer["decision"], answer["model"]) == (was["decision"], was["model"])
            assert answer["probability"] == pytest.approx(was["probability"], rel=1e-5)
        lead = Person(client)
        assert lead.sign_in("lead").status_code == 303
        case = expected["records"]["judged"]["review"]["case"]
        assert "Called the cardholder" in lead.read(f"/cases/{case}")
