import numpy as np
import polars as pl
import pytest

from frauddesk.audit import audit
from frauddesk.config import Settings
from frauddesk.data.load import load_dataset


class Payments:
    """200 days of plain payments, to which a test adds the columns that it is about."""

    def __init__(self, rows=4000, frauds=120, seed=0):
        self.rows, self.rng = rows, np.random.default_rng(seed)
        seconds = np.sort(self.rng.choice(200 * 86_400, rows, replace=False))
        self.time = (np.datetime64("2024-11-01") + seconds.astype("m8[s]")).astype("M8[us]")
        self.fraud = self.rng.permutation(rows) < frauds
        self.amount = self.rng.lognormal(3.5, 1, rows).round(2)

    def some(self, of_frauds, of_legitimate):
        """Marks exactly these shares of the frauds and of the other rows, evenly over time."""
        marked = np.zeros(self.rows, bool)
        for rows, share in ((self.fraud, of_frauds), (~self.fraud, of_legitimate)):
            marked[rows] = np.diff(np.floor(np.arange(rows.sum() + 1) * share)) > 0
        return marked

    def pick(self, *values):
        return self.rng.choice(values, self.rows)

    def only(self, marked, values):
        return pl.select(pl.when(pl.Series(marked)).then(pl.Series(values))).to_series()

    def days_later(self, low, high):
        return self.time + (self.rng.uniform(low, high, self.rows) * 86_400).astype("m8[s]")

    def frame(self, columns):
        base = {"time": self.time, "amount": self.amount, "fraud": self.fraud.astype(int)}
        return pl.DataFrame(base | columns)

    def audit(self, columns=None, *, frame=None, **given):
        roles = {"time": "time", "amount": "amount", "label": "fraud", "test_from": "2025-04-10"}
        settings = Settings(**roles | given)
        frame = self.frame(columns or {}) if frame is None else frame
        if settings.label is None:
            frame = frame.drop("fraud")
        return audit(load_dataset(frame, (), settings, hold_out=True), settings)


@pytest.fixture
def payments():
    return Payments()


@pytest.fixture(params=[(4000, 120, 1), (1500, 30, 2), (1500, 30, 3)], ids=str)
def any_size(request):
    """Also with only two dozen frauds before the test period."""
    return Payments(*request.param)
