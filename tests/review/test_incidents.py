"""An attack on a running service: its incident, who is told, its page, and its end."""

import html
import json
import re
from contextlib import contextmanager

from attack_kit import shop  # noqa: F401
from desk_kit import Desk, add_accounts
from serving_kit import WEBHOOK_SECRET, decide, eventually, serving

import frauddesk
from examples.webhook import verified
from frauddesk.config.durations import DAY
from frauddesk.review import incidents
from frauddesk.serving import messages
from frauddesk.store import retention


@contextmanager
def open_desk(shop, db, **settings):  # noqa: F811
    with serving(shop.bundle, db, shop.history.tail(600), **settings) as client:
        add_accounts(db)
        yield Desk(None, client)


def attack(desk, payments):
    """Returns how many were declined."""
    return sum(decide(desk.client, one)["decision"] == "decline" for one in payments)


def listed(desk, *attempts):
    """The incidents, once they have so many attempts."""

    def now():
        found = desk.client.get("/v1/incidents").json()
        return [one["attempts"] for one in found] == list(attempts) and [found]

    return eventually(now)[0]


def test_an_attack_is_one_incident_across_a_restart_and_closes(shop, db, receiver, monkeypatch):  # noqa: F811
    monkeypatch.setattr(incidents, "_SETTLING", 0)
    hooks = {"webhook": receiver.url, "chat_webhook": f"{receiver.url}&chat"}
    payments = shop.card_testing(40)
    with open_desk(shop, db, **hooks) as desk:
        assert listed(desk) == []
        declined = attack(desk, payments[:25])
        listed(desk, declined)
        eventually(lambda: len(receiver.received) == 2 and not desk.sql("SELECT 1 FROM deliveries"))
        assert "frauddesk_open_incidents 1.0" in desk.client.get("/metrics").text
    with open_desk(shop, db, **hooks) as desk:
        declined += attack(desk, payments[25:])
        (incident,) = listed(desk, declined)
        assert messages.Incident(**incident).status == "open"
        shared = {"column": "device", "value": "dev_tester", "share": 1, "usual": 0}
        assert incident["shared"][0] == shared
        decide(desk.client, shop.payment("later", 7_200))
        eventually(lambda: len(receiver.received) == 4)
        assert "frauddesk_open_incidents 0.0" in desk.client.get("/metrics").text
        again = attack(desk, shop.card_testing(20, "dev_other", start=7_300))
        assert [one["status"] for one in listed(desk, again, declined)] == ["open", "closed"]
        assert len(desk.client.get("/v1/incidents?before=2").json()) == 1
        assert desk.client.get("/v1/incidents?before=x").status_code == 422

    first = receiver.received[:4]
    signed = [verified(WEBHOOK_SECRET, *one[1:]) for one in first if "chat" not in one[0]]
    assert [(one["type"], one["event"]) for one in signed] == [
        ("incident", "opened"),
        ("incident", "closed"),
    ]
    assert signed[0]["incident"]["shared"][0] == shared
    opened, closed = (json.loads(body)["text"] for path, _, body in first if "chat" in path)
    assert "`device`" in opened
    assert "dev_tester" not in opened
    assert "has ended" in closed


def test_its_page_leads_to_a_rule_that_stops_the_attack(shop, sqlite_db):  # noqa: F811
    with open_desk(shop, sqlite_db) as desk:
        declined = attack(desk, shop.card_testing(30, "o'<b>"))
        listed(desk, declined)
        ana, lead = desk.person("ana"), desk.person("lead")
        assert "An attack is under way" in ana.read("/")
        assert "device o'<b>" in ana.read("/incidents")
        assert f"Got through {30 - declined} " in ana.read("/incidents/1")
        assert "write-rule" not in ana.get("/incidents/1").text
        assert ana.get("/incidents/2").status_code == 404
        page = lead.get("/incidents/1").text
        assert "o'<b>" not in page
        form = page.partition('id="write-rule"')[2].partition("</form>")[0]
        fields = {n: html.unescape(v) for n, v in re.findall(r'name="(\w+)" value="([^"]*)"', form)}
        assert fields["when"] == "\"device\" IN ('o''<b>')"
        assert 'id="preview"' in lead.post("/policy/preview", **fields).text
        published = lead.post("/policy/publish", **fields, accepted="1", note="an attack")
        assert published.status_code == 303
        late = (shop.payment(f"late-{n}", 3 * 86_400, device="o'<b>") for n in range(10**6))
        eventually(lambda: "incident 1" in str(decide(desk.client, next(late))["reasons"]))


def test_erasure_and_retention_reach_it(shop, db):  # noqa: F811
    with open_desk(shop, db) as desk:
        own = attack(desk, shop.card_testing(20, customer="mallory"))
        others = attack(desk, shop.card_testing(30)[20:])
        (incident,) = listed(desk, own + others)
        assert "mallory" in str(incident)
        frauddesk.erase("mallory", db=db)
        assert "mallory" not in str(listed(desk, others))

        decide(desk.client, shop.payment("last", 86_400))
        end = desk.sql("SELECT time FROM log WHERE id = 'last'")[0][0] - DAY // 2
        desk.sql("DELETE FROM alerts")  # a transaction stays while the desk has it
        with desk.client.runtime.database.writing() as connection:
            while retention.delete_transactions(incidents.Log(connection), end, end):
                pass
        assert listed(desk) == []
        assert not desk.sql("SELECT 1 FROM incident_attempts")
