import numpy as np
import polars as pl
import pytest
from polars import col

from frauddesk.config import Settings
from frauddesk.data.load import load_dataset
from frauddesk.data.schema import Schema
from frauddesk.errors import InputError
from frauddesk.roles import propose

ROWS = 1_200
SYLLABLES = ["Ka", "Mirel", "Oto", "Zeynu", "Bo", "Ingrith", "Tal"]
NAMES = [a + b.lower() for a in SYLLABLES for b in SYLLABLES]


@pytest.fixture(scope="module")
def traffic():
    """Numbers for who pays, with what and whom, for a test to spell and to name."""
    rng = np.random.default_rng(1)
    payer = rng.integers(200, size=ROWS)
    return pl.DataFrame(
        {
            "time": np.datetime64("2025-01-01", "us") + np.arange(ROWS) * np.timedelta64(1, "h"),
            "amount": rng.lognormal(3, 1, ROWS).round(2),
            "payer": payer,
            "tool": 2 * payer + rng.integers(2, size=ROWS),
            "payee": rng.integers(40, size=ROWS),
            "any": rng.integers(90, size=ROWS),
            "row": np.arange(ROWS),
            "person": [NAMES[n % len(NAMES)] for n in payer],
        }
    )


def code(column, prefix="k"):
    return pl.format(prefix + "{}", column)


def found(traffic, **columns):
    settings = propose(traffic.select("time", "amount", **columns), [], Settings()).settings
    assert list(settings.get("entity_kind", ())) == settings.get("entity", [])
    return list(settings.get("entity_kind", {}).items())


def test_the_payer_comes_first(traffic):
    columns = {"merchant_id": "payee", "deviceid": code("any"), "card": "tool", "user_id": "payer"}
    assert found(traffic, **columns) == [
        ("user_id", "customer"),
        ("card", "card"),
        ("deviceid", "device"),
        ("merchant_id", "merchant"),
    ]
    assert found(traffic, **dict(reversed(columns.items()))) == found(traffic, **columns)


def test_many_keys_of_one_kind_do_not_crowd_out_another(traffic):
    devices = {f"device_{c}": code(col("row") % (50 + n), "d") for n, c in enumerate("abcdefg")}
    kinds = [kind for _, kind in found(traffic, user="payer", **devices, shop="payee")]
    assert kinds == ["customer", *["device"] * 4, "merchant"]


@pytest.mark.parametrize("payer", [code("payer"), col("payer") + 5_000, col("payer") * 977 + 10**9])
def test_entities_are_found_under_headers_that_say_nothing(traffic, payer):
    columns = {"winkel": code("payee"), "pas": code("tool"), "klant": payer}
    assert found(traffic, **columns) == [
        ("klant", "customer"),
        ("pas", "other"),
        ("winkel", "other"),
    ]


@pytest.mark.parametrize(
    "header", ["customer_name", "customer", "user_name", "beneficiary", "cardholder", "naam"]
)
def test_a_persons_name_is_never_an_entity(traffic, header):
    assert found(traffic, **{header: "person"}) == []
    assert found(traffic, **{header: pl.format("{} Okafor", "person")}) == []


def test_a_shops_name_and_a_code_in_a_name_column_are(traffic):
    assert found(traffic, store_name="person", nameOrig=code("tool")) == [
        ("nameOrig", "customer"),
        ("store_name", "merchant"),
    ]


@pytest.mark.parametrize(
    "columns",
    [
        {"age": col("any") + 18},
        {"balance": col("payer") * 37},
        {"num_cards": col("any") % 4},
        {"merchant_zip": code("any")},
        {"product_id": code("any")},
        {"lot": code(col("row") // 30)},
        {"visit": code(col("row") // 3)},
        {"dispute_id": code("any")},
        {"opened": (col("time").min() - pl.duration(days="payer")).dt.strftime("%d-%b-%Y")},
        {"password": code("payer", "hunter")},
        {"access_token": code("payer", "a8Fk20dPq7")},
    ],
    ids=lambda columns: next(iter(columns)),
)
def test_not_all_that_repeats_is_an_entity(traffic, columns):
    assert found(traffic, user="tool", **columns) == [("user", "customer")]


def test_a_fingerprint_is_kept_beside_its_only_customer_and_a_second_spelling_is_not(traffic):
    card = pl.struct(card=pl.struct(fingerprint=code("payer", "Xq"), last4=col("payer") + 1_000))
    assert found(traffic, method_details=card, buyer="payer", crm=code("payer")) == [
        ("buyer", "customer"),
        ("method_details.card.fingerprint", "card"),
    ]


def test_the_schema_says_what_plain_entities_are_unless_the_user_does(traffic):
    frame = traffic.select(
        "time",
        who="payer",
        a=pl.format("u{}@example.com", "payer"),
        b=pl.format("10.0.0.{}", "any"),
        customer_device=code("tool"),
        card1="tool",
        terminal="payee",
        c="any",
    )
    entity = ["who", "A", "b", "customer_device", "card1+c", "terminal", "c"]

    def schema(**told):
        settings = Settings(time="time", entity=entity, entity_kind=told)
        stored = load_dataset(frame, [], settings, hold_out=False).schema.model_dump_json()
        return Schema.model_validate_json(stored)

    plain = schema()
    kinds = ["customer", "email", "ip", "device", "card", "merchant", "other"]
    assert list(map(plain.kind_of, plain.entities)) == kinds
    assert schema(WHO="card", c="device").entity_kinds == plain.entity_kinds | {
        "who": "card",
        "c": "device",
    }
    with pytest.raises(InputError, match="no column 'whom' for --entity-kind"):
        schema(whom="card")
