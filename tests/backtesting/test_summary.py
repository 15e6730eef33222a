import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from backtest_kit import KINDS_OF_TRIAL, make_trial
from sklearn.metrics import average_precision_score, f1_score

from frauddesk.backtesting.summary import summarise
from frauddesk.config.durations import DAY
from frauddesk.metrics.bootstrap import undefined
from frauddesk.policy.actions import APPROVE, DECLINE, REVIEW


@pytest.fixture(scope="module")
def decided():
    return make_trial(detectors=True, anomaly_share=0.02)


@pytest.fixture(scope="module")
def summary(decided):
    return summarise(decided)


def matured(decided):
    """The labels and amounts of the test rows that are older than the label delay."""
    transactions = decided.dataset.transactions
    fraud = np.isin(transactions.row, decided.dataset.outcomes.log.position)[decided.test]
    old = transactions.time[decided.test] <= transactions.time[-1] - 7 * DAY
    return fraud[old], transactions.amount[decided.test][old]


def cost_by_hand(decided, decisions):
    total = 0
    for fraud, amount, decision in zip(*matured(decided), decisions, strict=False):
        loss = amount + 15 if fraud else 0
        insult = 0 if fraud else 20 + 0.1 * amount
        total += {APPROVE: loss, REVIEW: 5 + 0.1 * loss, DECLINE: insult}[decision]
    return total


@pytest.mark.parametrize("kind", KINDS_OF_TRIAL)
def test_the_summary_is_strict_json_and_repeatable(kind):
    summary = summarise(make_trial(**KINDS_OF_TRIAL[kind]))
    assert json.loads(json.dumps(summary, allow_nan=False)) == summary
    assert summarise(make_trial(**KINDS_OF_TRIAL[kind])) == summary


def test_figures_count_matured_rows_only(decided, summary):
    fraud, amount = matured(decided)
    test, decision = summary["test"], decided.decision[: len(fraud)]
    alert = decision != APPROVE
    stopped = amount * fraud * ((decision == DECLINE) + 0.9 * (decision == REVIEW))
    assert (test["rows"], test["frauds"]) == (len(fraud), fraud.sum())
    assert test["all_rows"] > test["rows"]
    expected = {
        "average_precision": average_precision_score(fraud, decided.score[: len(fraud)]),
        "precision": fraud[alert].mean(),
        "recall": alert[fraud].mean(),
        "f1": f1_score(fraud, alert),
        "alerts_per_fraud": 1 / fraud[alert].mean(),
        "money_stopped": stopped.sum() / amount[fraud].sum(),
        "good_declined": (~fraud & (decision == DECLINE)).sum(),
    }
    for name, value in expected.items():
        assert test[name]["value"] == pytest.approx(value), name
        assert test[name]["low"] < value < test[name]["high"], name


def test_costs_match_a_sum_by_hand(decided, summary):
    def declining(threshold):
        return cost_by_hand(decided, np.where(decided.probability >= threshold, DECLINE, APPROVE))

    policy = cost_by_hand(decided, decided.decision)
    assert summary["test"]["cost"] == pytest.approx(
        {
            "policy": policy,
            "approve_all": declining(2),
            "threshold_half": declining(0.5),
            "threshold_best": declining(decided.threshold),
        }
    )
    assert summary["test"]["saving"]["value"] == pytest.approx(declining(2) - policy)
    for row in summary["test"]["policies"]:
        parts = row["fraud_losses"] + row["review_costs"] + row["decline_costs"]
        assert parts == pytest.approx(row["cost"])
    for row in summary["thresholds"]:
        assert row["cost"] == pytest.approx(declining(row["cutoff"]))


def test_the_threshold_table_holds_the_confusion_counts(decided, summary):
    fraud, _ = matured(decided)
    for row in summary["thresholds"]:
        flagged = decided.probability[: len(fraud)] >= row["cutoff"]
        counts = [row[name] for name in ("passed", "false_alarms", "missed", "caught")]
        assert counts == np.bincount(2 * fraud + flagged, minlength=4).tolist()


def test_amount_bands_and_periods_add_up(decided, summary):
    fraud, amount = matured(decided)
    bands, top = summary["amounts"]["bands"], summary["amounts"]["top_tenth"]
    assert sum(band["rows"] for band in bands) == len(fraud)
    assert sum(band["frauds"] for band in bands) == fraud.sum()
    largest = np.flatnonzero(fraud)[np.argsort(-amount[fraud])][: top["frauds"]]
    assert top["frauds"] == np.ceil(fraud.sum() / 10)
    assert top["caught"] == (decided.decision[largest] != APPROVE).sum()
    periods = {period["name"]: period["rows"] for period in summary["timeline"]["periods"]}
    assert (periods["test"], periods["unmatured"]) == (len(fraud), len(decided.score) - len(fraud))
    assert sum(summary["timeline"]["traffic"]["rows"]) == summary["data"]["rows"]


