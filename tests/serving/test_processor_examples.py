"""The example checkouts, with the processors' own libraries, a real service, and a stand-in for
each processor's API on loopback."""

import json
import runpy
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

import Adyen
import pytest
import stripe
from desk_kit import Person
from processor_kit import (
    adyen_item,
    challenging_bundle,
    charge,
    dispute,
    from_adyen,
    from_stripe,
    processors_on,  # noqa: F401
    purchase,
    stripe_event,
)
from serving_kit import API_KEY

import frauddesk
from frauddesk.bundle.storage import save_bundle

EXAMPLES = Path(__file__).parents[2] / "examples"
AMOUNT = {"value": 2000, "currency": "EUR"}
RETURN_URL = "https://shop.example.com/back"


def as_stripe(path, sent):
    if path != "/v1/payment_intents":
        return 200, {}
    if sent["payment_method"] == "pm_refused":
        return 402, {"error": {"type": "card_error", "code": "card_declined"}}
    status = "requires_capture" if sent["capture_method"] == "manual" else "succeeded"
    if sent["payment_method_options[card][request_three_d_secure]"] == "challenge":
        status = "requires_action"
    id_ = f"pi_{sent['metadata[frauddesk_id]']}"
    return 200, {"object": "payment_intent", "id": id_, "status": status}


def as_adyen(path, sent):
    if path not in ("/payments", "/payments/details"):
        return 201, {"status": "received"}
    if "authenticationData" in sent:
        action = {"type": "redirect", "token": sent["reference"]}
        return 200, {"resultCode": "RedirectShopper", "action": action}
    reference = sent.get("reference") or sent["details"]["redirectResult"]
    code = "Refused" if sent.get("paymentMethod") == {"type": "refused"} else "Authorised"
    return 200, {
        "resultCode": code,
        "pspReference": f"P{reference}",
        "merchantReference": reference,
    }


@pytest.fixture
def stand_in(monkeypatch):
    """Keeps the `calls` that it gets."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            for_stripe = self.path.startswith("/v1/")
            sent = dict(parse_qsl(body)) if for_stripe else json.loads(body)
            server.calls.append((self.path, sent))
            status, answer = (as_stripe if for_stripe else as_adyen)(self.path, sent)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


class Service:
    def __init__(self, client, db):
        self.client, self.analyst = client, Person(client)
        self.analyst.sign_in("ana", frauddesk.add_user("ana", db=db))

    def known(self, id_):
        record = self.client.get(f"/v1/decisions/{id_}").json()
        return record["status"], record.get("challenge"), record["label"] == "fraud"

    def judge(self, verdict):
        assert self.analyst.judge(self.analyst.next_case(), verdict).status_code == 303


def with_stripe(shop, service, calls):
    def pay(order, amount, method="pm_good"):
        payment = purchase(order, amount)
        return shop.pay(payment, order=order, cents=amount * 100, currency="eur", method=method)[0]

    assert (pay("s0", 2000), calls) == ("declined", [])
    assert (pay("s1", 20), pay("s2", 20, "pm_refused")) == ("paid", "declined")
    assert service.known("s1") == ("approved", None, False)
    assert service.known("s2") == ("declined", None, False)
    from_stripe(service.client, dispute("s1", live=False))
    assert service.known("s1") == ("approved", None, True)

    assert pay("s3", 200) == "authenticate"
    from_stripe(service.client, charge("s3", "s3", secure={"result": "authenticated"}))
    shop.refund_fraud("pi_s3")
    from_stripe(service.client, stripe_event("refund.created", **calls[-1][1]))
    assert service.known("s3") == ("approved", "passed", True)

    for id_, verdict, call in (("s4", "legitimate", "capture"), ("s5", "fraud", "cancel")):
        assert pay(id_, 600) == shop.finish_review(f"pi_{id_}") == "held for review"
        service.judge(verdict)
        assert shop.finish_review(f"pi_{id_}") == ("paid" if call == "capture" else "declined")
        assert calls[-1][0] == f"/v1/payment_intents/pi_{id_}/{call}"
    assert service.known("s5") == ("declined", None, True)


def with_adyen(shop, service, calls):
    def pay(order, amount, method="scheme"):
        shopper = {"paymentMethod": {"type": method}}
        return shop.pay(purchase(order, amount), order=order, amount=AMOUNT, shopper=shopper)

    assert (pay("a0", 2000)[0], calls) == ("declined", [])
    assert (pay("a1", 20)[0], pay("a2", 20, "refused")[0]) == ("paid", "declined")
    assert service.known("a1") == ("approved", None, False)
    assert service.known("a2") == ("declined", None, False)
    chargeback = adyen_item("CHARGEBACK", "D1", original="Pa1", chargebackReasonCode="10.4")
    from_adyen(service.client, chargeback, live=False)
    assert service.known("a1") == ("approved", None, True)

    state, result = pay("a3", 200)
    assert state == "authenticate"
    assert shop.authenticated({"details": {"redirectResult": result["action"]["token"]}}) == "paid"
    from_adyen(service.client, adyen_item("AUTHORISATION", "Pa3", threeDAuthenticated="true"))
    shop.refund_fraud("Pa3", AMOUNT)
    assert calls[-1][0] == "/payments/Pa3/refunds"
    assert service.known("a3") == ("approved", "passed", True)

    for id_, verdict, call in (("a4", "legitimate", "captures"), ("a5", "fraud", "cancels")):
        assert pay(id_, 600)[0] == shop.finish_review(f"P{id_}", AMOUNT) == "held for review"
        assert calls[-1][1]["additionalData"] == {"manualCapture": "true"}
        service.judge(verdict)
        ending = "paid" if call == "captures" else "declined"
        assert shop.finish_review(f"P{id_}", AMOUNT) == ending
        assert calls[-1][0] == f"/payments/P{id_}/{call}"
    assert service.known("a5") == ("declined", None, True)


def test_each_checkout_decides_charges_and_reports_back(
    start_server, stand_in, sqlite_db, tmp_path, monkeypatch
):
    save_bundle(challenging_bundle(), tmp_path / "model")
    server = start_server(tmp_path / "model", "--db", sqlite_db, "--test-events")
    monkeypatch.syspath_prepend(EXAMPLES)
    names = runpy.run_path(EXAMPLES / "stripe_checkout.py")
    names |= runpy.run_path(EXAMPLES / "adyen_checkout.py")
    desk, service = (
        names["FraudDesk"](server.url, API_KEY, timeout=60),
        Service(server.client, sqlite_db),
    )

    client = stripe.StripeClient("sk_test_made_up", base_addresses={"api": stand_in.url})
    with_stripe(
        by_stripe := names["StripeCheckout"](desk, client, RETURN_URL), service, stand_in.calls
    )

    stand_in.calls.clear()
    adyen = Adyen.Adyen(xapikey="made up", platform="test")
    adyen.checkout.payments_api.baseUrl = adyen.checkout.modifications_api.baseUrl = stand_in.url
    with_adyen(names["AdyenCheckout"](desk, adyen, "Shop", RETURN_URL), service, stand_in.calls)

    server.process.terminate()
    server.process.wait(60)
    away = by_stripe.pay(
        purchase("s9", 2000), order="s9", cents=1, currency="eur", method="pm_good"
    )
    assert away[0] == "paid"
