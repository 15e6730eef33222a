"""A policy's preview on a million stored decisions: `python -m benchmarks.preview`."""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
import numpy as np
import polars as pl

import frauddesk
from benchmarks.backfill import ROLES, WARM_UP, requests_of
from benchmarks.load import SECRETS, Server, running
from frauddesk.bundle.storage import save_bundle
from frauddesk.data.simulator import simulate
from frauddesk.engine.decide import decide
from frauddesk.policy.actions import DECISIONS
from frauddesk.policy.rows import PolicyRows
from frauddesk.store import policies
from frauddesk.store.database import wall_clock
from frauddesk.store.lock import opened
from frauddesk.store.log import Log
from frauddesk.store.sql import insert_rows
from frauddesk.store.tables import decisions
from frauddesk.store.traffic import read_traffic

RULES = """
[[rules]]
name = "large at night"
when = "amount > 300 AND hour < 6 AND probability > 0.001"
action = "review"

[[rules]]
name = "burst"
when = "count(card, '20m') >= 3"
action = "decline"
"""
_DAYS, _LIVE, _AT_ONCE = 29, 1_000, 5_000


def store_decisions(db: str) -> int:
    """Decide on the loaded history in one batch, and store the answers as the service would."""
    with opened(db) as database, database.writing() as connection:
        database.allow_stall(connection, 3_600)
        bundle = policies.serving(log := Log(connection))
        traffic = read_traffic(log, bundle)
        inputs = bundle.inputs(traffic.transactions, traffic.for_features)
        made = decide(bundle, inputs, PolicyRows.of(traffic.transactions))
        stored = inputs.x[:, : len(bundle.features)].astype("<f4")
        alike = {
            "model": bundle.id, "reasons": "[]", "explored": False, "partial_history": False,
            "shadow": False, "decided_at": wall_clock(), "policy": 1,
        }  # fmt: skip
        for start in range(0, len(inputs), _AT_ONCE):
            part = slice(start, start + _AT_ONCE)
            own = {
                "seq": traffic.transactions.row[part].tolist(),
                "decision": np.array(DECISIONS)[made.decision[part]].tolist(),
                "probability": made.probability[part].tolist(),
                "score": made.score[part].tolist(),
                "features": [row.tobytes() for row in stored[part]],
            }
            columns = (
                own.get(one.name) or repeat(alike.get(one.name)) for one in decisions.columns
            )
            insert_rows(connection, decisions, list(zip(*columns, strict=False)))
    return len(inputs)


def preview_on_page(server: Server, password: str, text: str) -> float:
    with httpx2.Client(base_url=f"http://127.0.0.1:{server.port}", trust_env=False) as client:

        def post(path: str, after: str, **fields: str) -> httpx2.Response:
            csrf = re.search(r'name="csrf" value="([^"]*)"', client.get(after).text)[1]
            return client.post(path, data={"csrf": csrf} | fields, timeout=None)

        post("/sign-in", "/sign-in", name="lead", password=password)
        started = time.perf_counter()
        post("/policy/preview", "/account", change="text", text=text).raise_for_status()
        return time.perf_counter() - started


def send_on(server: Server, rows: pl.DataFrame, name: str) -> list[float]:
    ids = pl.format(f"{name}-{{}}", "transaction_id")
    return server.send(requests_of(rows.with_columns(transaction_id=ids)), 1)[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=1_000_000)
    parser.add_argument("--db", help="An empty PostgreSQL database; by default a new SQLite file.")
    options = parser.parse_args()
    os.environ.update(SECRETS)
    began = time.perf_counter()

    small = simulate(cards=400, days=120)
    per_card = len(small.transactions) / 400 / 120 * _DAYS
    large = simulate(cards=max(int(1.05 * options.decisions / per_card), 100), days=_DAYS)
    rows = large.transactions.sort("time", "transaction_id").head(options.decisions)
    with TemporaryDirectory() as name:
        scratch = Path(name)
        db, model, policy = (
            options.db or f"{name}/frauddesk.db",
            scratch / "model",
            scratch / "p.toml",
        )
        timing = {"labels": small.chargebacks, "label_time": "reported_at", "label_delay": "14d"}
        # A preview reuses the stored scores, so the quickest model will do.
        quick = {"model": "linear", "parameters": {"l2": 30}}
        bundle = frauddesk.train(small.transactions, **quick, **ROLES, **timing).bundle
        scaled = bundle.policy.changed(capacity=max(len(rows) // _DAYS // 100, 1))
        save_bundle(bundle.model_copy(update={"policy": scaled}), model)
        rows.write_parquet(history := scratch / "history.parquet")
        large.chargebacks.write_parquet(labels := scratch / "chargebacks.parquet")
        serve = ["frauddesk", "serve", model, "--history", history, "--labels", labels, "--db", db]
        with running(*serve) as server:
            stored = store_decisions(db)
            print(f"Built in {time.perf_counter() - began:.0f} s.", file=sys.stderr)
            password = frauddesk.add_user("lead", role="admin", db=db)
            command = [sys.executable, "-m", "frauddesk", "policy"]
            policy.write_text(text := frauddesk.show_policy(db=db) + RULES)
            check = [*command, "check", policy, "--db", db, "--out", scratch / "preview.json"]
            started = time.perf_counter()
            subprocess.run(check, check=True, stdout=sys.stderr)
            by_command = time.perf_counter() - started
            previewed = json.loads((scratch / "preview.json").read_text())["rows"]

            live = rows.tail(_LIVE).with_columns(pl.col("time").max())
            alone, beside = send_on(server, live, "alone")[WARM_UP:], []
            with ThreadPoolExecutor(1) as pool:
                on_page = pool.submit(preview_on_page, server, password, text)
                while not on_page.done():
                    part = live.slice(len(beside) % len(live), 50)
                    beside += send_on(server, part, f"beside-{len(beside)}")

    print(f"- `policy check` took {by_command:.1f} s for {previewed:,} of {stored:,} decisions.")
    print(f"- The Policy page took {on_page.result():.1f} s, under live traffic at full speed.\n")
    print("| Live decisions | p50, ms | p99, ms | Slowest, ms |\n| --- | --- | --- | --- |")
    for label, waits in {"alone": alone, "beside the page's preview": beside}.items():
        print(
            f"| {label} | "
            + " | ".join(f"{1000 * q:.1f}" for q in np.quantile(waits, [0.5, 0.99, 1]))
            + " |"
        )


if __name__ == "__main__":
    main()
