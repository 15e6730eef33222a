import numpy as np
import polars as pl
import pytest

ROWS = 400


@pytest.fixture
def cells():
    """Columns without names, for a test to put under the headers that it is about."""
    rng = np.random.default_rng(0)
    seconds = np.sort(rng.choice(90 * 86_400, ROWS, replace=False))
    time = (np.datetime64("2025-01-01") + seconds.astype("m8[s]")).astype("M8[us]")
    return pl.DataFrame(
        {
            "time": time,
            "id": [f"p{n:04}" for n in rng.permutation(ROWS)],
            "amount": rng.lognormal(3, 1, ROWS).round(2),
            "card": [f"c{n}" for n in rng.integers(60, size=ROWS)],
            "shop": rng.integers(30, size=ROWS),
            "fraud": np.arange(ROWS) % 20 == 0,
        }
    ).with_columns(later=pl.col("time").dt.offset_by("9d"))
