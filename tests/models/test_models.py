import ctypes

import lightgbm
import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from frauddesk.models.calibration import Calibrator, fit_calibrator
from frauddesk.models.inputs import Examples, Inputs, Layout
from frauddesk.models.linear import fit_linear
from frauddesk.models.scorer import Ensemble
from frauddesk.models.trees import TreeShape, fit_trees

LEARNERS = {
    "linear": lambda examples: fit_linear(examples, ridge=10),
    "balanced": lambda examples: fit_linear(examples, ridge=10, balanced=True),
    "trees": lambda examples: fit_trees(examples, TreeShape(8, 80), seed=0),
}


def traffic(seed):
    """Fraud depends on a skewed amount, a category and a gap; two columns say nothing."""
    random, rows = np.random.default_rng(seed), 6000
    size, kind = random.normal(size=rows), random.integers(0, 4, rows)
    gap = np.where(random.random(rows) < 0.1, np.nan, 1)
    fraud = random.random(rows) < expit(-5 + 1.5 * size + 2 * (kind == 2) + 2 * np.isnan(gap))
    x = np.column_stack([np.exp(size), kind, gap, np.zeros(rows), np.full(rows, np.nan)])
    layout = Layout(names=("amount", "kind", "gap", "same", "empty"), levels=(0, 3, 0, 0, 0))
    return Examples(Inputs(x.astype(np.float32), layout), fraud.astype(float), np.ones(rows))


@pytest.fixture(scope="module", params=LEARNERS)
def model(request):
    return Ensemble(members=((1, LEARNERS[request.param](traffic(0))),))


def test_it_ranks_new_rows_and_expects_the_real_fraud_rate(model):
    new = traffic(1)
    margin = model.margin(new.inputs)
    assert roc_auc_score(new.fraud, margin) > 0.85
    assert expit(margin).mean() == pytest.approx(new.fraud.mean(), rel=0.2)


def test_a_row_scores_the_same_alone_and_after_a_round_trip(model):
    inputs = traffic(1).inputs
    loaded = Ensemble.model_validate_json(model.model_dump_json())
    alone = [loaded.margin(inputs.rows(slice(row, row + 1)))[0] for row in range(30)]
    assert alone == model.margin(inputs)[:30].tolist()


def test_contributions_add_up_to_the_score_less_one_base_value(model):
    inputs = traffic(1).inputs.rows(slice(300))
    shares = model.contributions(inputs)
    assert np.ptp(model.margin(inputs) - shares.sum(axis=1)) < 1e-9
    assert np.abs(shares[:, 3:]).max() < 1e-3 < np.abs(shares[:, :3]).mean(axis=0).min()


def test_growing_trees_leaves_lightgbm_on_one_thread():
    """The count is the whole process's, and a change can crash a booster in another thread."""
    fit_trees(traffic(0), TreeShape(8, 1), seed=0)
    assert ctypes.c_int.in_dll(lightgbm.basic._LIB, "LGBM_DEFAULT_NUM_THREADS").value == 1


def test_calibration_recovers_a_known_distortion():
    random = np.random.default_rng(0)
    log_odds = random.normal(-4, 2, 200_000)
    fraud = (random.random(len(log_odds)) < expit(log_odds)).astype(float)
    calibrator = fit_calibrator(2 * log_odds + 3, fraud, np.ones(len(fraud)))
    assert (calibrator.slope, calibrator.shift) == pytest.approx((0.5, -1.5), abs=0.05)


def test_calibration_keeps_the_ranking_even_when_the_evidence_is_against_it():
    score = np.linspace(-6, 0, 2000)
    calibrator = fit_calibrator(score, (score < -5).astype(float), np.ones(2000))
    assert (np.diff(calibrator.probability(score)) > 0).all()


def test_honest_outliers_at_the_top_lower_the_ceiling():
    random = np.random.default_rng(0)
    score = random.normal(-4, 4, 50_000)
    fraud = (random.random(len(score)) < 0.3 * expit(score)).astype(float)
    top = fit_calibrator(score, fraud, np.ones(len(score))).probability(np.array([15.0]))
    assert top == pytest.approx(0.3, abs=0.03)


def test_extreme_scores_do_not_tie():
    assert (np.diff(Calibrator().probability(np.linspace(-200, 200, 999))) > 0).all()
