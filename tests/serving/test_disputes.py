"""Disputes and early fraud warnings: all are stored, and only those about fraud are labels."""

from itertools import permutations

import pytest
from serving_kit import card_number, decide, serving

from frauddesk.store.disputes import Dispute


@pytest.fixture
def client(world, db):
    with serving(world.bundle(), db) as client:
        yield client


def report(client, id_, **said):
    response = client.post("/v1/outcomes", json={"id": id_} | said)
    assert response.status_code == 200, response.text
    return response.json()["matched"]


def test_only_a_dispute_about_fraud_is_a_label(client, world):
    cases = [
        ({"kind": "dispute", "reason": "10.4"}, True),
        ({"kind": "dispute", "reason": "fraudulent", "result": "won"}, True),
        ({"kind": "dispute", "reason": "zz9", "fraud": True}, True),
        ({"kind": "warning", "reason": "other"}, True),
        ({"kind": "dispute", "reason": "product_not_received"}, False),
        ({"kind": "dispute", "reason": "13.1", "fraud": True}, False),
        ({"kind": "dispute", "fraud": False}, False),
    ]
    for number, (said, fraud) in enumerate(cases):
        decide(client, world.payment(id_ := f"p{number}", amount=0.5))
        assert report(client, id_, **said)
        assert report(client, id_, **said)
        record = client.get(f"/v1/decisions/{id_}").json()
        assert [(one["kind"], one["fraud"]) for one in record["disputes"]] == [
            (said["kind"], fraud)
        ]
        assert [one["fraud"] for one in record["outcomes"]] == [True] * fraud

    report(client, "p3", kind="dispute", reason="duplicate", fraud=False)
    assert client.get("/v1/decisions/p3").json()["label"] == "fraud"
    for said, field in [
        ({"kind": "dispute", "reason": "zz9"}, "fraud"),
        ({"kind": "refund"}, "kind"),
        ({"fraud": True, "reason": "10.4"}, "kind"),
        ({"kind": "warning", "reason": "a\0"}, "reason"),
    ]:
        refusal = client.post("/v1/outcomes", json={"id": "p0"} | said)
        assert (refusal.status_code, refusal.json()["field"]) == (422, field)


def test_a_dispute_waits_for_its_alias_and_takes_its_result(client, world):
    reason = f"fraud on {card_number(3)}"
    assert not report(client, "ch_1", kind="dispute", reason=reason, known_at="2025-04-22 10:00")
    decide(client, world.payment("a"))
    client.patch("/v1/decisions/a", json={"processor_id": "ch_1"})
    assert report(client, "ch_1", kind="dispute", result="won", known_at="2025-04-29 10:00")
    record = client.get("/v1/decisions/a").json()
    (dispute,) = record["disputes"]
    assert (dispute["result"], dispute["fraud"], len(record["outcomes"])) == ("won", True, 1)
    assert dispute["known_at"].startswith("2025-04-22")
    assert card_number(3) not in dispute["reason"]


def test_news_of_a_dispute_comes_to_the_same_in_any_order():
    opened = Dispute("a", "dispute", "dp_1", True, "10.4", 1, "api")
    won = Dispute("a", "dispute", "dp_1", False, None, 5, "api", "won", 5)
    lost = won._replace(opened_at=9, result="lost", result_at=9)
    for first, second, third in permutations([opened, won, lost]):
        merged = first.with_news(second).with_news(third).with_news(first)
        assert merged == opened._replace(result="lost", result_at=9)
