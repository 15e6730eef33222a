"""Live decisions beside a backfill of 30-day-old transactions: `python -m benchmarks.backfill`."""

import argparse
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import frauddesk
from benchmarks.load import Server, request, running
from frauddesk.data.simulator import simulate

WARM_UP = 200
AGE = timedelta(days=30)
ROLES = {"time": "time", "id": "transaction_id", "amount": "amount", "entity": ["card", "merchant"]}
_LATE_AT_ONCE = 20  # requests, after which the backfill looks whether it should stop


def requests_of(rows: pl.DataFrame) -> list[bytes]:
    return [request("/v1/decisions", row) for row in rows.to_dicts()]


def backfill(server: Server, rows: pl.DataFrame, stop: threading.Event) -> int:
    """Send the rows under new ids on one connection until told to stop. Returns how many."""
    sent = 0
    while not stop.is_set():
        part = rows.slice(sent % len(rows), _LATE_AT_ONCE)
        ids = pl.format("late-{}", pl.int_range(pl.len()) + sent)
        server.send(requests_of(part.with_columns(transaction_id=ids)), 1)
        sent += len(part)
    return sent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cards", type=int, default=1_000, help="Of the simulated issuer.")
    parser.add_argument("--requests", type=int, default=3_000, help="Live ones, in each half.")
    parser.add_argument("--connections", type=int, default=1, help="Live ones.")
    parser.add_argument("--db", help="An empty PostgreSQL database; by default a new SQLite file.")
    options = parser.parse_args()

    simulation = simulate(cards=options.cards, days=180)
    rows = simulation.transactions.sort("time", "transaction_id")
    count = WARM_UP + 2 * options.requests
    past, live = rows.head(-count), requests_of(rows.tail(count))
    late = past.filter(pl.col("time") >= pl.col("time").max() - AGE).head(options.requests)
    with TemporaryDirectory() as name:
        scratch = Path(name)
        past.write_parquet(history := scratch / "history.parquet")
        simulation.chargebacks.write_parquet(labels := scratch / "chargebacks.parquet")
        timing = {"labels": labels, "label_time": "reported_at", "label_delay": "14d"}
        frauddesk.train(history, out=scratch / "model", model="trees", **ROLES, **timing)
        serve = ["frauddesk", "serve", scratch / "model", "--history", history, "--labels", labels]
        with running(*serve, "--db", options.db or scratch / "frauddesk.db") as server:
            server.send(live[:WARM_UP], options.connections)
            usual = server.send(live[WARM_UP : -options.requests], options.connections)
            with ThreadPoolExecutor(1) as pool:
                filling = pool.submit(backfill, server, late, stop := threading.Event())
                try:
                    beside = server.send(live[-options.requests :], options.connections)
                finally:
                    stop.set()

    print("| Live decisions | Requests/s | p50, ms | p99, ms |\n| --- | --- | --- | --- |")
    for label, (seconds, waits, _) in {"alone": usual, "beside a backfill": beside}.items():
        median, slow = 1000 * np.quantile(waits, [0.5, 0.99])
        print(f"| {label} | {len(waits) / seconds:,.0f} | {median:.1f} | {slow:.1f} |")
    ratio = np.quantile(beside[1], 0.99) / np.quantile(usual[1], 0.99)
    print(f"\n- Live p99 beside the backfill is {ratio:.2f} times the usual.")
    print(f"- The backfill sent {filling.result():,} transactions, on {len(past):,} of history.")


if __name__ == "__main__":
    main()
