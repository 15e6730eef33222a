from datetime import date, timedelta

import polars as pl
import pytest
from data_samples import ROWS, START, contents, final_labels, load, payments
from hypothesis import given
from hypothesis import strategies as st

from frauddesk.data.rows.order import id_keys
from frauddesk.data.schema import Schema
from frauddesk.errors import InputError

TIED = [START + timedelta(hours=n // 4) for n in range(ROWS)]
VARIED = payments(
    id=range(ROWS),
    time=TIED,
    card=[17, None, 3],
    mcc=[5411, None],
    score=[0.1, 0.25, None],
    foreign=[True, False],
    born=[date(1980, 5, 17), None],
    shop=["Acme, Inc", "Café", None],
).with_columns(pl.col("score").cast(pl.Float32))

SAVERS = {
    "csv": pl.DataFrame.write_csv,
    "parquet": pl.DataFrame.write_parquet,
    "jsonl": pl.DataFrame.write_ndjson,
    "tsv": lambda frame, path: frame.write_csv(path, separator="\t"),
    "txt": lambda frame, path: frame.write_csv(path, separator=";", decimal_comma=True),
    "pandas.csv": lambda frame, path: frame.to_pandas().to_csv(path, index=False),
    "xlsx": lambda frame, path: frame.with_columns(
        pl.col("score").cast(pl.String).cast(pl.Float64)
    ).write_excel(path),
}


@pytest.mark.parametrize("id_name", ["id", None])
@pytest.mark.parametrize("extension", [*SAVERS, "pandas"])
def test_neither_order_nor_format_matters(tmp_path, extension, id_name):
    frame = VARIED if id_name else VARIED.drop("id")
    shuffled = frame.sample(fraction=1, shuffle=True, seed=1).select(reversed(frame.columns))
    source = tmp_path / f"a.{extension}"
    if extension == "pandas":
        source = shuffled.to_pandas()
    else:
        SAVERS[extension](shuffled, source)
    expected, found = load(frame, id=id_name), load(source, id=id_name)
    assert contents(found.transactions) == contents(expected.transactions)
    assert (final_labels(found) == final_labels(expected)).all()
    assert found.totals == expected.totals
    assert (
        shuffled["amount"][found.transactions.row].to_list()
        == contents(found.transactions)["amount"]
    )


@given(st.lists(st.text("0129a-", min_size=1, max_size=22), min_size=1, unique=True))
def test_the_order_of_two_ids_depends_on_them_alone(ids):
    keys = pl.DataFrame({str(n): key for n, key in enumerate(id_keys(pl.Series(ids)))})
    found = keys.sort(keys.columns, nulls_last=True).to_series(-1).to_list()
    assert found == sorted(ids, key=lambda t: (0, int(t), t) if t.isdigit() else (1, 0, t))


def test_without_ids_identical_rows_all_count_and_test_labels_move_none():
    frame = payments(time=TIED, amount=[5.0], card=["c"], leak=range(ROWS, 0, -1)).drop("id")
    dataset = load(frame, id=None, ignore="leak")
    assert dataset.totals["rows"] == ROWS
    assert dataset.transactions.row[160:].tolist() == list(range(160, ROWS))
    backwards = load(frame.reverse(), id=None, ignore="leak")
    assert (final_labels(backwards)[:160] == final_labels(dataset)[:160]).all()


def test_a_repeated_id_counts_once_unless_its_content_differs():
    frame = pl.concat([payments(batch=[1]), payments(batch=[1])[10:13]])
    dataset = load(frame)
    assert dataset.totals == load(payments()).totals
    assert dataset.counts == {"repeats of a transaction, counted once": 3}
    frame[201, "batch"] = 2
    with pytest.raises(InputError, match=r"row 202 has the id 't011' of .*row 12.*'batch'"):
        load(frame)
    assert load(frame, ignore="batch").totals["rows"] == ROWS


def test_rows_without_an_id_stop_unless_they_are_skipped():
    frame = payments()
    frame[0, "id"] = None
    with pytest.raises(InputError, match=r"row 1.*--skip 'id='"):
        load(frame)
    dataset = load(frame, skip="id=")
    assert dataset.transactions.row[0] == 1
    assert dataset.counts == {"rows left out by --skip": 1}


@pytest.mark.parametrize("name", ["row", "label", "cell", "*", "^a.*$", "0", "a+b", "literal"])
def test_a_column_may_have_any_name(tmp_path, name):
    frame = payments(time=TIED, other=["x", "y"])
    for role in ("other", "card", "amount", "id", "time", "fraud"):
        frame.rename({role: name}).write_csv(tmp_path / "a.csv")
        flag = {"card": "entity", "fraud": "label", "other": "category"}.get(role, role)
        dataset = load(tmp_path / "a.csv", **{flag: name})
        assert dataset.totals == load(frame).totals
        assert dataset.transactions.columns.rows() == load(frame).transactions.columns.rows()


def test_the_schema_survives_json_and_holds_no_card_number():
    cards = ["4111111111111111", "5555555555554444"]
    frame = payments(card=cards, currency=["EUR"], born=["17/05/1980"])
    schema = load(frame).schema
    assert Schema.model_validate_json(schema.model_dump_json()) == schema
    assert "4111" not in schema.model_dump_json()
    assert not schema.id_holds_cards


def test_ids_that_are_card_numbers_are_flagged_and_masked_in_messages():
    def with_check_digit(body):
        digits = [int(digit) for digit in reversed(body)]
        total = sum(digits[1::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[::2])
        return body + str(-total % 10)

    frame = payments(id=[with_check_digit(f"4{n:014}") for n in range(ROWS)])
    assert load(frame).schema.id_holds_cards
    frame[1, "id"] = frame[0, "id"]
    with pytest.raises(InputError, match=r"the id '\*{12}0002'"):
        load(frame)


def test_a_missing_column_and_an_empty_file_are_named():
    with pytest.raises(
        InputError, match=r"no column 'amuont' for --amount\. Did you mean 'amount'"
    ):
        load(payments(), amount="amuont")
    with pytest.raises(InputError, match="has no transactions"):
        load(payments().clear())


def test_a_time_is_all_that_is_required():
    dataset = load(payments().select("time"), id=None, amount=None, entity=(), label=None)
    assert dataset.transactions.columns.shape == (ROWS, 0)
    assert dataset.totals == {"rows": ROWS, "frauds": None, "amount": None}


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({"time": [START]}, {}, "Every transaction has the time 2024-01-01"),
        ({}, {"as_of": "2020-01-01"}, "before the first transaction"),
        ({}, {"label_delay": "30d"}, "more than twice as long as the delay, or a shorter"),
    ],
)
def test_a_timeline_without_room_names_a_fix_that_works(columns, settings, message):
    with pytest.raises(InputError, match=message):
        load(payments(**columns), **settings)


def test_the_label_cannot_be_the_amount():
    with pytest.raises(InputError, match="can't be the --amount"):
        load(payments(), amount="fraud")


def test_todays_columns_are_kept_though_left_out():
    rows = payments(old=[n / 2 for n in range(ROWS)], status=["approved"] * 9 + ["declined"])
    today = {"today_score": "OLD", "today_decision": "status"}
    dataset = load(rows.reverse(), ignore="old", declined="status=declined", **today)
    assert dataset.transactions.columns.select("old", "status").equals(rows["old", "status"])
    assert dataset.excluded.keys() == {"old", "status"}
    assert dataset.schema.columns.keys() == {"card"}
