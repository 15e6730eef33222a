"""Transfers, graphs and edge lists, from the file to the decision."""

import numpy as np
import polars as pl
import pytest
from serving_kit import card_number, decide, secrets_set, serving  # noqa: F401
from typer.testing import CliRunner

import frauddesk
from frauddesk.api.serve import live
from frauddesk.audit import audit
from frauddesk.cli import app
from frauddesk.config import load_settings
from frauddesk.data.load import load_dataset
from frauddesk.data.simulator import simulate
from frauddesk.features import Fan, compute, plan_features

QUICK = {"model": "trees", "parameters": {"leaves": 8, "rounds": 30}}
TRANSFERS = {"time": "at", "id": "id", "amount": "amount", "sender": "from", "receiver": "to"}
CARDS = {"time": "time", "amount": "amount", "entity": ["card", "merchant", "device"]}


def transfers(name=card_number, size=1500):
    """Fraud is a transfer that passes on what has just arrived. A tenth of labels are unknown."""
    random = np.random.default_rng(0)
    sender, receiver = random.integers(0, 150, (2, size))
    amount, fraud = random.lognormal(4, 1, size).round(2), random.random(size) < 0.1
    for row in np.flatnonzero(fraud):
        sender[row], amount[row] = receiver[row - 1], amount[row - 1]
    label = np.where(random.random(size) < 0.1, "unknown", np.where(fraud, "1", "0"))
    ends = {"from": list(map(name, sender.tolist())), "to": list(map(name, receiver.tolist()))}
    at = 1_700_000_000 + 1800 * np.arange(size)
    return pl.DataFrame({"id": np.arange(size), "at": at, **ends, "amount": amount, "label": label})


def planned(source, **flags):
    settings = load_settings(**flags)
    dataset = load_dataset(source, [], settings, hold_out=True)
    return dataset, plan_features(dataset, audit(dataset, settings), settings).features


def test_the_service_gives_the_backtest_of_transfers_between_cards(tmp_path, secrets_set):  # noqa: F811
    rows, labels = transfers().drop("label"), transfers().select("id", "label")
    flags = TRANSFERS | QUICK | {"label": "label", "label_delay": "1d", "graph": True}
    result = frauddesk.backtest(rows, labels=labels, **flags)
    assert {feature.group for feature in result.bundle.features.values()} >= {"flows", "graph"}
    assert result.summary["test"]["average_precision"]["value"] > 0.8
    unknown = labels.filter(label="unknown")["id"].implode()
    assert result.scores.filter(pl.col("row").is_in(unknown))["label"].count() == 0

    first, db = result.scores["row"][0], f"sqlite:///{tmp_path / 'desk.db'}"
    answers = []
    for start in (first, first + 60):  # with a restart
        with serving(result.bundle, db, rows[:first], [labels]) as client:
            answers += [decide(client, row) for row in rows[start : start + 60].to_dicts()]
    wanted = result.scores["score"][:120].to_list()
    assert [answer["score"] for answer in answers] == pytest.approx(wanted, abs=1e-9)


def test_an_address_is_one_account_in_either_column_and_any_case():
    rows = transfers(lambda number: f"0x{number + 0xABC00:040x}")
    mixed = rows.with_columns(pl.col("to").str.to_uppercase())
    fan = [Fan(sender="from", receiver="to", way="in", window="7d")]
    plain, other = (compute(fan, planned(f, **TRANSFERS)[0].transactions) for f in (rows, mixed))
    assert plain.max() > 3
    np.testing.assert_array_equal(other, plain)


