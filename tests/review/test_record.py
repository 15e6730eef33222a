"""The audit log, exports, erasure and retention."""

import csv
import io
import math
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest
import sqlalchemy as sa
from desk_kit import open_desk
from serving_kit import card_number, eventually
from typer.testing import CliRunner

from frauddesk import InputError
from frauddesk.api.desk import erase
from frauddesk.cli import app
from frauddesk.config.durations import DAY
from frauddesk.review import exports
from frauddesk.store import audit, retention, tables
from frauddesk.store.database import wall_clock


def everything(desk):
    return str(
        [desk.sql(f"SELECT * FROM {name}") for name in tables.metadata.tables if name != "models"]
    )


def test_the_database_keeps_the_audit_log_append_only(desk, db):
    desk.person("ana").judge(desk.alert("a"), "fraud")
    erase(id="a", db=db)
    lines = desk.sql("SELECT * FROM audit ORDER BY id")
    wholesale = "TRUNCATE audit" if "://" in db else "REPLACE INTO audit SELECT * FROM audit"
    for change in ("UPDATE audit SET detail = ''", "DELETE FROM audit WHERE id = 1", wholesale):
        with pytest.raises(sa.exc.DBAPIError, match="append-only"):
            desk.sql(change)
    for change in ("UPDATE audit SET actor = 'x' WHERE id = 1", "DELETE FROM audit"):
        with (
            pytest.raises(sa.exc.DBAPIError, match="append-only"),
            desk.client.runtime.database.writing() as connection,
            audit.unlocked(connection),
        ):
            connection.exec_driver_sql(change)
    assert desk.sql("SELECT * FROM audit ORDER BY id") == lines
    assert [(line.actor, line.action) for line in lines[-3:]] == [
        ("ana", "sign in"),
        ("ana", "judge"),
        ("(command line)", "erase"),
    ]


def test_exports_are_safe_in_a_spreadsheet(desk, db, tmp_path, monkeypatch):
    monkeypatch.setattr(exports, "_PAGE", 1)
    lead = desk.person("lead")
    assert lead.post("/export/cases").text.count("\n") == 1
    lead.judge(desk.alert("=1+1"), "fraud", note=f"@SUM(1)\r\nof {card_number(901)}")
    desk.alert(card_number(77), 902)
    exported = lead.post("/export/cases").content.decode("utf-8-sig")
    first, second = csv.DictReader(io.StringIO(exported))
    assert (first["transaction"], first["verdict"], first["expired"]) == ("'=1+1", "fraud", "false")
    assert first["notes"] == f"lead: @SUM(1)\nof ************{card_number(901)[-4:]}"
    assert second["transaction"] == f"************{card_number(77)[-4:]}"
    assert "'@SUM(1)" in lead.post("/export/audit").text
    CliRunner().invoke(app, ["export", "cases", "--out", str(tmp_path / "cases.csv"), "--db", db])
    assert (tmp_path / "cases.csv").read_text() == exported
    assert "(command line) Export cases" in lead.read("/record")


def test_erasure_removes_one_customer_while_the_service_runs(world, db, tmp_path, caplog):
    caplog.set_level("INFO", "frauddesk")
    card, other = world.new[0]["card"], 902
    ids = [line.split(",")[0] for line in world.history.read_text().splitlines() if card in line]
    with open_desk(world, db, world.history, [world.labels]) as desk:
        lead = desk.person("lead")
        lead.judge(desk.alert("theirs-1", card), "fraud", note="Lives at 1 Secret Street")
        desk.client.patch("/v1/decisions/theirs-1", json={"processor_id": "psp-theirs"})
        lead.judge(desk.alert("others-1", other), "fraud", note=f"Like theirs-1, on {card}. Keep")
        lead.post("/lists", action="block", entity="card", value=card, reason="Secret Street")
        assert desk.known_frauds("theirs-2", card) >= 1

        result = CliRunner().invoke(app, ["erase", card, "--db", db], input="y\n")
        assert f"transactions: {len(ids) + 2}, cases: 1, list entries: 1" in result.stdout
        stored = everything(desk)
        for trace in ("theirs", "Secret", f"*{card[-4:]}", *ids):
            assert trace not in stored
        if "://" not in db:
            assert b"Secret" not in Path(db).read_bytes() + Path(f"{db}-wal").read_bytes()
        assert "Like [erased], on [erased]. Keep" in lead.read("/cases/2")
        assert lead.get("/cases/1").status_code == 404
        assert "Erase one card (transactions:" in lead.read("/record")
        with pytest.raises(InputError, match="Nothing is stored"):
            erase(card, db=db)

        eventually(lambda: "Forgot what was erased" in caplog.text)
        forgotten, new = desk.features("back", card), desk.features("new", 903)
        own = [name for name in new if name.startswith(("card_count_", "card_known_"))]
        assert own
        assert [repr(forgotten[name]) for name in own] == [repr(new[name]) for name in own]
        assert desk.record("back")["decision"] == "approve"
        assert desk.known_frauds("others-2", other) == 1

    (changed := tmp_path / "history.csv").write_text(world.history.read_text() + "\n")
    with open_desk(world, db, changed, [world.labels]) as desk:
        assert f"Left out {len(ids)} transactions" in caplog.text
        assert desk.sql(f"SELECT id FROM log WHERE id IN ('back', '{ids[0]}')") == [("back",)]


