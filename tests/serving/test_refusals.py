"""Trying again never helps: refusals and known frauds, from a file to the service."""

import numpy as np
import polars as pl
import pytest
from serving.test_parity import stored_features
from serving_kit import decide, serving

import frauddesk
from frauddesk.data.scoring_data import load_for_scoring
from frauddesk.data.simulator.online import BUSINESSES, simulate_business
from frauddesk.features.declaration import Habit
from frauddesk.models.inputs import Inputs

FAMILIAR, USUAL = "customer_first_use_of_device_90d", "customer_amount_mean_30d"
REFUSALS = "device_refusals_1d"


@pytest.fixture(scope="module")
def shop():
    return simulate_business("shop", customers=2500, days=100)


@pytest.fixture(scope="module")
def bundle(shop):
    settings = BUSINESSES["shop"].settings | {"entity": ["customer", "device"]}
    settings |= {"label_delay": "14d", "model": "trees"}
    # The user's own features are never dropped.
    settings["features"] = [
        {"kind": "first_use", "per": "customer", "of": "device", "window": "90d"},
        {"kind": "mean", "per": "customer", "window": "30d"},
        {"kind": "refusals", "per": "device", "window": "1d"},
        {"kind": "since_fraud", "per": "customer", "window": "90d"},
    ]
    return frauddesk.train(shop.transactions, labels=shop.chargebacks, **settings).bundle


def payment(shop, number, status=None, **changes):
    fields = {"transaction_id": f"p{number}", "time": f"2025-06-01 {number:02}:00:00"}
    fields |= {"customer": "ann", "device": "thief's", "amount": 900.0, "status": status}
    return shop.transactions.row(0, named=True) | fields | changes


def inputs_of(bundle, rows, labels=()):
    data = load_for_scoring(bundle.reading, rows, None, labels, delay=bundle.label_delay, needed=())
    return bundle.inputs(data.transactions, data.outcomes).columns(list(bundle.features))


def test_refusals_are_default_features_and_every_habit_leaves_out_failures(bundle):
    offered = {*bundle.record.features, *bundle.record.dropped_features}
    assert {"customer_refusals_1h", "device_refusal_share_30d", "device_good_count_30d"} <= offered
    assert {one.past for one in bundle.features.values() if isinstance(one, Habit)} == {"good"}


def test_a_fitted_bundle_keeps_to_every_direction(shop, bundle):
    inputs = inputs_of(bundle, shop.transactions, [shop.chargebacks])
    riskiest = np.argsort(bundle.scorer.score(inputs))[-20:]
    rows, moved = inputs.x[[*riskiest, *range(0, len(inputs), len(inputs) // 20)]], 0
    for column, (name, feature) in enumerate(bundle.features.items()):
        seen = np.unique(inputs.x[:, column][~np.isnan(inputs.x[:, column])])
        if not feature.direction or not len(seen):
            continue
        worse = np.quantile(seen, np.linspace(0, 1, 9))[:: feature.direction]
        if feature.if_missing is not None:
            worse = np.append(np.nan, worse)
        x = np.repeat(rows, len(worse), axis=0)
        x[:, column] = np.tile(worse, len(rows))
        rises = np.diff(bundle.scorer.score(Inputs(x, inputs.layout)).reshape(len(rows), -1))
        assert rises.min() >= -1e-9, name
        moved += rises.max() > 0
    assert moved > 3


@pytest.mark.parametrize("told", ["in the history", "with the payment", "later"])
def test_a_refused_attempt_teaches_no_habit_however_it_is_told(shop, bundle, db, told):
    rows = [payment(shop, 0, "authorised", device="own", amount=20.0)]
    rows += [payment(shop, number, "refused") for number in (1, 2)]
    rows += [payment(shop, number, "refused", amount=40.0) for number in (3, 4)]
    wanted = inputs_of(bundle, pl.DataFrame(rows))
    assert wanted.columns([FAMILIAR, USUAL, REFUSALS]).x[3].tolist() == [1, 20, 2]

    history = pl.DataFrame(rows[:3]) if told == "in the history" else None
    with serving(bundle, db, history, shadow=True) as client:
        for row in rows[:3] if history is None else ():
            decide(client, row | {"status": None} if told == "later" else row)
            if told == "later" and row["status"] == "refused":
                client.patch(f"/v1/decisions/{row['transaction_id']}", json={"status": "declined"})
        decide(client, rows[3])
        np.testing.assert_array_equal(stored_features(client, "p3"), wanted.x[3])
    with serving(bundle, db, shadow=True) as client:
        decide(client, rows[4])
        np.testing.assert_array_equal(stored_features(client, "p4"), wanted.x[4])


def test_a_fraud_stops_being_a_habit_once_it_is_known(shop, bundle, sqlite_db):
    columns = [list(bundle.features).index(name) for name in (FAMILIAR, USUAL)]
    with serving(bundle, sqlite_db, shadow=True) as client:
        decide(client, payment(shop, 0, device="own", amount=20.0))
        decide(client, payment(shop, 1))
        decide(client, payment(shop, 2, "refused"))
        client.post("/v1/outcomes", json={"id": "p1", "fraud": True})
        decide(client, payment(shop, 3))
        assert stored_features(client, "p2")[columns].tolist() == [0, 460]
        assert stored_features(client, "p3")[columns].tolist() == [1, 20]
