import tomllib
from collections import Counter
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from data_samples import final_labels, load, moment, payments

import frauddesk
from frauddesk.api.arguments import make_request, settled
from frauddesk.config import Settings
from frauddesk.data.events import EventReader, FieldError
from frauddesk.data.files import read_table
from frauddesk.data.load import load_dataset
from frauddesk.data.outcomes import UNKNOWN
from frauddesk.data.reader import Reader
from frauddesk.data.schema import Schema
from frauddesk.data.scoring_data import load_for_scoring
from frauddesk.roles import propose
from frauddesk.roles.presets import recognise
from frauddesk.serving.openapi import examples

STRIPE = {"id": "balance_transaction_id", "time": "created", "amount": "gross"}
PAYPAL = {"id": "Transaction ID", "amount": "Gross", "card": "From Email Address"}


def loaded(source, **given):
    proposal = propose(source, (), Settings(**given))
    assert proposal.doubts == []
    return load_dataset(source, (), Settings(**proposal.settings), hold_out=True)


@pytest.mark.parametrize(
    ("names", "column", "kinds"),
    [
        (STRIPE, "reporting_category", ["charge"]),
        (STRIPE, "reporting_category", ["charge", "charge", "charge", "fee"]),
        ({}, "entry_type", ["Sale", "Sale", "Sale", "MerchantPayout"]),
    ],
)
def test_a_kind_that_only_later_rows_have_is_not_scored(names, column, kinds):
    stored = loaded(payments(**{column: kinds}).rename(names)).schema.model_dump_json()
    schema = Schema.model_validate_json(stored)
    later = payments(**{column: [kinds[0], "climate_contribution"]}).rename(names)
    assert load_for_scoring(schema, later, None, [], delay=None, needed=()).new.sum() == 100
    reader = EventReader(schema, (), ())
    for request in (later.row(0, named=True), later.drop(column).row(1, named=True)):
        assert reader.read(request).amount > 0
    assert (
        reader.read(examples(SimpleNamespace(reading=schema), moment("2024-06-01"))[0]).amount > 0
    )
    with pytest.raises(FieldError, match="skips"):
        reader.read(later.row(1, named=True))


def test_unclear_kinds_are_asked_about_and_an_account_s_own_are_not():
    ledger = payments(what=["sale"] * 7 + ["fee", "payout", "sweep"])
    (doubt,) = propose(ledger, (), Settings()).doubts
    assert "--skip 'what!=sale'" in doubt
    assert loaded(ledger, skip="what!=sale").totals["rows"] == 140
    assert loaded(ledger, keep="what").totals["rows"] == 200
    account = payments(type=["PAYMENT", "PAYMENT", "PAYMENT", "TRANSFER", "CASH_OUT"])
    assert loaded(account).totals["rows"] == 200


def test_only_a_star_is_special_in_a_condition():
    frame = payments(note=["test [1]", "test 1", "why?", "whys", *"abcd"])
    assert load(frame, skip=["note=*[1]", "note=*y?"]).totals["rows"] == 150


@pytest.mark.parametrize(
    ("header", "answers"),
    [
        ("Issuer Response", ["APPROVED", "APPROVED", "SECURITY_VIOLATION", "REFERRAL"]),
        ("antwort", ["Authorised", "Settled", "Do not honor", "Not approved"]),
        ("response_code", ["00", "00", "05", "N7"]),
    ],
)
def test_every_answer_but_approval_is_a_refusal(header, answers):
    frame = payments(fraud=[0], **{header: answers})
    for dataset in (load(frame), loaded(frame)):
        assert (final_labels(dataset) == UNKNOWN).tolist() == [False, False, True, True] * 50
    reader, row = EventReader(dataset.schema, (), ()), frame.row(0, named=True)
    declined = [reader.read(row | {header: one}).declined for one in (answers[0], None, "NEW")]
    assert declined == [False, False, True]


def test_adyen_s_refusals_and_a_payment_at_midnight():
    names = {"id": "Psp Reference", "time": "Creation Date", "amount": "Amount"}
    columns = {"Merchant Account": ["M"], "TimeZone": ["CET"]}
    frame = payments(fraud=[0], **columns, **{"Acquirer Response": ["APPROVED", "FRAUD"]})
    dataset = loaded(frame.rename(names))
    assert (final_labels(dataset) == UNKNOWN).sum() == 100
    assert dataset.transactions.time[0] == moment("2024-01-01T00:00:00+01:00")


def test_only_paypal_s_incoming_payments_count():
    types = ["Mobile Payment", "Mobile Payment", "Currency Conversion", "Payment Release"]
    types += ["General Payment"] * 6
    frame = payments(amount=[5.0, -7.0] + [5.0] * 8, Type=types, TimeZone=["UTC"]).rename(PAYPAL)
    clock = {"Date": pl.col("time").dt.date(), "Time": pl.col("time").dt.strftime("%T")}
    dataset = loaded(frame.with_columns(**clock).drop("time"))
    assert (dataset.totals["rows"], dataset.totals["amount"]) == (140, 700)
    request = {"Transaction ID": "a", "Date": "2024-06-01", "Time": "10:00:00", "TimeZone": "UTC"}
    with pytest.raises(FieldError, match="skips"):
        EventReader(dataset.schema, (), ()).read(request | {"Gross": -7.5})


