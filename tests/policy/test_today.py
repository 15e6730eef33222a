from dataclasses import replace

import numpy as np
import pytest
from backtest_kit import make_trial

from frauddesk.data.outcomes import UNKNOWN
from frauddesk.metrics.baselines import against_today, today_sentences
from frauddesk.metrics.evaluation import CurrentPolicy, Evaluation
from frauddesk.policy.actions import APPROVE, DECLINE
from frauddesk.training.prepare import blocked_rows, without_outcomes


@pytest.fixture(scope="module")
def trial():
    return make_trial()


@pytest.fixture(scope="module")
def fraud(trial):
    outcomes = trial.dataset.outcomes
    return np.isin(np.arange(len(outcomes.time)), outcomes.log.position)


def test_declines_that_frauds_followed_were_not_blocked(trial, fraud):
    declined = fraud | (np.arange(len(fraud)) % 10 == 0)
    assert not blocked_rows(declined, trial.dataset).any()


def test_declines_without_any_fraud_were_blocked_and_become_unknown(trial, fraud):
    declined = ~fraud & (np.arange(len(fraud)) % 10 == 0)
    assert (blocked_rows(declined, trial.dataset) == declined).all()
    labels = without_outcomes(trial.dataset, declined).outcomes.known_at_end()
    assert (labels[declined] == UNKNOWN).all()
    assert (labels[~declined] == trial.dataset.outcomes.known_at_end()[~declined]).all()


def test_blocking_is_taken_to_start_where_the_frauds_stop(trial, fraud):
    row = np.arange(len(fraud))
    declined = np.where(fraud, row < 1500, row % 10 == 0)
    last = np.flatnonzero(declined & fraud)[-1]
    assert (blocked_rows(declined, trial.dataset) == (declined & (row > last))).all()


def test_outcomes_in_the_test_period_do_not_decide_what_was_blocked(trial, fraud):
    declined = fraud & (np.arange(len(fraud)) >= trial.test.start)
    assert (blocked_rows(declined, trial.dataset) == declined).all()


def compared(trial, decision):
    today = CurrentPolicy("a rule", decision, decision, np.zeros(len(decision), bool))
    return against_today(Evaluation.of(trial), trial.decision, today)


def test_each_verdict_is_said_plainly(trial, fraud):
    idle = np.full(len(trial.decision), APPROVE, np.int8)
    perfect = np.where(fraud[trial.test], DECLINE, idle)
    for decision, verdict in ((idle, "better"), (perfect, "worse"), (trial.decision, "can't tell")):
        figures = compared(trial, decision)
        assert figures["verdict"] == verdict
        assert verdict in today_sentences(figures)[0]


def test_with_no_fraud_doing_nothing_does_not_win():
    trial = make_trial(fraud_rate=0)
    idle = np.full(len(trial.decision), APPROVE, np.int8)
    assert compared(replace(trial, decision=idle + DECLINE), idle)["verdict"] == "can't tell"
