"""Messages to the caller, received by a server of our own on loopback."""

import threading
import time

import pytest
from desk_kit import open_desk
from serving_kit import WEBHOOK_SECRET as SECRET
from serving_kit import card_number, eventually

from examples.webhook import OLDEST, verified
from frauddesk import InputError, erase
from frauddesk.config.durations import HOUR, SECOND
from frauddesk.config.serving import serving_settings
from frauddesk.review import webhooks
from frauddesk.review.webhooks import Webhook
from frauddesk.store.deliveries import wait_after


def test_a_verdict_is_sent_until_it_is_accepted_even_across_a_restart(world, db, receiver):
    receiver.status = 307
    with open_desk(world, db, webhook=receiver.url) as desk:
        lead = desk.person("lead")
        lead.judge(desk.alert("a"), "fraud")
        eventually(lambda: "HTTP status 307" in lead.read("/overview"))
    receiver.status = 204
    with open_desk(world, db, day=1, webhook=receiver.url) as desk:
        eventually(lambda: not desk.sql("SELECT id FROM deliveries"))
        repeats, record = list(receiver.received), desk.record("a")
        desk.person("ana").judge(1, "legitimate")
        eventually(lambda: len(receiver.received) == len(repeats) + 1)
        desk.alert("b", 902)
        desk.sql("UPDATE alerts SET due_at = 0 WHERE id = 'b'")
        eventually(lambda: len(receiver.received) == len(repeats) + 2)

    assert {path for path, _, _ in receiver.received} == {"/hook?shop=1"}
    first, *again, correction, expiry = [verified(SECRET, *one[1:]) for one in receiver.received]
    assert again[-1] == first
    assert (first["id"], first["verdict"], first["review"]) == ("a", "fraud", record["review"])
    assert (correction["review"]["action"], correction["review"]["revision"]) == ("approve", 2)
    assert (expiry["id"], expiry["verdict"], expiry["review"]["by"]) == ("b", None, "deadline")


def test_ids_that_pass_for_card_numbers_come_back_whole(world, db, receiver):
    id_, alias, card = card_number(7001), card_number(7002), card_number(901)
    with open_desk(world, db, webhook=receiver.url) as desk:
        receiver.status, case = 500, desk.alert(id_)
        desk.pay(card_number(7003), 902, 0.5)
        for other in (alias, card):
            desk.client.patch(f"/v1/decisions/{id_}", json={"processor_id": other})
        desk.person("ana").judge(case, "fraud")
        message = verified(SECRET, *eventually(lambda: receiver.received)[0][1:])
        assert message["id"] == id_
        assert set(message["processor_ids"]) == {alias, "*" * 12 + card[-4:]}

        sealed = [bytes(one) for (one,) in desk.sql("SELECT sealed FROM sealed_ids")]
        stored = str([sealed, *(desk.sql(f"SELECT * FROM {t}") for t in ("log", "deliveries"))])
        assert len(sealed) == 2
        assert id_ not in stored
        assert alias not in stored
        erase(card, db=db)
        assert not desk.sql("SELECT seq FROM sealed_ids")


def test_a_slow_message_holds_up_no_other(world, sqlite_db, receiver, monkeypatch):
    monkeypatch.setattr(webhooks, "_PATIENCE", 120)
    answer = threading.Event()
    receiver.on_message = lambda body: b'"id":"slow"' in body and answer.wait(120)
    with open_desk(world, sqlite_db, webhook=receiver.url) as desk:
        ana = desk.person("ana")
        ana.judge(desk.alert("slow"), "fraud")
        eventually(lambda: receiver.received)
        ana.judge(desk.alert("quick", 902), "fraud")
        eventually(lambda: desk.sql("SELECT seq FROM deliveries") == [(2,)])
        answer.set()
        eventually(lambda: not desk.sql("SELECT seq FROM deliveries"))
    assert len(receiver.received) == 2


def test_the_example_refuses_forged_and_replayed_messages(receiver, monkeypatch):
    assert Webhook(receiver.url).post(b'{"id": "a"}') is None
    ((_, headers, body),) = receiver.received
    assert verified(SECRET, headers, body) == {"id": "a"}
    redated = dict(headers) | {"Frauddesk-Timestamp": str(int(time.time()) + 9)}
    for forged in (("t" * 32, headers, body), (SECRET, headers, b"{}"), (SECRET, redated, body)):
        with pytest.raises(ValueError, match="signature"):
            verified(*forged)
    later = time.time() + OLDEST + 2
    monkeypatch.setattr(time, "time", lambda: later)
    with pytest.raises(ValueError, match="too old"):
        verified(SECRET, headers, body)


def test_waits_double_up_to_an_hour():
    assert [wait_after(n) for n in (1, 2, 3, 10**6)] == [SECOND, 2 * SECOND, 4 * SECOND, HOUR]


def test_a_webhook_needs_a_web_address_and_a_secret(monkeypatch):
    for url in ("ftp://127.0.0.1/", "127.0.0.1", "http://a:b@127.0.0.1/", "http://127.0.0.1:x/"):
        with pytest.raises(InputError, match="webhook is wrong"):
            serving_settings(webhook=url)
    monkeypatch.delenv("FRAUDDESK_WEBHOOK_SECRET", raising=False)
    with pytest.raises(InputError, match="FRAUDDESK_WEBHOOK_SECRET"):
        Webhook("http://127.0.0.1/")
