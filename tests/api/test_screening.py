import json

import polars as pl
import pytest
from trace_kit import BANK, BOT, CASH, USER, as_parity, by_bot, call, send
from typer.testing import CliRunner

from frauddesk.api.chain import screen_traces
from frauddesk.cli import app


@pytest.fixture
def traces(tmp_path):
    (folder := tmp_path / "traces").mkdir()
    again = call(BANK, "take", call(BOT, value=5))
    attack = by_bot(call(BANK, "take", call(BOT, "0x", again, value=5)))
    payment = [
        own | {"blockNumber": 7} for own in as_parity(by_bot(send(CASH, USER, 10**30)), "0xb")
    ]
    (folder / "attack.json").write_text(json.dumps(attack))
    (folder / "block.json").write_text(json.dumps(payment))
    return folder


def run(*arguments):
    return CliRunner().invoke(app, ["chain", "screen", *map(str, arguments)])


def test_a_line_for_each_transaction_and_a_row_for_each_movement(traces, tmp_path):
    out, transfers = tmp_path / "out.jsonl", tmp_path / "transfers.csv"
    result = run(*sorted(traces.iterdir()), "--out", out, "--transfers", transfers)
    assert result.exit_code == 0
    assert "screened: 2. Alerts: 1." in result.output
    lines = [json.loads(line) for line in out.read_text().splitlines()]
    assert [(line["tx"], line["alert"], line["kinds"]) for line in lines] == [
        ("attack", True, ["reentrancy"]),
        ("0xb", False, []),
    ]
    assert screen_traces(traces).transactions == lines
    assert pl.read_csv(transfers, infer_schema=False).rows() == [
        ("attack", "0", "0", BANK, BOT, "native", "5"),
        ("attack", "0", "1", BANK, BOT, "native", "5"),
        ("0xb", "7", "2", BOT, USER, CASH, str(10**30)),
    ]


def test_a_transaction_that_the_node_could_not_trace_hides_no_other(traces, tmp_path):
    attack = json.loads((traces / "attack.json").read_text())
    block = [{"txHash": "0xa", "error": "execution timeout"}, {"txHash": "0xb", "result": attack}]
    (path := tmp_path / "block.json").write_text(json.dumps({"id": 1, "result": block}))
    result = run(path, "--out", out := tmp_path / "out.jsonl")
    assert "screened: 1. Alerts: 1. Not screened: 1." in result.output
    assert "0xa: execution timeout" in result.output
    lines = [json.loads(line) for line in out.read_text().splitlines()]
    assert [(line["alert"], line.get("error")) for line in lines] == [
        (None, "execution timeout"),
        (True, None),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["broken.json", "--out", "out.csv"], "broken.json, line 1"),
        (["missing.json", "--out", "out.csv"], "Can't read missing.json"),
        (["out.csv", "--out", "out.csv"], "would change the input"),
        (["--out", "out.csv", "--transfers", "out.csv"], "both name"),
        (["--out", "out.csv", "--transfers", "moves.txt"], ".csv or .parquet"),
    ],
)
def test_wrong_input_leaves_earlier_output(traces, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "broken.json").write_text("{")
    (tmp_path / "out.csv").write_text("earlier")
    result = run(traces, *arguments)
    assert result.exit_code == 2
    assert message in result.output
    assert (tmp_path / "out.csv").read_text() == "earlier"
