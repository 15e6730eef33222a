"""Several test periods in a row, each with a model fitted before it."""

import json
import shlex

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import average_precision_score
from typer.testing import CliRunner

import frauddesk
from frauddesk.backtesting.run import run_backtest
from frauddesk.cli import app
from frauddesk.config import load_settings
from frauddesk.data.load import load_dataset
from frauddesk.errors import InputError

ROWS, DAYS = 4000, 200
SETTINGS = {"time": "day", "time_unit": "d", "label": "fraud", "amount": "amount"}
SETTINGS |= {"label_delay": "5d", "review_capacity": 1, "model": "linear"}
SETTINGS |= {"parameters": {"l2": 30}}
RULES = [{"name": "large", "when": "amount > 197", "action": "review", "policy": "both"}]
ROLLING = SETTINGS | {"periods": 3, "rules": RULES}


@pytest.fixture(scope="module")
def moving():
    """Fraud goes with one measure until day 80, and then with another. A shop opens later."""
    random = np.random.default_rng(0)
    day, (old, new) = np.arange(ROWS) * DAYS / ROWS, random.normal(size=(2, ROWS))
    fraud = np.where(day < 80, old, new) + random.normal(0, 0.3, ROWS) > 1.6
    amount = random.uniform(20, 200, ROWS).round(2)
    shop = np.where((day > 90) & (new > 1), "late", random.choice(["north", "south"], ROWS))
    columns = {"day": day, "old": old, "new": new, "shop": shop, "amount": amount, "fraud": fraud}
    return pl.DataFrame(columns)


@pytest.fixture(scope="module")
def rolled(moving):
    return frauddesk.backtest(moving, **ROLLING)


def test_the_pooled_figures_are_those_of_the_scores(rolled):
    test, each = rolled.summary["test"], rolled.summary["periods"]["each"]
    counted = rolled.scores.filter("counted").with_columns(loss=pl.col("amount") + 15)
    saved = (
        pl.when(decision="review")
        .then(0.9 * pl.col("loss") * pl.col("label") - 5)
        .when(decision="decline")
        .then(pl.when(label=1).then("loss").otherwise(-20 - 0.1 * pl.col("amount")))
    )
    parts = [*counted.partition_by("period"), counted]
    for figures, rows in zip([*each, test], parts, strict=True):
        assert (figures["rows"], figures["frauds"]) == (len(rows), rows["label"].sum())
        assert figures["saving"]["value"] == pytest.approx(rows.select(saved.sum()).item())
        precision = average_precision_score(rows["label"], rows["probability"])
        assert figures["average_precision"]["value"] == pytest.approx(precision)
    assert [one["rows"] for one in each] == pytest.approx([0.2 * ROWS * 195 / DAYS] * 3, abs=25)
    assert rolled.summary["rules"]["each"][0]["hits"] == (rolled.scores["amount"] > 197).sum()
    on_today = sum(one["saving_on_today"]["value"] for one in each)
    assert on_today == pytest.approx(rolled.summary["today"]["saving"]["value"])
    assert rolled.summary["periods"]["text"] in rolled.summary["headline"]
    assert "All 3 together" in rolled.report()
    json.dumps(rolled.summary, allow_nan=False)


def test_the_verdict_allows_for_periods_that_disagree(rolled):
    first, *_, last = each = rolled.summary["periods"]["each"]
    assert first["saving"]["high"] < last["saving"]["low"]
    spread = np.std([one["saving"]["value"] for one in each], ddof=1) * np.sqrt(3)
    pooled = rolled.summary["test"]["saving"]
    assert pooled["value"] - pooled["low"] == pytest.approx(1.96 * spread, rel=0.05)
    assert pooled["low"] < 0 < last["saving"]["low"]
    assert "can't tell" in rolled.summary["release"]["verdict"]


