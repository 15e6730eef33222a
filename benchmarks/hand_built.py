"""What a data scientist would build by hand, in pandas. Shares no code with frauddesk."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import igraph
import lightgbm
import numpy as np
import pandas as pd

_WINDOWS = ("1h", "1D", "7D", "30D")


@dataclass(frozen=True)
class Frame:
    """Rows in time order, indexed by their position in the file."""

    inputs: pd.DataFrame
    keys: dict[str, pd.Series]
    time: pd.Series
    amount: pd.Series | None
    fraud: pd.Series
    known_at: pd.Series | None
    cutoff: pd.Timestamp
    delay: pd.Timedelta

    @property
    def train(self) -> pd.Series:
        return self.time < self.cutoff - self.delay

    @property
    def test(self) -> pd.Series:
        return self.time >= self.cutoff

    @property
    def labels_at_cutoff(self) -> pd.Series:
        return self.fraud if self.known_at is None else self.known_at < self.cutoff


def _times(values: pd.Series) -> pd.Series:
    unit = "s" if pd.api.types.is_numeric_dtype(values) else None
    return pd.to_datetime(values, unit=unit, utc=True).dt.tz_localize(None).dt.as_unit("us")


def moment(text: str) -> pd.Timestamp:
    return _times(pd.Series([int(text) if text.isdigit() else text]))[0]


def read(settings: dict[str, Any]) -> Frame:
    path = Path(settings["file"])
    rows = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
    time = _times(rows[settings["time"]]).sort_values(kind="stable")
    rows = rows.loc[time.index]
    delay = pd.Timedelta(settings.get("label_delay", "0d").upper())
    if "labels" in settings:
        reports = pd.read_csv(settings["labels"]).set_index(settings["id"])
        known_at = _times(rows[settings["id"]].map(reports[settings["label_time"]]))
        known_at = known_at.mask(known_at < time, time)
        fraud = known_at.notna()
    else:
        fraud = rows[settings["label"]] == 1
        known_at = (time + delay).where(fraud) if delay else None
    cutoff = moment(settings["test_from"])

    roles = [settings.get(role) for role in ("time", "id", "label")] + settings.get("ignore", [])
    inputs = rows.drop(columns=[name for name in roles if name])
    # As categories, ids with thousands of values would be memorised, and make the peers look bad.
    for name in inputs.select_dtypes(exclude="number"):
        inputs[name] = inputs[name].astype("category").cat.codes
    keys = {
        key: rows.groupby(key.split("+"), dropna=False).ngroup()
        for key in settings.get("entity", [])
    }
    return Frame(inputs, keys, time, rows[settings["amount"]], fraud, known_at, cutoff, delay)


def read_graph(settings: dict[str, Any]) -> Frame:
    """The labelled nodes, with their degrees, PageRank and coreness, and the means of those one
    and two hops away."""
    nodes, edges = pd.read_parquet(settings["file"]), pd.read_parquet(settings["edges"])
    ends = edges.apply(pd.Index(nodes[settings["id"]]).get_indexer).to_numpy()
    graph = igraph.Graph(len(nodes), ends.tolist(), directed=True)
    own = pd.DataFrame(
        {
            "in": graph.indegree(),
            "out": graph.outdegree(),
            "degree": graph.degree(),
            "page rank": np.array(graph.pagerank(directed=False)) * len(nodes),
            "coreness": graph.coreness(),
        }
    )
    here, there = np.concatenate([ends, ends[:, ::-1]]).T
    near = own.iloc[there].groupby(here).mean().reindex(own.index)
    far = near.iloc[there].groupby(here).mean()
    inputs = pd.concat([own, near.add_suffix(" 1 hop"), far.add_suffix(" 2 hops")], axis=1)

    label = nodes[settings["label"]].astype(str)
    labelled = label.isin(["1", settings["legitimate_value"]])
    time = _times(nodes[settings["time"]][labelled]).sort_values(kind="stable")
    fraud, cutoff = label[time.index] == "1", moment(settings["test_from"])
    return Frame(inputs.loc[time.index], {}, time, None, fraud, None, cutoff, pd.Timedelta(0))


def with_history(frame: Frame) -> Frame:
    return replace(frame, inputs=pd.concat([frame.inputs, _history(frame)], axis=1))


def _history(frame: Frame) -> pd.DataFrame:
    features = {"hour of day": frame.time.dt.hour, "day of week": frame.time.dt.weekday}
    for name, key in frame.keys.items():
        rows = pd.DataFrame({"key": key, "time": frame.time, "amount": frame.amount})
        grouped = rows.sort_values("key", kind="stable")
        for window in _WINDOWS:
            rolling = grouped.groupby("key").rolling(window, on="time", closed="left")["amount"]
            mean = pd.Series(rolling.mean().to_numpy(), grouped.index)
            features[f"{name} n {window}"] = pd.Series(rolling.count().to_numpy(), grouped.index)
            features[f"{name} mean {window}"] = mean
            features[f"{name} ratio {window}"] = frame.amount / mean.where(mean > 0)
            if frame.known_at is not None and window != "1h":
                earlier = rows.assign(time=frame.time - pd.Timedelta(window))
                known = _frauds_known(frame, key, rows) - _frauds_known(frame, key, earlier)
                features[f"{name} frauds {window}"] = known
    return pd.DataFrame(features).loc[frame.time.index]


def _frauds_known(frame: Frame, key: pd.Series, rows: pd.DataFrame) -> pd.Series:
    reports = pd.DataFrame({"key": key, "time": frame.known_at}).dropna().sort_values("time")
    reports["known"] = reports.groupby("key").cumcount() + 1
    merged = pd.merge_asof(rows, reports, on="time", by="key", allow_exact_matches=False)
    return merged["known"].fillna(0).set_axis(rows.index)


def plain_pipeline(frame: Frame, seed: int) -> pd.Series:
    return sized_lightgbm(with_history(frame), seed)


def sized_lightgbm(frame: Frame, seed: int) -> pd.Series:
    """Sized by log loss on the last 15% of the training rows, and refitted on all."""
    x, y = frame.inputs[frame.train], frame.labels_at_cutoff[frame.train]
    split = int(0.85 * len(x))

    def learner(leaves: int, trees: int) -> lightgbm.LGBMClassifier:
        return lightgbm.LGBMClassifier(
            num_leaves=leaves,
            n_estimators=trees,
            learning_rate=0.05,
            min_child_samples=50,
            reg_lambda=10,
            colsample_bytree=0.8,
            random_state=seed,
            verbosity=-1,
        )

    tried = [
        learner(leaves, 1000).fit(
            x[:split],
            y[:split],
            eval_X=x[split:],
            eval_y=y[split:],
            callbacks=[lightgbm.early_stopping(50, verbose=False)],
        )
        for leaves in (2, 15, 63)
    ]
    best = min(tried, key=lambda model: model.best_score_["valid_0"]["binary_logloss"])
    final = learner(best.num_leaves, best.best_iteration_).fit(x, y)
    probability = final.predict_proba(frame.inputs[frame.test])[:, 1]
    return pd.Series(probability, frame.time.index[frame.test])
