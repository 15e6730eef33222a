import polars as pl
import pytest
from data_samples import load, payments

from frauddesk.config import Settings
from frauddesk.data.events import EventReader, FieldError
from frauddesk.data.scoring_data import load_for_scoring
from frauddesk.errors import InputError
from frauddesk.roles import propose

BOTH = {"USD": 1, "EUR": 2}


@pytest.mark.parametrize(
    ("header", "codes"),
    [
        ("currencycode", ["GBP", "MXN"]),
        ("waehrung", ["chf", "eur", "all"]),
        ("col_7", ["USD", "MGA", None]),
        ("de49", [978, 840]),
        ("TXNCCY", [826, 840]),
    ],
)
def test_a_currency_column_is_known_by_its_values(header, codes):
    with pytest.raises(InputError, match=f"mixes currencies in '{header}'"):
        load(payments(**{header: codes}))


@pytest.mark.parametrize(
    "values", [["USA", "GBR", "MKD"], [826, 840], ["ALL", "TOP"], ["PHP", "CSS", "SQL"]], ids=str
)
def test_other_codes_are_no_currencies(values):
    assert load(payments(group=values)).schema.money.currency is None


def test_cents_are_questioned_whatever_the_currency_column_is_called():
    (doubt,) = propose(payments(amount=[52_950, 6_400], unit=["MXN"]), (), Settings()).doubts
    assert "--amount-unit minor" in doubt


def read_later(schema, **fields):
    """An amount as a later file gives it, which must be as a request gives it."""
    row = {"id": "x", "time": "2024-06-01 12:00:00"} | fields
    reader = EventReader(schema, (), ())
    try:
        batch = load_for_scoring(schema, pl.DataFrame([row]), None, [], delay=None, needed=())
    except InputError:
        with pytest.raises(FieldError):
            reader.read(row)
        return "refused"
    assert reader.read(row).amount == batch.transactions.amount[0]
    return batch.transactions.amount[0]


@pytest.mark.parametrize(
    ("columns", "settings", "in_hundredths"),
    [
        ({}, {}, "MGA CVE IDR"),
        ({"livemode": [True]}, {}, "ISK UGX CVE IDR"),
        ({"id": [f"ch_{n}" for n in range(200)]}, {}, "ISK UGX CVE IDR"),
        ({"pspReference": ["A"]}, {}, "ISK MGA CLP"),
        ({"livemode": [True]}, {"minor_units": "adyen"}, "ISK MGA CLP"),
    ],
)
def test_minor_units_are_the_processor_s(columns, settings, in_hundredths):
    codes = ["ISK", "UGX", "MGA", "CLP", "CVE", "IDR", "JPY"]
    frame = payments(amount=[500], currency=codes, **columns)
    dataset = load(frame, amount_unit="minor", rate=dict.fromkeys(codes, 1), **settings)
    wanted = [5 if code in in_hundredths else 500 for code in codes]
    assert dataset.transactions.amount[:7].tolist() == wanted
    assert [read_later(dataset.schema, amount=500, currency=code) for code in codes] == wanted


def test_init_asks_whose_minor_units_only_where_it_matters():
    def doubts(code):
        frame = payments(amount_minor=[500], currency=[code]).drop("amount")
        return propose(frame, (), Settings()).doubts

    assert "--minor-units stripe" in doubts("ISK")[0]
    assert doubts("JPY") == []


@pytest.mark.parametrize(
    ("columns", "settings", "fields", "wanted"),
    [
        ({"currency": ["USD"]}, {}, {"amount": "5 JPY"}, "refused"),
        ({"currency": ["USD"]}, {}, {"amount": "€5"}, "refused"),
        ({"currency": ["USD"]}, {}, {"amount": "5 ＪＰＹ", "currency": "USD"}, "refused"),
        ({"currency": ["USD"]}, {}, {"amount": "$5"}, 5),
        ({"currency": ["USD"]}, {}, {"amount": "CA$5", "currency": "USD"}, "refused"),
        ({"currency": ["EUR"]}, {}, {"amount": "$5"}, "refused"),
        ({"currency": [840]}, {}, {"amount": "5 USD", "currency": 840}, 5),
        ({"currency": [*BOTH]}, {"rate": BOTH}, {"amount": "5 EUR", "currency": "usd"}, "refused"),
        ({"currency": [*BOTH]}, {"rate": BOTH}, {"amount": "€5", "currency": "eur"}, 10),
        ({"currency": [*BOTH]}, {"rate": BOTH}, {"amount": "5 EUR", "currency": None}, 10),
        ({"amount": ["1 USD", "1 EUR"]}, {"rate": BOTH}, {"amount": "5 EUR"}, 10),
        ({"amount": ["1 USD"]}, {"converted": True}, {"amount": "€5"}, "refused"),
        ({"amount": ["1 USD"]}, {"converted": True}, {"amount": "$5"}, 5),
        ({}, {}, {"amount": "5000 JPY"}, "refused"),
        ({}, {}, {"amount": "$5"}, 5),
    ],
    ids=str,
)
def test_an_amount_in_another_currency_is_converted_or_refused(columns, settings, fields, wanted):
    assert read_later(load(payments(**columns), **settings).schema, **fields) == wanted


def test_the_currency_of_the_costs_is_found_or_named():
    def currency(table, **settings):
        return load(table, **settings).schema.currency

    both = payments(ccy=["USD", "EUR"])
    assert currency(payments()) is None
    assert currency(payments(), currency="sek") == "SEK"
    assert currency(payments(ccy=["eur"])) == "EUR"
    assert currency(payments(de49=[978])) == "EUR"
    assert currency(both, rate=BOTH) == "USD"
    assert currency(both, rate={"USD": 2, "EUR": 3}) is None
    assert currency(both, rate={"USD": 2, "EUR": 3}, currency="CHF") == "CHF"
    assert currency(both, rate={"USD": 2}, currency="EUR") == "EUR"
    with pytest.raises(InputError, match="is in EUR, and --currency says USD"):
        currency(payments(ccy=["EUR"]), currency="USD")
