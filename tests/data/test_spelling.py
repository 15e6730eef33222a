import polars as pl
import pytest
from data_samples import contents, load, payments

import frauddesk
from frauddesk.data.events import Event, EventReader
from frauddesk.policy.rows import PolicyRows
from frauddesk.store.traffic import decode_values

WIDE_GB = "\uff27\uff22"
COUNTRIES = ["GB", "GB", "GB", "GB", "FR"]
CITIES = ["Rio de Janeiro", "Leeds", "York"]
ROLES = {"time": "time", "id": "id", "amount": "amount", "entity": "card", "label": "fraud"}


def test_a_messy_file_reads_as_the_clean_one():
    clean = load(payments(country=COUNTRIES, city=CITIES))
    cities = [*CITIES, *CITIES, "RIO DE JANEIRO", "leeds", "York"]
    messy = load(payments(country=["GB", "gb", WIDE_GB, "GB", "FR"], city=cities))
    assert contents(messy.transactions) == contents(clean.transactions)
    assert set(clean.transactions.columns["city"]) == set(CITIES)


@pytest.mark.parametrize(("sent", "read"), [("gb", "GB"), (WIDE_GB, "GB"), ("de", "DE")])
def test_a_request_is_read_alike(sent, read):
    reader = EventReader(load(payments(country=COUNTRIES)).schema, (), ())
    event = reader.read({"id": "a", "time": "2024-05-01 10:00:00", "amount": 1, "country": sent})
    assert event.values["country"] == read


def test_ids_and_keys_that_differ_by_case_stay_distinct():
    tokens = ["Xt5EWLLDS7FJ", "xT5ewllds7Fj"]
    file = payments(card=["ab", "AB"], device_id=["ab", "AB"], gadget=tokens)
    assert [own.n_unique() for own in load(file).transactions.columns] == [2, 2, 2]


def test_neither_scores_nor_rules_depend_on_spelling():
    file = payments(country=["FR", *["GB"] * 4], shop=["fr", "gb", "gb", "gb", "de"])
    conditions = ["country = 'fr'", "country <> shop", "left(country, 1) = 'F'"]
    rules = [{"name": when, "when": when, "action": "review"} for when in conditions]
    settings = {"model": "linear", "rules": rules, "keep": "country", "guards": False}
    bundle = frauddesk.train(file, **settings, **ROLES).bundle
    other = file.with_columns(pl.col("country").replace({"GB": WIDE_GB, "FR": "fR"}))
    clean, messy = (frauddesk.score(bundle, one).scores for one in (file, other))
    assert messy.equals(clean)
    dataset = load(file)
    inputs = bundle.inputs(dataset.transactions, dataset.outcomes)
    assert (
        bundle.policy.rules.hits(PolicyRows.of(dataset.transactions), inputs).sum(0).tolist()
        == [40] * 3
    )


def test_what_another_bundle_stored_is_read_in_this_ones_spelling():
    schema = load(payments(country=COUNTRIES)).schema
    stored = Event("a", 0, 1.0, {"country": "gb", "card": "ab"})
    assert stored.spelled_for(schema).values == {"country": "GB", "card": "ab"}
    bodies = pl.Series(['{"country": "gb", "card": "ab"}'])
    assert decode_values(bodies, schema, ["country", "card"]).rows() == [("GB", "ab")]
