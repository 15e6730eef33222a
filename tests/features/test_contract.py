"""Holds every kind of feature to the slow reference and to never seeing the future."""

from typing import get_args

import numpy as np
import polars as pl
import pytest
from features import network_reference, reference
from features.reference import DAY, HOUR
from hypothesis import given, settings
from hypothesis import strategies as st

from frauddesk.data.clock import Clock
from frauddesk.data.events import Event
from frauddesk.data.events.event import OutcomeReport, label_spans_of
from frauddesk.data.outcomes import UNDATED, OutcomeLog, Outcomes
from frauddesk.data.transactions import Transactions
from frauddesk.features import Count, Mean, Number, Spread, Sum, compute, sweep
from frauddesk.features.catalogue import KINDS, parse_feature, unique_names
from frauddesk.features.live import LiveState, snapshots
from frauddesk.features.live.arrivals import Arrivals
from frauddesk.features.network.edges import Measure

DELAY = 6 * HOUR
TYPES = {"card": pl.String, "shop": pl.String, "other": pl.String, "email": pl.String}
TYPES |= {"lat": pl.Float64, "lon": pl.Float64, "age": pl.Float64, "opened": pl.Int64}
TYPES |= {"payer": pl.String, "payee": pl.String}
COLUMN_OF = {"number": "age", "age": "opened", "email_domain": "email"}


ENTITIES = [
    {"per": "card", "window": "1d", "past": "all"},
    {"per": "card", "window": "2d", "past": "good"},
    {"per": "card+shop", "window": "6h", "past": "good"},
    {"per": "card+began(age)", "window": "2d", "past": "paid"},
]
TRANSFER = {"sender": "payer", "receiver": "payee"}
VARIANTS = {
    "flows": [
        TRANSFER | {"window": "1d", "way": "in"},
        TRANSFER | {"window": "2d", "way": "out", "tolerance": 0.2},
        TRANSFER | {"window": "2d", "way": "in", "end": "receiver", "hops": 3},
        TRANSFER | {"window": "12h", "way": "out", "end": "receiver", "tolerance": 0},
    ],
    "graph": [
        {"per": "card", "among": ["card", "shop+other", "payer"], "column": "lat"}
        | {"window": "1d", "every": "6h", "hub": 3},
        {"per": "payee", "among": ["payer", "payee"], "accounts": ("payer", "payee")}
        | {"window": "1d", "every": "1d", "column": None},
    ],
    "edges": [
        {"window": "1d", "measure": measure, "column": "lat", "hub": 3}
        for measure in get_args(Measure)
    ]
    + [
        {"window": "2d", "measure": "degree_in", "along": along, "statistic": of, "column": None}
        for along, of in (
            (["in"], "min"),
            (["out"], "sum"),
            (["out", "in"], "max"),
            (["any", "any"], "mean"),
        )
    ],
}


def examples(kind):
    """Declarations of a kind, so that a new kind is tested without anyone listing it."""
    name = kind.model_fields["kind"].default
    for variant in VARIANTS.get(kind.group, ENTITIES):
        per = variant.get("per")
        values = {
            "short": "6h",
            "of": "shop" if per == "card" else "other+email",
            "below": 5,
            "place": ("lat", "lon"),
            "other": ("lon", "lat") if name == "distance" else "other",
            "column": COLUMN_OF.get(name, "shop"),
            "known": ("a", "x.example"),
        } | variant
        if name in ("cycle", "pass_through"):
            values.pop("end", None)
        yield kind(**{field: values[field] for field in kind.model_fields if field in values})


FEATURES = list(dict.fromkeys(feature for kind in KINDS for feature in examples(kind)))
LIVE = [feature for feature in FEATURES if feature.group != "edges"]