def test_the_last_period_is_the_backtest_that_starts_with_it(moving, rolled):
    start = rolled.summary["periods"]["each"][-1]["start"]
    alone = frauddesk.backtest(moving, **ROLLING | {"periods": None, "test_from": start})
    assert_frame_equal(rolled.scores.filter(period=3).drop("period"), alone.scores)
    assert_frame_equal(rolled.alerts.filter(period=3).drop("period"), alone.alerts)
    assert rolled.bundle.model_dump_json() == alone.bundle.model_dump_json()
    assert alone.summary["periods"] is None


def test_nothing_of_a_period_decides_its_own_model_or_policy(moving, rolled):
    """From the second period on, every outcome is turned over and every column is changed."""
    later = pl.col("day") >= float(rolled.summary["periods"]["each"][1]["start"])
    other = moving.with_columns(
        fraud=pl.col("fraud") ^ later,
        new=pl.when(later).then(3 * pl.col("old") + 1).otherwise("new"),
        amount=pl.when(later).then(pl.col("amount") * 7).otherwise("amount"),
        shop=pl.when(later).then(pl.lit("other")).otherwise("shop"),
    )
    settings = load_settings(**ROLLING)
    ours, theirs = (
        run_backtest(load_dataset(rows, [], settings, hold_out=True), settings)
        for rows in (moving, other)
    )
    same = [
        a.bundle.model_dump_json() == b.bundle.model_dump_json()
        for a, b in zip(ours, theirs, strict=True)
    ]
    assert same == [True, True, False]
    assert np.array_equal(ours[0].decided.probability, theirs[0].decided.probability)
    assert np.array_equal(ours[0].decided.decision, theirs[0].decided.decision)


def test_a_period_that_begins_at_noon_gets_no_second_day_of_reviews(moving):
    every = [{"name": "every", "when": "amount > 0", "action": "review"}]
    result = frauddesk.backtest(moving, **SETTINGS, periods=3, test_from="190", rules=every)
    scores = result.scores.with_columns(day=pl.col("time").floor())
    assert scores.group_by("day").agg(pl.col("period").n_unique())["period"].max() == 2
    assert scores.filter(decision="review").group_by("day").len()["len"].to_list() == [1] * 10


def test_a_test_on_few_frauds_gives_a_command_that_tests_more(moving, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    moving.write_parquet("rows.parquet")
    short = frauddesk.backtest("rows.parquet", **SETTINGS, test_from="185", out="short")
    few = short.summary["few_frauds"]
    assert few["command"].startswith("frauddesk backtest --periods 4 --test-from ")
    assert few["text"] in repr(short)
    assert few["command"] in repr(short)

    flags = [*shlex.split(few["command"])[1:], "--config", "short/run.toml", "--out", "long"]
    said = CliRunner().invoke(app, flags)
    assert said.exit_code == 0, said.output
    summary = json.loads((tmp_path / "long" / "summary.json").read_text())
    assert summary["few_frauds"] is None
    lines = [line.split() for line in said.output.splitlines()]
    for one in [*summary["periods"]["each"], summary["test"] | {"period": "All"}]:
        assert [str(one["period"]), one["start"], str(one["frauds"])] in [at[:3] for at in lines]
    assert set(pl.read_parquet("long/scores.parquet")["period"]) == {1, 2, 3, 4}


def test_periods_without_labels_show_the_workload(moving):
    roles = {"time": "day", "time_unit": "d", "amount": "amount", "review_capacity": 2}
    result = frauddesk.backtest(moving.drop("fraud").head(800), **roles, periods=2)
    for one in result.summary["periods"]["each"]:
        assert one["saving"]["value"] is None
        assert 0 < one["reviews_per_day"] <= 2
    assert "All 2 together" in result.report()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"periods": 0}, "periods"),
        ({"periods": 25}, "periods"),
        ({"refit_every": "30d"}, "Give one of the two"),
        ({"test_from": "194.9"}, "Give fewer periods"),
        ({"test_from": "198"}, "0 matured rows"),
    ],
)
def test_periods_that_cannot_be_tested_are_refused(moving, flags, words):
    with pytest.raises(InputError, match=words):
        frauddesk.backtest(moving, **ROLLING | flags)
