"""How often `monitor` raises a false alarm, and how soon it catches what goes wrong.

    python -m benchmarks.monitoring [RUNS] [FIRST_SEED]

A run is a world of its own: the seed draws its cardholders, merchants, payments, frauds and report
delays, and the days and sizes of its disturbances. Each has a model trained on its own past.
"""

import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import product
from multiprocessing import get_context
from typing import Any, Self

import numpy as np
import polars as pl

import frauddesk
from benchmarks.runs import settings_of, unlabelled
from benchmarks.tables import print_table
from frauddesk import MonitorResult, monitor
from frauddesk.bundle.bundle import Bundle
from frauddesk.data.simulator import START, simulate

CARDS, TRAINED, MONTH = 1_200, 90, 30  # the last two are days
EVERY_DAY = 5  # one run in this many is also monitored on each day of its month
LOOKS = (15, 29)  # days into a new pattern, whose first labels mature on day 30
LOADS = ((1, 2), (2, 3), (3, np.inf))  # reviews asked for, over capacity
SETTINGS: dict[str, Any] = {
    "time": "time",
    "id": "transaction_id",
    "amount": "amount",
    "entity": ["card", "merchant"],
    "label_time": "reported_at",
    "label_delay": "30d",
    # A fixed model saves the selection, which would take most of the time.
    "model": "trees",
    "parameters": {"rounds": 80, "learning_rate": 0.12},
}
BREAKS = {
    "a column gone empty": pl.lit(None, pl.String).alias("category"),
    "amounts in cents": pl.col("amount") * 100,
    "unseen codes": pl.col("country") + "X",
    "unseen card ids": pl.col("card") + "X",
}
Run = dict[str, Any]


def date(day: int) -> datetime:
    """The start of a day of the monitored month, counted from 0."""
    return START + timedelta(days=TRAINED + day)


@dataclass(frozen=True)
class World:
    payments: pl.DataFrame
    chargebacks: pl.DataFrame

    @classmethod
    def of(cls, seed: int, **options: Any) -> Self:
        simulated = simulate(cards=CARDS, days=TRAINED + MONTH, seed=seed, **options)
        return cls(simulated.transactions, simulated.chargebacks)

    def between(self, first: int, end: int) -> pl.DataFrame:
        return self.payments.filter(pl.col("time").is_between(date(first), date(end), "left"))

    def reported(self, day: int) -> pl.DataFrame:
        return self.chargebacks.filter(pl.col("reported_at") < date(day))

    def train(self, day: int, **settings: Any) -> Bundle:
        past = self.between(-TRAINED, day)
        return frauddesk.train(past, labels=self.reported(day), **SETTINGS, **settings).bundle

    def check(self, bundle: Bundle, day: int, first: int = 0) -> MonitorResult:
        """As a run at the start of `day` would."""
        new, history = self.between(first, day), self.between(-TRAINED, first)
        return monitor(bundle, new, history=history, labels=self.reported(day))

    def broken(self, day: int, change: pl.Expr) -> Self:
        spoilt = self.between(day, MONTH).with_columns(change)
        return replace(self, payments=pl.concat([self.between(-TRAINED, day), spoilt]))

    def with_honest(self, more: pl.DataFrame) -> Self:
        renamed = more.with_columns(transaction_id=pl.format("more_{}", pl.int_range(pl.len())))
        return replace(self, payments=pl.concat([self.payments, renamed]))

    def payday(self, day: int, random: np.random.Generator) -> Self:
        """For three days 30 to 80% of purchases are followed by one 1.5 to 3 times as large."""
        again = self.between(day, day + 3)
        again = again.filter(random.random(len(again)) < random.uniform(0.3, 0.8))
        later = pl.lit(pl.Series(random.integers(60, 7_200, len(again))))
        return self.with_honest(
            again.with_columns(
                pl.col("time") + pl.duration(seconds=later),
                (pl.col("amount") * random.uniform(1.5, 3)).round(2),
            )
        )

    def launch(self, day: int, random: np.random.Generator) -> Self:
        """From that day 5 to 20% more payments, of 200 to 500, go to one electronics shop."""
        online = self.payments.filter(category="electronics", channel="online")
        shop = online.select("merchant", "category", "country", "channel").row(0, named=True)
        buyers = self.between(day, MONTH)
        buyers = buyers.filter(random.random(len(buyers)) < random.uniform(0.05, 0.2))
        price = random.uniform(200, 500) * random.lognormal(0, 0.2, len(buyers))
        later = pl.lit(pl.Series(random.integers(60, 7_200, len(buyers))))
        return self.with_honest(
            buyers.with_columns(
                pl.col("time") + pl.duration(seconds=later),
                amount=price.round(2),
                **{name: pl.lit(value) for name, value in shop.items()},
            )
        )


def alarms(result: MonitorResult) -> set[str]:
    return {finding["kind"] for finding in result.findings if finding["level"] == "attention"}


def load(result: MonitorResult, days: int) -> float:
    """The reviews asked for in the last days, over their capacity."""
    queue = result.summary["queue"]
    return float(sum(queue["asked"][-days:]) / sum(queue["capacity"][-days:]))


