"""Holds the guards' features to the slow reference: in a file, live, and after a restart."""

from dataclasses import replace

import numpy as np
import polars as pl
from features import reference
from features.reference import DAY, HOUR
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from frauddesk.data.clock import Clock
from frauddesk.data.events import Event
from frauddesk.data.transactions import Transactions
from frauddesk.features import attempts, compute
from frauddesk.features.live import LiveState
from frauddesk.features.live.arrivals import Arrivals

PAYER = {"payer": ("customer", "card")}
REFUSALS = {"per": "bin", "window": "1d", "last": 2, **PAYER}
FEATURES = [
    attempts.Attempts(per="device", window="10s"),
    attempts.Attempts(per="customer+device", window="1d"),
    attempts.DaysKnown(per="customer", window="2d"),
    attempts.NewPayers(per="device", payer=("card",), window="1d"),
    attempts.ReturningPayers(per="bin", window="2d", **PAYER),
    attempts.Surge(per="bin", window="1h", last=2, **PAYER),
    attempts.NewRefused(**REFUSALS),
    attempts.NewRefused(**REFUSALS, sources=("device",)),
    attempts.ReturningRefused(**REFUSALS),
]
COLUMNS = ("customer", "card", "device", "bin")

payments = st.lists(
    st.fixed_dictionaries(
        {
            "time": st.builds(
                lambda day, hour, nudge: day * DAY + hour * HOUR + nudge,
                st.sampled_from([0, 1, 2, 2]),
                st.sampled_from([0, 1, 2, 3, 4, 5, 5, 5, 5]),
                st.sampled_from([0, 0, 0, 1]),
            ),
            "customer": st.sampled_from([*"abcde", None, None, None]),
            "card": st.sampled_from([*"abcdefghijklmnopqrst", None]),
            "device": st.sampled_from([*"xxxxy", None]),
            "bin": st.sampled_from([*"1111112", None]),
            "refused": st.booleans(),
        }
    ),
    min_size=40,
    max_size=60,
).map(lambda rows: sorted(rows, key=lambda row: row["time"]))
# The reference is too slow to shrink against.
seeded = settings(max_examples=20, derandomize=True, deadline=None, phases=[Phase.generate])


def as_file(rows):
    return Transactions(
        row=np.arange(len(rows)),
        id=pl.Series([str(place) for place in range(len(rows))]),
        time=np.array([row["time"] for row in rows], np.int64),
        amount=None,
        columns=pl.DataFrame(rows, schema=dict.fromkeys(COLUMNS, pl.String)),
        clock=Clock(),
        refused=np.array([row["refused"] for row in rows], bool),
    )


def as_event(rows, place):
    row = rows[place]
    values = {name: row[name] for name in COLUMNS}
    return Event(str(place), row["time"], None, values, declined=row["refused"])


@seeded
@given(payments)
def test_a_file_gives_what_the_reference_does_from_earlier_arrivals_alone(rows):
    expected = [
        [reference.of_attempts(feature, rows[: place + 1]) for feature in FEATURES]
        for place in range(len(rows))
    ]
    np.testing.assert_allclose(compute(FEATURES, as_file(rows)), expected, rtol=1e-6)


@seeded
@given(payments, st.integers(0, 40), st.booleans())
def test_live_gives_the_same_bits_whenever_it_started_and_however_refusals_come(rows, start, later):
    state, found = LiveState(FEATURES, Clock(), DAY), []
    state.load(as_file(rows[:start]), None)
    for place in range(start, len(rows)):
        event = as_event(rows, place)
        sent = replace(event, declined=False) if later else event
        found.append(state.observe(Arrivals([sent], state.clock), [[]])[0])
        if later:
            state.revise(event, [], [], was_declined=False)
    np.testing.assert_array_equal(
        np.reshape(found, (-1, len(FEATURES))), compute(FEATURES, as_file(rows))[start:]
    )


@seeded
@given(payments)
def test_a_transaction_that_was_loaded_as_history_is_not_counted_twice(rows):
    state = LiveState(FEATURES, Clock(), DAY)
    state.load(as_file(rows), None)
    events = Arrivals([as_event(rows, place) for place in range(len(rows))], state.clock)
    found = state.observe(events, [None] * len(rows))
    np.testing.assert_array_equal(found, compute(FEATURES, as_file(rows)))
