"""A backtest on Spark, with its time and the peak memory of each process.

    python -m benchmarks.cluster [ROWS] [MASTER]

The rows are two years of payments with an id, a time, an amount, a card and a channel,
and a separate folder of chargebacks. The card is the entity. The busiest card, as a shared guest
account is, has 2% of the payments, and the three channels are all hot.
"""

import logging
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import polars as pl
import psutil

import frauddesk
from benchmarks.tables import interval, print_table
from frauddesk.config.durations import DAY

ROWS = 50_000_000
MASTER = "local-cluster[2,1,1024]"
DAYS, TEST_DAYS, DELAY_DAYS = 730, 30, 30
_START = 19_000 * DAY
_PIECE = 500_000
_ROWS_PER_CARD = 100
_FRAUD_RATE = 0.001
SETTINGS = {
    "time": "time",
    "id": "id",
    "amount": "amount",
    "entity": ["card"],
    "label_time": "reported",
    "label_delay": f"{DELAY_DAYS}d",
    "model": "trees",
    "parameters": {"leaves": 15, "rounds": 100},
    "sample_rows": 500_000,
    "review_capacity": 200,
}


def write_piece(folder: Path, first: int, end: int, rows: int) -> None:
    """Fraud is larger than the card's habit, and more often online."""
    random, size = np.random.default_rng(first), end - first
    time = _START + ((first + np.sort(random.random(size)) * size) / rows * DAYS * DAY).astype(int)
    card = random.integers(1, rows // _ROWS_PER_CARD + 2, size) * (random.random(size) > 0.02)
    fraud = random.random(size) < _FRAUD_RATE
    habit = 2.5 + card * 0.618 % 2
    online = random.random(size) < np.where(fraud, 0.8, 0.3)
    payments = pl.DataFrame(
        {
            "id": np.arange(first, end),
            "time": pl.Series(time).cast(pl.Datetime("us")),
            "amount": random.lognormal(habit + 1.5 * fraud, 0.6).round(2),
            "card": card,
            "channel": pl.Series(["shop", "wallet", "online"]).gather(
                np.where(online, 2, random.integers(0, 2, size))
            ),
        }
    )
    reported = time + (random.exponential(8, size) * DAY).astype(int)
    chargebacks = payments.select("id", reported=pl.Series(reported).cast(pl.Datetime("us")))
    payments.write_parquet(folder / "payments" / f"{first:012}.parquet")
    chargebacks = chargebacks.filter(fraud & (reported < _START + DAYS * DAY))
    chargebacks.write_parquet(folder / "chargebacks" / f"{first:012}.parquet")


def _role(process: psutil.Process) -> str | None:
    command = " ".join(process.cmdline())
    if process.pid == psutil.Process().pid:
        return "Driver, Python"
    if "ExecutorBackend" in command:
        return f"Executor {command.split('--executor-id ')[1].split()[0]}, JVM"
    if "SparkSubmit" in command:
        return "Driver, JVM"
    return "Largest Python worker" if "pyspark.daemon" in command else None


@contextmanager
def watching() -> Iterator[tuple[dict[str, int], dict[int, float]]]:
    """Each role's peak resident memory and each process's CPU time, read five times a second."""
    peaks: dict[str, int] = {}
    spent: dict[int, float] = {}
    over = threading.Event()

    def watch() -> None:
        while not over.wait(0.2):
            for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
                with suppress(psutil.Error):
                    if role := _role(process):
                        peaks[role] = max(peaks.get(role, 0), process.memory_info().rss)
                        spent[process.pid] = sum(process.cpu_times()[:2])

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield peaks, spent
    finally:
        over.set()
        watcher.join()


def main(rows: int = ROWS, master: str = MASTER) -> None:
    steps: list[tuple[str, float]] = []
    handler = logging.Handler()
    handler.emit = lambda record: steps.append((record.getMessage(), time.monotonic()))
    logging.getLogger("frauddesk").addHandler(handler)
    logging.getLogger("frauddesk").setLevel(logging.INFO)
    test_from = np.datetime64(_START + (DAYS - TEST_DAYS - DELAY_DAYS) * DAY, "us").astype("M8[D]")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name in ("payments", "chargebacks"):
            (folder / name).mkdir()
        for first in range(0, rows, _PIECE):
            write_piece(folder, first, min(first + _PIECE, rows), rows)
        with watching() as (peaks, spent):
            result = frauddesk.backtest(
                folder / "payments",
                labels=folder / "chargebacks",
                out=folder / "out",
                test_from=str(test_from),
                spark=master,
                **SETTINGS,
            )
            ends = [*(at for _, at in steps[1:]), time.monotonic()]

    test = result.summary["test"]
    times = [(step, f"{end - at:.0f}") for (step, at), end in zip(steps, ends, strict=True)]
    totals = [("All", f"{ends[-1] - steps[0][1]:.0f}"), ("CPU", f"{sum(spent.values()):.0f}")]
    print_table(f"{rows:,} rows on {master}", ["Step", "Seconds"], times + totals)
    memory = [(role, f"{peak / 2**30:.2f}") for role, peak in sorted(peaks.items())]
    print_table("Peak memory", ["Process", "GiB"], memory)
    print(
        f"\n{test['all_rows']:,} test rows were scored, and {test['rows']:,} had matured. "
        f"Average precision was {interval(test['average_precision'])}."
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]), *sys.argv[2:3])
