import json
import tomllib
from copy import deepcopy
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier
from typer.testing import CliRunner

import frauddesk
from frauddesk.api.bundles import find_bundle, import_mlflow
from frauddesk.cli import app
from frauddesk.comparison.history import HISTORY_NAME
from frauddesk.data.simulator import simulate
from frauddesk.errors import InputError
from frauddesk.report.comparison import render_comparison

TEST_FROM = datetime(2025, 3, 25)
ROLES = {
    "time": "time",
    "id": "transaction_id",
    "amount": "amount",
    "entity": ["card"],
    "label": "fraud",
    "label_delay": "5d",
    "test_from": str(TEST_FROM),
    "review_capacity": 2,
}
# A default model that is quick, and too weak to save anything.
WEAK = {"leaves": 2, "rounds": 1, "learning_rate": 0.001, "feature_share": 0.01}
STUMP = {"model": "trees", "parameters": WEAK, "standard_arms": False}
RULES = [
    {"name": "huge", "when": "amount > 900", "action": "decline"},
    {"name": "large", "when": "amount > 300", "action": "review", "policy": "today"},
]


@pytest.fixture(scope="module")
def payments():
    world = simulate(cards=250, days=110)
    fraud = pl.col("transaction_id").is_in(world.chargebacks["transaction_id"].implode())
    kept = ["transaction_id", "time", "amount", "card", "country", "card_country"]
    # So few frauds can tell two arms apart only if one of them has much to go on.
    noise = pl.Series(np.random.default_rng(0).normal(size=len(world.transactions)))
    return world.transactions.select(*kept, fraud=fraud, hint=2.5 * fraud + noise)


@pytest.fixture(scope="module")
def file(payments, tmp_path_factory):
    path = tmp_path_factory.mktemp("compare") / "payments.parquet"
    payments.write_parquet(path)
    return path


@pytest.fixture(scope="module")
def standard(file):
    out = file.parent / "out" / "compare"
    return frauddesk.compare(file, out=out, rules=RULES, mlflow=False, **ROLES)


@pytest.fixture(scope="module")
def requested(file):
    for module in ("xgboost", "catboost", "optuna"):
        pytest.importorskip(module)
    arms = ["forest", "xgboost", "catboost", "reduced", "amount_weights", "without_amounts"]
    return frauddesk.compare(file, arm=arms, **ROLES, **STUMP)


def test_every_arm_is_judged_in_money_against_the_default_and_today(standard):
    summary = json.loads((standard.out / "summary.json").read_text())
    arms = summary["arms"]
    assert {*arms, *summary["skipped"]} == {
        "default", "logistic", "class_weights", "downsampled", "smote",
    }  # fmt: skip
    assert summary["chosen"] in arms
    for period in ("folds", "test"):
        default = arms["default"][period]
        for name, arm in arms.items():
            own, rate = arm[period], summary[period]["frauds"] / summary[period]["rows"]
            assert own["reviews_per_day"] <= 2
            assert rate / 2.5 < own["mean_probability"] < rate * 2.5
            today = own["today"]
            assert today["saving"]["value"] == pytest.approx(today["cost"] - own["cost"])
            if name != "default":
                gain = own["difference"]["saving"]
                assert gain["value"] == pytest.approx(default["cost"] - own["cost"], abs=0.01)
                assert (gain["verdict"] == "can't tell") == (gain["low"] <= 0 <= gain["high"])
    assert all(
        [r.name for r in b.policy.rules.rules if not r.is_guard] == ["huge"]
        for b in standard.bundles.values()
    )
    report = (standard.out / "report.html").read_text()
    assert f"{standard.summary['chosen']} (chosen)" in standard._repr_html_()
    assert all(f'<th scope="row">{name}' in report for name in [*arms, "Today's policy"])


def test_the_page_has_a_column_for_challenges_only_where_they_are_on(standard):
    assert "Challenges a day" not in render_comparison(standard.summary)
    summary = deepcopy(standard.summary)
    for arm in summary["arms"].values():
        arm["folds"]["challenges_per_day"] = arm["test"]["challenges_per_day"] = 87.5
    page = render_comparison(summary)
    assert (page.count("Challenges a day"), page.count("87.5")) == (2, 2 * len(summary["arms"]))


def test_folds_learn_only_from_matured_rows_before_the_test_period(standard, payments):
    for fold in standard.summary["folds"]["each"]:
        matured = datetime.fromisoformat(fold["start"]) - pl.duration(days=5)
        assert fold["training_rows"] == len(payments.filter(pl.col("time") < matured))
        assert (TEST_FROM - datetime.fromisoformat(fold["end"])).days >= 5