# On a coarse grid, give or take a microsecond, ties and window edges come up all the time.
moments = st.builds(
    lambda step, nudge: step * 6 * HOUR + nudge, st.integers(1, 12), st.sampled_from([0, 0, 0, 1])
)
payments = st.lists(
    st.fixed_dictionaries(
        {
            "time": moments,
            "amount": st.sampled_from([None, -20.0, 0.0, 0.1, 0.1, 4.99, 5.0, 80.25, 250_000.5]),
            "card": st.sampled_from(["1", "1", "1", "2", None]),
            "shop": st.sampled_from(["a", "a", "b", None]),
            "other": st.sampled_from(["A", "c", None]),
            "email": st.sampled_from(["p@x.example", "q@y.example", None]),
            "lat": st.sampled_from([51.5, 48.9, -33.9, None]),
            "lon": st.sampled_from([-0.1, 2.3, 80.0]),
            "age": st.sampled_from([0.0, 1.0, None]),
            "opened": st.sampled_from([-400 * DAY, 2 * DAY, None]),
            "payer": st.sampled_from([*"pqrst", None]),
            "payee": st.sampled_from([*"qrstp", None]),
            "mark": st.integers(0, 9),
            "to": st.integers(0, 12),
            "reports": st.lists(st.tuples(st.none() | moments, st.booleans()), max_size=3),
            "unknowable": st.sampled_from([False, False, True]),
            "refused": st.sampled_from([False, False, False, True]),
        }
    ),
    min_size=12,
    max_size=30,
).map(lambda rows: sorted(rows, key=lambda row: row["time"]))


def swept(rows, features=FEATURES):
    return compute(features, *as_file(rows))


def as_file(rows):
    time = np.array([row["time"] for row in rows])
    transactions = Transactions(
        row=np.arange(len(rows)),
        id=None,
        time=time,
        amount=np.array([row["amount"] for row in rows], float),
        columns=pl.DataFrame({name: [row.get(name) for row in rows] for name in TYPES}, TYPES),
        clock=Clock(),
        edges=np.array(sorted(network_reference.edges_of(rows)), np.int64).reshape(-1, 2),
        refused=np.array([row.get("refused", False) for row in rows]),
    )
    reports = [(i, *report) for i, row in enumerate(rows) for report in row.get("reports", [])]
    log = OutcomeLog(
        position=np.array([i for i, _, _ in reports], np.int64),
        fraud=np.array([fraud for _, _, fraud in reports], bool),
        known_at=np.array([UNDATED if at is None else at for _, at, _ in reports], np.int64),
        source=np.zeros(len(reports), np.int64),
        sources=("test",),
        unknowable=np.array([row.get("unknowable", False) for row in rows]),
    )
    return transactions, Outcomes(log, time, DELAY)


def as_event(row):
    values = {name: row.get(name) for name in TYPES}
    return Event(None, row["time"], row["amount"], values, row.get("refused", False))


def believed(row):
    reports = [OutcomeReport(fraud, UNDATED if at is None else at) for at, fraud in row["reports"]]
    return label_spans_of(row["time"], reports, row["unknowable"], DELAY)


def observed(state, rows):
    arrivals = Arrivals([as_event(row) for row in rows], state.clock)
    return state.observe(arrivals, [believed(row) for row in rows])


def by_time(rows):
    return sorted(rows, key=lambda row: row["time"])


def check_against_the_reference(features, rows):
    for feature, values in zip(features, swept(rows, features).T, strict=True):
        expected = network_reference.BY_GROUP.get(feature.group, reference.expected)
        wanted = np.array([expected(feature, row, rows, DELAY) for row in rows], float)
        np.testing.assert_allclose(values, wanted, rtol=1e-5, atol=1e-3, err_msg=feature.name)


@settings(max_examples=80)
@given(payments)
def test_every_feature_matches_the_reference(rows):
    check_against_the_reference([f for f in FEATURES if f.group not in ("graph", "edges")], rows)


@settings(max_examples=20)
@given(payments)
def test_every_measure_of_a_whole_graph_matches_the_reference(rows):
    check_against_the_reference([f for f in FEATURES if f.group in ("graph", "edges")], rows)


@given(payments, st.data())
def test_a_row_sees_only_what_was_known_strictly_before_it(rows, data):
    chosen = data.draw(st.integers(0, len(rows) - 1))
    now = rows[chosen]["time"]
    past = [
        row | {"reports": [(at, fraud) for at, fraud in row["reports"] if at is None or at < now]}
        for row in rows
        if row["time"] < now
    ]
    alone = [*past, rows[chosen] | {"reports": []}]
    np.testing.assert_array_equal(swept(alone, LIVE)[-1], swept(rows, LIVE)[chosen])
    # An edge list also gives away the rows and links of the same step, but not their labels.
    step = [row | {"reports": []} for row in rows if row["time"] == now]
    np.testing.assert_array_equal(swept(past + step)[chosen], swept(rows)[chosen])


@given(payments)
def test_history_beyond_the_window_changes_no_bit(rows):
    ancient = [row | {"time": -9 * DAY, "amount": 1e11 / 3, "reports": []} for row in rows]
    np.testing.assert_array_equal(swept(ancient + rows)[len(rows) :], swept(rows))