def test_the_costliest_miss_comes_first(decided, summary):
    fraud, amount = matured(decided)
    missed = fraud & (decided.decision[: len(fraud)] == APPROVE)
    assert summary["misses"][0]["amount"] == amount[missed].max()


def test_the_anomaly_share_is_set_against_the_same_policy_without_it(decided, summary):
    fraud, _ = matured(decided)
    saved = (
        cost_by_hand(decided, decided.decision_without_exploring)
        - summary["test"]["cost"]["policy"]
    )
    assert summary["anomaly_share"]["frauds_found"] == decided.explored[: len(fraud)][fraud].sum()
    assert summary["anomaly_share"]["saving"]["value"] == pytest.approx(saved)


def test_a_period_without_fraud_has_undefined_figures():
    summary = summarise(make_trial(fraud_rate=0))
    for name in ("average_precision", "roc_auc", "recall", "f1", "alerts_per_fraud"):
        assert summary["test"][name] == undefined()
    assert "no known fraud" in summary["headline"][0]


def test_nothing_is_counted_where_nothing_has_matured():
    test = summarise(make_trial(delay=60 * DAY))["test"]
    assert (test["rows"], test["cost"]["policy"], test["precision"]) == (0, None, undefined())
    assert test["workload"]["reviews"] > 0


@pytest.mark.parametrize("labelled", [True, False])
def test_anomaly_scores_claim_no_saving_and_lead_with_alerts(labelled):
    summary = summarise(make_trial(anomaly=True, labelled=labelled))
    assert "probab" not in json.dumps(summary).lower()
    assert set(summary["test"]["cost"].values()) == {None}
    assert summary["test"]["saving"] == undefined()
    assert (summary["test"]["average_precision"] != undefined()) == labelled
    assert "alerts a day" in summary["headline"][0]
    assert "per fraud found" in summary["headline"][0 if labelled else 1]


def test_few_labels_lead_with_alerts_and_still_give_the_saving(decided):
    few = replace(decided, fit=decided.fit.model_copy(update={"regime": "few labels"}))
    first, *rest = summarise(few)["headline"]
    assert "alerts per fraud found" in first
    assert any("would have saved" in sentence for sentence in rest)


def test_a_loss_is_called_a_loss():
    headline = summarise(make_trial(review_cost=500))["headline"]
    assert headline[0].startswith("The model would have lost")
    assert "average a loss of" in headline[-1]


def test_a_saving_that_could_be_a_loss_is_not_trusted():
    assert "does not show" in summarise(make_trial(review_cost=75))["headline"][-1]


def test_label_timing_is_the_first_assumption(decided):
    timeline = replace(decided.dataset.timeline, delay_estimated=True)
    estimated = replace(decided, dataset=replace(decided.dataset, timeline=timeline))
    assert "delay that you gave" in summarise(decided)["assumptions"][0]
    assert "estimated" in summarise(estimated)["assumptions"][0]
    assert "No label timing" in summarise(make_trial(delay=None))["assumptions"][0]


def test_a_mean_probability_outside_the_interval_is_explained(decided, summary):
    assert summary["reliability"]["within_interval"]
    low = replace(decided, probability=decided.probability / 3)
    moved = replace(low, fit=decided.fit.model_copy(update={"calibration_fraud_rate": 0.01}))
    assert "look safer" in summarise(low)["reliability"]["explanation"]
    assert "rose from 1%" in summarise(moved)["reliability"]["explanation"]


def test_card_numbers_are_masked_and_other_ids_are_kept():
    card = "4111111111111111"
    decided = make_trial(text=card)
    assert summarise(decided)["alerts"][0]["id"].startswith(card)
    schema = decided.dataset.schema.model_copy(update={"id_holds_cards": True})
    summary = summarise(replace(decided, dataset=replace(decided.dataset, schema=schema)))
    assert card not in json.dumps(summary)
    assert summary["data"]["name"] == "************1111.csv"


def test_the_docs_name_every_key(summary):
    docs = (Path(__file__).parents[2] / "docs/reference/summary.md").read_text(encoding="utf-8")
    assert [key for key in [*summary, *summary["test"]] if f"`{key}`" not in docs] == []


def test_a_short_test_period_warns_of_part_days(summary):
    short = summarise(make_trial(days=1, delay=None))
    assert "lasts only 12 hours" in " ".join(short["assumptions"])
    assert "lasts only" not in " ".join(summary["assumptions"])
