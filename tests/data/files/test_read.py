import gzip
from datetime import date, datetime, time
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from frauddesk.config.reading import Reading
from frauddesk.data.files import read_table
from frauddesk.data.files.table import LONGEST_CELL, MOST_COLUMNS
from frauddesk.errors import InputError

CLEAN = 'id,shop,amount\n007,"Acme, Inc",1.50\n008,Café,2.25\n'
ROWS = [("007", "Acme, Inc", "1.50"), ("008", "Café", "2.25")]


@pytest.fixture
def read(tmp_path):
    def read(content, name="a.csv", **settings):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, Reading(**settings))

    return read


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        styles = {datetime: "yyyy-mm-dd hh:mm:ss", date: "yyyy-mm-dd", time: "hh:mm"}
        styles = {kind: book.add_format({"num_format": style}) for kind, style in styles.items()}
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for y, row in enumerate(rows):
                for x, cell in enumerate(row):
                    sheet.write(y, x, cell, styles.get(type(cell)))
    return path


SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows": CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "semicolons": "id;shop;amount\n007;Acme, Inc;1.50\n008;Café;2.25",
    "tabs": "id\tshop\tamount\n007\tAcme, Inc\t1.50\n008\tCafé\t2.25\n",
    "separator line": "sep=|\nid|shop|amount\n007|Acme, Inc|1.50\n008|Café|2.25\n",
    "spaces": ' id , shop , amount\n007, "Acme, Inc", 1.50\n008, Café , 2.25\n',
    "title": "Payments, January\nExported,2024-02-01\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n") + ",,\n  \n",
    "separator after each row": CLEAN.replace("\n", ",\n"),
    "separator after the data only": CLEAN.replace("0\n", "0,\n").replace("5\n", "5,\n"),
    "totals": CLEAN + "Total,,3.75\n",
    "repeated header": CLEAN.replace("008", "id,shop,amount\n008"),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_cells(read, way):
    table = read(SAVED[way])
    assert table.frame.columns == ["id", "shop", "amount"]
    assert table.frame.rows() == ROWS
    assert table.row.tolist() == [0, 1]


def test_rows_that_are_not_data_are_counted_and_messages_count_them_too(read):
    table = read("Payments\n\n" + CLEAN + "Total,,3.75\n")
    assert table.counts["rows above the header, not read"] == 2
    assert table.counts["rows of totals under the table, not read"] == 1
    assert table.place(1) == "a.csv, row 5"


def test_a_last_row_from_a_shop_called_total_is_data(read):
    assert len(read("shop,time,amount\nShell,1,5\nTotal,2,6\n")) == 2