def test_the_graph_is_opt_in_and_shops_stay_out_of_its_second_form():
    rows = simulate(cards=300, days=60).transactions
    plain, graph = (planned(rows, **CARDS, graph=wanted)[1] for wanted in (False, True))
    assert not {feature.group for feature in plain} & {"flows", "graph", "edges"}
    assert [feature for feature in graph if feature.group != "graph"] == list(plain)
    assert {feature.among for feature in graph if feature.group == "graph"} == {
        (("card",), ("merchant",), ("device",)),
        (("card",), ("device",)),
    }


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"sender": "from"}, "both --sender and --receiver"),
        ({"sender": "to", "receiver": "to"}, "two columns"),
        ({"entity": "to", "graph": True}, "needs two"),
        ({"graph_every": "1m"}, "at most 200 snapshots"),
        ({"features": Fan(sender="from", receiver="to", way="in", window="1d")}, "--sender from"),
        ({"features": {"kind": "edge_measure", "measure": "coreness"}}, "give --edges"),
        ({"features": {"kind": "coreness", "per": "id", "among": ["to", "from"]}}, "per must be"),
    ],
)
def test_a_wrong_network_is_refused_with_the_fix(flags, message):
    with pytest.raises(frauddesk.InputError, match=message):
        planned(transfers(str, 300), time="at", amount="amount", **flags)


@pytest.fixture(scope="module")
def download(tmp_path_factory):
    """Features without a header, classes and edges. Class 1 has three links out, and others one."""
    folder, random = tmp_path_factory.mktemp("download"), np.random.default_rng(0)
    ids, step = random.permutation(10**6)[:1200] + 10**7, np.arange(1200) // 100 + 1
    illicit = random.random(1200) < 0.15
    numbers = {f"f{place}": random.normal(size=1200) for place in range(6)}
    features = pl.DataFrame({"id": ids, "step": step, **numbers})
    features.write_csv(folder / "features.csv", include_header=False)
    classes = np.where(random.random(1200) < 0.4, "unknown", np.where(illicit, "1", "2"))
    pl.DataFrame({"txId": ids, "class": classes}).write_csv(folder / "classes.csv")
    first = np.repeat(np.arange(1200), np.where(illicit, 3, 1))
    second = first // 100 * 100 + random.integers(0, 100, len(first))
    pl.DataFrame({"txId1": ids[first], "txId2": ids[second]}).write_csv(folder / "edgelist.csv")
    return folder


def run(command):
    result = CliRunner().invoke(app, command.split())
    return result.exit_code, " ".join(result.output.split())


def test_a_headerless_download_with_an_edge_list_runs_as_it_is(download, monkeypatch):
    monkeypatch.chdir(download)
    files = "features.csv --labels classes.csv --edges edgelist.csv --label class"
    roles = "--id column1 --time column2 --time-unit step --test-from 10"
    assert "--no-header" in run(f"backtest {files} {roles} --out wrong")[1]
    assert "--legitimate-value" in run(f"backtest {files} {roles} --no-header --out wrong")[1]
    (download / "settings").mkdir()
    options = "--no-header --legitimate-value 2 --model trees --parameters rounds=30"
    assert run(f"init {files} {roles} {options} --out settings/frauddesk.toml")[0] == 0
    assert run("backtest --config settings/frauddesk.toml --out out")[0] == 0
    assert load_settings("out/run.toml").edges[0].samefile("edgelist.csv")

    scores = pl.read_parquet("out/scores.parquet")
    classes = pl.read_csv("classes.csv")["class"][900:]
    assert scores["label"].to_list() == [{"1": 1, "2": 0}.get(one) for one in classes]
    assert scores.filter(label=1)["score"].median() > scores.filter(label=0)["score"].max()

    assert run("score out/model features.csv --edges edgelist.csv --out again.parquet")[0] == 0
    assert pl.read_parquet("again.parquet")["score"][900:].equals(scores["score"])
    status, said = run("score out/model features.csv --out none.parquet")
    assert (status, "--edges" in said) == (2, True)
    status, said = run("serve out/model --port 0 --db sqlite:///desk.db")
    assert (status, "edges_degree" in said, (download / "desk.db").exists()) == (2, True, False)
    with pytest.raises(frauddesk.InputError, match="can't run live"):
        live("out/model")
