"""The commands as a user runs them."""

import json
import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from frauddesk.cli import app
from frauddesk.data.simulator import simulate


def run(*arguments, status=0):
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulation = simulate(cards=150, days=150)
    simulation.transactions.write_csv("payments.csv")
    simulation.chargebacks.write_csv("chargebacks.csv")
    return tmp_path


def test_from_two_exports_to_ranked_decisions(folder):
    assert "entity = card" in run("init", "payments.csv", "--labels", "chargebacks.csv")
    assert "already exists" in run("init", "payments.csv", status=2)
    assert "would have" in run("backtest", "--review-capacity", "3", "--chargeback-fee", "20")
    summary = json.loads((folder / "frauddesk-out/summary.json").read_text())
    assert (summary["test"]["workload"]["capacity"], summary["costs"]["chargeback_fee"]) == (3, 20)
    run("train", "--out", "model", "--model", "linear")
    run("score", "model", "payments.csv", "--top", "7", "--out", "top.parquet")
    assert len(pl.read_parquet("top.parquet")) == 7


@pytest.mark.usefixtures("folder")
def test_serious_findings_of_the_audit_are_printed():
    rows = pl.read_csv("payments.csv").head(500)
    pl.concat([rows, rows]).drop("transaction_id").write_csv("twice.csv")
    output = run("backtest", "twice.csv", "--time", "time", "--amount", "amount")
    findings = json.loads(Path("frauddesk-out/summary.json").read_text())["audit"]["findings"]
    (text,) = (finding["text"] for finding in findings if finding["topic"] == "Duplicate rows")
    assert text in output


@pytest.mark.usefixtures("folder")
def test_plain_roles_need_no_config_and_are_printed():
    assert "time = time; id = transaction_id" in run("backtest", "payments.csv")


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["backtest"], "Which transactions"),
        (["backtest", "missing.csv", "--time", "t"], "missing.csv"),
        (["backtest", "payments.csv", "--time", "[bold]when"], "[bold]when"),
        (["backtest", "payments.csv", "--review-capacity", "many"], "--review-capacity is wrong"),
        (["backtest", "payments.csv", "--out", "chargebacks.csv"], "not a writable folder"),
        (["backtest", "payments.csv", "--sender", "card"], "Error: Give both --sender and"),
        (["backtest", "payments.csv", "--test-from", "2001-01-01"], "leaves nothing to learn"),
        (["score", "nowhere", "payments.csv", "--out", "x.csv"], "not a bundle"),
    ],
)
def test_wrong_input_exits_with_2_and_a_message(arguments, message):
    assert message in run(*arguments, status=2)


def test_a_config_that_was_not_asked_for_is_named(folder):
    (folder / "frauddesk.toml").write_text('time = "created"')
    output = run("backtest", "payments.csv", status=2)
    assert "Using the settings in frauddesk.toml" in output
    assert "no column 'created'" in output


@pytest.mark.usefixtures("folder")
def test_a_test_period_without_fraud_suggests_a_start_that_has_some():
    payments, reports = pl.read_csv("payments.csv"), pl.read_csv("chargebacks.csv")
    early = payments.head(len(payments) // 2)["transaction_id"].implode()
    reports.filter(pl.col("transaction_id").is_in(early)).write_csv("early.csv")
    command = ["backtest", "payments.csv", "--labels", "early.csv", "--time", "time"]
    command += ["--id", "transaction_id", "--model", "linear", "--parameters", "l2=30"]
    start, frauds = re.search(r"--test-from (\S+), which leaves (\d+)", run(*command)).groups()
    tested = payments.filter(pl.col("time") >= start).join(reports, on="transaction_id")
    assert tested["transaction_id"].is_in(early).sum() == int(frauds) > 0


def test_the_demo_writes_an_example_and_spares_other_files(folder):
    (folder / "transactions.csv").write_text("mine")
    assert "would be overwritten" in run("demo", "--out", ".", status=2)
    assert re.search(r"would have saved [\d,]+ USD", run("demo"))
    written = {path.name for path in (folder / "frauddesk-demo").iterdir()}
    assert written >= {
        "transactions.csv",
        "chargebacks.csv",
        "frauddesk.toml",
        "report.html",
        "model",
    }


def test_a_preview_imports_no_library_for_fitting():
    loaded = "{'sklearn', 'lightgbm', 'pandas'} & set(sys.modules)"
    code = f"import sys, frauddesk.api.policy_check, frauddesk.preview.worker; print({loaded})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_help_imports_no_numerical_library():
    code = "import sys, frauddesk.cli; print({'numpy', 'polars'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