def test_quotation_marks_and_line_breaks_inside_values(read):
    table = read('a,b\n1,5" disk\n2,"two\nlines"\n3,8" disk\n')
    assert table.frame["b"].to_list() == ['5" disk', "two\nlines", '8" disk']


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,c\n1,2,3\n4,5,6\n1,Acme, Inc,3\n", "row 4 has 4 fields and the header has 3"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", "row 4 has 2 of the header's 3 fields"),
        ('a,b\n1,2\n3,"open\n5,6\n', "row 3: a quotation mark is not closed"),
        ("\n \n", "is empty"),
        ("a,b\n1,é".encode("cp1252"), "--encoding cp1252"),
        ("a,b\n1,2".encode("utf-16"), "--encoding utf-16"),
        (",".join(f"c{n}" for n in range(MOST_COLUMNS + 1)), "limit of 5,000"),
        ("a,b\n1," + "x" * (LONGEST_CELL + 1), "row 2, column 'b': a cell is longer"),
        ("x" * 2_000_000, "row 1: a cell is longer"),
    ],
    ids=range(9),
)
def test_faults_name_their_place(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.csv.gz", "a.jsonl", "a.zip"])
def test_a_file_that_is_not_what_it_says(read, name):
    with pytest.raises(InputError, match=name):
        read(CLEAN, name)


def test_gzip_and_encodings(read):
    assert read(gzip.compress(CLEAN.encode()), "A.CSV.GZ").frame.rows() == ROWS
    assert read(CLEAN.encode("utf-16"), encoding="utf-16").frame.rows() == ROWS
    with pytest.raises(InputError, match="damaged"):
        read(gzip.compress(CLEAN.encode())[:-12], "cut.csv.gz")


def test_names_are_found_in_any_case_unless_that_is_ambiguous(read):
    table = read("Card ID,x,X,y,y\n1,2,3,4,5\n")
    assert table.require("card_id", "") == "Card ID"
    assert table.require("X", "") == "X"
    with pytest.raises(InputError, match="could be 'x' or 'X'"):
        table.require(" x", "")
    with pytest.raises(InputError, match="several columns called 'y'"):
        table.require("y", "")
    with pytest.raises(InputError, match="Did you mean 'Card ID'"):
        table.require("cart id", "for --entity")


def test_json_lines_keep_every_digit_and_flatten_objects(read):
    lines = '{"id": 12345678901234567891, "card": {"bin": "042"}}\n{"id": 2, "late": [1]}\n'
    frame = read(lines, "a.jsonl").frame
    assert frame["id"].cast(pl.String).to_list() == ["12345678901234567891", "2"]
    assert frame["card.bin"].to_list() == ["042", None]
    assert frame["late"].to_list() == [None, "[1]"]
    with pytest.raises(InputError, match="row 2 is not a JSON object"):
        read('{"a": 1}\n{"a": NaN}\n', "a.jsonl")


def test_a_folder_or_glob_is_one_table(tmp_path):
    (tmp_path / "01.csv").write_text("id,amount\na,1\n")
    pl.DataFrame({"AMOUNT": [2.0], "ID": ["b"], "new": ["x"]}).write_parquet(
        tmp_path / "02.parquet"
    )
    (tmp_path / "_SUCCESS.txt").write_text("")
    for source in (tmp_path, tmp_path / "0*"):
        table = read_table(source, Reading())
        assert table.frame.rows() == [("a", "1", None), ("b", "2", "x")]
        assert table.place(1) == "02.parquet, row 1"
        with pytest.raises(InputError, match=r"01\.csv has no column 'new'"):
            table.require("new", "for --label")
    with pytest.raises(InputError, match="There is no file"):
        read_table(tmp_path / "03*", Reading())


def test_a_workbook_keeps_numbers_dates_and_codes(tmp_path):
    rows = [
        [],
        [None, "Payments"],
        [None, "code", "amount", "day", "clock", "at"],
        [None, "007", 1.234, date(2024, 1, 2), time(6, 21), datetime(2024, 1, 2)],
        [],
        [None, "008", 1 / 3e6, date(2024, 1, 3), time(0, 0), datetime(2024, 1, 2, 3, 4, 5)],
    ]
    table = read_table(workbook(tmp_path / "a.xlsx", Payments=rows), Reading())
    assert table.frame.rows() == [
        ("007", 1.234, "2024-01-02", "06:21:00", "2024-01-02 00:00:00"),
        ("008", pytest.approx(1 / 3e6), "2024-01-03", "00:00:00", "2024-01-02 03:04:05"),
    ]
    assert table.place(1) == "a.xlsx, row 6"


def test_several_sheets_need_a_choice(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Jan=[["a"], ["x"]], Feb=[["a"], ["y"]], Empty=[])
    with pytest.raises(InputError, match=r"'Jan', 'Feb'\. Choose one with --sheet"):
        read_table(path, Reading())
    assert read_table(path, Reading(sheet="feb")).frame.rows() == [("y",)]


def test_pandas_types():
    frame = pd.DataFrame(
        {
            "nullable": pd.array([2**60 + 1, None], dtype="Int64"),
            "mixed": ["a", 1],
            "kind": pd.Categorical(["x", None]),
            "exact": [Decimal("1.10"), None],
            "gap": [1.0, float("nan")],
            5: pd.to_datetime(["2024-01-01 01:00", None]).tz_localize("Europe/Paris"),
        },
        index=pd.Index(["t1", "t2"], name="id"),
    )
    first, second = read_table(frame, Reading()).frame.rows()
    assert first[:6] == ("t1", str(2**60 + 1), "a", "x", "1.10", 1.0)
    assert first[6].isoformat() == "2024-01-01T00:00:00+00:00"
    assert second == ("t2", None, "1", None, None, None, None)


def test_json_nested_past_the_limit_is_refused_and_brackets_in_text_are_not_nesting(read):
    with pytest.raises(InputError, match="nests deeper than the limit"):
        read('{"a":' * 500 + "1" + "}" * 500, "a.jsonl")
    assert len(read('{"a": "sad :["}\n' * 100, "a.jsonl")) == 100


def test_error_cells_are_not_silent_blanks(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["rate", "amount", "note"])
        sheet.write_row(1, 0, [1 / 3e6, 5, 't="e"'])
        sheet.write_formula(2, 0, "=NA()", None, "#N/A")
        sheet.write_formula(2, 1, "=1/0", None, "#DIV/0!")
    table = read_table(path, Reading())
    assert table.frame.rows() == [(pytest.approx(1 / 3e6), "5", 't="e"'), (None, "#DIV/0!", None)]
    assert table.counts["#N/A cells, read as blank"] == 1
