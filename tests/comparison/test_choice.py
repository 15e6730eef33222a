import numpy as np
import pytest

from frauddesk.comparison.history import Look, count_looks, marks_of
from frauddesk.comparison.judging import choose_arm, headline
from frauddesk.comparison.tuning import vote


def gains(saving, money="can't tell", ranking="can't tell"):
    return {
        "saving": {"value": saving, "verdict": money},
        "average_precision": {"verdict": ranking},
    }


@pytest.mark.parametrize(
    ("arms", "winner"),
    [
        ({"lucky": gains(900)}, "default"),
        ({"ranks better but costs more": gains(-1, ranking="better")}, "default"),
        ({"ranks better": gains(1, ranking="better"), "lucky": gains(900)}, "ranks better"),
        ({"good": gains(5, "better"), "best": gains(9, "better", "worse")}, "best"),
    ],
)
def test_only_a_clear_gain_replaces_the_default(arms, winner):
    assert choose_arm(arms) == winner


def test_the_headline_says_whose_saving_it_gives():
    def arm(saved):
        gain = {"value": saved, "low": saved - 1, "high": saved + 1, "verdict": "better"}
        today = {"saving": gain, "verdict": "better", "cost": 50, "blocked": 0, "currency": None}
        figures = {"over_default": {"saving": gain}, "today": today}
        return {"folds": figures, "test": figures}

    arms = {"default": arm(0), "best": arm(9), "good": arm(5)}
    period = {"frauds": 40, "each": [1, 2]}
    summary = {"arms": arms, "chosen": "best", "folds": period, "test": period, "currency": None}
    *_, other, on_test, on_today = headline(summary)
    assert other.endswith(": good.")
    assert "best saves 9 over the default" in on_test
    assert on_today.startswith("The chosen arm, best, is better")


def test_a_feature_needs_two_places_in_the_top_three_tenths():
    def ranking(order):
        return {name: 10.0 - order.index(name) if name in order else 0.0 for name in "abcdefghij"}

    found = vote({"one": ranking("abcd"), "two": ranking("aefd"), "three": ranking("ed")})
    assert found["kept"] == ["a", "e"]
    assert found["top"]["three"] == ["e", "d"]


def test_looks_count_on_the_same_data_even_after_it_has_grown():
    random = np.random.default_rng(0)
    time, other = np.sort(random.integers(0, 10**9, (2, 1000)))

    def look(test):
        words = dict.fromkeys(["at", "command", "model", "test_from", "test_to", "fingerprint"], "")
        return Look(**words, models=2, marks=marks_of(test))

    history = [look(time[800:]), look(time[700:850]), look(time[500:800]), look(other[800:])]
    used = count_looks(history, look(time[800:]), time)
    assert (used["count"], used["overlapping"], used["models"]) == (3, 1, 6)
    assert count_looks([], look(time[800:]), time)["count"] == 1