def test_backtest_gives_the_model_of_an_arm_and_shares_the_history(standard, file):
    arm = standard.summary["arms"]["downsampled"]
    out = standard.out.parent
    tested = frauddesk.backtest(file, out=out, rules=RULES, **ROLES, **arm["settings"])
    assert tested.bundle.model_dump_json() == standard.bundles["downsampled"].model_dump_json()
    assert tested.summary["test"]["cost"]["policy"] == pytest.approx(arm["test"]["cost"])
    assert standard.summary["looks"]["count"] == 1
    assert "has been used 2 times" in (out / "report.html").read_text()


@pytest.mark.parametrize("name", ["forest", "xgboost", "catboost", "reduced", "without_amounts"])
def test_a_requested_arm_can_be_trained_saved_and_explained(requested, file, name, tmp_path):
    arm = requested.summary["arms"][name]
    tested = frauddesk.backtest(file, **ROLES | STUMP | arm["settings"])
    assert tested.bundle.model_dump_json() == requested.bundles[name].model_dump_json()
    tested.save(tmp_path)
    top = frauddesk.score(tmp_path / "model", file, top=3).scores
    assert top["reasons"].str.len_chars().min() > 10


def test_reduction_keeps_under_half_and_shows_its_cost(requested):
    arms = requested.summary["arms"]
    reduced = arms["reduced"]
    assert reduced["features"] == len(reduced["reduction"]["kept"])
    assert reduced["features"] < arms["lightgbm"]["features"] / 2
    lost = reduced["folds"]["roc_auc"]["value"] - arms["lightgbm"]["folds"]["roc_auc"]["value"]
    assert reduced["folds"]["difference"]["roc_auc"]["value"] == pytest.approx(lost)
    assert "Feature reduction" in requested.report()


@pytest.mark.parametrize("trials", [0, 2])
def test_flipping_the_test_labels_changes_nothing_before_the_test(payments, trials):
    if trials:
        pytest.importorskip("optuna")
    # Every other legitimate row stays so, or the test period would have too few to be judged.
    flips = (pl.col("fraud").cast(bool) | (pl.int_range(pl.len()) % 2 == 0)) & (
        pl.col("time") >= TEST_FROM
    )
    flipped = payments.with_columns(pl.col("fraud") ^ flips)
    settings = ROLES | STUMP | {"arm": "logistic", "trials": trials}
    real, upside_down = (frauddesk.compare(rows, **settings) for rows in (payments, flipped))
    assert real.chosen == upside_down.chosen
    for name, arm in real.summary["arms"].items():
        other = upside_down.summary["arms"][name]
        assert arm | {"test": None} == other | {"test": None}
        assert arm["test"]["cost"] != other["test"]["cost"]
    if not trials:
        assert real.chosen == "logistic"
        assert upside_down.summary["arms"]["logistic"]["test"]["roc_auc"]["value"] < 0.5
        return
    tuning = real.summary["arms"]["lightgbm"]["tuning"]
    assert tuning["tuned_log_loss"] <= tuning["standard_log_loss"]
    assert "Tuning, on rows before" in real.report()
    assert f"{real.chosen} (chosen)" in real._repr_html_()


def test_your_own_classifier_competes_and_its_name_stays_text(payments):
    own = {"<b>tree</b>": DecisionTreeClassifier(min_samples_leaf=20), "bayes": GaussianNB()}
    result = frauddesk.compare(payments, classifiers=own, folds=3, **ROLES, **STUMP)
    arm = result.summary["arms"]["<b>tree</b>"]
    assert arm["settings"] is None
    assert arm["folds"]["roc_auc"]["value"] > 0.6
    assert result.bundle is result.bundles["default"]
    assert "<b>tree</b>" not in result.report()
    assert not hasattr(own["bayes"], "classes_")


