import gzip
import io
import zipfile

import numpy as np
import polars as pl
import pytest

from frauddesk.config.reading import Reading
from frauddesk.data.files import read_table
from frauddesk.errors import InputError

FRAME = pl.DataFrame({"id": ["a", "b"], "amount": [1.5, 2.5]})


def saved(write):
    write(content := io.BytesIO())
    return content.getvalue()


def zipped(content):
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("payments.csv", FRAME.write_csv())


CONTENTS = {
    "an Excel workbook.*xlsx": saved(FRAME.write_excel),
    "a Parquet file": saved(FRAME.write_parquet),
    "an Arrow": saved(FRAME.write_ipc),
    "a zip archive": saved(zipped),
    "compressed with gzip": gzip.compress(FRAME.write_csv().encode()),
    "a PDF": b"%PDF-1.7\n1 0 obj",
    "a web page": b"<!DOCTYPE html>\n<p>Please sign in",
    "a binary file": np.random.default_rng(0).bytes(2_000),
}


@pytest.mark.parametrize("what", CONTENTS)
@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_a_file_named_csv_is_called_what_it_is(tmp_path, what, encoding):
    (tmp_path / "a.csv").write_bytes(CONTENTS[what])
    with pytest.raises(InputError, match=f"a.csv is {what}"):
        read_table(tmp_path / "a.csv", Reading(encoding=encoding))


def test_a_header_that_starts_like_a_signature_is_text(tmp_path):
    (tmp_path / "a.csv").write_text("PAR1,PK\n1,2\n")
    assert read_table(tmp_path / "a.csv", Reading()).frame.columns == ["PAR1", "PK"]


@pytest.mark.parametrize(
    ("log", "kind"),
    [("_delta_log/00000.json", "a Delta"), ("metadata/00001-f3.metadata.json", "an Iceberg")],
)
def test_a_table_with_a_log_is_never_read_as_plain_parquet(tmp_path, log, kind):
    table = tmp_path / "lake" / "payments"
    (table / "data" / "day=1").mkdir(parents=True)
    FRAME.write_parquet(table / "data" / "day=1" / "part-0.parquet")
    (tmp_path / "link").symlink_to(table / "data" / "day=1")
    assert len(read_table(tmp_path / "link", Reading())) == 2

    (table / log).parent.mkdir()
    (table / log).write_text("{}")
    inside = ("", "data", "data/day=1", "data/day=1/part-0.parquet", "**/*")
    for source in (*map(table.joinpath, inside), tmp_path / "l*/**/*.parquet", tmp_path / "link"):
        with pytest.raises(InputError, match=f"payments is {kind} table"):
            read_table(source, Reading())
