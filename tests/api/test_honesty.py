"""Nothing that was unknown at the time, and no accident of the file, may change a decision."""

from datetime import datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import frauddesk

TEST_FROM, LATER = datetime(2025, 4, 10), datetime(2025, 4, 22)
DECIDED = ["id", "score", "probability", "decision"]


def assert_same_decisions(one, other):
    assert len(one) > 500
    assert one["decision"].n_unique() == 3
    assert_frame_equal(one[DECIDED].sort("id"), other[DECIDED].sort("id"), check_exact=True)


def before(scores, moment):
    return scores.filter(pl.col("time").dt.replace_time_zone(None) < moment)


def test_shuffling_the_files_changes_nothing(result, payments, chargebacks, settings):
    payments, chargebacks = (
        f.sample(fraction=1, shuffle=True, seed=1) for f in (payments, chargebacks)
    )
    again = frauddesk.backtest(payments.to_pandas(), labels=chargebacks.to_pandas(), **settings)
    assert_same_decisions(again.scores, result.scores)
    assert again.summary["test"] == result.summary["test"]
    assert payments["transaction_id"].gather(again.scores["row"]).equals(again.scores["id"])


def test_shuffling_changes_nothing_where_identical_rows_have_no_id(labelled):
    rows = labelled.select("time", "amount", "channel", "fraud")
    rows = pl.concat([rows, rows.filter(fraud=1).with_columns(fraud=pl.col("fraud") * 0)])
    runs = [
        frauddesk.backtest(
            rows.sample(fraction=1, shuffle=True, seed=seed),
            time="time",
            amount="amount",
            label="fraud",
        ).scores.drop("row", "label")
        for seed in (1, 2)
    ]
    assert_frame_equal(*runs, check_row_order=False, check_exact=True)


def test_removing_later_rows_changes_nothing(result, payments, chargebacks, settings):
    earlier = payments.filter(pl.col("time") < LATER)
    reported = chargebacks.filter(pl.col("reported_at") < LATER)
    again = frauddesk.backtest(earlier, labels=reported, **settings)
    assert_same_decisions(again.scores, before(result.scores, LATER))
    assert again.bundle.model_dump_json() == result.bundle.model_dump_json()


def test_flipping_outcomes_not_yet_known_changes_nothing(result, payments, chargebacks, settings):
    known = chargebacks.filter(pl.col("reported_at") < LATER)
    good = payments.join(chargebacks, on="transaction_id", how="anti").gather_every(5)
    invented = good.select("transaction_id", reported_at=pl.max_horizontal("time", LATER))
    again = frauddesk.backtest(payments, labels=pl.concat([known, invented]), **settings)
    assert again.summary["test"]["frauds"] > 3 * result.summary["test"]["frauds"]
    assert_same_decisions(before(again.scores, LATER), before(result.scores, LATER))
    assert again.bundle.model_dump_json() == result.bundle.model_dump_json()


def test_the_saved_bundle_gives_the_backtests_decisions(result, payments, chargebacks):
    is_new = pl.col("time") >= TEST_FROM
    new, history = payments.filter(is_new), payments.filter(~is_new)
    scored = frauddesk.score(result.out / "model", new, history=history, labels=chargebacks).scores
    assert result.bundle.reads_outcomes
    assert_same_decisions(scored, result.scores)
    tested = result.scores.drop("row", "counted")
    assert_frame_equal(scored.drop("row"), tested, check_row_order=False)


def test_no_day_exceeds_the_review_capacity(result):
    reviews = result.scores.filter(decision="review").group_by(pl.col("time").dt.date()).len()
    assert reviews["len"].max() == 2


def test_figures_count_matured_rows_only(result, payments):
    young = pl.col("time") > pl.lit(payments["time"].max()) - pl.duration(days=10)
    scores = result.scores.with_columns(pl.col("time").dt.replace_time_zone(None))
    assert set(scores.filter(young)["label"]) <= {None, 1}
    assert result.summary["test"]["rows"] == pytest.approx(len(scores.filter(~young)), abs=70)


def test_without_label_timing_no_feature_reads_outcomes(labelled, roles):
    result = frauddesk.backtest(labelled, label="fraud", model="linear", **roles)
    tried = result.bundle.record.features + result.bundle.record.dropped_features
    assert [name for name in tried if "fraud" in name] == []
    assert "timing" in result.summary["assumptions"][0]
