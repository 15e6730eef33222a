from datetime import datetime, timedelta

import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import frauddesk
from frauddesk.data.simulator import START, simulate

TEST_FROM = datetime(2025, 4, 10)


def auc(scores, labelled):
    return roc_auc_score(labelled["fraud"].gather(scores["row"]), scores["score"])


@pytest.fixture(scope="module")
def unlabelled(payments, roles):
    return frauddesk.backtest(payments, test_from=TEST_FROM, review_capacity=3, **roles)


def test_without_labels_unusual_rows_are_reviewed_and_nothing_is_claimed(unlabelled, labelled):
    scores, test = unlabelled.scores, unlabelled.summary["test"]
    assert auc(scores, labelled) > 0.7
    assert set(scores["decision"]) == {"approve", "review"}
    assert scores["probability"].is_null().all()
    assert test["cost"]["policy"] is None
    assert 1.5 < test["workload"]["reviews_per_day"] <= test["workload"]["most_reviews"] == 3
    assert unlabelled.alerts["reasons"].str.starts_with("unusual: ").all()


def test_an_unlabelled_bundle_scores_as_it_was_tested(unlabelled, payments, tmp_path):
    unlabelled.save(tmp_path)
    new = payments.filter(pl.col("time") >= TEST_FROM)
    scores = frauddesk.score(tmp_path / "model", new, history=payments).scores
    assert scores.drop("row").equals(unlabelled.scores.drop("row", "counted"))


@pytest.mark.parametrize("known", [1, 9])
def test_a_few_labels_get_the_cautious_model_and_a_warning(labelled, roles, known):
    earlier = labelled.filter(pl.col("time") < TEST_FROM, fraud=1)["transaction_id"]
    kept = pl.col("transaction_id").is_in(earlier.sample(known, seed=0).implode())
    result = frauddesk.backtest(
        labelled.with_columns(fraud=kept), label="fraud", test_from=TEST_FROM, **roles
    )
    assert result.bundle.record.regime == "few labels"
    assert "too few for the usual model" in " ".join(result.summary["assumptions"])
    assert auc(result.scores, labelled) > 0.7
    assert (result.scores["decision"] == "decline").mean() < 0.01


def test_the_anomaly_share_finds_fraud_of_a_new_kind_within_capacity(roles):
    found = [scams_found_as_unusual(roles, seed) for seed in range(8)]
    assert sum(found) / len(found) >= 3


def scams_found_as_unusual(roles, seed):
    simulation = simulate(cards=400, days=120, new_fraud_from_day=80, seed=seed)
    result = frauddesk.backtest(
        simulation.transactions,
        labels=simulation.chargebacks,
        label_time="reported_at",
        label_delay="10d",
        test_from=START + timedelta(days=80),
        review_capacity=4,
        anomaly_share=0.5,
        model="trees",  # the default model would itself draw on the anomaly score here
        parameters={"rounds": 60},
        **roles,
    )
    scams = simulation.truth.filter(kind="gift_card_scam")["transaction_id"].implode()
    explored = result.alerts.filter(pl.col("reasons").str.starts_with("unusual"))
    assert set(explored["decision"]) == {"review"}
    assert result.summary["test"]["workload"]["most_reviews"] <= 4
    return explored["id"].is_in(scams).sum()
