"""A checkout that asks frauddesk, charges with Adyen and reports back. It needs `Adyen`.

Disputes, fraud notifications and 3-D Secure results then come by Adyen's webhook, with no code of
yours: see docs/guide/processors.md. It was tested against a stand-in, and not a live account.

    adyen = Adyen.Adyen(xapikey=api_key, platform="test")
    shop = AdyenCheckout(FraudDesk(url, key), adyen, "YourMerchantAccount", return_url)
    state, result = shop.pay(payment, order="1042", amount=amount, shopper=state_from_drop_in)
"""

import logging
from typing import Any
from urllib.parse import quote

import Adyen
from checkout import FraudDesk, Payment

Json = dict[str, Any]


class AdyenCheckout:
    def __init__(self, desk: FraudDesk, adyen: Adyen.Adyen, account: str, return_url: str) -> None:
        self.desk, self.account, self.return_url = desk, account, return_url
        self.payments = adyen.checkout.payments_api
        self.changes = adyen.checkout.modifications_api

    def pay(self, payment: Payment, *, order: str, amount: Json, shopper: Json) -> tuple[str, Json]:
        """`payment` has your export's columns, and `order` is its id there: a new one for each try.
        `amount` is as {"value": 2400, "currency": "EUR"}, and `shopper` is Drop-in's state.

        Returns what to tell the customer, and Adyen's result. For "authenticate", give its
        `action` to Drop-in, which shows 3-D Secure, and call `authenticated` with what comes back.
        """
        answer = self.desk.call("POST", "/v1/decisions", payment)
        # Here an outage lets payments through. Your business may prefer to hold large ones.
        decision = "approve" if answer is None or answer["shadow"] else answer["decision"]
        if decision == "decline":
            return "declined", {}
        id_ = answer["id"] if answer else order
        request = {
            **{name: shopper[name] for name in ("paymentMethod", "browserInfo") if name in shopper},
            "amount": amount,
            "merchantAccount": self.account,
            "returnUrl": self.return_url,
            "reference": id_,  # every event has it as merchantReference, and so finds the decision
        }
        if decision == "challenge":
            request["authenticationData"] = {"attemptAuthentication": "always"}
        elif decision == "review":
            request["additionalData"] = {"manualCapture": "true"}
        result = self.payments.payments(request, idempotency_key=order).message
        return self._conclude(id_, result, held=decision == "review"), result

    def authenticated(self, details: Json) -> str:
        """Call this with what Drop-in gives once the customer has been through 3-D Secure."""
        result = self.payments.payments_details(details).message
        id_ = result["merchantReference"]
        return self._conclude(id_, result, held=self._review(id_) is not None)

    def finish_review(self, psp_reference: str, amount: Json) -> str:
        """Call this when frauddesk's own webhook tells of a verdict, or from time to time."""
        if not (action := (self._review(psp_reference) or {}).get("action")):
            return "held for review"
        request, once = {"merchantAccount": self.account}, f"{action}-{psp_reference}"
        if action == "approve":
            self.changes.capture_authorised_payment(
                request | {"amount": amount}, psp_reference, once
            )
        else:
            self.changes.cancel_authorised_payment_by_psp_reference(request, psp_reference, once)
        self._report(psp_reference, status="approved" if action == "approve" else "declined")
        return "paid" if action == "approve" else "declined"

    def refund_fraud(self, psp_reference: str, amount: Json) -> None:
        """Adyen's event for a refund need not give its reason, so frauddesk is told directly."""
        request = {"merchantAccount": self.account, "amount": amount}
        self.changes.refund_captured_payment(
            request | {"merchantRefundReason": "FRAUD"}, psp_reference, f"refund-{psp_reference}"
        )
        self.desk.report_fraud(psp_reference)

    def _conclude(self, id_: str, result: Json, *, held: bool) -> str:
        if "action" in result:
            return "authenticate"
        ids = {"processor_id": result["pspReference"]} if "pspReference" in result else {}
        if result["resultCode"] in ("Refused", "Cancelled", "Error"):
            self._report(id_, **ids, status="declined")
            return "declined"
        if result["resultCode"] == "Authorised" and not held:
            self._report(id_, **ids, status="approved")
            return "paid"
        self._report(id_, **ids)
        return "held for review" if result["resultCode"] == "Authorised" else "pending"

    def _review(self, id_: str) -> Json | None:
        try:
            record = self.desk.call("GET", f"/v1/decisions/{quote(id_, safe='')}")
        except ValueError:  # frauddesk was away for the decision
            return None
        return record and record["review"]

    def _report(self, id_: str, **happened: str) -> None:
        """The money has moved, so a failure here must not fail the checkout."""
        try:
            self.desk.call("PATCH", f"/v1/decisions/{quote(id_, safe='')}", happened)
        except ValueError as error:
            logging.warning("frauddesk did not take the report: %s", error)
