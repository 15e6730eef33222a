"""Small simulated files, under the names that the manual's pages give them."""

import gzip
import json
import re
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from serving_kit import SECRETS, decide, serving
from trace_kit import BANK, BOT, ETHER, as_parity, by_bot, call

import frauddesk
from frauddesk.data.simulator import simulate

SPELLING = {"datetime_format": "%Y-%m-%d %H:%M:%S"}
QUICK = {
    "model": "trees",
    "parameters": {"rounds": 20, "leaves": 4, "learning_rate": 0.3},
    "without": ["amounts", "links", "norms"],
    "standard_arms": False,
    "arm": ["amount_weights"],
    "mlflow": False,
}
ROLES = {
    "file": "payments.csv",
    "time": "created",
    "id": "payment_id",
    "amount": "amount",
    "entity": ["card"],
    "labels": ["chargebacks.csv"],
    "label_time": "reported_at",
    "label_delay": "14d",
}


def write_shared(terminal):
    """What most pages take for granted: files, a config, two bundles and a used database."""
    folder, simulation = terminal.folder, simulate(cards=150, days=120)
    names = {"transaction_id": "payment_id", "time": "created"}
    payments = simulation.transactions.rename(names).sort("created")
    reports = simulation.chargebacks.rename(names, strict=False)
    payments, new = payments[:-60], payments[-60:]
    new[0, "card"], new[1, "payment_id"] = "customer_1042", "txn_4162373656"
    for name in ("payments", "transactions", "earlier"):
        payments.write_csv(folder / f"{name}.csv", **SPELLING)
    for name in ("chargebacks", "disputes"):
        reports.write_csv(folder / f"{name}.csv", **SPELLING)
    new.write_csv(folder / "new.csv", **SPELLING)
    terminal.configure(**ROLES, **QUICK)
    terminal.run("frauddesk backtest --out .")
    terminal.run("frauddesk train --seed 1 --out new-model")

    bundle, db = frauddesk.load_bundle(folder / "new-model"), str(folder / "frauddesk.db")
    with pytest.MonkeyPatch.context() as patch:
        for name, value in SECRETS.items():
            patch.setenv(name, value)
        with serving(bundle, db, folder / "payments.csv", [folder / "chargebacks.csv"]) as client:
            for row in pl.read_csv(folder / "new.csv", infer_schema=False).to_dicts():
                decide(client, row)
    terminal.run("frauddesk promote model")


def no_config(terminal):
    (terminal.folder / "frauddesk.toml").unlink()


def no_roles(terminal):
    no_config(terminal)
    terminal.configure(**QUICK)


def no_database(terminal):
    for path in terminal.folder.glob("frauddesk.db*"):
        path.unlink()


def tracked(terminal):
    no_config(terminal)
    terminal.configure(**ROLES, **{name: QUICK[name] for name in QUICK.keys() - {"mlflow"}})


def tracked_comparison(terminal):
    tracked(terminal)
    return {"RUN_ID": re.search(r"runs:/(\w+)/model", terminal.run("frauddesk compare"))[1]}


def two_label_files(terminal):
    folder = terminal.folder
    reports = pl.read_csv(folder / "chargebacks.csv")
    reports[::2].rename({"reported_at": "created"}).write_csv(folder / "disputes.csv")
    reports[1::2].rename({"reported_at": "warned_at"}).write_csv(folder / "warnings.csv")


def device_list(terminal):
    (terminal.folder / "devices.txt").write_text("dev_0932285602\n")


def transaction(terminal):
    new = pl.read_csv(terminal.folder / "new.csv", infer_schema=False)
    terminal.names["transaction"] = new.row(0, named=True)


def _frauds(rows=1000):
    random = np.random.default_rng(0)
    fraud = random.random(rows) < 0.1
    return random, fraud, (random.exponential(50, rows) + 200 * fraud).round(2)


def labelled_transfers(terminal):
    random, fraud, amount = _frauds()
    sender, receiver = (pl.Series(random.integers(0, 80, 1000)).cast(str) + "a" for _ in "ab")
    at = pl.datetime_range(datetime(2025, 1, 1), datetime(2025, 2, 28), "1h", eager=True)[:1000]
    transfers = {"at": at, "from": sender, "to": receiver, "amount": amount, "is_fraud": fraud}
    pl.DataFrame(transfers).write_csv(terminal.folder / "labelled-transfers.csv", **SPELLING)
    terminal.configure(**QUICK)


def elliptic(terminal):
    """Linked transactions in the shape of the Elliptic files."""
    no_roles(terminal)
    folder, row = terminal.folder, np.arange(1000)
    _, fraud, amount = _frauds()
    linked = pl.DataFrame({"column1": row + 1000, "column2": row // 25 + 1, "column3": amount})
    edges = pl.DataFrame({"txId1": row[:-1] + 1000, "txId2": row[1:] + 1000})
    classes = pl.DataFrame({"txId": row + 1000, "class": np.where(fraud, "1", "2")})
    linked.write_csv(folder / "elliptic_txs_features.csv", include_header=False)
    edges.write_csv(folder / "elliptic_txs_edgelist.csv")
    classes.write_csv(folder / "elliptic_txs_classes.csv")


def flows(terminal):
    no_config(terminal)
    folder = terminal.folder
    payments = pl.read_csv(folder / "payments.csv")
    payments.with_columns(account="card").write_csv(folder / "payments.csv")
    (folder / "transfers.csv").write_text(
        "time,from,to,amount\n"
        "2025-01-01 10:00,14418,2,900\n2025-01-01 11:00,2,3,890\n2025-01-01 12:00,3,14418,880\n"
    )
    (folder / "names.csv").write_text("address,kind\n3,other\n")


def traces(terminal):
    def withdraw(*hook):
        return call(BANK, "take", call(BOT, "0x", *hook, value=ETHER))

    attack = by_bot(call(BANK, "put", value=ETHER), withdraw(withdraw(withdraw())))
    folder = terminal.folder
    (folder / "traces").mkdir()
    included = {"blockNumber": 1, "blockHash": f"0x{'a' * 64}"}
    (folder / "trace.json").write_text(json.dumps([one | included for one in as_parity(attack)]))
    (folder / "traces" / "one.json").write_text(json.dumps(attack))
    block = [{"txHash": f"0x{'b' * 64}", "result": attack}]
    (folder / "block.json.gz").write_bytes(gzip.compress(json.dumps(block).encode()))


def prestate(terminal):
    files = {
        "tx.txt": {"from": BOT, "to": BANK},
        "prestate.json": {BOT: {"balance": "0x1"}, BANK: {"code": "0x00"}},
        "block.json": {"number": "0x1500000", "timestamp": "0x68000000", "gasLimit": "0x2000000"},
    }
    for name, content in files.items():
        (terminal.folder / name).write_text(json.dumps(content))


# A setup may return what a reader would fill in from its output.
SETUPS = {
    "README.md": [no_config],
    "guide/chain.md": [traces, prestate, no_config, no_database],
    "guide/data.md": [no_config, two_label_files],
    "guide/mlflow.md": [tracked],
    "guide/rings.md": [flows, labelled_transfers],
    "guide/rules.md": [device_list],
    "guide/serve.md": [transaction, no_database],
    "reference/compare.md": [tracked_comparison],
    "reference/features.md": [elliptic],
}