def draw(seed: int) -> tuple[World, int, World, World]:
    """A world, the day of its disturbances, and the world with a launch and with a payday."""
    world, random = World.of(seed), np.random.default_rng([seed, 1])
    day = int(random.integers(3, 10))
    return world, day, world.launch(day, random), world.payday(day, random)


def watched(seed: int, bundle: Bundle) -> Run:
    world, day, launched, payday = draw(seed)
    run: Run = {"stable": alarms(world.check(bundle, MONTH))}
    name, change = list(BREAKS.items())[seed % len(BREAKS)]
    run[name] = alarms(world.broken(day, change).check(bundle, day + 1))
    for name, flooded in (("payday", payday), ("launch", launched)):
        result = flooded.check(bundle, day + 3)
        run[name], run[f"{name} load"] = alarms(result), load(result, 3)
    scammed = World.of(seed, new_fraud_from_day=TRAINED)
    for today in LOOKS:
        if found := alarms(scammed.check(bundle, today)):
            return run | {"new fraud": found, "found on": today}
    return run | {"new fraud": set()}


def refitted(seed: int, capacity: int) -> Run:
    """A week into the launch, and watched for the rest of the month."""
    _, day, launched, _ = draw(seed)
    bundle = launched.train(day + 7, train_window="365d", review_capacity=capacity)
    result = launched.check(bundle, MONTH, first=day + 7)
    return {"refit": alarms(result), "refit load": load(result, MONTH)}


def daily(seed: int, bundle: Bundle) -> Run:
    world = World.of(seed)
    return {
        "daily": {kind for day in range(MONTH) for kind in alarms(world.check(bundle, day + 1))}
    }


def one_run(seed: int) -> Run:
    bundle = World.of(seed).train(0)
    run = watched(seed, bundle) | refitted(seed, bundle.policy.capacity)
    return run | (daily(seed, bundle) if seed % EVERY_DAY == 0 else {})


def simulated(runs: list[Run]) -> None:
    def of(found: list[bool]) -> str:
        return f"{sum(found)} of {len(found)}"

    def kinds(name: str) -> str:
        seen = Counter(kind for run in runs for kind in run.get(name, ()))
        return ", ".join(f"{kind} {count}" for kind, count in seen.most_common())

    rows = [
        [title, of([bool(run[name]) for run in runs if name in run]), kinds(name)]
        for name, title in (("stable", "one run"), ("daily", "a run every day"))
    ]
    print_table("False alarms in a stable month", ["Monitored by", "Months", "Checks"], rows)

    rows = [
        [name, of(["inputs" in run[name] for run in runs if name in run]), ""] for name in BREAKS
    ]
    for name, (low, high) in product(("payday", "launch"), LOADS):
        if floods := [run for run in runs if low < run[f"{name} load"] <= high]:
            loads = [run[f"{name} load"] for run in floods]
            title = f"{name}, {min(loads):.1f} to {max(loads):.1f} times capacity"
            named = f"named as a flood in {of(['queue' in run[name] for run in floods])}"
            rows.append([title, of([bool(run[name]) for run in floods]), named])
    loads = [run["refit load"] for run in runs if run["launch load"] > 1]
    detail = f"median load {np.median(loads):.2f}, highest {max(loads):.2f}"
    rows.append(["under capacity after a refit", of([load <= 1 for load in loads]), detail])
    rows.append(["quiet after a refit", of([not run["refit"] for run in runs]), kinds("refit")])
    early = sum(run.get("found on") == LOOKS[0] for run in runs)
    detail = f"{early} by day {LOOKS[0]}; {kinds('new fraud')}"
    rows.append(["new fraud pattern", of([bool(run["new fraud"]) for run in runs]), detail])
    print_table("Caught in time", ["Event", "Runs", "Detail"], rows)


def handbook() -> None:
    """The week after training, with its label column removed."""
    settings = settings_of("handbook")
    table, start = pl.read_parquet(settings["file"]), datetime.fromisoformat(settings["test_from"])
    time = pl.col(settings["time"])
    past = table.filter(time < start)
    week = table.filter(time.is_between(start, start + timedelta(7), "left")).drop(
        settings["label"]
    )
    rows = []
    for name, given in (("labels", settings), ("no labels", unlabelled("handbook"))):
        roles = {key: value for key, value in given.items() if key not in ("file", "test_from")}
        bundle = frauddesk.train(past, **roles).bundle
        for history in (past, None):
            findings = monitor(bundle, week, history=history).findings
            found = "; ".join(f"{one['level']}: {one['title']}" for one in findings)
            rows.append([name, "no" if history is None else "yes", found or "none"])
    print_table("An unlabelled week of handbook", ["Trained with", "History", "Findings"], rows)


def main(runs: int = 100, first_seed: int = 0) -> None:
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        simulated(list(pool.map(one_run, range(first_seed, first_seed + runs))))
    if "FRAUDDESK_DATA" in os.environ:
        handbook()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
