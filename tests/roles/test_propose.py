import polars as pl
import pytest
from polars import col, lit, when

from frauddesk.config import Settings
from frauddesk.data.load import load_dataset
from frauddesk.errors import InputError
from frauddesk.roles import propose


def proposed(frame, *labels, **given):
    return propose(frame, labels, Settings(**given))


def only_doubt(frame, *labels, **given):
    [doubt] = proposed(frame, *labels, **given).doubts
    return doubt


def test_a_plain_file_is_beyond_doubt_and_loads(cells, tmp_path):
    path = tmp_path / "payments.csv"
    cells.select(
        created_at="time",
        updated_at="later",
        paymentId="id",
        Amount="amount",
        refund_amount=lit(0),
        card_id="card",
        card_type=lit("debit"),
        merchant_id="shop",
        merchant_name=pl.format("Shop {}", "shop"),
        contact=pl.format("u{}@example.com", col("amount").cast(int)),
        status=when(col("shop") == 3).then(lit("Declined")).otherwise(lit("Approved")),
        is_fraud=when("fraud").then(lit("Yes")).otherwise(lit("No")),
        fraud_score=col("amount") / 100,
        chargeback_date=when("fraud").then("later"),
    ).write_csv(path)
    proposal = proposed(path)
    assert proposal.settings == {
        "time": "created_at",
        "id": "paymentId",
        "amount": "Amount",
        "label": "is_fraud",
        "label_time": "chargeback_date",
        "declined": ["status=Declined"],
        "entity": ["card_id", "contact", "merchant_id"],
        "entity_kind": {"card_id": "card", "merchant_id": "merchant", "contact": "email"},
    }
    assert (proposal.doubts, proposal.preset) == ([], None)
    assert proposal.reasons.keys() == proposal.settings.keys()
    assert (
        load_dataset(path, (), Settings(**proposal.settings), hold_out=True).totals["frauds"] == 20
    )


def test_given_settings_stand(cells):
    proposal = proposed(cells, time="later", entity="shop", ignore="amount")
    assert proposal.settings == {
        "time": "later",
        "entity": ("shop",),
        "entity_kind": {"shop": "merchant"},
        "ignore": ("amount",),
        "id": "id",
        "label": "fraud",
    }
    assert proposal.reasons.keys() == {"id", "label", "entity_kind"}


TIME = col("time").dt


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"ts": TIME.epoch("ms"), "dob": pl.date(1980, 1, 1)}, "ts"),
        ({"booked": "time", "signup_date": pl.date(2020, 1, 1)}, "booked"),
        ({"date": TIME.date(), "timestamp": "time", "unix_time": TIME.epoch("s")}, "timestamp"),
        ({"Data": TIME.strftime("%d/%m/%Y"), "Hora": TIME.strftime("%H:%M:%S")}, "Data+Hora"),
        ({"date": TIME.date(), "time": TIME.time(), "tz": lit("UTC")}, "date+time+tz"),
        (
            {"day": TIME.day(), "month": TIME.month(), "year": TIME.year(), "hour": TIME.hour()},
            "year+month+day+hour",
        ),
    ],
)
def test_ways_to_write_the_time(cells, columns, expected):
    proposal = proposed(cells.select("amount", **columns))
    assert (proposal.settings["time"], proposal.doubts) == (expected, [])


@pytest.mark.parametrize(
    ("columns", "flag"),
    [
        ({"x": "amount"}, "--time"),
        ({"start": "time", "finish": "later"}, "--time"),
        ({"date": lit("01/02/2025"), "x": "amount"}, "--date-order"),
        ({"time": "time", "amount": "amount", "txn_amount": col("amount") + 1}, "--amount"),
        ({"time": "time", "amount": col("shop") * 999, "currency": lit("eur")}, "--amount-unit"),
        ({"time": "time", "credit": "amount", "debit": "amount"}, "--amount"),
        ({"time": "time", "id": col("id").replace("p0001", "p0002")}, "--id"),
    ],
)
def test_a_doubt_names_the_flag_that_settles_it(cells, columns, flag):
    assert flag in only_doubt(cells.select(**columns))


def test_a_few_broken_cells_change_no_role(cells):
    clean = cells.select(
        day=(col("time").min() + (col("time") - col("time").min()) / 9).dt.strftime("%Y-%m-%d"),
        time=TIME.strftime("%H:%M:%S"),
        zone=lit("UTC"),
        reference="id",
        amount=col("amount").cast(str),
        card="card",
        is_fraud=col("fraud").cast(str),
    )
    expected = proposed(clean).settings
    assert (expected["time"], expected["id"]) == ("day+time+zone", "reference")
    broken = pl.int_range(pl.len()) % 25 == 7
    for name in clean.columns:
        junk = None if name == "reference" else pl.format("#{}?", "reference")
        spoilt = clean.with_columns(when(broken).then(junk).otherwise(name).alias(name))
        assert proposed(spoilt).settings == expected, name


