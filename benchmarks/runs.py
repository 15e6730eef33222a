"""The public data sets and the settings of their standard runs."""

import os
from pathlib import Path
from typing import Any

RUNS: dict[str, dict[str, Any]] = {
    "issuer": {
        "file": "issuer/transactions.csv",
        "time": "transactionTime",
        "id": "eventId",
        "amount": "transactionAmount",
        "entity": ["accountNumber", "merchantId"],
        "labels": "issuer/frauds.csv",
        "label_time": "reportedTime",
        "label_delay": "30d",
        "test_from": "2017-10-01",
    },
    "ulb": {
        "file": "ulb/transactions.parquet",
        "time": "Time",
        "label": "Class",
        "amount": "Amount",
        "test_from": "145248",
    },
    "ieee_cis": {
        "file": "ieee_cis/transactions.parquet",
        "time": "TransactionDT",
        "id": "TransactionID",
        "label": "isFraud",
        "amount": "TransactionAmt",
        "entity": ["card1", "card1+addr1"],
        "test_from": "12192900",
    },
    "handbook": {
        "file": "handbook/transactions.parquet",
        "time": "TX_DATETIME",
        "id": "TRANSACTION_ID",
        "label": "TX_FRAUD",
        "amount": "TX_AMOUNT",
        "entity": ["CUSTOMER_ID", "TERMINAL_ID"],
        "ignore": ["TX_FRAUD_SCENARIO"],
        "label_delay": "7d",
        "test_from": "2018-08-08",
    },
    "sparkov": {
        "file": "sparkov/transactions.parquet",
        "time": "trans_date_trans_time",
        "id": "trans_num",
        "label": "is_fraud",
        "amount": "amt",
        "entity": ["cc_num", "merchant"],
        "test_from": "2020-06-21",
    },
    "drift": {
        "file": "drift/transactions.parquet",
        "time": "time",
        "label": "is_fraud",
        "amount": "amount",
        "test_from": "2025-08-05 17:32:51",
    },
}
GRAPHS: dict[str, dict[str, Any]] = {
    "elliptic": {
        "file": "elliptic/nodes.parquet",
        "edges": "elliptic/edges.parquet",
        "id": "txId",
        "time": "time_step",
        "time_unit": "step",
        "label": "class",
        "legitimate_value": "2",
        "test_from": "35",
        "decline_cost": 10_000,  # which changes no score, and saves explaining many alerts
    },
}
# The seed alone moves these by about 0.02 of average precision.
SMALL = ("issuer", "ulb", "drift")


def settings_of(name: str) -> dict[str, Any]:
    """Keywords for `frauddesk.backtest`. FRAUDDESK_IEEE_CIS may name that set's file."""
    folder, settings = Path(os.environ["FRAUDDESK_DATA"]), dict((RUNS | GRAPHS)[name])
    for key in settings.keys() & {"file", "labels", "edges"}:
        settings[key] = folder / settings[key]
    if name == "ieee_cis":
        settings["file"] = Path(os.environ.get("FRAUDDESK_IEEE_CIS", settings["file"]))
    return settings


def unlabelled(name: str) -> dict[str, Any]:
    """The standard run with its outcomes hidden."""
    settings = settings_of(name)
    hidden = [settings["label"]] if "label" in settings else []
    kept = {key: value for key, value in settings.items() if not key.startswith("label")}
    return kept | {"ignore": [*settings.get("ignore", []), *hidden]}
