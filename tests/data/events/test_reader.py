"""Holds the reader of one transaction to the reader of files."""

import math
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from frauddesk.data.clock import Clock
from frauddesk.data.events import EventReader, FieldError
from frauddesk.data.schema import Column, Money, Schema
from frauddesk.data.scoring_data import load_for_scoring
from frauddesk.data.values.times import TimeFormat, local_time
from frauddesk.errors import InputError

NOON = "2024-01-31 12:00:00"


def schema_of(**changes):
    plain = {"clock": Clock(), "id": "id", "amount": None, "entities": (), "columns": {}}
    return Schema(**plain | {"time": ("time",)} | changes)


def assert_read_alike(schema, row):
    row = {"id": "1", "time": NOON} | row
    frame = pl.DataFrame(
        {k: pl.Series([v], dtype=pl.String if v is None else None) for k, v in row.items()}
    )
    reader = EventReader(schema, schema.columns, ())
    try:
        file = load_for_scoring(schema, frame, None, [], delay=None, needed=schema.columns)
    except InputError:
        with pytest.raises(FieldError):
            reader.read(row)
        return
    event, wanted = reader.read(row), file.transactions
    assert (event.id, event.time) == (wanted.id[0], wanted.time[0])
    assert event.values == {name: wanted.columns[name][0] for name in schema.columns}
    if schema.money:
        assert event.amount == (None if math.isnan(wanted.amount[0]) else wanted.amount[0])


def joined(*parts):
    return st.tuples(*map(st.sampled_from, parts)).map("".join)


blanks = st.sampled_from([None, "", " ", "null", "NA", "n/a", "-", "?", "Unknown", "NaN"])
json_numbers = st.integers(-(10**6), 10**17) | st.floats(allow_nan=False, allow_infinity=False)
numbers = blanks | json_numbers | st.booleans() | joined(
    ["", "", "", "$", "€", "£", " ", "("], ["", "", "-", "+"], ["0", "12", "007", "1,234", "1.234"],
    ["", ".5", ",5", ".00", ",000", "e3", "."], ["", "", "", " EUR", ")", "-"],
)  # fmt: skip
texts = st.one_of(
    numbers,
    st.text(max_size=8),
    st.text('aZ09 ."=', max_size=6),
    st.sampled_from(["TRUE", "4111111111111111", "4111 1111 1111 1111", "ref 4111111111111111"]),
    st.sampled_from(["10.0.0.1", "010.0.0.1", "::ffff:1.2.3.4", "1 High Street", "4.8E+15", "1.0"]),
    joined(["A.b", "a+x", "+", ""], ["@", "@@"], ["Gmail.com", "googlemail.com", "x+y.example"]),
)
times = blanks | json_numbers | st.integers(10**9, 2 * 10**12) | joined(
    ["2024-03-31", "2024-10-27", "2024-1-5", "03/04/2024", "3.4.2024", "2024/02/30", "1900-01-01"],
    ["", " 01:30", "T01:30:00", " 9:05:09.25", "T23:59:59.123456", " 24:00", " 1:05 PM"],
    ["", "", "Z", "+05:30", "-0800", " CET"],
) | st.sampled_from(["1700000000", "1700000000.5", "20240131", "45000"])  # fmt: skip
forms = st.sampled_from([
    TimeFormat(), TimeFormat(order="dmy", zone="Europe/London"), TimeFormat(order="mdy"),
    TimeFormat(unit="s"), TimeFormat(unit="ms", zone="Asia/Tokyo"), TimeFormat(unit="excel"),
    TimeFormat(unit="h", counts=True),
])  # fmt: skip


@settings(max_examples=400)
@given(texts, st.sampled_from(["category", "email", "ip", "address", "card"]), st.booleans())
def test_text(cell, kind, is_key):
    schema = schema_of(columns={"c": Column(kind=kind)}, entities=(("c",),) * is_key)
    assert_read_alike(schema, {"c": cell})


@settings(max_examples=100)
@given(texts)
def test_ids(cell):
    assert_read_alike(schema_of(), {"id": cell})


