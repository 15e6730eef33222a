from contextlib import ExitStack

import polars as pl
import pytest

from frauddesk.config.reading import Reading
from frauddesk.errors import InputError
from frauddesk.spark.files import open_table


@pytest.mark.parametrize(
    ("log", "kind"), [("_delta_log/0.json", "a Delta"), ("metadata/v1.metadata.json", "an Iceberg")]
)
def test_spark_reads_no_table_with_a_log_as_plain_parquet(spark, tmp_path, log, kind):
    table = tmp_path / "payments"
    (table / "data" / "day=1").mkdir(parents=True)
    pl.DataFrame({"id": [1, 2]}).write_parquet(table / "data" / "day=1" / "part-0.parquet")
    (table / log).parent.mkdir()
    (table / log).write_text("{}")
    urls = (f"file://{table}", f"file://{table}/data/day=1", f"file://{tmp_path}/pay*/data")
    for source in (table, table / "data", *urls):
        with pytest.raises(InputError, match=f"is {kind} table"), ExitStack() as until:
            open_table(source, Reading(), spark, 100, until)