def test_a_run_repeats_from_its_record_and_its_choice_trains(file, payments, tmp_path):
    copy, out = tmp_path / "payments.parquet", tmp_path / "out"
    payments.write_parquet(copy)
    first = frauddesk.compare(copy, out=out, arm="logistic", mlflow=False, seed=3, **ROLES, **STUMP)
    again = CliRunner().invoke(
        app, ["compare", "--config", str(out / "run.toml"), "--out", str(out), "--no-mlflow"]
    )
    assert "--model linear --parameters l2=30" in again.output
    summary = json.loads((out / "summary.json").read_text())
    assert summary | {"looks": None} == first.summary | {"looks": None}
    assert summary["looks"]["count"] == len((out / HISTORY_NAME).read_text().splitlines()) == 2

    trained = frauddesk.train(config=out / "chosen.toml", out=tmp_path / "bundle")
    assert trained.bundle.record.model.startswith("Logistic")
    assert not any("Warning" in sentence for sentence in trained.assumptions)
    for path in [*out.rglob("*.*"), *(tmp_path / "bundle").iterdir()]:
        assert str(tmp_path) not in path.read_text()
    record = tmp_path / "bundle" / "run.toml"
    assert tomllib.loads(record.read_text())["seed"] == 3
    payments.sample(fraction=1, shuffle=True, seed=0).write_parquet(copy)
    assert frauddesk.train(config=record).assumptions == trained.assumptions
    payments.with_columns(pl.col("amount") + 1).write_parquet(copy)
    assert "fingerprint differs" in frauddesk.train(config=record).assumptions[0]


def test_a_record_holds_no_card_number(payments, tmp_path, monkeypatch):
    monkeypatch.setenv("FRAUDDESK_LIST_KEY", "k" * 32)
    rule = {"name": "stolen", "when": "card IN stolen", "action": "decline"}
    lists = {"stolen": ["4111111111111111"]}
    frauddesk.train(payments, out=tmp_path, rules=[rule], lists=lists, **ROLES, **STUMP)
    assert "4111111111111111" not in (tmp_path / "run.toml").read_text()
    with pytest.raises(InputError, match="stolen"):
        frauddesk.train(payments, config=tmp_path / "run.toml")


def test_mlflow_gets_each_arm_and_a_model_that_loads(file, payments, tmp_path, monkeypatch):
    try:
        mlflow = import_mlflow()
    except InputError:
        pytest.skip("needs the mlflow extra")
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    result = frauddesk.compare(file, out=tmp_path, arm="logistic", **ROLES, **STUMP)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", result.tracking.split("=")[-1])
    found = mlflow.search_runs(experiment_names=["frauddesk"], output_format="list")
    runs = {run.info.run_name: run for run in found}
    assert set(runs) == {"compare: logistic", "default", "logistic"}
    assert runs["logistic"].data.params["model"] == "linear"
    saving = result.summary["arms"]["logistic"]["folds"]["saving"]["value"]
    assert runs["logistic"].data.metrics["folds.saving"] == pytest.approx(saving, abs=1e-6)

    uri = f"runs:/{runs['compare: logistic'].info.run_id}/model"
    assert uri in result.tracking
    assert find_bundle(uri).model_dump_json() == result.bundle.model_dump_json()
    rows = payments.head(200)
    answers = mlflow.pyfunc.load_model(uri).predict(rows.to_pandas())
    assert np.allclose(answers["score"], frauddesk.score(result.bundle, rows).scores["score"])
    assert not list(tmp_path.rglob("*.pkl"))
    assert mlflow.environment_variables.MLFLOW_DISABLE_TELEMETRY.get()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"arm": "xgb"}, "is not an arm"),
        ({"standard_arms": False}, "nothing to compare"),
        ({"classifiers": {"mine": GaussianNB}}, "not a scikit-learn classifier"),
        ({"classifiers": {"default": GaussianNB()}}, "another name"),
        ({"parameters": {"leaves": 4}}, "need a --model"),
        ({"model": "forest", "parameters": {"l2": 4}}, "no parameter l2"),
        ({"model": "trees", "parameters": {"leaves": 2.5}}, "whole number"),
        ({"only": "amont"}, "closest are amount"),
        ({"model": "anomaly"}, "needs outcomes"),
        ({"test_from": "2025-01-20"}, "at least 30 matured frauds"),
    ],
)
def test_wrong_requests_are_refused_and_write_nothing(payments, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        frauddesk.compare(payments, out=tmp_path / "out", **ROLES | settings)
    assert not (tmp_path / "out").exists()


def test_a_damaged_history_is_refused_and_kept(payments, tmp_path):
    (tmp_path / HISTORY_NAME).write_text('{"version": 2}\n')
    with pytest.raises(InputError, match="newer frauddesk"):
        frauddesk.backtest(payments, out=tmp_path, **ROLES)
    assert (tmp_path / HISTORY_NAME).read_text() == '{"version": 2}\n'
