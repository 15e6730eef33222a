import numpy as np
import pytest
from scipy.special import ndtr
from sklearn.metrics import average_precision_score

from frauddesk.metrics.bootstrap import Bootstrap, Clusters, reciprocal, undefined
from frauddesk.metrics.ranking import Ranking

CUTOFF, SEPARATION, RUNS = 1.5, 2.0, 1000


def bootstrap_of(key, fraud, seed=0):
    return Bootstrap.of(Clusters.of("cards", key, fraud), fraud, seed)


def traffic(random, cards, stolen_share):
    """A stolen card has several frauds, whose scores rise and fall together."""
    card = np.repeat(np.arange(cards), 8)
    fraud = (random.random(cards) < stolen_share)[card] & (random.random(len(card)) < 0.5)
    noise = 0.8 * random.normal(size=cards)[card] + 0.6 * random.normal(size=len(card))
    return card, fraud, SEPARATION * fraud + noise, random.lognormal(4, 1, len(card))


def test_three_caught_of_three_is_far_from_certain():
    fraud = np.arange(500) < 3
    recall = bootstrap_of(np.arange(500), fraud).share(fraud, fraud)
    # The exact mid-P bound solves p³ / 2 = 2.5%.
    assert recall == {"value": 1, "low": pytest.approx(0.05 ** (1 / 3), abs=0.07), "high": 1}


def test_frauds_on_one_card_count_as_about_one():
    fraud = np.arange(900) < 3
    assert bootstrap_of(np.arange(900) // 3, fraud).share(fraud, fraud)["low"] < 0.12


def test_none_caught_leaves_room_above_zero_and_has_no_reciprocal():
    fraud = np.arange(500) < 5
    recall = bootstrap_of(np.arange(500), fraud).share(np.zeros(500), fraud)
    assert recall["low"] == recall["value"] == 0
    assert 0.35 < recall["high"] < 0.55
    assert reciprocal(recall) == undefined()


def test_a_share_of_nothing_is_undefined():
    fraud = np.zeros(50, bool)
    assert bootstrap_of(np.arange(50), fraud).share(fraud, fraud) == undefined()


def test_many_independent_rows_give_the_textbook_width():
    hit = np.random.default_rng(0).random(20_000) < 0.3
    share = bootstrap_of(np.arange(len(hit)), hit).share(hit, np.ones(len(hit)))
    textbook = 2 * 1.96 * np.sqrt(0.3 * 0.7 / len(hit))
    assert share["high"] - share["low"] == pytest.approx(textbook, rel=0.12)


@pytest.mark.parametrize(("stolen_share", "most"), [(0.015, 1), (0.2, 0.995)])
def test_intervals_cover_the_truth_with_repeated_entities(stolen_share, most):
    cards, random = 200, np.random.default_rng(0)
    _, fraud, score, _ = traffic(random, 100_000, stolen_share)
    recall = ndtr(SEPARATION - CUTOFF)
    truth = {
        "recall": recall,
        "precision": average_precision_score(fraud, score),
        "auc": ndtr(SEPARATION / np.sqrt(2)),
        "stopped": cards * 8 * stolen_share * 0.5 * recall * np.exp(4.5),
    }
    covered = []
    for seed in range(RUNS):
        card, fraud, score, amount = traffic(random, cards, stolen_share)
        if not fraud.any():
            continue
        bootstrap, caught = bootstrap_of(card, fraud, seed), fraud & (score > CUTOFF)
        ranking = Ranking.of(score, bootstrap)
        figures = {
            "recall": bootstrap.share(caught, fraud),
            "precision": ranking.average_precision,
            "auc": ranking.roc_auc,
            "stopped": bootstrap.total(
                caught * amount, unseen_gain=bootstrap.bunch(fraud * amount)
            ),
        }
        covered.append([one["low"] <= truth[name] <= one["high"] for name, one in figures.items()])
    assert np.mean(covered, axis=0).min() >= 0.91
    assert np.mean(covered) <= most
