import numpy as np
import polars as pl
import pytest

from frauddesk.audit import audit
from frauddesk.config import load_settings
from frauddesk.data.load import load_dataset
from frauddesk.data.simulator import simulate
from frauddesk.features import plan_features
from frauddesk.features.declaration import Habit


@pytest.fixture(scope="module")
def plan():
    rows = simulate(cards=100, days=90).transactions
    random, holder = np.random.default_rng(0), pl.col("card").rank("dense")
    rows = rows.with_columns(
        email=pl.format("{}@mail{}.example", "card", holder % 3),
        home_lat=holder / 10,
        home_lon=holder / 7,
        shopLatitude=random.uniform(40, 50, len(rows)),
        shopLongitude=random.uniform(0, 9, len(rows)),
        town=pl.format("town {}", holder % 9),
    )
    settings = load_settings(
        time="time", id="transaction_id", amount="amount", entity=["card", "device"]
    )
    dataset = load_dataset(rows, [], settings, hold_out=True)
    return plan_features(dataset, audit(dataset, settings), settings)


@pytest.mark.parametrize(
    "name",
    [
        "card_amount_z_90d",
        "card+category_amount_z_90d",
        "device_distinct_card_30d",
        "card_first_use_of_device_90d",
        "card_hours_from_usual_90d",
        "home_lat+home_lon_km_to_shopLatitude+shopLongitude",
        "card_km_per_hour_shopLatitude+shopLongitude_30d",
        "account_opened_age_days",
        "email_domain",
        "country_differs_from_card_country",
        "category_frequency_30d",
    ],
)
def test_roles_and_column_types_give_the_feature(plan, name):
    assert name in {feature.name for feature in plan.features}


@pytest.mark.parametrize("part", ["fraud", "first_use_of_town", "km_per_hour_home"])
def test_what_cannot_be_known_or_never_changes_gives_none(plan, part):
    assert [feature.name for feature in plan.features if part in feature.name] == []


def test_an_address_is_no_input_and_an_id_is_only_a_candidate(plan):
    assert "email" not in {feature.name for feature in plan.features}
    assert "card" in {feature.name for feature in plan.raw_ids}


def test_without_label_timing_habits_read_no_outcome(plan):
    assert {feature.past for feature in plan.features if isinstance(feature, Habit)} == {"paid"}
    assert not [feature for feature in plan.features if feature.group == "refusals"]


def test_a_declared_habit_keeps_its_own_past_and_its_name():
    declared = [{"kind": "mean", "per": "card", "window": "7d", "past": "all"}]
    settings = load_settings(time="time", amount="amount", entity=["card"], features=declared)
    dataset = load_dataset(simulate(cards=20, days=30).transactions, [], settings, hold_out=True)
    features = plan_features(dataset, audit(dataset, settings), settings).features
    assert [one.past for one in features if one.name == "card_amount_mean_7d"] == ["all"]
