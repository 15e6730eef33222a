"""More of a bad sign never lowers the risk, even where the examples say that it does."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from frauddesk.models.inputs import Examples, Inputs, Layout
from frauddesk.models.learner import LIBRARY_NAMES, Learner, standard_parameters
from frauddesk.models.linear import _logistic, fit_linear
from frauddesk.models.trees import TreeShape, fit_trees

DIRECTIONS = (("tries", 1), ("refusals", 1), ("gap", -1))
STEPS = np.linspace(-3, 3, 13)


def learn(name, examples):
    if name == "linear":
        return fit_linear(examples, ridge=10)
    if name in ("selected", "randomised"):
        return fit_trees(examples, TreeShape(8, 30, randomised=name == "randomised"), seed=0)
    if name in ("xgboost", "catboost"):
        pytest.importorskip(name)
    parameters = standard_parameters(name, 100, 4) | {"rounds": 30, "feature_share": 0.8}
    return Learner.of(name, parameters).fit(examples, seed=0)


def examples(directions):
    """Fraud falls with `refusals`, and rises at both ends of `tries` and `gap`."""
    random, rows = np.random.default_rng(0), 3000
    shop, (tries, refusals, gap) = random.integers(0, 4, rows), random.normal(size=(3, rows))
    margin = -4 + 2 * (shop == 2) + tries**2 / 2 + tries - refusals + gap**2 / 2 - gap
    x = np.column_stack([shop, tries, refusals, gap]).astype(np.float32)
    x[random.random(x.shape) < 0.03] = np.nan
    names = ("shop", "tries", "refusals", "gap")
    layout = Layout(names=names, levels=(4, 0, 0, 0), directions=directions)
    return Examples(Inputs(x, layout), 1.0 * (random.random(rows) < expit(margin)), np.ones(rows))


def rises(model, inputs, name):
    """How much each step up in one feature adds to each row's margin."""
    x = np.repeat(inputs.x[:200], len(STEPS), axis=0)
    x[:, inputs.layout.names.index(name)] = np.tile(STEPS, 200)
    return np.diff(model.margin(Inputs(x, inputs.layout)).reshape(200, -1))


@pytest.mark.parametrize("learner", ["linear", "selected", "randomised", *LIBRARY_NAMES])
def test_every_learner_keeps_to_the_directions_and_still_learns(learner):
    free, held = examples(()), examples(DIRECTIONS)
    assert rises(learn(learner, free), free.inputs, "refusals").min() < -0.05
    model = learn(learner, held)
    for name, direction in DIRECTIONS:
        assert (direction * rises(model, held.inputs, name)).min() >= -1e-6, name
    assert rises(model, held.inputs, "tries").sum(axis=1).mean() > 1


def test_the_bounded_regression_is_the_plain_one_without_the_slopes_at_their_bounds():
    random = np.random.default_rng(0)
    x, weight = random.normal(size=(2000, 4)), random.uniform(1, 9, 2000)
    fraud = 1.0 * (random.random(2000) < expit(x @ [1, -1, -2, -1] - 3))
    intercept, slopes = _logistic(x, fraud, weight, 30, np.array([1, 1, -1, 0]))
    plain = LogisticRegression(C=1 / 30, solver="newton-cholesky", tol=1e-9)
    plain.fit(x[:, [0, 2, 3]], fraud, sample_weight=weight)
    assert slopes == pytest.approx(np.insert(plain.coef_[0], 1, 0), abs=1e-3)
    assert intercept == pytest.approx(plain.intercept_[0], abs=1e-3)
