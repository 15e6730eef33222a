"""Which hits are an incident, and what its transactions share."""

import pytest

from frauddesk.config.durations import DAY, HOUR, MINUTE, SECOND
from frauddesk.data.clock import Clock
from frauddesk.data.events import Event
from frauddesk.data.schema import Column, Schema
from frauddesk.engine.incidents import ALARM, GuardHit, IncidentTracker, Likeness


def grouped(rows, apart=1):
    """Each row is a time, and the value that each guard tripped on."""
    tracker = IncidentTracker()
    for seq, (time, tripped) in enumerate(rows):
        tracker.add([GuardHit(seq * apart, time, *one, DAY) for one in tripped.items()])
    return list(tracker.open.values())


def test_an_attack_that_trips_many_guards_and_values_is_one_incident():
    rows = [(n * SECOND, {"device": n % 3} | ({"bin": 1} if n > 50 else {})) for n in range(3_000)]
    (incident,) = grouped([*rows, (3_001 * SECOND, {"bin": 1})])
    assert (incident.attempts, incident.guards) == (3_001, ["device", "bin"])
    assert (incident.began, incident.opened) == (0, 9 * SECOND)


def test_stray_hits_open_nothing():
    assert not grouped([(n * SECOND, {"device": 1}) for n in range(4)])
    assert not grouped([(n * HOUR, {"device": n}) for n in range(100)])
    assert not grouped([(n * SECOND, {"device": n}) for n in range(2_000)], apart=1_000)
    assert not grouped([(n * DAY, {"device": 1}) for n in range(100)])


def test_unrelated_attacks_are_incidents_of_their_own():
    first = [(n * SECOND, {("device", "bin")[n % 2]: 1}) for n in range(20)]
    later = [(2 * HOUR + n * SECOND, {"device": 1}) for n in range(7)]
    found = [(one.guards, one.attempts) for one in grouped(first + later)]
    assert found == [(["device"], 10), (["bin"], 10), (["device"], 7)]


def test_a_straggler_opens_no_second_incident():
    rows = [(n * SECOND, {"device": 1}) for n in range(20)]
    assert len(grouped([*rows, (3 * HOUR, {"device": 1})])) == 1


def test_a_slow_attack_stays_one_incident():
    (incident,) = grouped([(n * 50 * MINUTE, {"device": 1}) for n in range(20)])
    assert incident.attempts == 20


def test_standing_down_opens_one_at_once():
    assert len(grouped([(0, {ALARM: ()})])) == 1


@pytest.fixture
def schema():
    columns = dict.fromkeys(("card", "bin", "channel"), Column(kind="category"))
    return Schema(clock=Clock(), id=None, amount="amount", entities=(("card",),), columns=columns)


def test_only_what_sets_the_attempts_apart_is_shared(schema):
    def paid(number, amount, bin_):
        return Event(None, 0, amount, {"card": f"c{number}", "bin": bin_, "channel": "web"})

    ordinary = [paid(n, 10 + n, f"b{n % 10}") for n in range(100)]
    likeness = Likeness.of(schema, [paid(100 + n, 1, "b3") for n in range(50)], ordinary)
    assert [(one.column, one.values) for one in likeness.traits] == [("bin", {"b3": (1, 0.1)})]
    assert likeness.small == (1, 1, 0)
    assert likeness.fits(paid(999, 1, "b3"))
    assert not any(map(likeness.fits, ordinary))
