"""Sends messages to the operator's URLs, and to no other: no redirect and no proxy."""

import hmac
import logging
import os
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import urlsplit, urlunsplit

import sqlalchemy as sa

from frauddesk.config.serving import WEBHOOK_SECRET_VARIABLE
from frauddesk.errors import InputError
from frauddesk.store import deliveries
from frauddesk.store.database import Database
from frauddesk.store.log import Write

log = logging.getLogger(__name__)

_SHORTEST_SECRET = 32
_PATIENCE = 5  # seconds

_AT_ONCE = 8
_LOOK_AGAIN = 0.5  # seconds

# The body of a stored message, or None if there is no longer anything to say.
Compose = Callable[[sa.Connection, Any], bytes | None]


class Webhook:
    """Posts messages to the operator's URL. Those for the caller are signed."""

    def __init__(self, url: str, to: str = deliveries.CALLER) -> None:
        self._url, self.to = urlsplit(url), to
        self._secret = os.fsencode(os.environ.get(WEBHOOK_SECRET_VARIABLE, "").strip())
        if to == deliveries.CALLER and len(self._secret) < _SHORTEST_SECRET:
            raise InputError(
                f"--webhook signs its messages. Set {WEBHOOK_SECRET_VARIABLE} to a secret of "
                f"{_SHORTEST_SECRET} or more random characters (openssl rand -hex 32)."
            )

    def post(self, body: bytes) -> str | None:
        """None if the message was accepted, and otherwise why not."""
        url, sent = self._url, str(int(time.time()))
        headers = {"Content-Type": "application/json", "User-Agent": "frauddesk"}
        if self.to == deliveries.CALLER:
            signature = hmac.new(self._secret, f"{sent}.".encode() + body, "sha256").hexdigest()
            headers |= {"Frauddesk-Timestamp": sent, "Frauddesk-Signature": f"v1={signature}"}
        kind = HTTPSConnection if url.scheme == "https" else HTTPConnection
        target = urlunsplit(("", "", url.path or "/", url.query, ""))
        try:
            with closing(kind(url.netloc, timeout=_PATIENCE)) as connection:
                connection.request("POST", target, body, headers)
                with connection.getresponse() as response:
                    status = response.status
        except (OSError, HTTPException, UnicodeError) as error:
            return getattr(error, "strerror", None) or type(error).__name__
        return None if 200 <= status < 300 else f"HTTP status {status}"


class WebhookSender:
    """Sends the webhook messages that are due.

    Several messages are under way at once, so that a slow one does not hold up the rest.
    """

    def __init__(
        self, database: Database, compose: Compose, write: Write, webhook: Webhook
    ) -> None:
        self._database, self._write = database, write
        self._compose, self._webhook = compose, webhook

    def deliver(self, may_go_on: Callable[[], bool]) -> None:
        """Returns when none is due or under way."""
        under_way: dict[Future[None], str] = {}
        with ThreadPoolExecutor(_AT_ONCE, "webhook") as pool:
            while may_go_on():
                with self._database.reading() as connection:
                    room = _AT_ONCE - len(under_way)
                    due = deliveries.due(connection, room, under_way.values(), self._webhook.to)
                    for delivery in due:
                        body = self._compose(connection, delivery)
                        under_way[pool.submit(self._send, delivery, body)] = delivery.id
                if not under_way:
                    return
                for sent in wait(under_way, _LOOK_AGAIN, FIRST_COMPLETED).done:
                    del under_way[sent]
                    sent.result()

    def _send(self, delivery: Any, body: bytes | None) -> None:
        if problem := None if body is None else self._webhook.post(body):
            facts = {"cause": problem, "attempts": delivery.attempts + 1}
            log.warning("A webhook message was not accepted", extra={"facts": facts})
        self._write(lambda session: deliveries.settle(session.log.connection, delivery, problem))