@given(payments, st.integers(0, 12), st.integers(1, 5))
def test_live_state_gives_every_bit_of_the_sweep(rows, loaded, at_once):
    state = LiveState(LIVE, Clock(), lateness=0)
    if loaded:
        state.load(*as_file(rows[:loaded]))
    wanted = swept(rows, LIVE)
    for start in range(loaded, len(rows), at_once):
        part = slice(start, start + at_once)
        np.testing.assert_array_equal(observed(state, rows[part]), wanted[part])


@settings(max_examples=15)
@given(payments.flatmap(st.permutations))
def test_late_transactions_and_outcomes_take_their_place(rows):
    state = LiveState(LIVE, Clock(), lateness=9 * DAY)
    for count, row in enumerate(rows):
        # Some refusals are reported later, and some are taken back.
        silent = row | {"reports": [], "unknowable": False, "refused": row["mark"] < 3}
        past = by_time([one for one in rows[:count] if one["time"] < row["time"]])
        wanted = swept([*past, silent], LIVE)[-1]
        np.testing.assert_array_equal(observed(state, [silent])[0], wanted)
        state.revise(as_event(row), believed(silent), believed(row), was_declined=silent["refused"])


def test_expiry_changes_no_bit_and_keeps_memory_flat(monkeypatch):
    monkeypatch.setattr(snapshots, "_ROWS_IN_A_BLOCK", 64)
    random = np.random.default_rng(0)
    rows = [
        {"time": int(time), "amount": float(random.integers(1, 900)) / 10, "unknowable": False}
        | {"card": str(random.zipf(1.3)), "shop": str(random.zipf(1.5)), "other": "c"}
        | {"payer": str(random.zipf(1.3)), "payee": str(random.zipf(1.3))}
        | {"lat": float(random.integers(50)), "lon": 1.0, "age": 1.0, "email": "p@x.example"}
        | {"reports": [(int(time) + DAY, True)] * int(random.random() < 0.1)}
        | {"refused": bool(time % 7 == 0)}
        for time in np.sort(random.integers(0, 60 * DAY, 6000))
    ]
    state, wanted, sizes = LiveState(LIVE, Clock(), lateness=HOUR), swept(rows, LIVE), []
    for start in range(0, len(rows), 40):
        part = slice(start, start + 40)
        np.testing.assert_array_equal(observed(state, rows[part]), wanted[part])
        observed(state, [rows[start] | {"time": 9_000 * DAY, "card": "1"}])  # a wrong clock
        sizes.append(state.size)
    wrong_clocks = 150 * 1_000
    assert sizes[-1] < 1.3 * sizes[len(sizes) // 4] + wrong_clocks


def test_blocks_give_what_one_pass_gives(monkeypatch):
    random = np.random.default_rng(0)
    rows = [
        {"time": int(time), "amount": 1.5, "card": str(random.zipf(1.5)), "shop": "a"}
        | {"reports": [(int(time) + HOUR, True)] * int(random.random() < 0.1)}
        for time in np.sort(random.integers(0, 5 * DAY, 500))
    ]
    whole = swept(rows)
    for limit in ("_BLOCK_ROWS", "_KEYED_ROWS_AT_ONCE", "_VALUES_AT_ONCE"):
        monkeypatch.setattr(sweep, limit, 7)
    np.testing.assert_array_equal(swept(rows), whole)


def test_sums_stay_exact_after_a_huge_amount_leaves_the_window():
    rows = [{"time": 0, "amount": 9e14, "card": "1"}]
    rows += [{"time": 2 * DAY + step, "amount": 0.1, "card": "1"} for step in range(4)]
    features = [kind(per="card", window="1d") for kind in (Sum, Mean, Spread)]
    assert swept(rows, features)[-1].tolist() == np.float32([0.3, 0.1, 0]).tolist()


@pytest.mark.parametrize("feature", FEATURES, ids=lambda feature: feature.name)
def test_a_declaration_survives_as_data_and_speaks(feature):
    assert parse_feature(feature.model_dump(mode="json")) == feature
    assert len({feature.explain(value) for value in (np.nan, 0.0, 1.0)}) == 3


def test_names_follow_from_definitions():
    assert Sum(per="card", window="24h").name == "card_amount_sum_24h"
    assert len({feature.name for feature in FEATURES}) == len(FEATURES)


def test_a_users_column_keeps_its_name_beside_our_namesake():
    features = [Count(per="card", window="1d"), Number(column="card_count_1d")]
    assert unique_names(features) == ("card_count_1d_2", "card_count_1d")
