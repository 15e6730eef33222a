import pytest
from polars import col, lit, when

import frauddesk
from frauddesk.api.arguments import load, make_request
from frauddesk.errors import InputError

STAGE = when("fraud").then(lit("Chargeback")).otherwise(lit("Paid"))
# Columns beside the time, the flag that the doubt names, and settings that answer it.
DOUBTED = {
    "label": (
        {"stage": STAGE},
        "--label",
        {"label": "stage", "legitimate_value": "Paid"},
    ),
    "no label": ({"stage": STAGE}, "--ignore", {"ignore": "stage"}),
    "two labels": ({"fraud": "fraud", "label": col("shop") == 1}, "--label", {"label": "fraud"}),
    "inverted label": ({"class": ~col("fraud")}, "--label", {"label": "class"}),
    "two times": ({"timestamp": "later"}, "--time", {"time": "time"}),
    "two report times": (
        {"fraud": "fraud", "fraud_date": "later", "reported_at": "later"},
        "--label-time",
        {"label_time": "reported_at"},
    ),
    "two amounts": (
        {"amount": "amount", "txn_amount": col("amount") + 1},
        "--amount",
        {"amount": "amount"},
    ),
    "two sides": ({"credit": "amount", "debit": "amount"}, "--amount", {"amount": "debit"}),
    "cents": (
        {"amount": col("shop") * 999, "currency": lit("eur")},
        "--amount-unit",
        {"amount_unit": "minor"},
    ),
}


@pytest.fixture
def written(cells, tmp_path):
    def written(**columns):
        cells.select("time", **columns).write_csv(tmp_path / "payments.csv")
        frauddesk.init(tmp_path / "payments.csv", out=tmp_path / "frauddesk.toml")
        return tmp_path / "frauddesk.toml"

    return written


@pytest.mark.parametrize("case", DOUBTED)
def test_a_doubt_stops_every_run_until_it_is_answered(written, tmp_path, case):
    columns, flag, answer = DOUBTED[case]
    config = written(**columns)
    for run in (frauddesk.backtest, frauddesk.train, frauddesk.compare):
        with pytest.raises(InputError, match=f"(?s)doubts that are not settled.*{flag}"):
            run(config=config, out=tmp_path / "out")
    with pytest.raises(InputError, match="not settled"):
        frauddesk.backtest(config=config, margin=0.2, spark="local[1]")
    assert not (tmp_path / "out").exists()

    by_flags = make_request(None, None, config, answer).settings
    config.write_text(config.read_text() + "".join(f'{k} = "{v}"\n' for k, v in answer.items()))
    assert make_request(None, None, config, {}).settings == by_flags
    assert by_flags.doubts == ()


def test_accepting_a_guess_brings_the_roles_that_follow_from_it(written):
    config = written(amount_cents=lit(250), txn_amount_cents=lit(300))
    config.write_text(config.read_text().replace("# amount = ", "amount = "))
    dataset, _ = load(make_request(None, None, config, {}), hold_out=True)
    assert dataset.totals["amount"] == 400 * 2.5
    assert "amount_unit = minor" in dataset.assumptions[0]


def test_an_answer_that_raises_another_doubt_stops_again(written):
    config = written(amount=col("shop") * 999, txn_amount="amount", currency=lit("eur"))
    with pytest.raises(InputError, match="may be cents"):
        make_request(None, None, config, {"amount": "amount"})


def test_a_clean_file_has_no_doubts(written):
    assert "doubts" not in written(amount="amount", card="card", fraud="fraud").read_text()
