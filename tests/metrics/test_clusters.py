from dataclasses import replace

import numpy as np
import polars as pl
from backtest_kit import make_trial

from frauddesk.metrics.bootstrap import choose_clusters

ROWS = np.arange(8000)


def with_columns(entity, **columns):
    dataset = make_trial().dataset
    return replace(
        dataset,
        transactions=replace(dataset.transactions, columns=pl.DataFrame(columns)),
        schema=dataset.schema.model_copy(update={"entities": (entity,)}),
    )


def test_the_unit_is_the_one_in_which_frauds_bunch():
    dataset = with_columns(("card",), card=(ROWS % 200).astype(str))
    day = dataset.transactions.clock.day(dataset.transactions.time)
    assert choose_clusters(dataset, ROWS, ROWS % 200 < 4).unit == "values of card"
    assert choose_clusters(dataset, ROWS, day % 25 == 0).unit == "days"


def test_an_entity_with_few_values_is_no_unit():
    dataset = with_columns(("country",), country=(ROWS % 29).astype(str))
    assert choose_clusters(dataset, ROWS, ROWS % 29 == 0).unit == "days"


def test_a_row_with_a_missing_part_is_its_own_cluster():
    zips = [None if row % 200 >= 100 else "a" for row in ROWS]
    dataset = with_columns(("card", "zip"), card=(ROWS % 200).astype(str), zip=zips)
    assert choose_clusters(dataset, ROWS, ROWS % 200 < 4).count == 100 + 4000


def test_a_key_may_hold_the_day_an_account_began():
    transactions = make_trial().dataset.transactions
    age = transactions.clock.day(transactions.time) - ROWS % 50
    dataset = with_columns(("began(age)",), age=age.astype(float))
    assert choose_clusters(dataset, ROWS, ROWS % 50 == 0).count == 50


def test_a_short_period_is_cut_into_time_blocks():
    clusters = choose_clusters(make_trial(days=5).dataset, ROWS, ROWS % 2000 < 50)
    assert (clusters.unit, clusters.count) == ("time blocks of about 3 hours", 40)
