from collections import Counter

import polars as pl
import pytest

from frauddesk import InputError
from frauddesk.data.edges import read_edges

IDS = pl.Series(["t1", "t2", "t3"])


def read(tmp_path, text, named=None, ids=IDS):
    (tmp_path / "edges.csv").write_text(text)
    counts = Counter()
    edges, ends = read_edges([tmp_path / "edges.csv"], ids, named, "utf-8", counts)
    return edges.tolist(), ends, sorted((+counts).values())


def test_repeats_loops_and_strangers_are_counted_and_left_out(tmp_path):
    text = "a,b\nt2,t3\nt1,t2\nt1,t2\nt1,t2\nt3,t3\nt1,t9\n,t1\nt8,t9\n"
    assert read(tmp_path, text) == ([[0, 1], [1, 2]], ("a", "b"), [1, 2, 3])


def test_a_list_without_a_header_keeps_its_first_edge(tmp_path):
    assert read(tmp_path, "t1,t2\nt3,t2\n")[:2] == ([[0, 1], [2, 1]], None)


def test_the_first_edge_is_kept_where_ids_were_saved_as_floats(tmp_path):
    ids = pl.Series(["11", "12", "13"])
    assert read(tmp_path, "11.0,12.0\n13.0,12.0\n", ids=ids)[:2] == ([[0, 1], [2, 1]], None)


@pytest.mark.parametrize(
    "text",
    ["target,source\nt1,t2\n", "txId2,txId1\nt1,t2\n", "to_tx,weight,from_tx\nt1,5,t2\n"],
)
def test_the_header_gives_the_direction(tmp_path, text):
    assert read(tmp_path, text)[0] == [[1, 0]]


def test_rows_above_the_header_are_counted(tmp_path):
    assert read(tmp_path, "Links\na,b\nt1,t2\n") == ([[0, 1]], ("a", "b"), [1])


def test_named_ends_are_found_in_any_order(tmp_path):
    assert read(tmp_path, "to,worth,from\nt1,5,t2\n", ("from", "to"))[0] == [[1, 0]]


def test_a_list_may_be_empty(tmp_path):
    assert read(tmp_path, "a,b\n")[0] == []


@pytest.mark.parametrize(
    ("text", "ids", "message"),
    [
        ("a,b,c\nt1,t2,5\n", IDS, "--edge-from and --edge-to"),
        ("a,b\nalice,bob\n", IDS, "No edge of edges.csv.*--sender and --receiver"),
        ("a,b\nt1,\n", IDS, "its 'b' holds nothing"),
        ("a,b\nt1,t2\n", None, "--id"),
    ],
)
def test_a_wrong_list_is_refused_with_the_fix(tmp_path, text, ids, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, ids=ids)