def test_erasure_waits_for_a_reader_that_keeps_old_pages_in_the_journal(sqlite_desk, sqlite_db):
    desk = sqlite_desk
    desk.person("ana").judge(desk.alert("a"), "fraud", note="Lives at 1 Secret Street")
    with ThreadPoolExecutor() as pool:
        with desk.client.runtime.database.reading() as reader:
            reader.exec_driver_sql("BEGIN")
            reader.exec_driver_sql("SELECT count(*) FROM notes").all()
            erasing = pool.submit(erase, id="a", db=sqlite_db)
            assert wait([erasing], 1).not_done
        erasing.result()
    assert b"Secret" not in Path(sqlite_db).read_bytes() + Path(f"{sqlite_db}-wal").read_bytes()


def test_erasure_spares_the_listing_of_a_card_with_the_same_last_digits(desk, db):
    card = card_number(901)
    twin = next(one for one in map(card_number, range(902, 99_999)) if one[-4:] == card[-4:])
    desk.pay("theirs", card, 0.5)
    desk.person("lead").post("/lists", action="block", entity="card", value=twin, reason="theirs")
    erase(card, db=db)
    masked = "*" * 12 + twin[-4:]
    assert desk.sql("SELECT label, reason FROM list_entries") == [(masked, "[erased]")]
    lines = desk.sql("SELECT detail FROM audit WHERE action = 'block'")
    assert lines == [(f"card {masked}: [erased]",)]


def test_retention_deletes_only_what_features_no_longer_read(world, new_database, monkeypatch):
    days = math.ceil(retention.needed(world.bundle(), 7 * DAY) / DAY)
    db = new_database()
    with (
        pytest.raises(InputError, match=f"--retention {days}d or more"),
        open_desk(world, db, retention=f"{days - 1}d"),
    ):
        pass

    with open_desk(world, db) as desk:
        ana = desk.person("ana")
        ana.judge(desk.alert("old"), "legitimate", note="An old note")
        desk.alert("waiting", 902), desk.pay("charged-back", 903, 0.5)
        desk.day = 20
        desk.pay("needed", 904, 0.5)
        for number in range(101):
            desk.day = days + 10
            desk.pay(f"now-{number}", 1000 + number, 0.5)
        desk.client.post("/v1/outcomes", json={"id": "charged-back", "fraud": True})
        desk.pay("last", 905, 0.5)
        for action in ("sign in", "erase"):
            desk.sql(
                f"INSERT INTO audit (at, actor, action, detail) VALUES (0, 'x', '{action}', '')"
            )
    # So far the leap may be a run of wrong clocks. Some days on, it is not.
    with open_desk(world, db, day=days + 11, retention=f"{days}d") as desk:
        eventually(lambda: desk.sql("SELECT id FROM audit WHERE action = 'retention'"))
        assert "decision" in desk.record("old")
    monkeypatch.setattr(retention, "wall_clock", lambda: wall_clock() + 5 * DAY)
    with open_desk(world, db, day=days + 11, retention=f"{days}d") as desk:
        eventually(lambda: len(desk.sql("SELECT id FROM audit WHERE action = 'retention'")) == 2)
        ids = ("old", "waiting", "charged-back", "needed")
        assert ["decision" in desk.record(id_) for id_ in ids] == [False, True, True, True]
        assert "An old note" not in everything(desk)
        assert desk.sql("SELECT action FROM audit WHERE at = 0") == [("erase",)]
    with open_desk(world, db, day=days + 11) as desk:
        assert desk.known_frauds("again", 903) == 1
