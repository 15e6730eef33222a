"""`frauddesk demo`, with or without `--serve`."""

import logging
import secrets
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from frauddesk.api.backtest import BacktestResult, backtest
from frauddesk.api.serve import run_service
from frauddesk.config import CONFIG_NAME
from frauddesk.config.serving import serving_settings
from frauddesk.config.writing import render_config
from frauddesk.data.output import check_targets, staged
from frauddesk.data.simulator import simulate
from frauddesk.errors import InputError
from frauddesk.serving.runtime import Runtime
from frauddesk.serving.session import DecisionRequest

log = logging.getLogger(__name__)

_TIME_FORMAT = "%Y-%m-%d %H:%M:%S"
_CARDS = 600
_SETTINGS = {
    "file": "transactions.csv",
    "time": "time",
    "id": "transaction_id",
    "amount": "amount",
    "currency": "USD",
    "entity": ["card", "merchant", "device"],
    "labels": ["chargebacks.csv"],
    "label_time": "reported_at",
    "label_delay": "30d",
    "review_capacity": 3,
}

_REPLAYED = timedelta(days=21)
_AT_ONCE = 256
_TESTED_CARDS = 120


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


def _card_testing(traffic: pl.DataFrame) -> pl.DataFrame:
    """Small payments with new cards from two devices, in the minutes after the traffic ends."""
    number = pl.int_range(pl.len())
    attempts = traffic.drop_nulls("device").tail(_TESTED_CARDS)
    pause = pl.duration(seconds=40 * (number + 1).sqrt().cast(pl.Int64) + number)
    return attempts.with_columns(
        transaction_id=pl.format("txn_{}", 9_000_000_000 + number),
        time=(pl.lit(traffic["time"][-1]).str.to_datetime() + pause).dt.strftime(_TIME_FORMAT),
        amount=pl.format("1.{}", 10 + number * 37 % 90),
        card=pl.format("card_{}", 90_000 + number),
        device=pl.format("dev_{}", 9_000_000_001 + number % 2),
    )


def serve_demo(
    folder: str | Path = "frauddesk-demo", *, port: int = 8000, say: Callable[[str], None] = print
) -> None:
    """Serve what `demo` wrote, with its last three weeks decided as live traffic.

    The database is thrown away at the end, so every run has a full queue and a new password.
    The traffic ends with an attack, which opens an incident.
    """
    folder = Path(folder)
    transactions = pl.read_csv(folder / "transactions.csv", infer_schema=False)
    chargebacks = pl.read_csv(folder / "chargebacks.csv", infer_schema=False)
    time = pl.col("time").str.to_datetime()
    traffic = transactions.filter(time > time.max() - _REPLAYED).sort("time", "transaction_id")
    is_new = pl.col("transaction_id").is_in(traffic["transaction_id"].implode())

    traffic = pl.concat([traffic, _card_testing(traffic)])

    def fill_queue(runtime: Runtime) -> None:
        for part in traffic.iter_slices(_AT_ONCE):
            with runtime.session() as desk:
                desk.decide([DecisionRequest(payment) for payment in part.to_dicts()])
        say(f"Decided on {len(traffic):,} simulated payments. Ctrl-C stops and forgets them.")
        say(f"Once you have worked some cases, upload the chargebacks in {late}")

    with TemporaryDirectory(prefix="frauddesk-demo-") as name:
        scratch = Path(name)
        chargebacks.filter(is_new).write_csv(late := scratch / "new-chargebacks.csv")
        (key := scratch / "card.key").write_text(secrets.token_hex(32), encoding="utf-8")
        settings = serving_settings(db=str(scratch / "demo.db"), port=port, card_key_file=key)
        history, labels = transactions.filter(~is_new), [chargebacks.filter(~is_new)]
        run_service(folder / "model", history, labels, settings, say, fill_queue)
