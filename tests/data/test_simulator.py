from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from frauddesk.data.simulator import START, simulate
from frauddesk.errors import InputError


@pytest.fixture(scope="module")
def business():
    return simulate()


@pytest.fixture(scope="module")
def rows(business):
    joined = business.transactions.join(business.truth, on="transaction_id", how="left")
    return joined.with_columns(fraud=pl.col("kind").is_not_null())


def test_the_default_business_has_about_one_fraud_in_a_hundred(business, rows):
    assert 55_000 < len(rows) < 65_000
    assert 0.008 < rows["fraud"].mean() < 0.013
    assert set(business.truth["kind"]) == {"stolen_card", "card_testing", "compromised_merchant"}


def test_the_seed_decides_everything(business):
    again = simulate()
    assert again.transactions.equals(business.transactions)
    assert again.chargebacks.equals(business.chargebacks)
    assert again.truth.equals(business.truth)
    assert not simulate(seed=1).truth.equals(business.truth)


@given(cards=st.integers(1, 120), days=st.integers(1, 90), seed=st.integers(0, 1000))
def test_any_size_gives_consistent_tables(cards, days, seed):
    made = simulate(cards=cards, days=days, seed=seed, new_fraud_from_day=days // 2)
    rows, end = made.transactions, START + timedelta(days=days)
    assert rows["transaction_id"].is_unique().all()
    assert rows["time"].is_sorted()
    assert rows["time"].is_between(START, end, closed="left").all()
    assert (rows["account_opened"] <= rows["time"].dt.date()).all()
    assert (rows["amount"] > 0).all()
    assert rows["device"].is_null().equals(rows["channel"] == "in_store")
    assert set(made.chargebacks["transaction_id"]) <= set(made.truth["transaction_id"])
    assert set(made.truth["transaction_id"]) <= set(rows["transaction_id"])
    assert (made.chargebacks["reported_at"] < end).all()


def test_chargebacks_arrive_late_and_some_are_still_to_come(business):
    reported = business.chargebacks.join(business.transactions, on="transaction_id")
    days = (reported["reported_at"] - reported["time"]).dt.total_seconds() / 86_400
    assert days.min() > 0
    assert days.median() > 5
    assert (days < 30).mean() > 0.97
    assert len(business.chargebacks) < len(business.truth)


@pytest.mark.parametrize("column", ["transaction_id", "card", "merchant", "device"])
def test_ids_do_not_give_fraud_away(rows, column):
    named = rows.drop_nulls(column)
    assert named[column].str.len_chars().n_unique() == 1
    assert not named[column].str.contains(r"\d{12}").any()
    assert roc_auc_score(named["fraud"], named[column].rank()) == pytest.approx(0.5, abs=0.1)


def test_honest_people_also_use_new_devices_travel_and_spend_heavily(rows):
    for warning_sign in [
        pl.struct("card", "device").is_first_distinct() & pl.col("device").is_not_null(),
        (pl.col("country") != pl.col("card_country")) & (pl.col("channel") == "in_store"),
        pl.col("amount") > 400,
        pl.col("time").diff().over("card") < timedelta(minutes=10),
    ]:
        assert 2 * rows["fraud"].mean() < rows.filter(warning_sign)["fraud"].mean() < 0.5


def test_thieves_change_their_ways():
    made = simulate(cards=5_000)
    stolen = made.transactions.join(made.truth.filter(kind="stolen_card"), on="transaction_id")
    online = (stolen.sort("time")["channel"] == "online").to_numpy()
    early, _, late = np.array_split(online, 3)
    assert late.mean() > early.mean() + 0.1


def test_a_new_kind_of_fraud_leaves_the_other_rows_as_they_were(business):
    changed = simulate(new_fraud_from_day=140)
    new = changed.truth.filter(kind="gift_card_scam")
    added = changed.transactions.join(new, on="transaction_id")
    assert len(added) > 30
    assert added["time"].min() >= START + timedelta(days=140)
    for table in ("transactions", "chargebacks", "truth"):
        rest = getattr(changed, table).filter(
            ~pl.col("transaction_id").is_in(new["transaction_id"].to_list())
        )
        assert rest.equals(getattr(business, table))


@pytest.mark.parametrize(
    "wrong", [{"cards": 0}, {"days": 0}, {"seed": -1}, {"new_fraud_from_day": 180}]
)
def test_impossible_sizes_are_refused(wrong):
    with pytest.raises(InputError, match="Give"):
        simulate(**wrong)


def test_rings_add_rows_and_change_no_other():
    plain, ringed = (simulate(cards=300, days=120, rings=rings) for rings in (0, 5))
    known = pl.col("transaction_id").is_in(plain.transactions["transaction_id"].implode())
    assert ringed.transactions.filter(known).equals(plain.transactions)
    assert ringed.chargebacks.filter(known).equals(plain.chargebacks)

    added = ringed.transactions.filter(~known).join(ringed.truth, on="transaction_id", how="left")
    shared = added.filter(pl.col("card").n_unique().over("device") > 1)
    frauds = added.filter(kind="ring")
    assert frauds["card"].n_unique() > 20
    assert frauds["card"].is_in(shared["card"].implode()).mean() > 0.9
    assert shared["kind"].count() == 0
