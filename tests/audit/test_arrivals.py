import numpy as np
import polars as pl
import pytest

import frauddesk
from frauddesk.audit.dates import require_timely_rows
from frauddesk.config import Settings
from frauddesk.data.load import load_dataset
from frauddesk.errors import InputError

ROLES = {"time": "time", "amount": "amount", "label": "fraud", "entity": "card"}


def after(p, seconds):
    return p.time + np.asarray(seconds).astype("m8[s]")


def some_late(p):
    return after(p, np.where(p.some(0.1, 0.1), 86_400, p.rng.integers(3, size=p.rows)))


def frame_of(p, columns):
    return p.frame({"card": p.rng.integers(200, size=p.rows)} | columns)


def check(p, columns, **given):
    settings = Settings(**ROLES | given)
    require_timely_rows(load_dataset(frame_of(p, columns), (), settings, hold_out=True), settings)


LATE = {
    "ingested_at": some_late,
    "t2": some_late,
    "epoch": lambda p: some_late(p).astype("M8[s]").astype(np.int64),
    "epoch_millis": lambda p: some_late(p).astype("M8[ms]").astype(np.int64),
    "other_zone": lambda p: some_late(p) - np.timedelta64(5, "h"),
    "spread": lambda p: after(p, p.rng.exponential(6 * 3600, p.rows)),
    "load_date": lambda p: some_late(p).astype("M8[D]"),
    "synced": lambda p: p.only(p.some(0.1, 0.1), after(p, 86_400)),
}
TIMELY = {
    "received_at": lambda p: after(p, p.rng.integers(20, size=p.rows)),
    "loaded_in_order": lambda p: after(p, 86_400),
    "nightly_load": lambda p: p.time.astype("M8[D]") + np.timedelta64(26 * 3_600_000, "ms"),
    "one_stray": lambda p: after(p, 86_400 * (np.arange(p.rows) == 9)),
    "updated_at": some_late,
    "captured_at": some_late,
    "days_later": lambda p: p.days_later(1, 3),
    "arrival_date": lambda p: p.days_later(0, 60).astype("M8[D]"),
    "login": lambda p: p.days_later(-0.3, 0),
}


@pytest.mark.parametrize("name", LATE)
def test_late_rows_stop_the_run_and_name_the_column(payments, name):
    with pytest.raises(InputError, match=f"--time .{name}.*--ignore .{name}"):
        check(payments, {name: LATE[name](payments)})


@pytest.mark.parametrize("name", TIMELY)
def test_other_times_and_small_delays_need_no_flag(payments, name):
    assert check(payments, {name: TIMELY[name](payments)}) is None


def test_a_few_late_rows_matter_if_they_come_just_before_frauds(payments):
    p = payments
    frauds = np.flatnonzero(p.fraud)[1::6]
    card, late = p.rng.integers(2000, size=p.rows), np.isin(np.arange(p.rows), frauds - 1)
    card[frauds - 1] = card[frauds]
    with pytest.raises(InputError, match="t2"):
        check(p, {"card": card, "t2": after(p, 86_400 * late)})


@pytest.mark.parametrize("command", [frauddesk.backtest, frauddesk.train])
def test_commands_stop_before_they_fit(payments, command):
    with pytest.raises(InputError, match="order of arrival"):
        command(frame_of(payments, {"t2": some_late(payments)}), **ROLES)


def test_each_way_on_works(payments):
    columns = {"t2": some_late(payments)}
    check(payments, columns, ignore="t2")
    frame = frame_of(payments, columns)
    scores = frauddesk.backtest(frame, **ROLES | {"time": "t2"}, model="linear").scores
    arrived = frame["t2"].gather(scores["row"]).dt.replace_time_zone("UTC")
    assert scores.select(pl.col("time") == arrived).to_series().all()


def test_init_asks_about_late_rows_until_either_flag_settles_them(payments):
    frame = frame_of(payments, {"ingested_at": some_late(payments)})
    (doubt,) = frauddesk.init(frame, **ROLES).proposal.doubts
    assert "--time 'ingested_at'" in doubt
    for answer in ({"time": "ingested_at"}, {"ignore": ["ingested_at"]}):
        assert frauddesk.init(frame, **ROLES | answer).proposal.doubts == []
