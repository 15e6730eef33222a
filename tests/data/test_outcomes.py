import numpy as np
import pytest

from frauddesk.config.durations import DAY
from frauddesk.data.clock import Clock
from frauddesk.data.outcomes import FRAUD, LEGITIMATE, UNDATED, UNKNOWN, OutcomeLog, Outcomes
from frauddesk.data.timeline import delay_curve, settle_timeline
from frauddesk.errors import InputError


def log_of(rows, position, fraud, known_at):
    position, known_at = np.array(position, np.int64), np.array(known_at, np.int64)
    source, unknowable = np.zeros_like(position), np.zeros(rows, bool)
    return OutcomeLog(position, np.array(fraud, bool), known_at, source, ("test",), unknowable)


def one_payment(*reports):
    """A payment at time 0 with a label delay of 30."""
    log = log_of(1, [0] * len(reports), [f for f, _ in reports], [at for _, at in reports])
    return Outcomes(log, np.array([0]), 30)


def labels_at(outcomes, *moments):
    return [outcomes.known_before(moment)[0] for moment in moments]


def test_silence_means_legitimate_only_after_the_delay():
    assert labels_at(one_payment(), 30, 31) == [UNKNOWN, LEGITIMATE]


def test_a_late_chargeback_overturns_a_matured_silence():
    assert labels_at(one_payment((True, 40)), 40, 41) == [LEGITIMATE, FRAUD]


def test_each_outcome_holds_from_its_own_time():
    reversed_later = one_payment((False, 20), (True, 10))
    assert labels_at(reversed_later, 10, 11, 20, 21) == [UNKNOWN, FRAUD, FRAUD, LEGITIMATE]


def test_the_delay_dates_an_outcome_without_a_time():
    assert labels_at(one_payment((True, UNDATED)), 30, 31) == [UNKNOWN, FRAUD]


def test_a_young_fraud_is_known_but_not_learnt_from():
    outcomes = one_payment((True, 5))
    assert (outcomes.known_before(10)[0], outcomes.matured_before(10)[0]) == (FRAUD, UNKNOWN)


@pytest.fixture(scope="module")
def slow_reports():
    """120 days in which one payment in four is fraud, reported after 20 days on average."""
    random = np.random.default_rng(0)
    time = np.sort(random.integers(0, 120 * DAY, 20_000))
    frauds = np.arange(0, len(time), 4)
    known_at = time[frauds] + random.gamma(2, 10 * DAY, len(frauds)).astype(int)
    arrived = known_at < 120 * DAY
    return time, log_of(len(time), frauds[arrived], [True] * arrived.sum(), known_at[arrived])


def test_the_delay_allows_for_reports_that_had_not_arrived(slow_reports):
    time, log = slow_reports
    seen = log.known_at < 90 * DAY
    naive = np.quantile((log.known_at - time[log.position])[seen], 0.95) / DAY
    true = 47.4  # the 95th percentile of the gamma distribution above
    assert naive < true - 5
    assert delay_curve(log, time, 90 * DAY).label_delay() / DAY == pytest.approx(true, abs=3)


def settle(time, log, **given):
    options = {"delay": None, "as_of": None, "test_from": None, "hold_out": True} | given
    return settle_timeline(time, log, Clock(), **options)


def test_the_default_test_period_is_the_last_fifth_of_the_matured_rows():
    time = np.arange(1200) * DAY
    timeline = settle(time, log_of(1200, [3], [True], [UNDATED]), delay=200 * DAY)
    assert (timeline.cutoff, timeline.as_of) == (800 * DAY, 1199 * DAY)


def test_later_reports_do_not_move_the_delay(slow_reports):
    time, log = slow_reports
    seen = log.known_at < 90 * DAY
    earlier = log_of(len(time), log.position[seen], log.fraud[seen], log.known_at[seen])
    delays = {settle(time, each, test_from=90 * DAY).delay for each in (log, earlier)}
    assert len(delays) == 1


def test_a_delay_longer_than_the_data_is_named_as_the_cause(slow_reports):
    with pytest.raises(InputError, match="older than the label delay of 200 days"):
        settle(*slow_reports, delay=200 * DAY)
