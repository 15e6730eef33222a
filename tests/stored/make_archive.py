"""Stores bundles, a config and a database in today's formats, with the answers that they give.

Run it when a format changes, and leave the earlier archives as they are:

    PYTHONPATH=.:tests .venv/bin/python tests/stored/make_archive.py
"""

import json
import os
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from desk_kit import open_desk
from serving_kit import SECRETS, _world, decide, serving
from trace_kit import BANK, BOT, ETHER, by_bot, call

import frauddesk
from frauddesk.bundle.storage import FORMAT_VERSION
from frauddesk.config import CONFIG_NAME, load_settings

TX = "0x" + "12" * 32
OWN_SETTINGS = """
[lists]
trusted = ["shop_0001"]

[[rules]]
name = "trusted shop"
when = "merchant IN trusted"
action = "approve"

[[features]]
kind = "count"
per = "card"
window = "3h"
"""


def work_at_the_desk(world, folder):
    """Leaves history, decisions, outcomes, cases, a list entry, accounts, an on-chain alert, two
    models, a challenger and a health check."""
    db = str(folder / "frauddesk.db")
    with open_desk(world, db, folder / "history.csv", review_deadline="3650d") as desk:
        desk.client.post("/v1/outcomes", json={"id": "never seen", "fraud": True})
        for payment in world.new[:40]:
            decide(desk.client, payment)
        desk.client.post("/v1/outcomes", json={"id": payment["transaction_id"], "fraud": True})
        desk.day = 1
        judged, _ = desk.alert("judged", 901), desk.alert("waiting", 902)
        lead = desk.person("lead")
        lead.post(f"/cases/{judged}/claim")
        assert lead.judge(judged, "fraud", note="Called the cardholder").status_code == 303
        entry = {"action": "block", "entity": "merchant", "value": "shop_0002", "reason": "why"}
        assert lead.post("/lists", **entry).status_code == 303
        again = call(BANK, "take", call(BOT, value=ETHER))
        theft = by_bot(call(BANK, "take", call(BOT, "0x", again, value=ETHER)))
        screened = desk.client.post("/v1/chain/traces", json={"txHash": TX, "result": theft})
        assert screened.json()["transactions"][0]["alert"]
        records = {id_: desk.record(id_) for id_ in ("judged", "waiting")}
    frauddesk.promote(folder / "unlabelled", db=db)
    frauddesk.rollback(db=db)
    frauddesk.start_challenger(folder / "unlabelled", db=db)
    frauddesk.compare_challenger(db=db)
    frauddesk.monitor("serving", db=db)
    return records


def fill(folder, scratch):
    world = _world(scratch)
    for name in ("labelled", "unlabelled"):
        shutil.copytree(world.backtested(name) / "model", folder / name)
    header, *rows = world.history.read_text().splitlines(keepends=True)
    (folder / "history.csv").write_text("".join([header, *rows[-400:]]))

    frauddesk.init(world.history, labels=world.labels, out=world.folder / CONFIG_NAME)
    config = folder / CONFIG_NAME
    written = (world.folder / CONFIG_NAME).read_text()
    config.write_text(written.replace(f"{world.folder}/", "") + OWN_SETTINGS)
    settings = load_settings(config).model_dump(mode="json", exclude={"file", "labels"})

    records = work_at_the_desk(world, folder)
    later = [*world.new[300:340], world.payment("blocked", merchant="shop_0002")]
    copy = shutil.copy(folder / "frauddesk.db", scratch / "copy.db")
    with serving(world.bundle(), str(copy)) as client:
        answers = [decide(client, payment) for payment in later]
    scores = {
        name: frauddesk.score(folder / name, folder / "history.csv").scores
        for name in ("labelled", "unlabelled")
    }
    expected = {
        "settings": settings,
        "scores": {
            name: table.select("score", "probability", "decision").to_dict(as_series=False)
            for name, table in scores.items()
        },
        "records": records,
        "later": later,
        "answers": answers,
    }
    (folder / "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    os.environ |= SECRETS
    with TemporaryDirectory() as kept, TemporaryDirectory() as scratch:
        fill(Path(kept), Path(scratch))
        with closing(sqlite3.connect(Path(kept, "frauddesk.db"))) as database:
            (revision,) = database.execute("SELECT version_num FROM alembic_version").fetchone()
        name = f"bundle-{FORMAT_VERSION}-database-{revision}.tar.xz"
        with tarfile.open(Path(__file__).with_name(name), "x:xz") as archive:
            for path in sorted(Path(kept).iterdir()):
                archive.add(path, path.name)
