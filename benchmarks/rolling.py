"""Default settings against the plain pipeline, over several test periods in a row."""

import argparse
import hashlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

import frauddesk
from benchmarks import hand_built
from benchmarks.runs import GRAPHS, RUNS, SMALL, settings_of
from benchmarks.tables import interval, print_table
from frauddesk.backtesting.rolling import later_starts
from frauddesk.config import load_settings
from frauddesk.data.dataset import Dataset
from frauddesk.data.load import load_dataset
from frauddesk.metrics.bootstrap import Bootstrap, choose_clusters, estimate
from frauddesk.metrics.ranking import Ranking

SETS = (*SMALL, *GRAPHS, *(name for name in RUNS if name not in SMALL))
_SEEDS = 3


class Peer:
    """The plain pipeline on one set. Its scores don't depend on frauddesk, so they can be kept."""

    def __init__(self, name: str, folder: Path | None) -> None:
        self._name, self._folder = name, folder
        self.seconds: float | None = 0.0  # of seed 0; None if some of its scores had been kept

    def scores(self, start: str, seed: int) -> pd.Series:
        """Of the rows from `start` on, by their positions in the file."""
        # Any change to the pipeline or to the set's roles makes the kept scores stale.
        asked = f"{(RUNS | GRAPHS)[self._name]} {start} {seed}".encode()
        key = hashlib.sha256(Path(hand_built.__file__).read_bytes() + asked).hexdigest()[:16]
        path = self._folder and self._folder / f"{self._name}-{key}.parquet"
        if path and path.exists():
            self.seconds = self.seconds if seed else None
            return pd.read_parquet(path)["score"]
        began = time.perf_counter()
        frame = replace(self._frame, cutoff=hand_built.moment(start))
        scores = hand_built.sized_lightgbm(frame, seed)
        if self.seconds is not None and not seed:
            self.seconds += time.perf_counter() - began
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            scores.to_frame("score").to_parquet(path.with_suffix(".part"))
            path.with_suffix(".part").replace(path)
        return scores

    @cached_property
    def _frame(self) -> hand_built.Frame:
        settings = settings_of(self._name)
        if self._name in GRAPHS:
            return hand_built.read_graph(settings)
        return hand_built.with_history(hand_built.read(settings))


@dataclass(frozen=True)
class Result:
    """Average precision, as the mean of the seeds: a line per period, and a column per draw."""

    name: str
    periods: list[dict[str, Any]]
    ours: np.ndarray
    plain: np.ndarray
    seconds: float
    plain_seconds: float | None

    @property
    def lead(self) -> dict[str, Any]:
        """As in a report, the interval is at least as wide as the periods' own spread implies."""
        gaps = self.ours - self.plain
        drawn: dict[str, Any] = dict(estimate(gaps.mean(axis=0)))
        reach = 1.96 * gaps[:, 0].std(ddof=1) / np.sqrt(len(gaps))
        low, high = drawn["value"] - reach, drawn["value"] + reach
        return drawn | {"low": min(drawn["low"], low), "high": max(drawn["high"], high)}


def rolling_settings(name: str) -> dict[str, Any]:
    """The periods are the default ones, so that nobody chose them."""
    return settings_of(name) | {
        "test_from": None,
        "periods": 4 if name in (*SMALL, *GRAPHS) else 3,
    }


def _read(name: str) -> tuple[Dataset, list[str]]:
    """The set, and when each of its periods starts."""
    settings = load_settings(**rolling_settings(name))
    dataset = load_dataset(settings_of(name)["file"], settings.labels, settings, hold_out=True)
    starts = [dataset.timeline.cutoff, *later_starts(dataset, settings)]
    return dataset, [dataset.transactions.clock.show(start) for start in starts]


def measure(name: str, seeds: int, peer: Peer) -> Result:
    began = time.perf_counter()
    first = frauddesk.backtest(**rolling_settings(name))
    seconds = time.perf_counter() - began
    others = (frauddesk.backtest(**rolling_settings(name), seed=at) for at in range(1, seeds))
    tables = [run.scores.filter("counted") for run in (first, *others)]

    dataset, starts = _read(name)
    position = np.argsort(dataset.transactions.row)[tables[0]["row"].to_numpy()]
    tables = [table.sort(pl.Series(position)) for table in tables]
    fraud, rows = tables[0]["label"].to_numpy() == 1, tables[0]["row"].to_numpy()
    # One set of draws for both models and all periods, since a stolen card may span two.
    draws = Bootstrap.of(choose_clusters(dataset, np.sort(position), fraud), fraud, seed=0)

    def precision(scores: Sequence[np.ndarray], among: np.ndarray) -> np.ndarray:
        own = draws.within(among)
        return np.mean([Ranking.of(score, own).precision_draws for score in scores], axis=0)

    ours, plain = [], []
    for place, start in enumerate(starts, 1):
        among = np.flatnonzero(tables[0]["period"].to_numpy() == place)
        theirs = [peer.scores(start, seed).loc[rows[among]].to_numpy() for seed in range(seeds)]
        ours.append(precision([table["score"].to_numpy()[among] for table in tables], among))
        plain.append(precision(theirs, among))
    periods = first.summary["periods"]["each"]
    return Result(name, periods, np.array(ours), np.array(plain), seconds, peer.seconds)


def report(results: Iterator[Result]) -> None:
    done: list[Result] = []

    def means() -> Iterator[list[Any]]:
        for result in results:
            done.append(result)
            yield [
                f"`{result.name}`",
                f"{sum(period['frauds'] for period in result.periods):,}",
                float(result.ours[:, 0].mean()),
                float(result.plain[:, 0].mean()),
                interval(result.lead, "+.3f").replace("-", "−"),
                f"{result.seconds:.0f}",
                "kept" if result.plain_seconds is None else f"{result.plain_seconds:.0f}",
            ]

    def periods(result: Result) -> list[str]:
        each = (", ".join(f"{ap:.3f}" for ap in side[:, 0]) for side in (result.ours, result.plain))
        return [f"`{result.name}`", result.periods[0]["start"], *each]

    header = ["Set", "Frauds", "frauddesk", "Plain", "Difference", "Seconds", "Plain, seconds"]
    print_table("Mean average precision over rolling periods", header, means())
    print_table("Each period", ["Set", "From", "frauddesk", "Plain"], map(periods, done))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rolling", description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS, help=f"by default {' '.join(SETS)}")
    parser.add_argument("--keep", type=Path, help="folder for the plain pipeline's scores")
    parser.add_argument("--seeds", type=int, default=_SEEDS, help=f"for {', '.join(SMALL)}")
    parser.add_argument("--plain-only", action="store_true", help="only fill the --keep folder")
    given = parser.parse_args()
    if unknown := set(given.sets) - set(SETS):
        parser.error(f"no such set: {', '.join(sorted(unknown))}")
    if given.plain_only and not given.keep:
        parser.error("--plain-only needs --keep")
    seeds = {name: given.seeds if name in SMALL else 1 for name in given.sets}
    if not given.plain_only:
        report(measure(name, count, Peer(name, given.keep)) for name, count in seeds.items())
        return
    for name, count in seeds.items():
        peer = Peer(name, given.keep)
        for start in _read(name)[1]:
            for seed in range(count):
                peer.scores(start, seed)
        print(name, "was kept" if peer.seconds is None else f"took {peer.seconds:.0f} s")


if __name__ == "__main__":
    main()
