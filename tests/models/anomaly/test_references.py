"""Our scoring loops against scikit-learn's and against slow, obvious arithmetic."""

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.ensemble import IsolationForest as SklearnForest
from sklearn.svm import OneClassSVM

from frauddesk.models.anomaly.detector import Centroids, EncodedRows
from frauddesk.models.anomaly.methods import NU, Density, IsolationForest, Svm


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    values = random.standard_t(5, (1_500, 4)).astype(np.float32)
    values[:400, 0] += 5
    return EncodedRows(values, Centroids.fit(values, random))


def test_density_is_the_mean_distance_to_neighbours_moved_to_their_centres(rows):
    density = Density.fit(rows, np.random.default_rng(0))
    moved = rows.clusters.centres.array.T.repeat(rows.clusters.members.array.astype(int), axis=0)
    squared = ((rows.values[:200, None] - moved) ** 2).sum(axis=2)
    expected = np.sort(squared, axis=1)[:, : density.neighbours].mean(axis=1)
    assert np.expm1(density.measure(rows)[:200]) == pytest.approx(expected, rel=1e-4)


def test_the_forest_agrees_with_scikit_learns(rows):
    ours = IsolationForest.fit(rows, np.random.default_rng(0)).measure(rows)
    theirs = SklearnForest(random_state=0).fit(rows.values).score_samples(rows.values)
    assert spearmanr(ours, -theirs).statistic > 0.95


def test_the_svm_on_centres_approximates_the_svm_on_all_rows(rows):
    svm = Svm.fit(rows, np.random.default_rng(0))
    exact = OneClassSVM(gamma=svm.gamma, nu=NU).fit(rows.values).score_samples(rows.values)
    assert spearmanr(svm.measure(rows), -exact).statistic > 0.95
