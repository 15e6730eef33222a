import polars as pl
import pytest
from data_samples import ROWS, contents, final_labels, load, payments

from frauddesk.config.durations import DAY
from frauddesk.data.outcomes import FRAUD, LEGITIMATE, UNKNOWN
from frauddesk.data.schema import Schema
from frauddesk.data.scoring_data import load_for_scoring
from frauddesk.errors import InputError


def score(dataset, new, history=None, labels=(), needed=("card",)):
    schema = Schema.model_validate_json(dataset.schema.model_dump_json())
    return load_for_scoring(schema, new, history, labels, delay=DAY, needed=needed)


@pytest.mark.parametrize("id_name", ["id", None])
@pytest.mark.parametrize("history_rows", [150, ROWS])
def test_history_and_new_rows_make_the_same_transactions(id_name, history_rows):
    frame = payments(fraud=["Sim", "Não", None], age=[1.5, None]).drop([] if id_name else ["id"])
    dataset = load(frame, id=id_name)
    batch = score(dataset, frame[150:].reverse(), frame[:history_rows])
    assert contents(batch.transactions) == contents(dataset.transactions)
    assert (final_labels(batch) == final_labels(dataset)).all()
    assert batch.new.tolist() == [False] * 150 + [True] * 50
    assert batch.transactions.row.tolist() == [*range(150), *range(49, -1, -1)]


def test_without_ids_identical_rows_pair_off_one_to_one():
    frame = payments().drop("id")
    last = frame[-1:]
    batch = score(load(frame, id=None), pl.concat([last] * 2), pl.concat([frame, last, last]))
    assert (len(batch.transactions), batch.new.sum()) == (ROWS + 2, 2)


def test_new_rows_are_read_as_the_schema_remembers():
    frame = payments(amount=["1.234,50"], size=["007"], currency=["EUR", "GBP"], n=["1,5"])
    frame = frame.with_columns(pl.col("time").dt.to_string("%d/%m/%Y %H:%M"))
    dataset = load(frame, rate={"EUR": 1, "GBP": 2}, timezone="Asia/Tokyo")
    row = {"ID": "n", "Time": "02/01/2024 00:00", "amount": "1.000", "card": "c", "size": 7}
    batch = score(dataset, pl.DataFrame(row | {"currency": "gbp", "n": "2,500"}))
    assert batch.transactions.time[0] == dataset.transactions.time[4]
    assert batch.transactions.amount[0] == 2000
    assert batch.transactions.columns.row(0) == ("c", "7", "GBP", 2.5)
    with pytest.raises(InputError, match="no column 'currency'"):
        score(dataset, pl.DataFrame(row))


def test_another_currency_than_in_training_stops():
    with pytest.raises(InputError, match="'JPY' is not among the currencies"):
        score(load(payments(currency=["EUR"])), payments(currency=["JPY"]))


def test_only_needed_columns_must_be_there_and_readable():
    dataset = load(payments(age=[30], height=[2]))
    new = payments(height=["tall"]).drop("fraud")
    batch = score(dataset, new)
    assert batch.transactions.columns.schema == dataset.transactions.columns.schema
    assert batch.transactions.columns.row(0) == ("c0", None, None)
    assert not batch.has_labels
    assert (final_labels(batch) == LEGITIMATE).all()
    with pytest.raises(InputError, match="no column 'age' that the model needs"):
        score(dataset, new, needed=["age"])
    with pytest.raises(InputError, match="'tall' is not a number"):
        score(dataset, new, needed=["height"])


def test_labels_files_join_as_in_training_even_when_nothing_matches():
    frame = payments(status=["approved", "approved", "declined"]).drop("fraud")
    disputes = pl.DataFrame({"id": ["d1"], "charge": ["t000"], "at": ["2024-01-05"]})
    dataset = load(frame, [disputes], label_time="at", label_delay="1d")
    batch = score(dataset, frame[150:], frame[:150], [disputes])
    assert batch.has_labels
    assert final_labels(batch)[:3].tolist() == [FRAUD, LEGITIMATE, UNKNOWN]
    assert FRAUD not in final_labels(
        score(dataset, frame[150:], None, [disputes, disputes.clear()])
    )


def test_one_id_with_two_contents_stops():
    frame = payments()
    with pytest.raises(InputError, match=r"row 1 has the id 't199' of .*row 200, but other"):
        score(load(frame), frame[-1:].with_columns(amount=1.0), frame)


def test_a_bundle_without_labels_has_no_outcomes():
    frame = payments().drop("fraud")
    assert score(load(frame, label=None), frame).outcomes is None
