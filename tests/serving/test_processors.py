"""Stripe's and Adyen's webhooks, against a real database."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import polars as pl
import pytest
import stripe
from desk_kit import desk, open_desk, sqlite_desk  # noqa: F401
from processor_kit import (
    NO_KEY,
    adyen_item,
    challenging_bundle,
    charge,
    dispute,
    from_adyen,
    from_stripe,
    post_adyen,
    post_stripe,
    processors_on,  # noqa: F401
    purchase,
    stripe_event,
)
from serving_kit import card_number, decide, eventually, serving

import frauddesk
from frauddesk.data.joining.reasons import deciding_reason
from frauddesk.data.schema import Labelling
from frauddesk.store import tables

MAY_FIRST = "2025-05-01T12:00:00+00:00"
# The worked example in Adyen's guide to HMAC signatures.
PUBLISHED = {
    "additionalData": {"hmacSignature": "coqCmt/IZ4E3CzPvMY8zTjQVL5hYJUiBRg8UU+iCWo0="},
    "amount": {"value": 1130, "currency": "EUR"},
    "pspReference": "7914073381342284",
    "eventCode": "AUTHORISATION",
    "merchantAccountCode": "TestMerchant",
    "merchantReference": "TestPayment-1407325143704",
    "success": "true",
}


@pytest.fixture
def shop(sqlite_desk):  # noqa: F811
    return sqlite_desk


def summary(record):
    disputes = [(one["kind"], one["reason"], one["result"]) for one in record["disputes"]]
    return record["status"], record["label"], disputes


def everything(opened):
    names = tables.metadata.tables.keys() - {"models"}
    return str([opened.sql(f"SELECT * FROM {name}") for name in names])


def test_only_what_stripe_signed_just_now_is_taken(shop):
    shop.pay("ch_a")
    client, event = shop.client, dispute("a", evidence={"customer_name": "Zoë"})
    post = partial(client.post, "/v1/webhooks/stripe", content=b"{}")
    right = stripe.WebhookSignature.generate_signature_header("{}", "whsec_being_replaced")
    refused = [
        post_stripe(client, event, "whsec_another"),
        post_stripe(client, event, timestamp=int(time.time()) - 400),
        post(),  # an API key is no signature
        post(headers={"Stripe-Signature": right}, content=b"{ }"),
        post(headers={"Stripe-Signature": right.replace("v1=", "v0=")}),
        post(headers={"Stripe-Signature": b"t=1,v1=\xe9"}),
    ]
    assert [one.status_code for one in refused] == [401] * 6
    assert post(content=b" " * (2**20 + 1)).status_code == 413
    assert shop.record("ch_a")["label"] is None
    rolled = right.replace("v1=", "v1=00,v1=")
    assert post(headers={"Stripe-Signature": rolled}).status_code == 200
    assert from_stripe(client, event) == ["recorded"]
    assert shop.record("ch_a")["label"] == "fraud"


def test_only_what_adyen_signed_is_taken(shop):
    client, reference = shop.client, PUBLISHED["merchantReference"]
    shop.pay(reference, amount=0.5), shop.pay("a:b\\c", amount=0.5)
    for forged in (
        PUBLISHED | {"success": "false"},
        PUBLISHED | {"amount": {"value": 1131, "currency": "EUR"}},
        PUBLISHED | {"additionalData": {}},
        PUBLISHED | {"additionalData": {"hmacSignature": "é"}},
        None,
    ):
        assert post_adyen(client, PUBLISHED, forged).status_code == 401
    assert post_adyen(client).status_code == 422
    assert client.post("/v1/webhooks/adyen", content="a=b", headers=NO_KEY).status_code == 422
    assert shop.record(reference)["status"] is None
    both = post_adyen(client, PUBLISHED, adyen_item("AUTHORISATION", "P2", "a:b\\c"))
    assert both.text == "[accepted]"
    assert shop.record("7914073381342284")["status"] == shop.record("P2")["status"] == "approved"


def test_an_endpoint_without_its_secret_is_off(world, sqlite_db, monkeypatch):
    monkeypatch.setenv("FRAUDDESK_STRIPE_SECRET", " , ")
    with serving(world.bundle(), sqlite_db) as client:
        off = post_stripe(client, dispute("a"), secret="")
        assert off.status_code == 404
        assert "FRAUDDESK_STRIPE_SECRET" in off.json()["detail"]
        assert client.post("/v1/webhooks/other", headers=NO_KEY).status_code == 401


@pytest.mark.parametrize("variable", ["FRAUDDESK_STRIPE_SECRET", "FRAUDDESK_ADYEN_HMAC_KEY"])
def test_an_api_key_in_place_of_a_secret_stops_the_start(variable, sqlite_db, monkeypatch):
    monkeypatch.setenv(variable, "sk_made_up")
    with pytest.raises(frauddesk.InputError, match=variable) as refusal:
        frauddesk.serve("no bundle", db=sqlite_db, port=0)
    assert "made_up" not in str(refusal.value)


def test_test_mode_and_other_types_are_accepted_and_change_nothing(shop):
    shop.pay("ch_a")
    others = [
        stripe_event("customer.created", id="cus_1"),
        stripe_event("refund.created", charge="ch_a", reason="requested_by_customer"),
        stripe_event("charge.succeeded", id=["no", "id"], metadata=7),
        stripe_event("charge.dispute.created", charge="\0"),
    ]
    assert from_stripe(shop.client, dispute("a", live=False), *others) == ["test", *["ignored"] * 4]
    from_adyen(shop.client, adyen_item("CHARGEBACK", "ch_a"), live=False)
    from_adyen(
        shop.client,
        adyen_item("REPORT_AVAILABLE", "report.csv"),
        adyen_item("REFUND", "R1", original="ch_a"),
        adyen_item("REFUND", "R2", original="ch_a", success=False, merchantRefundReason="FRAUD"),
    )
    assert summary(shop.record("ch_a")) == (None, None, [])
    assert 'events_total{processor="adyen",result="ignored"} 3' in shop.client.get("/metrics").text


def test_stripes_events_come_to_the_same_in_any_order_and_twice(shop):
    for number, order in enumerate(itertools.permutations(range(4))):
        events = [
            charge(number, f"o{number}"),
            dispute(number),
            dispute(number, status="won", on=9),
        ]
        for step in [*order, *order]:
            if step < 3:
                from_stripe(shop.client, events[step])
            else:
                decide(shop.client, shop.world.payment(f"o{number}", amount=0.5))
        record = shop.record(f"pi_{number}")
        assert summary(record) == ("approved", "fraud", [("dispute", "fraudulent", "won")])
        assert record["outcomes"] == [{"fraud": True, "known_at": MAY_FIRST, "source": "stripe"}]
    assert shop.sql("SELECT * FROM processor_events WHERE seq IS NULL") == []
    assert shop.sql("SELECT * FROM unmatched") == []


def test_adyens_events_come_to_the_same_in_other_orders(desk):  # noqa: F811
    for number, order in enumerate([*itertools.permutations(range(4))][::5]):
        psp, id_ = card_number(number), f"o{number}"  # one such id in ten passes for a card's
        items = [
            adyen_item("CHARGEBACK", f"D{number}", id_, original=psp, chargebackReasonCode="4837"),
            adyen_item("CHARGEBACK_REVERSED", psp, on=5, reason="Payment dispute"),
            adyen_item("PREARBITRATION_LOST", f"D{number}", on=9, original=psp),
        ]
        for step in order:
            if step < 3:
                from_adyen(desk.client, items[step])
            else:
                decide(desk.client, desk.world.payment(id_, amount=0.5))
        assert summary(desk.record(psp)) == (None, "fraud", [("dispute", "4837", "lost")])
        assert [one["known_at"] for one in desk.record(id_)["outcomes"]] == [MAY_FIRST]


def test_a_fraud_counts_for_the_next_payment_and_its_result_undoes_no_correction(shop):
    shop.pay("a")
    assert from_stripe(shop.client, dispute("a")) == ["waiting"]
    shop.client.patch("/v1/decisions/a", json={"processor_id": "pi_a"})
    assert shop.known_frauds("next") == 1
    shop.client.post("/v1/outcomes", json={"id": "ch_a", "fraud": False})
    from_stripe(shop.client, dispute("a", status="lost", on=20))
    assert summary(shop.record("a")) == (None, "legitimate", [("dispute", "fraudulent", "lost")])
    assert shop.known_frauds("later") == 0


def test_each_kind_of_report_gives_the_label_that_a_file_would(shop):
    refunded = {"refunds": {"data": [{"reason": "fraudulent"}]}}
    warned = {"id": "issfr_1", "fraud_type": "misc"}
    cases = {
        "a": (dispute("a", "product_not_received"), None, ["dispute"]),
        "b": (dispute("b", "general", "10.4"), "fraud", ["dispute"]),
        "c": (dispute("c", "fraudulent", "13.1"), None, ["dispute"]),
        "d": (dispute("d", "brand_new_reason"), None, ["dispute"]),
        "e": (dispute("e", status="warning_needs_response"), "fraud", []),
        "f": (dispute("f", "duplicate", status="warning_closed"), None, []),
        "g": (
            stripe_event("radar.early_fraud_warning.created", charge={"id": "ch_g"}, **warned),
            "fraud",
            ["warning"],
        ),
        "h": (stripe_event("refund.created", charge="ch_h", reason="fraudulent"), "fraud", []),
        "i": (stripe_event("charge.refunded", id="ch_i", **refunded), "fraud", []),
        "j": (dispute("j") | {"created": "never"}, "fraud", ["dispute"]),
        "k": (adyen_item("NOTIFICATION_OF_FRAUD", "N", original="ch_k"), "fraud", ["warning"]),
        "l": (adyen_item("CHARGEBACK", "ch_l", reason="Cancelled Recurring"), None, ["dispute"]),
        "m": (adyen_item("REQUEST_FOR_INFORMATION", "ch_m", reason="Fraud"), "fraud", []),
        "n": (adyen_item("REFUND", "R", "ch_n", merchantRefundReason="FRAUD"), "fraud", []),
        "o": (adyen_item("AUTHORISATION", "ch_o", success=False, reason="FRAUD"), None, []),
        "p": (
            adyen_item("NOTIFICATION_OF_CHARGEBACK", "ch_p", chargebackReasonCode="10.4")
            | {"eventDate": "9999-01-01T00:00:00+00:00"},
            "fraud",
            ["dispute"],
        ),
    }
    for name, (event, label, kinds) in cases.items():
        decide(shop.client, shop.world.payment(f"ch_{name}", amount=0.5))
        (from_stripe if "type" in event else from_adyen)(shop.client, event)
        record = shop.record(f"ch_{name}")
        assert (name, record["label"], [d["kind"] for d in record["disputes"]]) == (
            name,
            label,
            kinds,
        )
    from_stripe(shop.client, dispute("e"))  # the inquiry has become a chargeback
    assert [len(shop.record("ch_e")[part]) for part in ("outcomes", "disputes")] == [1, 1]


def test_a_dispute_by_webhook_and_by_file_is_one_and_a_refund_is_none(desk):  # noqa: F811
    for name in "abcd":
        desk.pay(f"ch_{name}", amount=0.5)
    desk.day = 12  # past the reports' date
    for number in range(6):
        desk.pay(f"later{number}", amount=0.5)
    lead, file = desk.person("lead"), b"transaction_id,reason\nch_a,10.4\nch_b,10.4\n"
    from_stripe(desk.client, dispute("a", status="won"))
    lead.upload(file)
    from_stripe(desk.client, dispute("b", status="won"))
    for id_ in ("ch_a", "ch_b"):
        assert [one["result"] for one in desk.record(id_)["disputes"]] == ["won"]
    assert 'name="upload"' not in lead.preview(file).text
    from_stripe(
        desk.client,
        stripe_event("refund.created", charge="ch_c", reason="fraudulent"),
        dispute("d", status="warning_needs_response"),
    )
    april = lead.get("/results?format=json").json()["months"][0]
    assert (april["fraud"]["count"], april["disputes"]["count"]) == (4, 2)


def test_the_users_own_reasons_come_before_a_code():
    own = Labelling(other_reasons=("unrecognized",))
    assert deciding_reason(["4863", "unrecognized"], own) == ("unrecognized", False)
    assert deciding_reason(["9999", "fraudulent"], own) == ("fraudulent", True)


def test_a_refusal_is_recorded_and_never_overturns_a_payment(shop):
    for id_ in ("refused", "retried", "late", "first", "second"):
        decide(shop.client, shop.world.payment(id_, amount=0.5))
    shop.alert("held")
    by_column = stripe_event("charge.failed", id="ch_0", metadata={"transaction_id": "refused"})
    from_stripe(
        shop.client,
        by_column,
        *(charge(1, "retried", paid=False), charge(2, "retried")),
        *(charge(3, "late"), charge(4, "late", paid=False)),
        # Two tries within one PaymentIntent, each with a decision of its own.
        *(charge(5, "first", paid=False, intent="pi_x"), charge(6, "second", intent="pi_x")),
        charge(7, "held"),
    )
    ids = ("refused", "retried", "late", "first", "pi_x", "ch_7")
    found = [shop.record(id_)["status"] for id_ in ids]
    assert found == ["declined", "approved", "approved", "declined", "approved", None]
    assert shop.record("second")["processor_ids"] == ["ch_6", "pi_x"]


def test_the_results_of_3d_secure(sqlite_db):
    def intent(type_, id_, **more):
        return stripe_event(type_, id=f"pi_{id_}", metadata={"frauddesk_id": id_}, **more)

    passed, failed = {"result": "authenticated"}, {"result": "failed"}
    left, unpaid = failed | {"result_reason": "abandoned"}, partial(charge, paid=False)
    error = {"last_payment_error": {"code": "payment_intent_authentication_failure"}}
    given_up = partial(intent, "payment_intent.canceled", cancellation_reason="abandoned")
    refused = partial(adyen_item, "AUTHORISATION", success=False)
    cases = {
        "a": ([charge("a", "a", secure=passed), unpaid("z", "a", secure=failed)], "passed"),
        "b": ([intent("payment_intent.payment_failed", "b", **error), given_up("b")], "failed"),
        "c": ([unpaid("c", "c", secure=left)], "abandoned"),
        "d": ([given_up("d")], "abandoned"),
        "e": ([charge("e", "e", secure={"result": "exempted"})], None),
        "f": ([adyen_item("AUTHORISATION", "F", "f", threeDAuthenticated="true")], "passed"),
        "g": ([refused("G", "g", reason="3D Not Authenticated")], "failed"),
        "h": ([adyen_item("OFFER_CLOSED", "H", "h")], "abandoned"),
        "i": ([refused("I", "i", reason="Expired Card", threeDAuthenticated="false")], None),
    }
    with serving(challenging_bundle(), sqlite_db) as client:
        for id_, (events, result) in cases.items():
            assert decide(client, purchase(id_, 200))["decision"] == "challenge"
            (from_stripe if "type" in events[0] else from_adyen)(client, *events)
            assert (id_, client.get(f"/v1/decisions/{id_}").json()["challenge"]) == (id_, result)
        decide(client, purchase("unasked", 20))
        from_stripe(client, given_up("unasked"))
        assert client.get("/v1/decisions/unasked").json().get("challenge") is None


def test_no_card_data_is_kept_and_erasure_reaches_the_rest(shop, sqlite_db):
    shop.pay("order-a", card=901)
    card, private = card_number(77), {"billing_details": {"email": "someone@example.com"}}
    from_stripe(shop.client, charge("own", "order-a", client_secret="pi_secret_x", **private))
    from_stripe(shop.client, dispute("own"), charge("stray", card))
    from_adyen(
        shop.client,
        adyen_item("AUTHORISATION", "P1", reason="039404:1111:03/2030", expiryDate="03/2030"),
        adyen_item("CHARGEBACK", "P1", reason=f"Fraud on {card}"),
    )
    stored = everything(shop)
    assert "ch_own" in stored
    assert [s for s in (card, "someone@", "pi_secret_x", "03/2030", "whsec") if s in stored] == []
    frauddesk.erase(card_number(901), db=sqlite_db)
    assert [id_ for id_ in ("_own", "order-a") if id_ in everything(shop)] == []
    assert shop.sql("SELECT * FROM processor_events WHERE seq IS NOT NULL") == []


def test_waiting_events_find_a_file_of_history_or_expire(world, db, tmp_path):
    with open_desk(world, db) as first:
        from_adyen(
            first.client,
            adyen_item("CHARGEBACK", "D1", "old", original="P1", chargebackReasonCode="10.4"),
            *(adyen_item("AUTHORISATION", psp) for psp in ("stale", "fresh")),
        )
        first.sql("UPDATE processor_events SET received_at = 0 WHERE attempt <> 'fresh'")
    pl.DataFrame([world.payment("old")]).write_csv(history := tmp_path / "history.csv")
    with open_desk(world, db, history) as second:
        waiting = "SELECT attempt FROM processor_events WHERE seq IS NULL"
        eventually(lambda: second.sql(waiting) == [("fresh",)])
        assert second.sql("SELECT id, fraud FROM disputes") == [("old", True)]
        assert second.known_frauds("next", world.payment("old")["card"]) == 1


def test_replicas_that_get_one_event_together_record_it_once(world, postgres):
    db = postgres.new_database()
    with open_desk(world, db) as one, open_desk(world, db) as other, ThreadPoolExecutor(4) as pool:
        event = dispute("a")
        results = pool.map(lambda to: from_stripe(to.client, event)[0], [one, other] * 2)
        assert sorted(results) == ["repeat", "repeat", "repeat", "waiting"]
        from_stripe(one.client, charge("a", "order"))
        other.pay("order")
        assert len(one.record("order")["outcomes"]) == 1
        one.day = other.day
        assert one.known_frauds("next") == 1


def test_the_desk_shows_the_last_event_and_what_did_not_match(shop):
    lead, hostile = shop.person("lead"), "<img src=x>"
    assert "Stripe On None yet" in lead.read("/chargebacks")
    shop.pay("ch_known")
    from_stripe(shop.client, dispute("known", "brand_new_reason"), dispute("x", live=False))
    from_stripe(shop.client, dispute("lost", "duplicate"), charge("stray", hostile))
    text = lead.read("/chargebacks")
    assert "(<1 min ago) 4 2 0 0 1 Adyen On None yet" in text
    assert "“brand_new_reason” (1)." in text
    assert text.index("charge.dispute.created ch_lost, pi_lost") < text.index(hostile)
    assert "ch_known" not in text
    assert hostile not in lead.get("/chargebacks").text