@settings(max_examples=200)
@given(numbers, st.sampled_from([None, "point", "comma"]))
def test_numbers(cell, decimal):
    assert_read_alike(schema_of(columns={"c": Column(kind="number", decimal=decimal)}), {"c": cell})


@settings(max_examples=400)
@given(times, forms, st.booleans())
def test_times_and_dates(cell, form, is_date):
    if is_date:
        dates = TimeFormat(order=form.order, zone=form.zone)
        assert_read_alike(schema_of(columns={"c": Column(kind="date", dates=dates)}), {"c": cell})
    else:
        assert_read_alike(schema_of(time_format=form), {"time": cell})


@pytest.mark.parametrize(
    "parts",
    [
        {"Year": 2002, "Month": "9", "Day": 1, "Time": "06:21"},
        {"Date": "31/01/2024", "Time": "7:05:00"},
        {"Date": "31/01/2024 00:00:00", "Time": "07:05:00", "Zone": "PST"},
        {"Date": "2024-01-31", "Hour": 7},
        {"Date": "2024-01-31", "Time": None},
    ],
)
def test_a_time_in_several_columns(parts):
    assert_read_alike(schema_of(time=tuple(parts), time_format=TimeFormat(order="dmy")), parts)


@settings(max_examples=300)
@given(
    numbers,
    st.sampled_from([None, 3, "0.25"]),
    st.sampled_from([None, "eur", "JPY", "€", "GBP"]),
    st.sampled_from(["Refund", "sale", None]),
    st.builds(
        Money,
        signs=st.sampled_from([{"a": 1}, {"a": 1, "b": -1}]),
        decimal=st.sampled_from([None, "point", "comma"]),
        minor=st.booleans(),
        currency=st.sampled_from([None, "currency"]),
        rates=st.sampled_from([{}, {"EUR": 1.0}, {"$": 1.0}, {"EUR": 1.1, "JPY": 0.007}]),
        refund=st.just({"type": ("refund",)}),
    ),
)
def test_amounts(a, b, currency, kind, money):
    row = {"a": a, "b": b, "currency": currency, "type": kind}
    assert_read_alike(schema_of(amount="a", money=money), row)


@given(st.integers(-50, 50), st.sampled_from(["Europe/London", "America/St_Johns"]))
def test_local_time_round_a_clock_change(hours, zone):
    clock, time = Clock(zone=zone), (1_711_846_800 + 3_600 * hours) * 10**6
    assert local_time(clock, time) == clock.local(np.array([time]))[0]


def test_names_markers_and_python_values():
    columns = {"card.country": Column(kind="category"), "age": Column(kind="number")}
    markers = {"declined": {"status": ("refused",)}, "skip": {"type": ("payout",)}}
    schema = schema_of(columns=columns, amount="a", money=Money(signs={"a": 1}), **markers)
    reader = EventReader(schema, ["card.country"], ["card.country"])
    row = {"ID": np.int64(7), "time": datetime(1970, 1, 2, tzinfo=UTC), "a": Decimal("1.10")}
    event = reader.read(row | {"Card": {"country": "GB"}, "age": "old", "status": "REFUSED"})
    assert (event.id, event.time, event.amount, event.declined) == ("7", 86_400 * 10**6, 1.1, True)
    assert event.values == {"card.country": "GB", "age": None}
    with pytest.raises(FieldError, match=r"card\.country: is missing"):
        reader.read(row)
    with pytest.raises(FieldError, match="type: marks"):
        reader.read(row | {"type": "Payout"})


@pytest.mark.parametrize(("time", "counts"), [(0, False), (1e15, True), (False, True)])
def test_a_wrong_time_is_refused_without_advice_about_flags(time, counts):
    reader = EventReader(schema_of(time_format=TimeFormat(unit="s", counts=counts)), [], [])
    with pytest.raises(FieldError, match="time: ") as refusal:
        reader.read({"id": 1, "time": time})
    assert "--" not in str(refusal.value)
