"""The reasons of a model that is slow to explain are found outside the turn to write."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from desk_kit import Desk, open_desk
from serving_kit import card_number, decide, eventually, serving

import frauddesk
from frauddesk.engine import reasons as explain
from frauddesk.serving import writer
from frauddesk.serving.session import DecisionRequest


@pytest.fixture(autouse=True)
def slow_to_explain(monkeypatch):
    monkeypatch.setattr(writer, "_FOR_REASONS", 0)


def test_they_are_those_of_a_quick_model_and_are_stored(world, db):
    past, rows = {"history": world.history, "labels": [world.labels]}, world.new[:150]
    decider = frauddesk.live(world.bundle(), **past)
    wanted = [[vars(reason) for reason in decider.decide(row).reasons] for row in rows]
    with serving(world.bundle(), db, **past) as client:
        answers = [decide(client, row) for row in rows]
        stored = Desk(world, client).sql("SELECT reasons FROM decisions ORDER BY seq")
        queue = Desk(world, client).sql("SELECT reason FROM cases")
    texts = [[reason["text"] for reason in reasons] for reasons in wanted]
    assert [[reason["text"] for reason in one["reasons"]] for one in answers] == texts
    assert [reasons.count('"text"') for (reasons,) in stored] == list(map(len, wanted))
    assert queue
    assert {reason for (reason,) in queue} <= {own[0] for own in texts if own}


def test_an_approval_does_not_wait_for_them(world, sqlite_db, monkeypatch):
    with open_desk(world, sqlite_db) as desk, ThreadPoolExecutor() as pool:
        go_on, reasons = threading.Event(), explain.reasons
        monkeypatch.setattr(explain, "reasons", lambda *about: go_on.wait(60) and reasons(*about))
        alert = pool.submit(decide, desk.client, world.payment("a", amount=6000))
        eventually(lambda: desk.sql("SELECT id FROM cases"))
        assert desk.pay("b", 902, 0.5)["decision"] == "approve"
        assert not alert.done()
        go_on.set()
        assert len(alert.result()["reasons"]) > 1


def test_a_decision_that_was_stored_without_them_has_them_when_it_is_read(world, sqlite_db):
    payment = world.payment("a", amount=6000, card=card_number(901))
    with open_desk(world, sqlite_db) as desk:
        without_the_gate = desk.client.app.app.app.state.writer.decide
        assert desk.client.portal.call(without_the_gate, DecisionRequest(payment)).lacks_reasons
        read = desk.record("a")["reasons"]
        assert len(read) > 1
        assert decide(desk.client, payment)["reasons"] == read
