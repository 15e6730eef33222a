"""Time and memory, as ratios to a peer in the same run. Run it on an idle machine."""

import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import polars as pl

import frauddesk
from benchmarks import hand_built
from benchmarks.runs import RUNS, settings_of, unlabelled
from benchmarks.tables import print_table
from frauddesk.config import load_settings
from frauddesk.data.load import load_dataset
from frauddesk.features import Count, Mean, Sum, compute

_KEYS = ("CUSTOMER_ID", "TERMINAL_ID")
_DAYS = (1, 7, 30)


def features() -> None:
    """Count, sum and mean over six windows, from rows in memory to a table in the rows' order."""
    settings = load_settings(**settings_of("handbook"))
    transactions = load_dataset(settings.file, [], settings, hold_out=True).transactions
    # The peers get the file's integer keys, which are quicker for them than our text.
    rows = transactions.columns.select(pl.col(_KEYS).cast(pl.Int64)).with_columns(
        time=pl.Series(transactions.time).cast(pl.Datetime("us")), amount=transactions.amount
    )
    windows = [(key, days) for key in _KEYS for days in _DAYS]

    def ours() -> np.ndarray:
        kinds = (Count, Sum, Mean)
        return compute(
            [k(per=key, window=f"{d}d") for key, d in windows for k in kinds], transactions
        )

    def polars() -> np.ndarray:
        columns = []
        for key, days in windows:
            count, total = (
                pl.col(name)
                .rolling_sum_by("time", f"{days}d", closed="left")
                .over(key)
                .fill_null(0)
                for name in ("one", "amount")
            )
            columns += [count, total, total / count.replace(0, None)]
        named = {str(place): column for place, column in enumerate(columns)}
        return rows.lazy().with_columns(one=pl.lit(1)).select(**named).collect().to_numpy()

    def duck() -> np.ndarray:
        frames = [
            f"over (partition by {key} order by time range between interval {days} day preceding "
            "and interval 1 microsecond preceding)"
            for key, days in windows
        ]
        columns = [f"count(*) {w}, coalesce(sum(amount) {w}, 0), avg(amount) {w}" for w in frames]
        database = duckdb.connect()
        database.register("rows", rows.with_row_index("place"))
        return database.sql(f"select {', '.join(columns)} from rows order by place").pl().to_numpy()

    seconds, wanted = {}, ours()
    for name, work in {"frauddesk": ours, "Polars": polars, "DuckDB": duck}.items():
        runs = [_timed(work) for _ in range(3)]
        np.testing.assert_allclose(runs[0][1], wanted, rtol=1e-4, atol=1e-3)
        seconds[name] = float(np.median([taken for taken, _ in runs]))
    table = [[name, f"{s:.2f}", f"{s / seconds['frauddesk']:.1f}"] for name, s in seconds.items()]
    print_table("Features on handbook", ["", "Seconds", "Against frauddesk"], table)


def _timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def _backtest(settings: dict[str, Any]) -> None:
    with tempfile.TemporaryDirectory() as out:
        frauddesk.backtest(**settings, out=out)


def _plain(settings: dict[str, Any]) -> None:
    hand_built.plain_pipeline(hand_built.read(settings), seed=0)


def _measure(
    work: Callable[[dict[str, Any]], None], settings: dict[str, Any]
) -> tuple[float, float]:
    seconds, _ = _timed(lambda: work(settings))
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def _alone(work: Callable[[dict[str, Any]], None], settings: dict[str, Any]) -> tuple[float, float]:
    """Seconds and peak gigabytes. Only a fork of a small process starts with a low peak."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
        return process.submit(_measure, work, settings).result()


def _print_runs(title: str, runs: Iterator[tuple[str, tuple[float, float]]]) -> None:
    done = list(runs)
    first_seconds, first_memory = done[0][1]
    table = [
        [name, f"{s:.0f}", f"{s / first_seconds:.2f}", f"{gb:.1f}", f"{gb / first_memory:.2f}"]
        for name, (s, gb) in done
    ]
    print_table(title, ["", "Seconds", "Ratio", "Peak GB", "Ratio"], table)


def _demo(_: dict[str, Any]) -> None:
    with tempfile.TemporaryDirectory() as out:
        frauddesk.demo(out)


def whole_backtest(names: Sequence[str] = tuple(RUNS)) -> None:
    """Every standard run, from the file to the report, beside the plain pipeline."""

    def rows() -> Iterator[list[str]]:
        _alone(_demo, {})  # the first run after an install compiles the loops
        for name in names:
            ours, plain = (_alone(work, settings_of(name)) for work in (_backtest, _plain))
            seconds = [f"{value:.1f}" for value in (ours[0], plain[0], plain[0] / ours[0])]
            yield [name, *seconds, f"{ours[1]:.1f} / {plain[1]:.1f}"]
        for name, work, settings in (
            ("handbook without labels", _backtest, unlabelled("handbook")),
            ("demo", _demo, {}),
        ):
            taken, memory = _alone(work, settings)
            yield [name, f"{taken:.1f}", "", "", f"{memory:.1f}"]

    header = ["Run", "Seconds", "Plain pipeline", "Times as fast", "Peak GB: ours / plain"]
    print_table("Whole backtests", header, rows())


def _write_copies(settings: dict[str, Any]) -> None:
    """Copies of the business side by side, with every second payment at one merchant if asked."""
    rows = pl.scan_parquet(settings_of("handbook")["file"])
    ids = pl.col("TRANSACTION_ID", *_KEYS)
    copies = pl.concat(rows.with_columns(ids * 10 + copy) for copy in range(settings["copies"]))
    hot = (pl.col("TRANSACTION_ID") // 10 % 2 == 0) & settings["hot"]
    merchant = pl.when(hot).then(-1).otherwise(_KEYS[1]).alias(_KEYS[1])
    copies.with_columns(merchant).sink_parquet(settings["file"])


def growth() -> None:
    def runs(hot: bool) -> Iterator[tuple[str, tuple[float, float]]]:
        for copies in (1, 10):
            with tempfile.TemporaryDirectory() as folder:
                file = Path(folder) / "transactions.parquet"
                _alone(_write_copies, {"file": file, "copies": copies, "hot": hot})
                yield (
                    f"{copies} × handbook",
                    _alone(_backtest, settings_of("handbook") | {"file": file}),
                )

    _print_runs("Ten times the rows", runs(hot=False))
    _print_runs("Ten times the rows, half of them at one merchant", runs(hot=True))