@pytest.mark.parametrize("footer", ["", "SF,USD,9\nSC,200\nRF,200\nRC,200\nFF,200\n"])
def test_paypal_s_transaction_report(tmp_path, footer):
    columns = {
        "Transaction Event Code": ["T0006", "T0002", "T1107", "T0400"],
        "Transaction Debit or Credit": ["CR", "CR", "DR", "DR"],
        "Transactional Status": ["S", "D", "S", "S"],
    }
    names = {"time": "Transaction Initiation Date", "amount": "Gross Transaction Amount"}
    frame = payments(amount=[1000, 500, 200, 9000], fraud=[0], **columns)
    frame = frame.rename(names | {"id": "Transaction ID"}).select(
        pl.lit("SB").alias("CH"), pl.all()
    )
    (tmp_path / "report.csv").write_text(frame.write_csv() + footer)
    dataset = loaded(tmp_path / "report.csv")
    assert (dataset.totals["rows"], dataset.totals["amount"]) == (150, 50 * 13)
    assert (final_labels(dataset) == UNKNOWN).sum() == 50


def test_unsigned_debits_are_asked_about_and_debit_cards_are_not():
    frame = payments(amount=[5.0], ind=["CR", "DR"], funding=["credit", "debit"])
    (doubt,) = propose(frame, (), Settings()).doubts
    assert "--refund 'ind=DR'" in doubt
    assert loaded(frame, refund="ind=DR").totals["amount"] == 0


@pytest.mark.parametrize(
    ("headers", "name"),
    [
        ("id,Created date (UTC),Amount,Currency,Fee,Status", "Stripe payments"),
        ("id,created,amount,currency,livemode,status,customer", "Stripe charge objects"),
        ("created,gross,currency,fee,reporting_category", "Stripe balance"),
        (
            "Psp Reference,Creation Date,Amount,Currency,Acquirer Response",
            "Adyen received payments",
        ),
        ("Date,Time,Type,Currency,Gross,Transaction ID,From Email Address", "PayPal activity"),
        ("id,created_utc,amount,currency,fee,status,customer_id", None),
        ("id,created,amount,amount_refunded,currency,status,customer", None),
        ("Date,Time,Gross,Fee,Net,Currency,Status,Transaction ID", None),
        ("id,Created date (UTC),Amount,is_fraud", None),
    ],
)
def test_an_export_that_lacks_a_column_is_known_by_its_telltales(headers, name):
    assert getattr(recognise(headers.split(",")), "name", None) == name


def test_paypal_s_real_activity(real_data):
    path = real_data / "exports/paypal_activity_en.csv"
    settings = Settings(**propose(path, (), Settings(converted=True)).settings)
    assert len(Reader.of(read_table(path, settings), [], settings, Counter())[1].table) == 26


def test_a_trailer_record_is_no_transaction(tmp_path):
    frame = payments().select(pl.lit("DET").alias("rec"), pl.all())
    (tmp_path / "a.csv").write_text(frame.write_csv() + "TRL,200\n")
    assert loaded(tmp_path / "a.csv").totals["rows"] == 200


@pytest.mark.parametrize(
    ("column", "approved", "refused"),
    [
        ("estado", "Aprobada", "Rechazada"),
        ("Statut du paiement", "Accepté", "Refusé"),
        ("Zahlungsstatus", "Genehmigt", "Abgelehnt"),
        ("esito", "Autorizzata", "Rifiutata"),
    ],
)
def test_a_refusal_in_another_language_has_no_outcome(column, approved, refused):
    dataset = loaded(payments(**{column: [approved, approved, approved, refused]}))
    assert column in dataset.excluded
    assert np.count_nonzero(dataset.outcomes.log.unknowable) == 50


def test_refusals_under_a_name_that_says_nothing_are_a_doubt():
    frame = payments(f7=["Approved", "Approved", "Denied"], kyc_status=["approved", "rejected"])
    (doubt,) = propose(frame, (), Settings()).doubts
    assert "--declined 'f7=Denied'" in doubt
    assert "f7" in loaded(frame, declined=["f7=Denied"]).excluded
    assert "f7" in loaded(frame, keep=["f7"]).schema.columns


def test_a_presets_refusals_count_although_the_first_file_has_none():
    names = {"time": "Created date (UTC)", "amount": "Amount"}
    frame = payments(**{"Amount Refunded": [0], "Status": ["Paid"]}).rename(names)
    settings = propose(frame, (), Settings()).settings
    later = frame.with_columns(Status=pl.Series(["Paid", "Failed", "canceled", "Refunded"] * 50))
    assert {"Status=Failed", "Status=canceled"} <= set(settings["declined"])
    reader = EventReader(loaded(frame).schema, (), ())
    declined = [reader.read(row).declined for row in later.head(4).iter_rows(named=True)]
    assert declined == [False, True, True, False]


def test_a_skip_of_the_users_settles_only_its_own_column():
    frame = payments(reporting_category=["charge"] * 3 + ["fee"], env=["live"] * 9 + ["test"])
    frame = frame.rename(STRIPE)
    both = ["env=test", "reporting_category!=charge"]
    assert tomllib.loads(frauddesk.init(frame, skip=["env=test"]).text)["skip"] == both
    request = make_request(frame, None, None, {"skip": ["env=test"]})
    assert list(settled(request).settings.skip) == both
    own = ["reporting_category=payout"]
    assert tomllib.loads(frauddesk.init(frame, skip=own).text)["skip"] == own


@pytest.mark.parametrize(
    ("column", "payment", "refund"),
    [("tipo", "Pago", "Reembolso"), ("entry_type", "Sale", "Return"), ("type", "sale", "refund")],
)
def test_an_unsigned_refund_is_no_payment_whatever_it_is_called(column, payment, refund):
    rows = loaded(payments(**{column: [payment, payment, payment, refund]})).transactions
    assert ((rows.amount < 0) == (rows.columns[column] == refund).to_numpy()).all()
    assert (rows.amount < 0).sum() == 50
