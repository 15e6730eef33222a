import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from frauddesk.metrics.bootstrap import Bootstrap, Clusters, undefined
from frauddesk.metrics.ranking import Ranking, daily_top


def bootstrap_of(fraud):
    return Bootstrap.of(Clusters.of("pairs", np.arange(len(fraud)) // 2, fraud), fraud, 0)


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=2, max_size=60))
def test_figures_and_their_draws_match_scikit_learn_with_ties(rows):
    score, fraud = np.array([row[0] for row in rows], float), np.array([row[1] for row in rows])
    assume(0 < fraud.sum() < len(fraud))
    bootstrap = bootstrap_of(fraud)
    ranking = Ranking.of(score, bootstrap)
    weights = bootstrap.weights[bootstrap.group, 7].astype(float)
    assert ranking.precisions.mean() == pytest.approx(average_precision_score(fraud, score))
    for figure, draws, reference in [
        (ranking.average_precision, ranking.precision_draws, average_precision_score),
        (ranking.roc_auc, ranking.auc_draws, roc_auc_score),
    ]:
        assert figure["value"] == pytest.approx(reference(fraud, score), abs=1e-12)
        assert draws[7] == pytest.approx(reference(fraud, score, sample_weight=weights), abs=1e-9)


@pytest.mark.parametrize("label", [False, True])
def test_one_class_has_no_ranking(label):
    fraud = np.full(20, label)
    ranking = Ranking.of(np.arange(20.0), bootstrap_of(fraud))
    assert ranking.average_precision == ranking.roc_auc == undefined()
    assert ranking.precision_over(ranking) == undefined()


def test_a_paired_difference_is_sharper_than_either_figure():
    random = np.random.default_rng(0)
    fraud = random.random(20_000) < 0.05
    score, bootstrap = random.normal(2 * fraud), bootstrap_of(fraud)
    better = Ranking.of(score + 0.1 * fraud, bootstrap)
    worse = Ranking.of(score, bootstrap)
    assert better.average_precision["low"] < worse.average_precision["high"]
    assert better.precision_over(worse)["low"] > 0


def test_rows_tied_for_the_last_place_share_it():
    score = np.array([9.0, 5, 5, 5, 1, 3])
    held = daily_top(score, np.array([0, 0, 0, 0, 0, 1]), places=2)
    assert held == pytest.approx([1, 1 / 3, 1 / 3, 1 / 3, 0, 1])
