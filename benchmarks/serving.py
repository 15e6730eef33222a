"""Speed of the service with the handbook bundle: `python -m benchmarks.serving`."""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.load import Run, Server, request, running
from frauddesk.api.serve import live

CONNECTIONS = 16
WARM_UP = 500


def measure(server: Server, requests: list[bytes], connections: int = CONNECTIONS) -> list[float]:
    """Requests a second, and the median and 99th percentile in milliseconds."""
    server.send(requests[:WARM_UP], connections)
    seconds, waits, _ = server.send(requests[WARM_UP:], connections)
    return [len(waits) / seconds, *(1000 * np.quantile(waits, [0.5, 0.99]))]


def hot_against_quiet(bundle: Path, run: Run) -> float:
    """The time for a decision when all of a million recent events are its merchant's, as a
    multiple of the time when none is."""
    merchant, when = run.settings["entity"][-1], run.settings["time"]
    payments = run.payments(run.scores["row"].tail(2_000))
    history = run.table.drop(*filter(None, [run.settings.get("label")]))[: -len(payments)].tail(
        10**6
    )
    hot = history[merchant][0]
    recent = (
        history[when].tail(len(history) // 10).sample(len(history), with_replacement=True, seed=0)
    )
    decider = live(bundle, history=history.with_columns(pl.lit(hot).alias(merchant), recent))
    waits = []
    for number, payment in enumerate(payments):
        started = time.perf_counter()
        decider.decide(payment | {merchant: hot} if number % 2 else payment)
        waits.append(time.perf_counter() - started)
    return float(np.median(waits[1::2]) / np.median(waits[::2]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="handbook", help="A standard run.")
    parser.add_argument("--runs", type=Path, help="Folder in which to find or keep its backtest.")
    parser.add_argument("--requests", type=int, default=30_000)
    parser.add_argument("--db", help="An empty PostgreSQL database; by default a new SQLite file.")
    options = parser.parse_args()
    count = options.requests + WARM_UP

    with TemporaryDirectory() as name:
        scratch = Path(name)
        run = Run.of(options.data, options.runs or scratch)
        bundle, history = (
            run.folder / "model",
            run.history(scratch / "past.parquet", but_last=count),
        )
        payments = run.payments(run.scores["row"].tail(count))
        requests = [request("/v1/decisions", payment) for payment in payments]
        serve = ["frauddesk", "serve", bundle, "--db", options.db or scratch / "frauddesk.db"]
        with running(*serve, "--history", history) as server:
            first_start, before = server.start_seconds, server.megabytes()
            rates = {"frauddesk": measure(server, requests)}
            after = server.megabytes()
        with running(*serve, "--history", history) as server:
            restart = server.start_seconds

        decider, waits, features = live(bundle, history=history), [], []
        for payment in payments[: count // 5]:
            started = time.perf_counter()
            answer = decider.decide(payment)
            waits.append(time.perf_counter() - started)
            features.append(
                dict(zip(decider.bundle.features, answer.features.tolist(), strict=True))
            )
        del decider
        hot = hot_against_quiet(bundle, run)

        peers = [
            "uvicorn",
            "benchmarks.serving_peers:app",
            "--no-access-log",
            "--log-level",
            "warning",
        ]
        with running(*peers, BUNDLE=str(bundle)) as server:
            rates["empty FastAPI endpoint"] = measure(
                server, [request("/empty", p) for p in payments]
            )
            usual = [request("/usual", row) for row in features[: WARM_UP + 2_000]]
            rates["a DataFrame and SHAP per request"] = measure(server, usual)

    print(
        f"| {CONNECTIONS} connections | Requests/s | p50, ms | p99, ms | frauddesk's rate to it |"
    )
    print("| --- | --- | --- | --- | --- |")
    for label, (rate, median, slow) in rates.items():
        ratio = rates["frauddesk"][0] / rate
        print(f"| {label} | {rate:,.0f} | {median:.1f} | {slow:.1f} | {ratio:.2f} |")
    median, slow = 1000 * np.quantile(waits, [0.5, 0.99])
    print(f"\n- In process: {median:.2f} ms a decision, and {slow:.2f} ms at p99.")
    print(f"- {len(run.table):,} events: first start {first_start:.1f} s, restart {restart:.1f} s.")
    print(f"- A merchant with every recent event costs {hot:.2f} times what a quiet one does.")
    print(f"- Memory: {before:,.0f} MB before {count:,} decisions, and {after:,.0f} MB after.")


if __name__ == "__main__":
    main()
