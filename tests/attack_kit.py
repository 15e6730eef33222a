"""A small shop with guards, and card testing as its requests would spell it."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from ipaddress import IPv4Address
from zlib import crc32

import polars as pl
import pytest

import frauddesk
from frauddesk.bundle.bundle import Bundle
from frauddesk.data.simulator.online import BUSINESSES, simulate_business


@dataclass(frozen=True)
class Shop:
    history: pl.DataFrame
    bundle: Bundle

    def payment(self, id_, seconds, **changes):
        """By a stranger, so long after the history ends."""
        last = self.history.drop("status").row(-1, named=True)
        own = {kind: f"{kind}_{id_}" for kind in ("customer", "card", "device")}
        own["ip"] = str(IPv4Address("10.0.0.0") + crc32(id_.encode()) % 2**24)
        time = f"{last['time'] + timedelta(seconds=seconds):%Y-%m-%d %H:%M:%S}"
        return last | own | {"transaction_id": id_, "time": time, "amount": 50} | changes

    def card_testing(self, count, device="dev_tester", start=60, **changes):
        changes = {"device": device, "amount": 1.5} | changes
        return [self.payment(f"{device}-{n}", start + 5 * n, **changes) for n in range(count)]


@cache
def _shop():
    history = simulate_business("shop", customers=2_500, days=45).transactions
    roles = {k: v for k, v in BUSINESSES["shop"].settings.items() if not k.startswith("label")}
    return Shop(history, frauddesk.train(history, **roles).bundle)


@pytest.fixture
def shop():
    return _shop()
