import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl
from chain_kit import chain_desk
from serving_kit import decide, serving

import frauddesk

PAYMENT = {"id": "a", "time": "2025-01-01 12:00:00", "amount": 5.5}


def test_a_desk_without_a_model_opens_and_can_start_taking_payments(tmp_path):
    db = str(tmp_path / "chain.db")
    with closing(sqlite3.connect(db)) as connection:
        connection.executescript((Path(__file__).parent / "chain-only-0006.sql").read_text())
    with chain_desk(db) as desk:
        assert desk.client.post("/v1/decisions", json=PAYMENT).status_code == 404
        assert desk.person("lead").get("/").status_code == 200
    rules = [{"name": "any", "when": "amount > 5", "action": "decline"}]
    first = frauddesk.train(pl.DataFrame([PAYMENT]), model="none", rules=rules).bundle
    with serving(first, db) as client:
        assert decide(client, PAYMENT)["decision"] == "decline"