def test_mixed_currencies_need_rates_or_a_converted_column(cells):
    currency = when(col("shop") > 9).then(lit("EUR")).otherwise(lit("USD"))
    mixed = cells.select("time", "amount", currency=currency)
    assert "--rate" in only_doubt(mixed)
    assert proposed(mixed, rate={"EUR": 1.1, "USD": 1}).doubts == []
    converted = proposed(mixed.with_columns(amount_usd="amount"))
    assert (converted.settings["amount"], converted.doubts) == ("amount_usd", [])


@pytest.mark.parametrize(
    "columns",
    [
        {"fraud": "fraud", "label": col("shop") == 1},
        {"fraud_status": when("fraud").then(lit("suspected")).otherwise(lit("cleared"))},
        {"Class": when("fraud").then(2).otherwise(1)},
        {"class": ~col("fraud")},
        {"suspicious": "fraud"},
        {"was_flagged_as_fraud": "fraud"},
        {"stage": when("fraud").then(lit("Chargeback")).otherwise(lit("Paid"))},
        {"chargeback_date": when("fraud").then("later")},
    ],
)
def test_an_unclear_label_never_runs_unsupervised(cells, columns):
    frame = cells.select("time", **columns)
    assert "--label" in only_doubt(frame)
    assert proposed(frame, ignore=list(columns)).doubts == []


def test_a_label_is_found_by_its_values_and_outranks_a_dispute_flag(cells):
    verdict = when("fraud").then(lit("FRAUD")).otherwise(lit("genuine"))
    assert proposed(cells.select("time", verdict=verdict)).settings["label"] == "verdict"
    both = proposed(cells.select("time", chargeback=col("shop") == 1, is_fraud="fraud"))
    assert (both.settings["label"], both.doubts) == ("is_fraud", [])


def test_a_file_without_labels_is_beyond_doubt(cells):
    proposal = proposed(cells.select("time", fraud_score="amount", label="id", is_new="fraud"))
    assert (proposal.settings, proposal.doubts) == ({"time": "time"}, [])


def test_labels_files_with_their_own_ids_and_dates(cells):
    payments = cells.select("time", "amount", order_id=pl.format("o{}", "id"), psp="id")
    frauds = cells.filter("fraud")
    disputes = frauds.select(
        id=pl.format("d{}", "id"),
        charge="id",
        date=TIME.date(),
        created="later",
        evidence_due=col("later").dt.offset_by("9d"),
        reason=lit("fraudulent"),
    )
    warnings = frauds.select(psp="id", notified="later")
    proposal = proposed(payments, disputes, warnings)
    assert proposal.doubts == []
    assert proposal.settings == {
        "time": "time",
        "id": "psp",
        "label_id": ["charge", "psp"],
        "amount": "amount",
        "label_time": "created|notified",
    }
    settings = Settings(**proposal.settings)
    assert (
        load_dataset(payments, [disputes, warnings], settings, hold_out=True).totals["frauds"] == 20
    )


def test_a_payments_own_date_does_not_date_its_report(cells):
    labels = cells.filter("fraud").select("id", timestamp="time")
    assert "label_time" not in proposed(cells.drop("fraud"), labels).settings


def test_a_labels_file_with_unclear_verdicts_is_not_all_fraud(cells):
    verdict = when("fraud").then(lit("fraud")).otherwise(lit("cleared"))
    assert "--label" in only_doubt(cells.drop("fraud"), cells.select("id", verdict=verdict))


def test_labels_without_an_id_to_join_on(cells):
    assert "--id" in only_doubt(cells.select("time", "amount"), cells.select("id"))


def test_no_transactions_are_refused_and_no_reports_are_not(cells):
    with pytest.raises(InputError, match="no transactions"):
        proposed(cells.clear())
    assert proposed(cells.drop("fraud"), cells.select("id", "fraud").clear()).doubts == []


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            ["issuer/transactions.csv", "issuer/frauds.csv"],
            {
                "id": "eventId",
                "label_time": "reportedTime",
                "entity": ["accountNumber", "merchantId"],
            },
        ),
        (["ulb/transactions.parquet"], {"time": "Time", "label": "Class", "amount": "Amount"}),
        (["exports/tabformer_user0.csv"], {"time": "Year+Month+Day+Time", "label": "Is Fraud?"}),
    ],
)
def test_public_sets(real_data, files, expected):
    proposal = proposed(*(real_data / file for file in files))
    assert proposal.doubts == []
    assert {name: proposal.settings.get(name) for name in expected} == expected
