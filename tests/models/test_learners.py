import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sklearn.svm import LinearSVC

from frauddesk.models import balance
from frauddesk.models.inputs import Examples, Inputs, Layout
from frauddesk.models.learner import LIBRARY_NAMES, Learner, UserClassifier, standard_parameters
from frauddesk.models.scorer import Ensemble, Shifted

LAYOUT = Layout(names=("shop", "size", "count", "new"), levels=(4, 0, 0, 0))


def examples(seed, rows=3000):
    """Fraud likes shop 2, which is neither the first nor the last, and large sizes."""
    random = np.random.default_rng(seed)
    shop, size = random.integers(0, 4, rows), random.normal(size=rows)
    fraud = random.random(rows) < expit(-5 + 3 * (shop == 2) + 1.5 * size)
    x = np.column_stack([shop, size, random.poisson(3, rows), random.random(rows) < 0.3])
    x[random.random(x.shape) < 0.03] = np.nan
    return Examples(Inputs(x.astype(np.float32), LAYOUT), fraud.astype(float), np.ones(rows))


def fit(library, names=LAYOUT.names):
    if library in ("xgboost", "catboost"):
        pytest.importorskip(library)
    parameters = standard_parameters(library, 100, 4) | {"rounds": 50}
    return Learner.of(library, parameters).fit(examples(0).columns(names), seed=1)


@pytest.mark.parametrize("library", LIBRARY_NAMES)
def test_every_library_learns_survives_saving_and_explains_itself(library):
    new = examples(1)
    new.inputs.x[:5, 0] = 4  # a category that training never saw
    model = Ensemble(members=((1, Shifted(model=fit(library), shift=0.1)),))
    margin = model.margin(new.inputs)
    assert roc_auc_score(new.fraud, margin) > 0.85
    assert expit(margin).mean() == pytest.approx(new.fraud.mean(), rel=0.4)

    loaded = Ensemble.model_validate_json(model.model_dump_json())
    assert np.array_equal(loaded.margin(new.inputs), margin)
    shares = loaded.contributions(new.inputs.rows(slice(200)))
    assert np.ptp(margin[:200] - shares.sum(axis=1)) < 1e-4
    assert set(np.argsort(-np.abs(shares).mean(axis=0))[:2]) == {0, 1}
    one = new.inputs.rows(slice(7, 8))
    assert loaded.margin(one)[0] == margin[7]
    assert loaded.contributions(one)[0] == pytest.approx(shares[7], abs=1e-6)
    assert fit(library).text == model.members[0][1].model.text


@pytest.mark.parametrize("library", LIBRARY_NAMES)
@pytest.mark.parametrize("name", ["shop", "size"])
def test_categories_or_numbers_alone_will_do(library, name):
    new = examples(1)
    assert roc_auc_score(new.fraud, fit(library, [name]).margin(new.inputs)) > 0.7


def test_class_weights_even_the_classes_out():
    weighted = balance.with_class_weights(examples(0))
    assert weighted.weight @ weighted.fraud == pytest.approx(1500)
    assert weighted.weight.sum() == pytest.approx(3000)


def test_downsampling_keeps_every_fraud_and_five_others_for_each():
    fraud = examples(0).fraud
    kept = balance.downsample(fraud, seed=0)
    assert fraud[kept].sum() == fraud.sum()
    assert len(set(kept)) == 6 * fraud.sum()


def test_smote_interpolates_numbers_but_never_categories():
    pytest.importorskip("imblearn")
    real = examples(0)
    more = balance.with_synthetic_frauds(real, seed=0)
    made, frauds = more.inputs.x[3000:], real.inputs.x[real.fraud > 0]
    assert more.weight @ (1 - more.fraud) == pytest.approx(5 * more.weight @ more.fraud)

    def kinds(x):
        return {tuple(row) for row in np.nan_to_num(x[:, [0, 3]], nan=-1)}

    assert kinds(made) <= kinds(frauds)
    assert np.nanmin(frauds[:, 1]) <= np.nanmin(made[:, 1])
    assert not np.isin(made[:, 1], frauds[:, 1]).all()
    assert 0 < np.isnan(made[:, 1]).mean() < 0.1
    look = balance.plausibility(real, seed=0)
    assert look["fractional_counts"] > 0.3
    assert 0.1 < look["nearest_is_legitimate"] < 0.9
    assert balance.plausibility(real.columns(["shop", "size"]), 0)["fractional_counts"] == 0


def test_a_classifier_without_probabilities_gets_the_real_fraud_rate():
    model, new = UserClassifier.fit(LinearSVC(class_weight="balanced"), examples(0), 0), examples(1)
    margin = model.margin(new.inputs)
    assert roc_auc_score(new.fraud, margin) > 0.85
    assert expit(margin).mean() == pytest.approx(examples(0).fraud.mean(), rel=0.2)
