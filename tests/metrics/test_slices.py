from dataclasses import replace

import numpy as np
import pytest
from backtest_kit import make_trial, payment, small_trial
from sklearn.metrics import brier_score_loss, log_loss

from frauddesk.config import Settings
from frauddesk.errors import InputError
from frauddesk.metrics.bootstrap import undefined
from frauddesk.metrics.evaluation import Evaluation
from frauddesk.metrics.groups import chosen_columns, entity_pasts
from frauddesk.metrics.slices import slice_figures
from frauddesk.policy.actions import APPROVE, DECLINE, REVIEW


def sliced(decided):
    figures = slice_figures(Evaluation.of(decided), entity_pasts(decided))
    by_name = {t["title"]: {row["name"]: row for row in t["slices"]} for t in figures["by"]}
    return figures | by_name


def test_a_slice_matches_the_sums_by_hand():
    rows = [
        payment(0, "a", DECLINE, probability=0.8, shop="web"),
        payment(1, "a", APPROVE, probability=0.1, shop="web"),
        payment(2, "b", REVIEW, probability=0.3, shop="web"),
        payment(3, "b", APPROVE, probability=0.2, shop="till"),
        payment(4, "c", APPROVE, probability=0.2, shop=None),
    ]
    figures = sliced(small_trial(rows, [(0, True, 5), (1, True, 5)]))
    web, till = figures["shop"]["web"], figures["shop"]["till"]
    assert (web["rows"], web["frauds"], web["alerts"], web["missed_loss"]) == (3, 2, 2, 100)
    assert web["recall"]["value"] == web["precision"]["value"] == pytest.approx(0.5)
    assert web["saving"]["value"] == pytest.approx(100 - 5)
    for name, metric in (("brier", brier_score_loss), ("log_loss", log_loss)):
        figure = web["calibration"][name]
        assert figure["value"] == pytest.approx(metric([1, 1, 0], [0.8, 0.1, 0.3]))
        assert figure["low"] < figure["value"] < figure["high"]
    assert till["recall"] == till["precision"] == undefined()
    assert figures["Missing data"]["shop is missing"]["rows"] == 1
    assert list(figures["Period"]) == [f"2024-01-0{day}" for day in range(1, 6)]


def test_an_entity_is_new_until_an_earlier_moment_and_again_after_ninety_days():
    days = [(0, "a"), (1, "a"), (1, "b"), (1, "b"), (2, None), (91, "a"), (92, "b")]
    (card,) = entity_pasts(small_trial([payment(*row) for row in days], first=1))
    assert card.new.tolist() == [False, True, True, False, False, True]
    assert card.keyed.tolist() == [True, True, True, False, True, True]


def test_periods_and_amounts_add_up_to_the_whole():
    figures = sliced(make_trial())
    for title in ("Period", "Amount"):
        rows = figures[title].values()
        assert sum(row["rows"] for row in rows) == figures["all"]["rows"]
        saved = sum(row["saving"]["value"] for row in rows)
        assert saved == pytest.approx(figures["all"]["saving"]["value"])


def test_only_a_slice_in_which_the_model_fails_is_called_weak():
    decided = make_trial()
    assert not any(row["weakness"] for row in sliced(decided)["Period"].values())
    day = Evaluation.of(decided).day
    blind = replace(decided, decision=np.where(day < 7, APPROVE, decided.decision).astype(np.int8))
    first, *others = sliced(blind)["Period"].values()
    assert first["weakness"].startswith(f"it catches 0 of {first['frauds']} frauds")
    assert not any(row["weakness"] for row in others)


@pytest.mark.parametrize(("factor", "weak"), [(9, False), (1 / 9, True)])
def test_a_wrong_expectation_is_a_weakness_only_where_fraud_gets_through(factor, weak):
    decided = make_trial(rows=24_000, capacity=12)
    off = replace(decided, probability=np.minimum(decided.probability * factor, 1))
    figures = sliced(off)
    named = [row for row in figures["Period"].values() if row["weakness"]]
    assert bool(named) == weak
    assert all(row["recall"]["value"] < figures["all"]["recall"]["value"] for row in named)


def test_small_frauds_that_are_let_through_on_purpose_are_no_weakness():
    decided = make_trial(rows=24_000, capacity=12)
    small = Evaluation.of(decided).amount < 50
    thrifty = replace(decided, decision=np.where(small, APPROVE, decided.decision).astype(np.int8))
    bands = sliced(thrifty)["Amount"].values()
    assert any(row["frauds"] > 10 and not row["caught"] for row in bands)
    assert not any(row["weakness"] for row in bands)


def test_a_week_is_resampled_in_more_clusters_than_its_seven_days():
    decided = make_trial()
    schema = decided.dataset.schema.model_copy(update={"entities": ()})
    evaluation = Evaluation.of(replace(decided, dataset=replace(decided.dataset, schema=schema)))
    week = np.flatnonzero(evaluation.day[evaluation.counted] < 7)
    assert evaluation.clusters.unit == "days"
    assert np.count_nonzero(evaluation.bootstrap_of(week).rows) >= 30


def test_a_slice_without_fraud_allows_for_a_bunch_like_those_elsewhere():
    def highest_rate(stolen_rows):
        rows = [payment(n / 10, f"card {n // 5}", shop="ab"[n >= 200]) for n in range(400)]
        decided = small_trial(rows, [(row, True, 50) for row in stolen_rows])
        return sliced(decided)["shop"]["b"]["fraud_rate"]["high"]

    assert highest_rate(range(10)) > 3 * highest_rate(range(0, 200, 20))


def test_without_labels_slices_count_alerts_only():
    figures = sliced(make_trial(labelled=False))
    assert figures["all"]["alerts"] == sum(row["alerts"] for row in figures["Period"].values()) > 0
    assert (figures["all"]["frauds"], figures["all"]["calibration"]) == (None, None)


def test_a_chosen_number_is_cut_into_quartiles_and_a_wrong_name_is_refused():
    rows = [payment(day, risk_level=float(day)) for day in range(12)]
    decided = small_trial(rows, settings=Settings(slice_by="Risk Level"))
    bands = sliced(decided)["risk_level"]
    assert list(bands) == ["0 to under 3", "3 to under 6", "6 to under 9", "9 and over"]
    assert [row["rows"] for row in bands.values()] == [3] * 4
    with pytest.raises(InputError, match=r"--slice-by 'risk'.*card, risk_level"):
        chosen_columns(decided.dataset, Settings(slice_by="risk"))
