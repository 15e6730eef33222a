"""What a bundle keeps of its past, and the tests that rest on it."""

import json
import re

import numpy as np
import polars as pl
import pytest

import frauddesk
from frauddesk.bundle.reference import CHANCES, Baseline, DailyShare, DailyTotals
from frauddesk.config.durations import DAY
from frauddesk.monitoring.findings import UP, find_shift
from frauddesk.monitoring.signals import coverage, forms

DAYS = np.arange(56)


def any_rise(seen, usual):
    return seen > usual


def shares(levels, rows, random, wobble=0.0):
    chance = np.clip(levels + random.normal(0, wobble, len(levels)), 0, 1)
    return DailyShare(
        DAYS[: len(levels)], random.binomial(rows, chance) * 1.0, np.full(len(levels), rows)
    )


def test_it_holds_no_id_and_no_card_number(world):
    text = world.bundle().reference.model_dump_json()
    assert '"shop_9"' in text  # the form of its ids, all of which have several digits
    assert not re.search(r"txn_|shop_\d\d|dev_\w\w|400000\d{10}", text)
    assert len(text) < 60_000


def test_a_backtest_sets_the_expected_figures_without_changing_the_bundle(world):
    folder = world.backtested()
    new, test = world.folder / "transactions.csv", json.loads((folder / "summary.json").read_text())
    matured = frauddesk.monitor(folder / "model", new, labels=world.labels).summary["matured"]
    assert matured["source"] == "backtest"
    assert world.bundle().reference.performance.source == "calibration"
    tested = json.loads((folder / "model/tested.json").read_text())["performance"]["overall"]
    assert tested["fraud_rate"]["value"] == pytest.approx(test["test"]["fraud_rate"]["value"], 1e-3)


def test_a_weighted_sample_stands_for_the_whole():
    random = np.random.default_rng(0)
    day, flag = DAYS.repeat(2_000), random.random(112_000) < 0.02
    kept = random.random(len(day)) < np.where(flag, 0.5, 0.1)
    sample = DailyTotals(day[kept], np.where(flag, 2.0, 10.0)[kept])
    assert Baseline.of(sample.share(flag[kept])).level == pytest.approx(0.02, rel=0.1)
    assert Baseline.of(sample.count(flag[kept])).level * CHANCES == pytest.approx(40, rel=0.1)


@pytest.mark.parametrize("rows", [100, 1_000_000])
def test_chance_and_daily_variation_seldom_alarm_at_any_size(rows):
    random, level = np.random.default_rng(rows), np.full(56, 0.3)
    false = 0
    for _ in range(200):
        usual = Baseline.of(shares(level, rows, random, 0.03))
        false += bool(find_shift(shares(level[:30], rows, random, 0.03), usual, UP, 0.01, any_rise))
    assert false <= 4


def test_a_weekend_level_is_usual_only_at_weekends():
    random, week = np.random.default_rng(1), np.where(DAYS % 7 < 2, 0.6, 0.2)
    usual = Baseline.of(shares(week, 2_000, random))
    assert find_shift(shares(week, 2_000, random), usual, UP, 0.01, any_rise) is None
    week[17:19] = 0.6
    shift = find_shift(shares(week, 2_000, random), usual, UP, 0.01, any_rise)
    assert (shift.first, shift.last) == (17, 18)


def test_an_outage_in_the_reference_does_not_hide_the_next():
    random, level = np.random.default_rng(2), np.where(np.isin(DAYS, (9, 10, 30)), 1, 0.01)
    usual = Baseline.of(shares(level, 500, random))
    assert find_shift(shares(level[:10], 500, random), usual, UP, 1e-4, any_rise).first == 9


def test_a_change_that_the_refit_saw_is_not_found_again():
    random = np.random.default_rng(3)
    usual = Baseline.of(shares(np.where(DAYS < 51, 0.1, 0.4), 500, random))
    assert find_shift(shares(np.full(30, 0.4), 500, random), usual, UP, 0.01, any_rise) is None
    assert find_shift(shares(np.full(30, 0.7), 500, random), usual, UP, 0.01, any_rise)


def test_ids_keep_their_form_as_numbers_grow_and_hashes_vary():
    numbered, _ = forms(pl.Series(["C999", "C1000"]))
    _, hashed = forms(pl.Series(["3fa8-0c", "b71e-94"]))
    assert (set(numbered), set(hashed)) == ({"C9"}, {"xxxx-xx"})


def test_a_gap_in_the_data_does_not_count_as_history():
    time = np.append(np.arange(21), np.arange(30, 41)) * DAY
    covered = coverage(time, np.array([5, 20, 30, 40]) * DAY, 20 * DAY)
    assert covered.tolist() == [0.25, 1, 0.5, 0.5]
