"""Detection with no labels, with nine, and of a kind of fraud that has none."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import frauddesk
from benchmarks import hand_built
from benchmarks.accuracy import SEEDS, precision, scores_of
from benchmarks.runs import settings_of, unlabelled
from benchmarks.tables import print_table
from frauddesk.data.simulator import ROLES, START, simulate


def _spread(values: list[float]) -> str:
    return f"{np.mean(values):.3f} ({min(values):.3f} to {max(values):.3f})"


def no_labels() -> None:
    def rows() -> Iterator[list[Any]]:
        for name in ("ulb", "issuer"):
            frame = hand_built.read(settings_of(name))
            runs = [frauddesk.backtest(**unlabelled(name), seed=seed) for seed in SEEDS]
            work = runs[0].summary["test"]["workload"]
            figures = [precision(frame, scores_of(run)) for run in runs]
            yield [name, _spread(figures), f"{work['reviews_per_day']:.1f} of {work['capacity']}"]

    print_table("No labels", ["Set", "AP over five seeds", "Reviews a day"], rows())


def nine_labels() -> None:
    settings = settings_of("ulb")
    frame, rows = hand_built.read(settings), pl.read_parquet(settings["file"])
    earlier = frame.fraud.index[frame.fraud & frame.train]
    figures = []
    for seed in SEEDS:
        hidden = np.random.default_rng(seed).permutation(earlier)[9:]
        labels = rows[settings["label"]].clone().scatter(hidden, 0)
        result = frauddesk.backtest(**settings | {"file": rows.with_columns(labels)})
        figures.append(precision(frame, scores_of(result)))
    print_table("Nine labels", ["Set", "AP over five draws"], [["ulb", _spread(figures)]])


def forest_gain() -> None:
    """What an isolation forest's score adds to balanced logistic regression on `drift`."""
    frame = hand_built.read(settings_of("drift"))
    x, y = frame.inputs.to_numpy(), frame.fraud.to_numpy()

    def aucs(train: np.ndarray, test: np.ndarray) -> Iterator[float]:
        forest = IsolationForest(n_estimators=200, random_state=0).fit(x[train])
        for inputs in (x, np.column_stack([x, -forest.score_samples(x)])):
            model = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
            model.fit(inputs[train], y[train])
            yield roc_auc_score(y[test], model.decision_function(inputs[test]))

    folds = {
        "Five shuffled": StratifiedKFold(5, shuffle=True, random_state=0),
        "Five in time order": TimeSeriesSplit(5),
    }
    rows = (
        [name, *pd.DataFrame([aucs(*fold) for fold in splitter.split(x, y)]).mean()]
        for name, splitter in folds.items()
    )
    print_table("ROC AUC on drift", ["Folds", "Alone", "With the forest's score"], rows)


def new_fraud() -> None:
    """A kind of fraud that first appears on the first day of the test period."""
    day = 120
    simulation = simulate(days=200, new_fraud_from_day=day)
    scams = simulation.truth.filter(pl.col("kind") == "gift_card_scam")["transaction_id"].implode()

    def rows() -> Iterator[list[Any]]:
        for share in (0, 0.2, 0.4):
            result = frauddesk.backtest(
                simulation.transactions,
                labels=simulation.chargebacks,
                **ROLES,
                test_from=START + timedelta(days=day),
                review_capacity=10,
                anomaly_share=share,
            )
            alert, is_new = pl.col("decision") != "approve", pl.col("id").is_in(scams)
            groups = (is_new, ~is_new & (pl.col("label") == 1))
            kinds = [result.scores.filter(group) for group in groups]
            found = [f"{len(frauds.filter(alert))} of {len(frauds)}" for frauds in kinds]
            test = result.summary["test"]
            reviews, cost = test["workload"]["reviews_per_day"], test["cost"]["policy"]
            yield [f"{share:.0%}", *found, f"{reviews:.1f}", f"{cost:,.0f}"]

    header = ["Anomaly share", "New frauds flagged", "Other frauds", "Reviews a day", "Cost"]
    print_table("A new kind of fraud in the simulator", header, rows())
