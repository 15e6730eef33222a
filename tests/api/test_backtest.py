import json
from datetime import datetime

import polars as pl
import pytest

import frauddesk
from frauddesk import InputError
from frauddesk.data.masking import is_card_number
from frauddesk.features import Count, KnownFrauds, Number, Sum

COLUMNS = ["row", "id", "time", "amount", "label", "score", "probability", "decision"]


def test_it_writes_what_it_returns(result, payments):
    assert json.loads((result.out / "summary.json").read_text()) == result.summary
    assert pl.read_parquet(result.out / "scores.parquet").equals(result.scores)
    assert result.scores.columns == [*COLUMNS, "counted"]
    counted, test = result.scores.filter("counted"), result.summary["test"]
    assert (len(counted), counted["label"].sum()) == (test["rows"], test["frauds"])
    assert frauddesk.load_bundle(result.out / "model").features == result.bundle.features
    assert result.summary["data"]["rows"] == len(payments)


def test_the_model_is_useful_and_stands_beside_the_baseline(result):
    test = result.summary["test"]
    assert test["average_precision"]["value"] > 10 * test["fraud_rate"]["value"]
    assert test["cost"]["policy"] < test["cost"]["approve_all"]
    assert {rival["name"] for rival in result.summary["rivals"]} >= {
        "LightGBM",
        "Logistic regression",
    }
    assert [period.name for period in result.bundle.record.periods] == ["train", "calibrate"]


def test_probabilities_keep_the_ranking_and_add_no_ties(result):
    assert result.scores["score"].rank().equals(result.scores["probability"].rank())


def test_every_alert_has_reasons(result):
    assert len(result.alerts) == (result.scores["decision"] != "approve").sum() > 0
    assert result.alerts["reasons"].str.contains(r"\w+ \w+.* \[\+\d+\.\d\d\]").all()


def test_the_baseline_is_used_where_it_is_better(labelled, roles):
    signal = sum(pl.col(f"x{i}") for i in range(12))
    noise = {f"x{i}": pl.int_range(pl.len()).shuffle(i) / len(labelled) for i in range(12)}
    rows = labelled.select("time", **noise).with_columns(fraud=signal > 8.1)
    record = frauddesk.train(rows, time="time", label="fraud").bundle.record
    assert record.model.startswith("Balanced logistic regression")
    assert any(candidate.name.startswith("LightGBM") for candidate in record.candidates)


def test_your_own_features_and_namesake_columns_are_kept_apart(labelled, roles):
    mine = [
        Sum(per="card+began(age)", window="3h"),
        {"kind": "count", "per": "card", "window": "1d"},
        Number(column="card_count_1d"),
    ]
    rows = labelled.with_columns(card_count_1d=pl.col("amount") % 7, age=pl.col("amount") // 50)
    bundle = frauddesk.train(rows, label="fraud", features=mine, model="linear", **roles).bundle
    assert bundle.features["card_count_1d"] == Number(column="card_count_1d")
    assert bundle.features["card_count_1d_2"] == Count(per="card", window="1d")
    assert "card+began(age)_amount_sum_3h" in bundle.features


def test_train_from_limits_learning_but_not_history(payments, chargebacks, settings):
    run = frauddesk.backtest(
        payments, labels=chargebacks, train_from="2025-02-15", model="linear", **settings
    )
    used = payments.filter(
        pl.col("time").is_between(datetime(2025, 2, 15), datetime(2025, 3, 31), "left")
    )
    assert run.bundle.record.rows == len(used)


def test_a_test_period_without_fraud_has_undefined_figures(labelled, roles):
    rows = labelled.with_columns(fraud=pl.col("fraud") * (pl.col("time") < datetime(2025, 4, 10)))
    run = frauddesk.backtest(rows, label="fraud", test_from="2025-04-10", model="linear", **roles)
    assert run.summary["test"]["frauds"] == 0
    assert run.summary["test"]["average_precision"] == {"value": None, "low": None, "high": None}
    assert "undefined" in run.report()


def test_an_export_that_is_short_against_its_delay_is_still_calibrated(labelled, roles):
    record = frauddesk.train(labelled, label="fraud", label_delay="70d", **roles).bundle.record
    assert record.calibration_fraud_rate > 0
    assert "short against the label delay" in " ".join(record.notes)


def test_no_output_holds_a_card_number(labelled, roles, tmp_path):
    numbers = (f"4{body:015}" for body in range(10**6))
    cards = dict(zip(labelled["card"].unique(), filter(is_card_number, numbers), strict=False))
    rows = labelled.with_columns(
        pl.col("card").replace_strict(cards), copy=pl.col("card").replace_strict(cards)
    )
    frauddesk.backtest(rows, label="fraud", out=tmp_path, model="linear", **roles)
    files = [path for path in tmp_path.rglob("*.*") if path.suffix != ".parquet"]
    text = "".join(path.read_text(encoding="utf-8") for path in files)
    assert len(files) >= 5
    assert [number for number in cards.values() if number in text] == []


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda rows: rows, {"amount": "amont"}, "amont"),
        (lambda rows: rows.with_columns(fraud=0), {}, "one class only"),
        (lambda rows: rows.with_columns(fraud=1), {}, "one class only"),
        (lambda rows: rows.head(40), {}, "Too few rows"),
        (lambda rows: rows, {"test_from": "2030-01-01"}, "has no transactions"),
        (lambda rows: rows, {"without": "nroms"}, "not a feature group"),
        (lambda rows: rows, {"features": Count(per="nope", window="1d")}, "reads nope"),
        (lambda rows: rows, {"features": {"kind": "sum", "per": "card"}}, "wrong window"),
        (lambda rows: rows, {"features": KnownFrauds(per="card", window="1d")}, "--label-delay"),
        (lambda rows: rows, {"features": Number(column="channel")}, "needs a number"),
    ],
)
def test_bad_input_is_named_and_leaves_earlier_output(
    labelled, roles, tmp_path, change, options, message
):
    (tmp_path / "report.html").write_text("earlier")
    with pytest.raises(InputError, match=message):
        frauddesk.backtest(change(labelled), label="fraud", out=tmp_path, **roles | options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_capacity_can_differ_by_weekday_in_the_backtest_and_live(payments, roles):
    week = {"review_capacity": 2, "weekday_capacity": {"sat": 1, "sun": 0}}
    run = frauddesk.backtest(payments, test_from="2025-04-01", **week, **roles)
    reviews = run.scores.filter(decision="review").group_by(day=pl.col("time").dt.date()).len()
    most = reviews.group_by(pl.col("day").dt.weekday()).agg(pl.col("len").max())
    assert dict(most.rows()) == {1: 2, 2: 2, 3: 2, 4: 2, 5: 2, 6: 1}
    assert "with room for 2 (Sat 1, Sun 0)" in repr(run)

    is_new = pl.col("time") >= datetime(2025, 4, 1)
    decider = frauddesk.live(run.bundle, history=payments.filter(~is_new))
    new = payments.filter(is_new).sort("time", "transaction_id").head(600).cast(pl.String)
    tested = dict(run.scores["id", "decision"].rows())
    for row in new.to_dicts():
        assert decider.decide(row).decision == tested[row["transaction_id"]]
