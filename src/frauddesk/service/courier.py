"""Sends the webhook messages that are due."""

import logging
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

from frauddesk.service.webhook import Webhook
from frauddesk.store import deliveries
from frauddesk.store.cards import CardKey
from frauddesk.store.database import Database
from frauddesk.store.log import Write

log = logging.getLogger(__name__)

_AT_ONCE = 8
_LOOK_AGAIN = 0.5  # seconds


class Courier:
    """Several messages are under way at once, so that a slow one does not hold up the rest."""

    def __init__(self, database: Database, cards: CardKey, write: Write, webhook: Webhook) -> None:
        self._database, self._cards, self._write, self._webhook = database, cards, write, webhook

    def deliver(self, may_go_on: Callable[[], bool]) -> None:
        """Returns when none is due or under way."""
        under_way: dict[Future[None], str] = {}
        with ThreadPoolExecutor(_AT_ONCE, "webhook") as pool:
            while may_go_on():
                with self._database.reading() as connection:
                    due = deliveries.due(connection, _AT_ONCE - len(under_way), under_way.values())
                    for delivery in due:
                        body = deliveries.message(connection, self._cards, delivery)
                        under_way[pool.submit(self._send, delivery, body)] = delivery.id
                if not under_way:
                    return
                for sent in wait(under_way, _LOOK_AGAIN, FIRST_COMPLETED).done:
                    del under_way[sent]
                    sent.result()

    def _send(self, delivery: Any, body: bytes) -> None:
        if problem := self._webhook.post(body):
            facts = {"cause": problem, "attempts": delivery.attempts + 1}
            log.warning("A webhook message was not accepted", extra={"facts": facts})
        self._write(lambda desk: deliveries.settle(desk.log.connection, delivery, problem))
