"""Adyen's signature, and the events of its standard webhook."""

import base64
import hmac
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from frauddesk.config.serving import ADYEN_KEY_VARIABLE
from frauddesk.data.events import FieldError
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

_MOST_ITEMS = 100  # Adyen sends one in JSON, and a message is recorded in one write
_SIGNED = (
    "pspReference", "originalReference", "merchantAccountCode", "merchantReference",
    "amount.value", "amount.currency", "eventCode", "success",
)  # fmt: skip
_CHARGEBACKS = ("NOTIFICATION_OF_CHARGEBACK", "CHARGEBACK", "SECOND_CHARGEBACK")
_REFUNDS = ("REFUND", "CANCEL_OR_REFUND")
_RESULTS: dict[str, disputes.Result] = {
    "CHARGEBACK_REVERSED": "won",
    "ISSUER_RESPONSE_TIMEFRAME_EXPIRED": "won",
    "PREARBITRATION_WON": "won",
    "SCHEME_ARBITRATION_WON": "won",
    "DISPUTE_DEFENSE_PERIOD_ENDED": "lost",
    "SECOND_CHARGEBACK": "lost",
    "PREARBITRATION_LOST": "lost",
    "SCHEME_ARBITRATION_LOST": "lost",
}
_STATUSES: dict[str, disputes.Result] = {"Won": "won", "Lost": "lost", "Accepted": "lost"}
_NOT_AUTHENTICATED = ("3d not authenticated", "3d-secure: authentication failed")


def read_secret(text: str) -> bytes:
    try:
        return bytes.fromhex(text)
    except ValueError:
        raise InputError(
            f"{ADYEN_KEY_VARIABLE} is not in hexadecimal. Give the HMAC key from the webhook's "
            "settings at Adyen, and not an API key."
        ) from None


def read(
    body: bytes, _headers: Mapping[str, str], keys: Sequence[bytes], _id_column: str | None
) -> list[ProcessorEvent]:
    """Each item has a signature of its own, and one that is wrong refuses the whole message."""
    message = json_object(body)
    listed = message.get("notificationItems")
    if not isinstance(listed, list) or not 0 < len(listed) <= _MOST_ITEMS:
        problem = f"must list 1 to {_MOST_ITEMS} items. Use Adyen's standard webhook, as JSON."
        raise FieldError("notificationItems", problem)
    items = [within(one, "NotificationRequestItem") for one in listed]
    for item in items:
        _verify(item, keys)
    return [_event(item, _spelled(message, "live") == "true") for item in items]


def _spelled(item: Any, field: str) -> str:
    value = within(item, *field.split("."))
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _signed_text(item: Any) -> str:
    """Colons within a value are not escaped."""
    return ":".join(_spelled(item, field) for field in _SIGNED)


def _verify(item: Any, keys: Sequence[bytes]) -> None:
    if not (given := text_at(item, "additionalData", "hmacSignature").encode()):
        raise SignatureError("An item has no hmacSignature. Generate the webhook's HMAC key.")
    text = _signed_text(item).encode()
    right = (base64.b64encode(hmac.digest(key, text, "sha256")) for key in keys)
    if not any(hmac.compare_digest(one, given) for one in right):
        raise SignatureError(f"An item's signature is wrong. Check {ADYEN_KEY_VARIABLE}.")


def _event(item: Any, live: bool) -> ProcessorEvent:
    code, succeeded = text_at(item, "eventCode"), _spelled(item, "success") == "true"
    news = PaymentNews(
        # Only what is signed, so that a copy whose other fields were changed is a repeat.
        key=_signed_text(item),
        processor="adyen",
        type=code,
        attempt=id_at(item, "originalReference") or id_at(item, "pspReference"),
        reference=id_at(item, "merchantReference"),
    )
    complaint = None
    if code == "AUTHORISATION":
        news = news._replace(
            attempt=id_at(item, "pspReference"),
            status="approved" if succeeded else "declined",
            challenge=_three_d_secure(item),
        )
    elif code == "OFFER_CLOSED":
        news = news._replace(challenge="abandoned")
    elif succeeded or code not in _REFUNDS:
        complaint = _complaint(item, code)
    if news.ids and (complaint or news.status or news.challenge):
        return ProcessorEvent(live, news, complaint)
    return ProcessorEvent(live)


def _three_d_secure(item: Any) -> ChallengeResult | None:
    """The issuer's answer A means only that it was attempted."""
    answer = text_at(item, "additionalData", "threeDAuthenticatedResponse")
    if _spelled(item, "additionalData.threeDAuthenticated") == "true" and answer != "A":
        return "passed"
    refused = text_at(item, "reason").lower() in _NOT_AUTHENTICATED
    return "failed" if refused or answer in ("N", "R") else None


def _complaint(item: Any, code: str) -> Complaint | None:
    """A dispute gets no reference. Depending on the account's settings, some events about one
    dispute carry its own pspReference and others the payment's, and it would count twice."""
    at, more, words = _time(item), within(item, "additionalData"), text_at(item, "reason")
    if code == "NOTIFICATION_OF_FRAUD":
        return Complaint("warning", at, reasons=reasons_of(words))
    if code == "REQUEST_FOR_INFORMATION":
        return Complaint("inquiry", at, reasons=reasons_of(text_at(more, "rfiReasonCode"), words))
    if code in _REFUNDS:
        said = (text_at(more, "merchantRefundReason").upper(), words.upper())
        return Complaint("report", at) if "FRAUD" in said else None
    if code not in (*_CHARGEBACKS, *_RESULTS):
        return None
    reasons = reasons_of(text_at(more, "chargebackReasonCode"), words)
    result = _STATUSES.get(text_at(more, "disputeStatus"), _RESULTS.get(code))
    # A result often lacks the code, and its words alone must not overrule the chargeback's code.
    return Complaint("dispute", at, "", reasons if code in _CHARGEBACKS else None, result, at)


def _time(item: Any) -> datetime | None:
    with suppress(ValueError):
        if (at := datetime.fromisoformat(text_at(item, "eventDate"))).tzinfo:
            return at
    return None
