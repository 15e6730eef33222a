"""Stripe's signature, and its events."""

import hmac
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from frauddesk.config.serving import STRIPE_SECRET_VARIABLE
from frauddesk.errors import InputError
from frauddesk.policy.challenges import ChallengeResult
from frauddesk.serving.messages import json_object
from frauddesk.serving.processors.events import (
    Complaint,
    ProcessorEvent,
    SignatureError,
    id_at,
    reasons_of,
    text_at,
    within,
)
from frauddesk.store import disputes
from frauddesk.store.processor_events import PaymentNews

REFERENCE_KEY = "frauddesk_id"
_TOLERANCE = 300  # seconds, as in Stripe's libraries; each delivery is signed afresh
_RESULTS: dict[str, disputes.Result] = {"won": "won", "lost": "lost"}
_REFUNDS = ("refund.created", "refund.updated", "charge.refund.updated")


def read_secret(text: str) -> bytes:
    if text.startswith(("sk_", "rk_", "pk_")):
        raise InputError(
            f"{STRIPE_SECRET_VARIABLE} holds an API key. Give the webhook endpoint's signing "
            "secret, which starts with whsec_."
        )
    return text.encode(errors="surrogateescape")


def read(
    body: bytes, headers: Mapping[str, str], secrets: Sequence[bytes], id_column: str | None
) -> list[ProcessorEvent]:
    _verify(body, headers.get("stripe-signature", ""), secrets)
    event = json_object(body)
    type_, subject = text_at(event, "type"), within(event, "data", "object")
    live, key = event.get("livemode") is True, id_at(event, "id")
    news = PaymentNews(
        key=key or "",
        processor="stripe",
        type=type_,
        attempt=_id(subject, "charge"),
        intent=_id(subject, "payment_intent"),
    )
    reference, complaint = _reference(subject, id_column), None
    report = Complaint("report", _time(event))
    if type_ in ("charge.succeeded", "charge.failed"):
        news = news._replace(
            attempt=id_at(subject, "id"),
            reference=reference,
            status="approved" if type_ == "charge.succeeded" else "declined",
            challenge=_three_d_secure(subject),
        )
    elif type_ in ("payment_intent.payment_failed", "payment_intent.canceled"):
        # If a try fails before its charge is made, the latest charge is that of the try before.
        attempt = _id(subject, "latest_charge")
        if type_ == "payment_intent.payment_failed":
            attempt = id_at(subject, "last_payment_error", "charge")
        news = news._replace(attempt=attempt, intent=id_at(subject, "id"), reference=reference)
        if text_at(subject, "cancellation_reason") == "fraudulent":
            complaint = report
        else:
            news = _unpaid(news, subject)
    elif type_ == "charge.refunded" and _refunded_for_fraud(subject):
        news, complaint = news._replace(attempt=id_at(subject, "id"), reference=reference), report
    elif type_ in _REFUNDS and text_at(subject, "reason") == "fraudulent":
        complaint = replace(report, at=_time(subject))
    elif type_.startswith("charge.dispute."):
        complaint = _dispute(subject, _time(event))
    elif type_.startswith("radar.early_fraud_warning."):
        reasons = reasons_of(text_at(subject, "fraud_type"))
        complaint = Complaint("warning", _time(subject), id_at(subject, "id") or "", reasons)
    if key and type_.isprintable() and news.ids and (complaint or news.status or news.challenge):
        return [ProcessorEvent(live, news, complaint)]
    return [ProcessorEvent(live)]


def _verify(body: bytes, header: str, secrets: Sequence[bytes]) -> None:
    """The header has a `v1` for each secret that the endpoint has, which is two while it rolls."""
    parts = [part.strip().partition("=")[::2] for part in header.split(",")]
    sent = next((value for name, value in parts if name == "t"), "")
    if not (sent.isascii() and sent.isdecimal() and len(sent) < 16):
        raise SignatureError("The header Stripe-Signature is missing, or has no time.")
    right = [hmac.digest(one, f"{sent}.".encode() + body, "sha256").hex() for one in secrets]
    given = [value for name, value in parts if name == "v1" and value.isascii()]
    if not any(hmac.compare_digest(one, other) for one in right for other in given):
        raise SignatureError(
            f"The signature is wrong. Check {STRIPE_SECRET_VARIABLE}, and that no proxy changes "
            "the body."
        )
    if abs(time.time() - int(sent)) > _TOLERANCE:
        raise SignatureError("The signature is over 5 minutes from now. Check this host's clock.")


def _id(subject: Any, name: str) -> str | None:
    """A field that names another object may hold the whole of it."""
    return id_at(subject, name) or id_at(subject, name, "id")


def _reference(subject: Any, id_column: str | None) -> str | None:
    """Stripe's exports call a key's column `KEY (metadata)`, and its objects `metadata.KEY`."""
    own = (id_column or "").removesuffix(" (metadata)").removeprefix("metadata.")
    return id_at(subject, "metadata", REFERENCE_KEY) or id_at(subject, "metadata", own)


def _time(subject: Any) -> datetime | None:
    with suppress(TypeError, ValueError, OverflowError, OSError):
        return datetime.fromtimestamp(within(subject, "created"), UTC)
    return None


def _three_d_secure(charge: Any) -> ChallengeResult | None:
    """An exemption, or a card that is not enrolled, proves nothing either way."""
    check = within(charge, "payment_method_details", "card", "three_d_secure")
    if (result := text_at(check, "result")) == "authenticated":
        return "passed"
    if text_at(check, "result_reason") in ("abandoned", "canceled"):
        return "abandoned"
    return "failed" if result == "failed" else None


def _unpaid(news: PaymentNews, intent: Any) -> PaymentNews:
    """3-D Secure comes before the charge, so a payment that ends there may have none."""
    if text_at(intent, "last_payment_error", "code") == "payment_intent_authentication_failure":
        return news._replace(status="declined", challenge="failed")
    if news.type == "payment_intent.payment_failed":
        return news._replace(status="declined")
    given_up = text_at(intent, "cancellation_reason") in ("abandoned", "automatic", "expired")
    return news._replace(challenge="abandoned") if given_up and not news.attempt else news


def _refunded_for_fraud(charge: Any) -> bool:
    """Older versions of the API list a charge's refunds within it."""
    refunds = within(charge, "refunds", "data")
    reasons = [text_at(one, "reason") for one in refunds] if isinstance(refunds, list) else []
    return "fraudulent" in (*reasons, text_at(charge, "fraud_details", "user_report"))


def _dispute(dispute: Any, sent: datetime | None) -> Complaint:
    """Every event about a dispute holds the whole of it."""
    status, card = text_at(dispute, "status"), within(dispute, "payment_method_details", "card")
    code = text_at(card, "network_reason_code") or text_at(dispute, "network_reason_code")
    no_chargeback = status.startswith("warning_") or status == "prevented"
    return Complaint(
        "inquiry" if no_chargeback else "dispute",
        _time(dispute),
        id_at(dispute, "id") or "",
        reasons_of(code, text_at(dispute, "reason")),
        _RESULTS.get(status),
        sent,
    )
