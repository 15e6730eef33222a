import polars as pl
import pytest
from polars import col, lit, when

from frauddesk.audit import audit
from frauddesk.config import Settings
from frauddesk.data.load import load_dataset
from frauddesk.roles import propose
from frauddesk.roles.presets import presets, recognise


def loaded(frame, *labels):
    proposal = propose(frame, labels, Settings())
    assert proposal.doubts == []
    settings = Settings(**proposal.settings)
    dataset = load_dataset(frame, labels, settings, hold_out=True)
    return proposal, dataset, audit(dataset, settings).excluded


@pytest.mark.parametrize("preset", presets(), ids=lambda preset: preset.name)
def test_each_preset_is_recognised_from_its_signature_in_any_spelling(preset):
    headers = [entry if isinstance(entry, str) else entry[-1] for entry in preset.signature]
    assert recognise(f" {header.upper().replace(' ', '_')}" for header in headers) is preset
    assert recognise(headers[1:]) is None
    assert {*preset.roles, *preset.fixed} <= set(Settings.model_fields)


def test_stripe_payments_carry_their_own_disputes(cells):
    disputed = col("fraud") | (col("shop") == 1)
    reason = when("fraud").then(lit("fraudulent")).when(disputed).then(lit("duplicate"))
    headers = {
        "id": "id",
        "Created date (UTC)": "time",
        "Amount": "amount",
        "Amount Refunded": lit(0),
        "Currency": lit("eur"),
        "Fee": col("amount") * 0.03,
        "Status": when(~disputed, col("shop") == 2).then(lit("Failed")).otherwise(lit("Paid")),
        "Card Fingerprint": "card",
        "Dispute Reason": reason,
        "Dispute Date (UTC)": when(disputed).then("later"),
    }
    proposal, dataset, excluded = loaded(cells.select(**headers))
    assert proposal.preset == "Stripe payments"
    assert proposal.settings["entity"] == ["Card Fingerprint"]
    assert proposal.settings["declined"][:2] == ["Status=Failed", "Status=Blocked"]
    assert dataset.totals["frauds"] == 20
    assert dataset.outcomes.timed
    assert excluded.keys() == {"Amount Refunded", "Fee", "Status"}


def test_adyen_accounting_counts_each_payment_once_and_joins_its_disputes(cells):
    def events(kind):
        headers = {
            "Psp Reference": "id",
            "Booking Date": "time",
            "TimeZone": lit("CET"),
            "Main Currency": lit("EUR"),
            "Main Amount": "amount",
            "Record Type": lit(kind),
            "Commission (SC)": lit(0.1),
        }
        return cells.select(**headers)

    disputes = {
        "Psp Reference": "id",
        "Record Date": "later",
        "Record Type": lit("Chargeback"),
        "Dispute Reason": lit("Fraud"),
        "Payment Date": "time",
        "Dispute Date": "later",
    }
    frame = pl.concat(map(events, ["Received", "Authorised", "Settled"]))
    proposal, dataset, excluded = loaded(frame, cells.filter("fraud").select(**disputes))
    assert proposal.settings["time"] == "Booking Date+TimeZone"
    assert proposal.settings["label_time"] == "Record Date"
    assert (dataset.totals["rows"], dataset.totals["frauds"]) == (400, 20)
    assert dataset.totals["amount"] == pytest.approx(cells["amount"].sum())
    assert "Commission (SC)" in excluded


def test_paypal_in_spanish(cells):
    headers = {
        "Fecha": col("time").dt.strftime("%d/%m/%Y"),
        "Hora": col("time").dt.strftime("%H:%M:%S"),
        "Zona horaria": lit("Europe/Madrid"),
        "Divisa": lit("EUR"),
        "Bruto": col("amount").cast(str).str.replace(".", ",", literal=True),
        "Comisión": lit("-0,35"),
        "Id. de transacción": "id",
        "Correo electrónico del remitente": pl.format("{}@example.com", "card"),
    }
    proposal, dataset, excluded = loaded(cells.select(**headers))
    assert proposal.settings["time"] == "Fecha+Hora+Zona horaria"
    assert dataset.totals["amount"] == pytest.approx(cells["amount"].sum())
    assert excluded.keys() == {"Comisión", "Correo electrónico del remitente"}


@pytest.mark.parametrize(
    ("file", "preset", "amount"),
    [
        ("paypal_activity_en.csv", "PayPal activity", "Gross"),
        ("paypal_statement_es.csv", "PayPal activity (Spanish)", "Bruto"),
        ("adyen_settlement_header_row4.xlsx", "Adyen settlement details", "Gross Credit (GC)"),
    ],
)
def test_real_exports(real_data, file, preset, amount):
    proposal = propose(real_data / "exports" / file, (), Settings())
    assert (proposal.preset, proposal.settings["amount"]) == (preset, amount)
