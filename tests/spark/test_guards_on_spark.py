"""Guards, standing down and the memory of declines give on Spark what they give on one machine."""

import polars as pl
from policy.test_guards import everything, shop, wary  # noqa: F401

import frauddesk


def test_an_attack_is_decided_alike(spark, shop, wary, tmp_path):  # noqa: F811
    new, history = tmp_path / "new.parquet", tmp_path / "history.parquet"
    pl.DataFrame(everything(shop)).write_parquet(new)
    shop.history.write_parquet(history)
    alone, spread = (
        frauddesk.score(wary, new, history=history, reasons=True, **where).scores
        for where in ({}, {"spark": spark.sparkContext.master, "task_rows": 2_000})
    )
    assert spread.equals(alone)
    for words in ("refusals per bin", "new cards per device", "stand down", "with confidence"):
        assert alone["reasons"].str.contains(words).any()
