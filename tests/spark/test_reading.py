"""Each task reads its own rows, and all must come to the same values."""

from contextlib import ExitStack

import polars as pl

from frauddesk.config import load_settings
from frauddesk.spark.files import open_table
from frauddesk.spark.loading import load_export


def test_spellings_are_one_category_and_secrets_are_left_out(spark, business, folder_of):
    payments, _ = business
    written = ["GB", "GB", "gb", "\uff27\uff22", "FR"] * len(payments)
    messy = payments.with_columns(
        country=pl.Series(written[: len(payments)]), pwd=pl.lit("tiger77")
    )
    settings = load_settings(time="time", id="transaction_id", amount="amount", task_rows=2500)
    with ExitStack() as until:
        table = open_table(
            folder_of(messy), settings=settings, session=spark, size=2500, until=until
        )
        export = load_export(table, [], settings, until, hold_out=False)
        read = pl.concat(
            export.partitions.spread.map(lambda partition: partition.transactions.columns).collect()
        )
    assert set(read["country"]) == {"GB", "FR"}
    assert "pwd" not in read.columns
    assert "holds passwords" in export.excluded["pwd"]
