"""Stripe's and Adyen's events, signed by their own libraries. Nothing here calls either."""

import itertools
import json
from datetime import UTC, datetime, timedelta
from functools import cache

import polars as pl
import pytest
import stripe
from Adyen.util import generate_notification_sig

import frauddesk

STRIPE_SECRET = "whsec_made_up_for_tests"
# The key of the worked example in Adyen's guide to HMAC signatures.
ADYEN_KEY = "44782DEF547AAA06C910C43932B1EB0C71FC68D9D0C057550C48EC2ACF6BA056"
NO_KEY = {"Authorization": ""}
_NUMBERS = itertools.count()


@pytest.fixture(autouse=True)
def processors_on(monkeypatch):
    monkeypatch.setenv("FRAUDDESK_STRIPE_SECRET", f"whsec_being_replaced, {STRIPE_SECRET}")
    monkeypatch.setenv("FRAUDDESK_ADYEN_HMAC_KEY", ADYEN_KEY)


@cache
def challenging_bundle():
    """The amount alone decides: 20 is approved, 200 challenged, 600 reviewed and 2,000 declined."""
    row = {"id": ["first"], "time": ["2025-04-20 12:00:00"], "amount": [5.0], "card": ["card-a"]}
    rules = [
        {"name": "vast", "when": "amount > 1000", "action": "decline"},
        {"name": "large", "when": "amount > 500 and amount <= 1000", "action": "review"},
        {"name": "fair", "when": "amount > 100 and amount <= 500", "action": "challenge"},
    ]
    roles = {"id": "id", "time": "time", "amount": "amount", "entity": ["card"]}
    settings = {"model": "none", "rules": rules, "challenge": True, "review_capacity": 50}
    return frauddesk.train(pl.DataFrame(row), **roles, **settings).bundle


def purchase(id_, amount):
    """For `challenging_bundle`."""
    time = datetime(2025, 4, 21) + timedelta(hours=next(_NUMBERS))
    return {"id": id_, "time": str(time), "amount": amount, "card": f"card of {id_}"}


def day(number):
    return datetime(2025, 5, number, 12, tzinfo=UTC)


def stripe_event(type_, on=1, live=True, **subject):
    created = int(day(on).timestamp())
    return {
        "id": f"evt_{next(_NUMBERS)}",
        "object": "event",
        "type": type_,
        "created": created,
        "livemode": live,
        "data": {"object": {"created": created} | subject},
    }


def charge(name, reference=None, *, paid=True, secure=None, intent=None, **more):
    return stripe_event(
        "charge.succeeded" if paid else "charge.failed",
        id=f"ch_{name}",
        payment_intent=intent or f"pi_{name}",
        metadata={"frauddesk_id": reference} if reference else {},
        payment_method_details={"type": "card", "card": {"three_d_secure": secure}},
        **more,
    )


def dispute(name, reason="fraudulent", code=None, status="needs_response", **more):
    """It was opened on the first of the month, whatever day the event is `on`."""
    return stripe_event(
        "charge.dispute.closed" if status in ("won", "lost") else "charge.dispute.created",
        id=f"du_{name}",
        created=int(day(1).timestamp()),
        charge=f"ch_{name}",
        payment_intent=f"pi_{name}",
        reason=reason,
        status=status,
        payment_method_details={"type": "card", "card": {"network_reason_code": code}},
        **more,
    )


def post_stripe(client, event, secret=STRIPE_SECRET, timestamp=None):
    body = json.dumps(event, indent=2, ensure_ascii=False)
    header = stripe.WebhookSignature.generate_signature_header(body, secret, timestamp)
    headers = NO_KEY | {"Stripe-Signature": header}
    return client.post("/v1/webhooks/stripe", content=body.encode(), headers=headers)


def from_stripe(client, *events):
    responses = [post_stripe(client, event) for event in events]
    assert [one.text for one in responses if one.status_code != 200] == []
    return [one.json()["result"] for one in responses]


def adyen_item(code, psp, reference="", *, on=1, success=True, original="", reason="", **more):
    item = {
        "amount": {"currency": "EUR", "value": 2000},
        "eventCode": code,
        "eventDate": f"2025-05-{on:02}T14:00:00+02:00",
        "merchantAccountCode": "Shop",
        "merchantReference": reference,
        "pspReference": psp,
        "reason": reason,
        "success": str(success).lower(),
    } | ({"originalReference": original} if original else {})
    signature = generate_notification_sig(item, ADYEN_KEY).decode()
    return item | {"additionalData": more | {"hmacSignature": signature}}


def post_adyen(client, *items, live=True):
    listed = [{"NotificationRequestItem": item} for item in items]
    message = {"live": str(live).lower(), "notificationItems": listed}
    return client.post("/v1/webhooks/adyen", json=message, headers=NO_KEY)


def from_adyen(client, *items, live=True):
    for item in items:
        response = post_adyen(client, item, live=live)
        assert (response.status_code, response.text) == (200, "[accepted]")
