import numpy as np
import polars as pl
import pytest

from frauddesk.audit import audit
from frauddesk.config import Settings
from frauddesk.data.load import load_dataset
from frauddesk.errors import InputError

labelled_or_not = pytest.mark.parametrize("label", ["fraud", None])


@labelled_or_not
def test_row_numbers_and_ids_go(payments, label):
    p = payments
    month = p.time.astype("M8[M]")
    columns = {
        "a": np.arange(p.rows),
        "sorted_by_label": np.argsort(np.argsort(p.fraud, kind="stable")),
        "sorted_by_customer": p.rng.permutation(p.rows),
        "per_file": np.arange(p.rows) - month.searchsorted(month),
        "Unnamed: 0": p.rng.permutation(p.rows) // 3,
        "b": [p.rng.bytes(8).hex() for _ in range(p.rows)],
        "order_no": p.rng.choice(10**8, p.rows, replace=False),
    }
    honest = {"balance": p.rng.integers(10**7, size=p.rows), "ratio": p.rng.random(p.rows)}
    assert p.audit(columns | honest, label=label).excluded.keys() == columns.keys()


@labelled_or_not
def test_copies_of_the_clock_go_and_hours_and_weekdays_stay(payments, label):
    time = pl.Series(payments.time).dt
    copies = {
        "a": time.epoch("s"),
        "b": time.year(),
        "c": time.month(),
        "d": time.day(),
        "e": time.date(),
        "f": time.offset_by("5h30m"),
        "g": time.strftime("%B"),
        "h": np.char.add("batch", (np.arange(payments.rows) // 100).astype(str)),
        "i": -payments.amount.cumsum(),
    }
    cyclic = {
        "j": time.hour(),
        "k": time.weekday(),
        "l": time.strftime("%A"),
        "m": time.weekday() > 5,
        "n": time.epoch("s") % 86_400,
    }
    assert payments.audit(copies | cyclic, label=label).excluded.keys() == copies.keys()


@labelled_or_not
def test_dates_after_the_transaction_go(payments, label):
    p = payments
    later = {
        "shipped": p.days_later(1, 3),
        "last_login": p.days_later(-20, 20),
        "cleared": pl.Series(p.days_later(1, 1)).dt.date(),
    }
    known = {
        "card_expiry": p.days_later(30, 900),
        "dob": pl.Series(p.days_later(-30_000, -7000)).dt.date(),
        "account_opened": p.days_later(-900, 0),
        "previous_order": p.days_later(-0.5, 0),
    }
    assert p.audit(later | known, label=label).excluded.keys() == later.keys()


def test_text_names_and_protected_traits_go(payments):
    p = payments
    words = ["please", "leave", "with", "the", "neighbour", "gift", "urgent", "thanks"]
    people = [f"{a} {b}" for a in ("Anna", "John", "Maria", "Wei") for b in ("Ng", "Roy", "Oz")]
    personal = {
        "a": [" ".join(p.rng.choice(words, 5)) for _ in range(p.rows)],
        "Notes": p.pick("call me back later", "left at the door"),
        "cardholder_name": p.pick("A Okoro", "B Lund"),
        "contact": p.pick(*people),
        "Sex": p.pick(1, 2),
        "b": p.pick("Male", "Female"),
        "customerReligion": p.pick("x", "y"),
        "phone": p.rng.integers(500, size=p.rows) + 5_550_000,
    }
    plain = {
        "merchant_name": p.pick(*people),
        "job": p.pick("Psychologist, prison and probation services", "Nurse"),
        "size": p.pick("S", "M", "L"),
        "is_mobile": p.pick(0, 1),
        "trace": p.pick("x", "y"),
        "age": p.rng.integers(18, 90, p.rows),
    }
    assert p.audit(personal | plain).excluded.keys() == personal.keys()


def test_addresses_are_keys_even_when_kept_unless_they_leak(payments):
    p = payments
    email = p.pick(*(f"user{n}@example.com" for n in range(300)))
    columns = {"email": email, "ip": p.pick("192.0.2.1", "192.0.2.7")}
    result = p.audit(columns | {"analyst_email": p.only(p.fraud, email)}, keep="email")
    assert result.excluded.keys() == {"email", "ip", "analyst_email"}
    assert result.keys_only == {"email", "ip"}


def test_keep_overrides_and_is_reported(payments):
    result = payments.audit({"a": payments.fraud * 2, "b": np.arange(payments.rows)}, keep="a")
    assert list(result.excluded) == ["b"]
    assert (result.findings[0].topic, result.findings[0].serious) == ("Kept column", True)


def test_a_misspelt_keep_is_refused(payments):
    with pytest.raises(InputError, match="Did you mean 'balance'"):
        payments.audit({"balance": payments.amount}, keep="ballance")


def test_odd_columns_are_no_trouble(payments):
    p = payments
    once = np.arange(p.rows) == 5
    columns = {
        "*": p.amount,
        "^a.*$": p.pick("x", "y"),
        "{start}": p.only(np.arange(p.rows) < 3000, p.amount),
        "empty": pl.Series([None] * p.rows, dtype=pl.Float64),
        "constant": np.ones(p.rows),
        "one_number": p.only(once, p.amount),
        "one_word": p.only(once, p.pick("x")),
        "one_date": p.only(once, p.days_later(-9, -3)),
    }
    assert p.audit(columns).excluded == {}


def test_an_entity_is_no_unique_id_and_ignored_columns_are_listed(payments):
    columns = {"card": [f"c{n}" for n in range(payments.rows)], "a": payments.amount}
    assert list(payments.audit(columns, entity="card", ignore="a").excluded) == ["a"]


def test_a_known_export_loses_its_later_columns_when_roles_come_from_flags(payments):
    p = payments
    columns = {"id": [f"ch_{n}" for n in range(p.rows)], "Amount Refunded": np.zeros(p.rows)}
    frame = p.frame(columns | {"Fee": p.amount * 0.03, "Card Brand": p.pick("Visa", "Amex")})
    stripe = frame.rename({"time": "Created date (UTC)", "amount": "Amount"})
    result = p.audit(frame=stripe, time="Created date (UTC)", amount="Amount", id="id")
    assert result.excluded.keys() == {"Amount Refunded", "Fee"}
    assert "Stripe" in result.excluded["Fee"]
    assert "Fee" not in p.audit(frame=frame, id="id").excluded


@pytest.mark.parametrize(
    ("name", "roles", "expected"),
    [
        ("ulb", {"time": "Time", "label": "Class", "amount": "Amount"}, set()),
        ("drift", {"time": "time", "label": "is_fraud", "amount": "amount"}, set()),
        (
            "handbook",
            {"time": "TX_DATETIME", "label": "TX_FRAUD"},
            {"TX_FRAUD_SCENARIO", "TRANSACTION_ID"},
        ),
    ],
)
def test_public_sets(real_data, name, roles, expected):
    frame = pl.read_parquet(real_data / name / "transactions.parquet", n_rows=300_000)
    settings = Settings(**roles)
    assert (
        audit(load_dataset(frame, (), settings, hold_out=True), settings).excluded.keys()
        == expected
    )


def test_rules_may_read_ids_and_addresses_but_not_hindsight_or_protected_traits(payments):
    p = payments
    readable = {
        "reference": [p.rng.bytes(8).hex() for _ in range(p.rows)],
        "email": p.pick("jo@example.com", "al@example.org"),
    }
    barred = {"a": p.fraud * 2, "gender": p.pick("F", "M"), "index": np.arange(p.rows)}
    result = p.audit(readable | barred)
    assert result.excluded.keys() == {*readable, *barred}
    assert result.readable == readable.keys()
