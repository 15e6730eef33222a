"""A checkout that asks frauddesk, charges with Stripe and reports back. It needs `stripe`.

Disputes, fraud warnings and 3-D Secure results then come by Stripe's webhook, with no code of
yours: see docs/guide/processors.md. It was tested against a stand-in, and not a live account.

    shop = StripeCheckout(FraudDesk(url, key), stripe.StripeClient(secret_key), return_url)
    state, intent = shop.pay(payment, order="1042", cents=2400, currency="eur", method="pm_...")
"""

import logging
from typing import Any
from urllib.parse import quote

import stripe
from checkout import FraudDesk, Payment


class StripeCheckout:
    def __init__(self, desk: FraudDesk, client: stripe.StripeClient, return_url: str) -> None:
        self.desk, self.stripe, self.return_url = desk, client.v1, return_url

    def pay(
        self, payment: Payment, *, order: str, cents: int, currency: str, method: str
    ) -> tuple[str, Any]:
        """`payment` has your export's columns, and `order` is its id there: a new one for each try.

        Returns what to tell the customer, and the PaymentIntent. For "authenticate", give its
        `client_secret` to Stripe.js, which shows 3-D Secure.
        """
        answer = self.desk.call("POST", "/v1/decisions", payment)
        # Here an outage lets payments through. Your business may prefer to hold large ones.
        decision = "approve" if answer is None or answer["shadow"] else answer["decision"]
        if decision == "decline":
            return "declined", None
        id_ = answer["id"] if answer else order
        secure = "challenge" if decision == "challenge" else "automatic"
        request: Any = {
            "amount": cents,
            "currency": currency,
            "payment_method": method,
            "confirm": True,
            "return_url": self.return_url,
            "capture_method": "manual" if decision == "review" else "automatic",
            "payment_method_options": {"card": {"request_three_d_secure": secure}},
            # Stripe copies this to the charge, whose event then finds the decision.
            "metadata": {"frauddesk_id": id_},
        }
        try:
            intent = self.stripe.payment_intents.create(request, {"idempotency_key": order})
        except stripe.CardError:
            self._report(id_, status="declined")
            return "declined", None
        if intent.status == "succeeded":
            self._report(id_, processor_id=intent.id, status="approved")
            return "paid", intent
        self._report(id_, processor_id=intent.id)
        states = {"requires_action": "authenticate", "requires_capture": "held for review"}
        return states.get(intent.status, "pending"), intent

    def finish_review(self, intent_id: str) -> str:
        """Call this when frauddesk's own webhook tells of a verdict, or from time to time."""
        record = self.desk.call("GET", f"/v1/decisions/{intent_id}")
        action = record and record["review"] and record["review"]["action"]
        if not action:
            return "held for review"
        once: Any = {"idempotency_key": f"{action}-{intent_id}"}
        if action == "approve":
            self.stripe.payment_intents.capture(intent_id, options=once)
        else:
            self.stripe.payment_intents.cancel(intent_id, options=once)
        self._report(intent_id, status="approved" if action == "approve" else "declined")
        return "paid" if action == "approve" else "declined"

    def refund_fraud(self, intent_id: str) -> None:
        """The reason comes back by Stripe's webhook, and marks the payment as a fraud."""
        self.stripe.refunds.create({"payment_intent": intent_id, "reason": "fraudulent"})

    def _report(self, id_: str, **happened: str) -> None:
        """The money has moved, so a failure here must not fail the checkout."""
        try:
            self.desk.call("PATCH", f"/v1/decisions/{quote(id_, safe='')}", happened)
        except ValueError as error:  # as when frauddesk was away for the decision
            logging.warning("frauddesk did not take the report: %s", error)
