"""`python -m benchmarks.graph_features [elliptic] [rings] [scale [ROWS]]`; by default all."""

import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score

import frauddesk
from benchmarks.runs import settings_of
from benchmarks.tables import interval, print_table
from frauddesk.audit import audit
from frauddesk.config import load_settings
from frauddesk.config.durations import DAY
from frauddesk.data.load import load_dataset
from frauddesk.data.simulator import simulate
from frauddesk.features import compute, plan_features
from frauddesk.metrics.bootstrap import Bootstrap, Clusters
from frauddesk.metrics.ranking import Ranking

_SEEDS = (1, 2)
_DAYS = 180


def elliptic() -> None:
    result = frauddesk.backtest(**settings_of("elliptic"), look_ahead=True)
    (shuffled,) = result.summary["look_ahead"]["wrong_ways"]
    splits = (("steps 1-34, then 35-49", result.summary["test"]), ("shuffled", shuffled))
    print_table(
        f"Elliptic, from the graph alone: {result.bundle.record.model}",
        ("Split", "AP", "ROC AUC"),
        [
            (name, interval(one["average_precision"]), interval(one["roc_auc"]))
            for name, one in splits
        ],
    )
    steps = result.scores.drop_nulls("label").sort("time").partition_by("time")
    print_table(
        "Each step",
        ("Step", "Labelled", "Illicit", "AP"),
        [
            (
                int(s["time"][0]),
                len(s),
                s["label"].sum(),
                average_precision_score(s["label"], s["score"]),
            )
            for s in steps
        ],
    )


def rings() -> None:
    header = ("Seed", "Frauds (in rings)", "AP without", "AP with --graph", "Paired gain")
    print_table("Simulated rings", header, map(_ring_run, _SEEDS))


def _ring_run(seed: int) -> tuple[Any, ...]:
    made = simulate(cards=2_000, days=_DAYS, seed=seed, rings=50)
    plain, graph = (
        frauddesk.backtest(
            made.transactions,
            labels=made.chargebacks,
            time="time",
            id="transaction_id",
            amount="amount",
            entity=["card", "merchant", "device"],
            label_time="reported_at",
            label_delay="30d",
            graph=wanted,
        )
        for wanted in (False, True)
    )
    # The report counts matured rows, which are the first of the test period.
    rows = plain.summary["test"]["rows"]
    before, after = (one.scores.head(rows) for one in (plain, graph))
    fraud = (before["label"] == 1).to_numpy()
    cards = made.transactions["card"].gather(before["row"]).to_numpy()
    days = before["time"].dt.epoch("d").to_numpy()
    units = (Clusters.of("cards", cards, fraud), Clusters.of("days", days, fraud))
    bootstrap = Bootstrap.of(max(units, key=lambda unit: unit.bunching), fraud, seed)
    without, with_graph = (
        Ranking.of(one["score"].to_numpy(), bootstrap) for one in (before, after)
    )
    in_rings = before["id"].is_in(made.truth.filter(kind="ring")["transaction_id"].implode())
    figures = without.average_precision, with_graph.average_precision
    figures += (with_graph.precision_over(without),)
    return seed, f"{fraud.sum()} ({in_rings.filter(fraud).sum()})", *map(interval, figures)


def scale(rows: int = 10_000_000) -> None:
    header = ("Transfers", "Features", "Reading, s", "Features, s", "CPU, s", "Peak, GB")
    print_table(f"{rows:,} transfers over {_DAYS} days", header, _scale_runs(rows))


def _scale_runs(rows: int) -> Iterator[tuple[Any, ...]]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "transfers.parquet"
        _apart(_write_transfers, file, 20_000, 0)
        _apart(_measure, file, True)  # compiles the loops
        for hub_share, graph in ((0, False), (0.3, False), (0.3, True)):
            _apart(_write_transfers, file, rows, hub_share)
            name = f"{hub_share:.0%} with one hub" + ", --graph" * graph
            yield name, *_apart(_measure, file, graph)


def _apart(work: Any, *arguments: Any) -> Any:
    """In a new process, which has a peak of memory of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def _write_transfers(file: Path, rows: int, hub_share: float) -> None:
    """Twenty transfers for each account on average, some far busier, and 0.2% fraud."""
    random = np.random.default_rng(0)
    ends = 1 + (rows // 10 * random.random((2, rows)) ** 2).astype(np.int64)
    with_hub = np.flatnonzero(random.random(rows) < hub_share)
    ends[random.integers(0, 2, len(with_hub)), with_hub] = 0
    pl.DataFrame(
        {
            "time": pl.Series(np.sort(random.integers(20_000 * DAY, (20_000 + _DAYS) * DAY, rows))),
            "sender": ends[0],
            "receiver": ends[1],
            "amount": random.lognormal(4, 1, rows).round(2),
            "fraud": random.random(rows) < 0.002,
        }
    ).cast({"time": pl.Datetime("us")}).write_parquet(file)


def _measure(file: Path, graph: bool) -> tuple[Any, ...]:
    """Every default feature, those of senders and receivers as entities among them."""
    roles = {name: name for name in ("time", "sender", "receiver", "amount")}
    settings = load_settings(**roles, label="fraud", label_delay="7d", graph=graph)
    began = time.perf_counter()
    dataset = load_dataset(file, [], settings, hold_out=True)
    features = plan_features(dataset, audit(dataset, settings), settings).features
    read, cpu = time.perf_counter(), time.process_time()
    compute(features, dataset.transactions, dataset.outcomes)
    seconds = read - began, time.perf_counter() - read, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return len(features), *(f"{figure:.1f}" for figure in (*seconds, peak))


if __name__ == "__main__":
    parts = sys.argv[1:] or ["elliptic", "rings", "scale"]
    if "elliptic" in parts:
        elliptic()
    if "rings" in parts:
        rings()
    if "scale" in parts:
        scale(*(int(part) for part in parts if part.isdigit()))
