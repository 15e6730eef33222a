import csv
import io

import polars as pl
import pytest

import frauddesk
from frauddesk.config.reading import Reading
from frauddesk.data.files import read_table
from frauddesk.data.files.shifted import LEFT_OUT
from frauddesk.errors import InputError

HEADER = ["Datum", "Zeit", "Shop", "Betrag", "Karte", "Betrug", "Memo"]
BROKEN = (40, 41, 150)
WAYS = {
    "a cell lost": lambda row: [row[0], *row[2:], ""],
    "two cells run together": lambda row: [f"{row[0]} {row[1]}", *row[2:], ""],
    "two cells lost": lambda row: [*row[:1], *row[3:], "", ""],
    "a name split": lambda row: [*row[:3], "Ltd", *row[3:-1]],
    "an amount split": lambda row: [*row[:3], *row[3].split("."), *row[4:-1]],
    "a blank put in": lambda row: ["", *row[:-1]],
    "too few fields": lambda row: [row[0], *row[2:]],
    "too many fields": lambda row: [*row[:3], "Ltd", "Inc", *row[3:]],
}


def rows():
    return [
        [
            f"2025-03-{1 + n // 10:02}",
            f"{8 + n % 10:02}:{n % 60:02}:00",
            ("Acme", "Corner Shop")[n % 2],
            f"{n % 47 + 3}.25",
            f"c{n * 7 % 31}",
            "no" if n % 9 else "yes",
            "",
        ]
        for n in range(200)
    ]


def write(path, change=list):
    text = io.StringIO()
    changed = [change(row) if n in BROKEN else row for n, row in enumerate(rows())]
    csv.writer(text).writerows([HEADER, *changed])
    path.write_text(text.getvalue(), newline="")
    return path


@pytest.mark.parametrize("way", WAYS)
def test_shifted_rows_are_named_and_can_be_left_out(tmp_path, way):
    path = write(tmp_path / "a.csv", WAYS[way])
    with pytest.raises(InputError, match=r"row 42 .*shifted.*row 43.*row 152.*--skip-shifted"):
        read_table(path, Reading())
    table = read_table(path, Reading(skip_shifted=True))
    assert table.row.tolist() == [n for n in range(200) if n not in BROKEN]
    assert (table.counts[LEFT_OUT], table.place(40)) == (3, "a.csv, row 44")


def test_they_are_found_in_a_folder_a_workbook_and_a_frame(tmp_path):
    write(tmp_path / "1.csv")
    write(tmp_path / "2.csv", WAYS["too few fields"])
    with pytest.raises(InputError, match=r"^2\.csv, row 42 "):
        read_table(tmp_path, Reading())
    frame = pl.read_csv(write(tmp_path / "3.csv", WAYS["a cell lost"]), infer_schema=False)
    frame.write_excel(tmp_path / "a.xlsx")
    for source in (frame, tmp_path / "a.xlsx"):
        assert len(read_table(source, Reading(skip_shifted=True))) == 197


@pytest.mark.parametrize(
    "change",
    [
        lambda row: [*row[:3], "free", *row[4:]],
        lambda row: [*row[:3], "n/a", "", "", ""],
        lambda row: [*row[:2], "7", row[3], "4471", *row[5:]],
    ],
)
def test_odd_cells_are_not_a_shift(tmp_path, change):
    assert len(read_table(write(tmp_path / "a.csv", change), Reading())) == 200


def test_they_change_no_role_and_stop_the_run_until_they_are_left_out(tmp_path):
    clean = frauddesk.init(write(tmp_path / "clean.csv")).proposal
    path, config = write(tmp_path / "a.csv", WAYS["two cells run together"]), tmp_path / "a.toml"
    proposal = frauddesk.init(path, out=config).proposal
    assert (clean.settings["time"], clean.doubts) == ("Datum+Zeit", [])
    assert proposal.settings == clean.settings
    with pytest.raises(InputError, match="row 42 is shifted"):
        frauddesk.train(config=config, out=tmp_path / "model")

    quick = {"config": config, "model": "linear", "out": tmp_path / "model"}
    said = frauddesk.train(skip_shifted=True, **quick).assumptions
    assert any(line.startswith("Shifted rows") and line.endswith(": 3.") for line in said)
    assert len(frauddesk.score(tmp_path / "model", path).scores) == 197
