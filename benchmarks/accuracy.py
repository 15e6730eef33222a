"""Default settings on the standard runs. `python -m benchmarks.accuracy SET ...` makes some."""

import sys
import time
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from sklearn.metrics import average_precision_score

import frauddesk
from benchmarks import hand_built
from benchmarks.runs import GRAPHS, RUNS, settings_of
from benchmarks.tables import interval, print_table
from frauddesk.api.backtest import BacktestResult
from frauddesk.data.simulator import simulate

SEEDS = range(5)


@cache
def standard_run(name: str) -> BacktestResult:
    return frauddesk.backtest(**settings_of(name))


def scores_of(result: BacktestResult) -> pd.Series:
    return pd.Series(result.scores["score"].to_numpy(), result.scores["row"].to_numpy())


def precision(frame: hand_built.Frame, scores: pd.Series) -> float:
    """Average precision against the labels in the file, whether or not they had matured."""
    return float(average_precision_score(frame.fraud[scores.index], scores))


def standard_runs(names: Sequence[str] = (*RUNS, *GRAPHS)) -> None:
    """What each report gives, and how long it took."""

    def rows() -> Iterator[list[Any]]:
        for name in names:
            began = time.perf_counter()
            summary = standard_run(name).summary
            test, seconds = summary["test"], time.perf_counter() - began
            yield [
                f"`{name}`",
                interval(test["average_precision"]),
                f"{test['cost']['policy']:,.0f} / {test['cost']['approve_all']:,.0f}",
                f"{summary['reliability']['mean_probability']:.3%}",
                interval(test["fraud_rate"], ".3%"),
                f"{seconds:.0f}",
            ]

    costs = "Cost: policy / approve all"
    header = ["Set", "Average precision", costs, "Mean probability", "Fraud rate", "Seconds"]
    print_table("The standard runs", header, rows())


def large_frauds() -> None:
    """How many of the costliest tenth of the frauds the policy reviews or declines."""

    def caught(result: BacktestResult) -> str:
        frauds = result.scores.filter(pl.col("label") == 1)
        top = frauds.filter(pl.col("amount") >= pl.col("amount").quantile(0.9))
        stopped = int((top["decision"] != "approve").sum())
        return f"{stopped} of {len(top)} ({stopped / len(top):.1%})"

    def rows() -> Iterator[list[Any]]:
        yield ["Default", caught(standard_run("sparkov"))]
        for title, weights in (("Without norms", False), ("Amount weights, without norms", True)):
            options = settings_of("sparkov") | {"without": "norms", "amount_weights": weights}
            yield [title, caught(frauddesk.backtest(**options))]

    print_table("The top tenth of fraud amounts on sparkov", ["Run", "Stopped"], rows())


def handbook_protocol() -> None:
    """One week of training, a week's delay and a week's test, without known compromised cards."""
    settings = settings_of("handbook") | {"train_from": "2018-07-25", "as_of": "2018-08-14"}
    frame, scores = hand_built.read(settings), scores_of(frauddesk.backtest(**settings))
    rows = pd.DataFrame(
        {"card": frame.keys["CUSTOMER_ID"], "day": frame.time.dt.floor("D"), "fraud": frame.fraud}
    )
    first_fraud = rows[rows.fraud & (rows.day >= "2018-07-25")].groupby("card").day.min()
    test = rows.loc[scores.index].assign(score=scores)
    test = test[~(test.card.map(first_fraud) < test.day - frame.delay)]

    found: set[int] = set()
    daily = []
    for _, day in test.groupby("day"):
        top = day[~day.card.isin(found)].groupby("card").max().nlargest(100, "score")
        found |= set(top.index[top.fraud])
        daily.append(top.fraud.mean())
    row = [len(test), test.fraud.sum(), precision(frame, test.score), float(np.mean(daily))]
    print_table("The Handbook's protocol", ["Rows", "Frauds", "AP", "Card precision@100"], [row])


def small_files() -> None:
    def rows() -> Iterator[list[Any]]:
        for seed in SEEDS:
            month = simulate(cards=300, days=30, seed=seed)
            is_fraud = pl.col("transaction_id").is_in(month.truth["transaction_id"].implode())
            result = frauddesk.backtest(
                month.transactions.with_columns(fraud=is_fraud),
                time="time",
                id="transaction_id",
                amount="amount",
                entity=["card", "merchant"],
                label="fraud",
            )
            data, test = result.summary["data"], result.summary["test"]
            learnt = f"{result.bundle.record.frauds} of {data['frauds'] - test['frauds']}"
            figure = interval(test["average_precision"]) if test["frauds"] else "undefined"
            yield [data["rows"], learnt, test["frauds"], figure]

    header = ["Rows", "Earlier frauds learnt from", "Test frauds", "AP"]
    print_table("Simulated files of one month", header, rows())


if __name__ == "__main__":
    standard_runs(sys.argv[1:] or (*RUNS, *GRAPHS))
