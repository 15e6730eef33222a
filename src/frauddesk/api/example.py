"""`frauddesk demo`."""

import logging
from pathlib import Path

from frauddesk.api.backtesting import BacktestResult, backtest
from frauddesk.api.output import check_targets, staged
from frauddesk.config import CONFIG_NAME
from frauddesk.config.writing import render_config
from frauddesk.data.simulator import simulate
from frauddesk.errors import InputError

log = logging.getLogger(__name__)

_TIME_FORMAT = "%Y-%m-%d %H:%M:%S"
_CARDS = 600
_SETTINGS = {
    "file": "transactions.csv",
    "time": "time",
    "id": "transaction_id",
    "amount": "amount",
    "entity": ["card", "merchant", "device"],
    "labels": ["chargebacks.csv"],
    "label_time": "reported_at",
    "label_delay": "30d",
    "review_capacity": 3,
}


def demo(out: str | Path = "frauddesk-demo") -> BacktestResult:
    """Simulate a card issuer, write its files and config into a folder, and backtest them."""
    return backtest(config=write_example(Path(out)), out=out)


def write_example(out: Path) -> Path:
    """Write the demo's files, and return the path of its config."""
    log.info("Simulating a card issuer")
    simulation = simulate(cards=_CARDS)
    files = {
        "transactions.csv": simulation.transactions.write_csv(
            datetime_format=_TIME_FORMAT
        ).encode(),
        "chargebacks.csv": simulation.chargebacks.write_csv(datetime_format=_TIME_FORMAT).encode(),
        CONFIG_NAME: render_config(_SETTINGS, {}).encode(),
    }
    check_targets([out / name for name in files], [])
    for name, content in files.items():
        if (out / name).exists() and (out / name).read_bytes() != content:
            raise InputError(
                f"{out / name} is not the demo's own, and would be overwritten. "
                "Choose another --out."
            )
    with staged(out) as folder:
        for name, content in files.items():
            (folder / name).write_bytes(content)
    return out / CONFIG_NAME
