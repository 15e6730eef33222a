import polars as pl
import pytest

from frauddesk.data.output import write_table
from frauddesk.errors import InputError

FRAME = pl.DataFrame({"=id": ["=1+1", " @SUM(A1)", "-12", "a-b", None], "amount": [-1.5] * 5})


def test_text_stays_text_in_a_csv(tmp_path):
    write_table(FRAME, tmp_path / "new" / "a.CSV")
    written = pl.read_csv(tmp_path / "new" / "a.CSV")
    assert written["'=id"].to_list() == ["'=1+1", "' @SUM(A1)", "-12", "a-b", None]
    assert written["amount"].equals(FRAME["amount"])


def test_parquet_is_exact(tmp_path):
    write_table(FRAME, tmp_path / "a.parquet")
    assert pl.read_parquet(tmp_path / "a.parquet").equals(FRAME)
    assert [path.name for path in tmp_path.iterdir()] == ["a.parquet"]


@pytest.mark.parametrize("name", ["a.xlsx", "file/a.csv"])
def test_a_bad_name_is_refused(tmp_path, name):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Can't write"):
        write_table(FRAME, tmp_path / name)
