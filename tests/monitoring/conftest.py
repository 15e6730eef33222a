from dataclasses import dataclass
from datetime import timedelta

import polars as pl
import pytest
from serving_kit import db, new_database, postgres, secrets_set, sqlite_db, world  # noqa: F401

import frauddesk
from frauddesk.data.simulator import START, simulate

TRAINED, MONTH = 70, 40
ROLES = {"time": "time", "id": "transaction_id", "amount": "amount", "entity": ["card"]}
LEARNING = {"label_time": "reported_at", "label_delay": "21d", "model": "trees"}


def date(day):
    return START + timedelta(days=TRAINED + day)


@dataclass(frozen=True)
class Issuer:
    """Days count from the end of training."""

    payments: pl.DataFrame
    chargebacks: pl.DataFrame
    date = staticmethod(date)

    def between(self, first, end):
        return self.payments.filter(pl.col("time").is_between(date(first), date(end), "left"))

    def reported(self, day):
        return self.chargebacks.filter(pl.col("reported_at") < date(day))

    def changed(self, first, end, **changes):
        """The new transactions up to `end`, changed from the day `first` on."""
        later = self.between(first, end).with_columns(**changes)
        return pl.concat([self.between(0, first), later], how="vertical_relaxed")

    def check(self, bundle, new, **given):
        today = (new["time"].max() - date(0)).days + 1
        usual = {"history": self.between(-TRAINED, 0), "labels": self.reported(today)}
        return frauddesk.monitor(bundle, new, **usual | given)

    def train(self, **settings):
        settings = ROLES | LEARNING | {"parameters": {"rounds": 60}} | settings
        return frauddesk.train(
            self.between(-TRAINED, 0), labels=self.reported(0), **settings
        ).bundle


@pytest.fixture(scope="session")
def issuer():
    simulated = simulate(cards=1200, days=TRAINED + MONTH, seed=2001)
    return Issuer(simulated.transactions, simulated.chargebacks)


@pytest.fixture(scope="session")
def bundle(issuer):
    return issuer.train()


@pytest.fixture(scope="session")
def unlabelled(issuer):
    return frauddesk.train(issuer.between(-TRAINED, 0), **ROLES).bundle


@pytest.fixture(scope="session")
def stable(issuer, bundle):
    return issuer.check(bundle, issuer.between(0, MONTH))
