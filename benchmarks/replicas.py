"""One replica against two, on PostgreSQL with durable writes: `python -m benchmarks.replicas`."""

import argparse
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psycopg

from benchmarks.load import Run, Server, request, running
from benchmarks.postgres import server_programs, temporary_server
from benchmarks.tables import print_table

CONNECTIONS = 16
WARM_UP = 320
_LOCK_IS_HELD = (
    "SELECT count(*) > 0 FROM pg_locks WHERE locktype = 'advisory' AND mode = 'ExclusiveLock' "
    "AND granted"
)
_TURNS = "SELECT count(DISTINCT recorded_at) FROM log"


def measure(servers: Sequence[Server], requests: list[bytes], db: str) -> list[float]:
    """Requests a second, the median and 99th percentile in milliseconds, the share of the time for
    which some replica had its turn to write, and the requests in a turn. The servers share the
    connections."""
    count, held = len(servers), []
    for number, server in enumerate(servers):
        server.send(requests[number:WARM_UP:count], CONNECTIONS // count)
    with ThreadPoolExecutor(count) as pool, psycopg.connect(db, autocommit=True) as watcher:
        (earlier,) = watcher.execute(_TURNS).fetchone()
        sending = [
            pool.submit(server.send, requests[WARM_UP + number :: count], CONNECTIONS // count)
            for number, server in enumerate(servers)
        ]
        while not all(one.done() for one in sending):
            held.append(watcher.execute(_LOCK_IS_HELD).fetchone()[0])
            time.sleep(0.02)
        turns = watcher.execute(_TURNS).fetchone()[0] - earlier
    seconds, waits, _ = zip(*(one.result() for one in sending), strict=True)
    waits = np.concatenate(waits)
    p50, p99 = 1000 * np.quantile(waits, [0.5, 0.99])
    return [len(waits) / max(seconds), p50, p99, np.mean(held), len(waits) / turns]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="issuer", help="A standard run.")
    parser.add_argument("--runs", type=Path, help="Folder in which to find or keep its backtest.")
    parser.add_argument("--requests", type=int, default=5_000, help="In each of four rounds.")
    options = parser.parse_args()
    if (programs := server_programs()) is None:
        parser.error("PostgreSQL's server programs are not installed")
    size = options.requests + WARM_UP

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory()))
        run = Run.of(options.data, options.runs or scratch)
        history = run.history(scratch / "past.parquet", but_last=4 * size)
        payments = run.payments(run.scores["row"].tail(4 * size))
        requests = [request("/v1/decisions", payment) for payment in payments]
        db = stack.enter_context(temporary_server(programs, fsync=True)).new_database()
        serve = ["frauddesk", "serve", run.folder / "model", "--db", db, "--history", history]
        first, rounds = stack.enter_context(running(*serve)), [*range(0, 4 * size, size)]

        def next_round(*servers: Server) -> list[float]:
            start = rounds.pop(0)
            return measure(servers, requests[start : start + size], db)

        # In the order 1, 2, 2, 1, so that a drift in the machine's speed favours neither.
        one = [next_round(first)]
        with running(*serve) as second:
            two = [next_round(first, second), next_round(first, second)]
        one.append(next_round(first))

    figures = {"one replica": np.mean(one, axis=0), "two replicas": np.mean(two, axis=0)}
    alone = figures["one replica"][0]
    print_table(
        f"Replicas: {options.data}, {CONNECTIONS} connections in all",
        [
            "", "Requests a second", "To one replica", "p50, ms", "p99, ms", "Write lock held",
            "Requests a turn",
        ],
        (
            [
                name, f"{rate:,.0f}", f"{rate / alone:.2f}", f"{p50:.1f}", f"{p99:.1f}",
                f"{held:.0%}", f"{batch:.1f}",
            ]
            for name, (rate, p50, p99, held, batch) in figures.items()
        ),
    )  # fmt: skip


if __name__ == "__main__":
    main()
