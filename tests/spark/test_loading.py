"""An export read in pieces, against the same export read whole."""

from contextlib import ExitStack

import polars as pl

from frauddesk.config import load_settings
from frauddesk.data.load import load_dataset
from frauddesk.spark.files import open_table
from frauddesk.spark.loading import load_export


def test_each_task_knows_which_kinds_of_row_count(spark, business, folder_of):
    """Most tasks see refunds without a chargeback to show what the column is."""
    payments, chargebacks = business
    kind = pl.when(pl.int_range(pl.len()) % 500 == 1).then(pl.lit("topup"))
    export = folder_of(payments.with_columns(kind=kind.otherwise(pl.lit("charge"))))
    entries = pl.Series(["Chargeback"] + ["Refund"] * (len(chargebacks) - 1))
    labels = folder_of(chargebacks.select("transaction_id", Buchung=entries))
    settings = load_settings(
        time="time", id="transaction_id", skip="kind!=charge", label_delay="30d", task_rows=2500
    )
    whole = load_dataset(export, [labels], settings, hold_out=False)
    with ExitStack() as until:
        table, file = (
            open_table(source, settings=settings, session=spark, size=2500, until=until)
            for source in (export, labels)
        )
        pieces = load_export(table, [file], settings, until, hold_out=False)
        assert len(pieces.times) == whole.totals["rows"] < len(payments)
    refunds = "refunds and other entries in a labels file, not counted"
    assert pieces.counts[refunds] == whole.counts[refunds] > 10
