import numpy as np
from backtest_kit import make_trial, payment, small_trial

from frauddesk.metrics.errors import errors_by_cause
from frauddesk.metrics.evaluation import Evaluation
from frauddesk.metrics.groups import entity_pasts
from frauddesk.policy.actions import DECLINE, REVIEW


def causes(decided):
    errors = errors_by_cause(Evaluation.of(decided), entity_pasts(decided))
    return {
        row["cause"]: (row["missed"], row["false_alerts"], row["cost"]) for row in errors["causes"]
    }


def test_each_error_counts_once_under_its_first_cause():
    rows = [
        payment(0, "stolen", DECLINE),  # caught, and reported on day 5
        payment(1, "stolen"),  # missed before that report
        payment(2, "reversed", REVIEW),
        payment(3, "twice"),
        payment(3, "twice"),
        payment(4, "twins"),  # identical, and only one of them is reported
        payment(4, "twins"),
        payment(6, "stolen"),  # missed although the report was in
        payment(7, "crowded"),
        payment(8, "blank", DECLINE),
    ]
    reports = [
        (0, True, 5),
        (2, True, 3),
        (2, False, 9),
        *((r, True, 9) for r in (1, 3, 4, 5, 7, 8)),
    ]
    row = np.arange(len(rows))
    decided = small_trial(rows, reports, crowded_out=row == 8, unavailable=np.isin(row, (1, 9)))
    assert causes(decided) == {
        "conflicting_labels": (1, 1, 105),
        "duplicate": (1, 0, 100),
        "queue_full": (1, 0, 100),
        "late_label": (1, 0, 100),
        "unavailable_feature": (0, 1, 28.5),
        "bad_decision": (2, 0, 200),
    }


def test_an_unreported_fraud_explains_nothing_where_good_rows_have_one_too():
    rows = [payment(day / 10, "busy shop") for day in range(10)]
    found = causes(small_trial(rows, [(0, True, 5), (5, True, 5)]))
    assert (found["late_label"][0], found["bad_decision"][0]) == (0, 2)


def test_a_cause_that_the_data_cannot_show_has_no_count():
    assert causes(make_trial(delay=None))["late_label"] == (None, None, None)
    unlabelled = make_trial(labelled=False)
    assert errors_by_cause(Evaluation.of(unlabelled), entity_pasts(unlabelled)) is None
