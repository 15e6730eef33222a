import numpy as np
import pytest
from backtest_kit import make_trial
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from frauddesk.backtesting.coefficients import coefficient_figures, standardised
from frauddesk.features import Category
from frauddesk.metrics.evaluation import Evaluation
from frauddesk.models.inputs import Examples, Inputs, Layout
from frauddesk.models.linear import Linear, LinearTerm, fit_linear


def test_they_equal_those_of_a_regression_on_standardised_columns():
    random = np.random.default_rng(0)
    amount, flag, shop = random.lognormal(3, 1, 4000), *(random.random((2, 4000)) < [[0.1], [0.3]])
    fraud = random.random(4000) < expit(np.log(amount) - 2 * flag + shop - 4)
    layout = Layout(names=("amount", "flag", "shop"), levels=(0, 0, 2))
    inputs = Inputs(np.column_stack([amount, flag, shop]).astype(np.float32), layout)
    model = fit_linear(Examples(inputs, 1.0 * fraud, np.ones(4000)), ridge=0.01)
    found = standardised(model, inputs, {"shop": Category(column="shop", known=("till", "web"))})

    term = model.terms["amount"]
    x = np.column_stack([np.arcsinh((amount - term.centre) / term.scale), flag, shop])
    reference = LogisticRegression(C=1e4, tol=1e-8).fit(x / x.std(axis=0), fraud).coef_[0]
    values = {c.feature: c.value for c in found}
    assert [values[name] for name in layout.names] == pytest.approx(reference, abs=0.002)
    assert [c.step for c in found if c.feature == "shop"] == ["is web"]


def test_a_step_is_given_in_the_features_own_units():
    values = 100 + 10 * np.sinh([-2, 0, 0, 0, 0, 0, 0, 2, np.nan, np.nan])
    inputs = Inputs(values[:, None].astype(np.float32), Layout(names=("x",), levels=(0,)))
    model = Linear(intercept=0, terms={"x": LinearTerm(centre=100, scale=10, slope=-3, missing=2)})
    number, missing = standardised(model, inputs, {})
    assert (number.step, number.value) == ("from 100 to 112", pytest.approx(-3))
    assert (missing.value, missing.whole) == pytest.approx((2 * 0.4, 2))


def test_a_quarter_is_the_most_that_the_probability_moves():
    for term in coefficient_figures(Evaluation.of(make_trial()))["terms"]:
        start = np.linspace(-8, 8, 1001)
        largest = np.abs(expit(start + term["coefficient"]) - expit(start)).max()
        assert (
            abs(term["change_at_fraud_rate"]) < largest < abs(term["most_change"]) < 1.02 * largest
        )
