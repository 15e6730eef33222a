"""What the desk does by the wall clock: deadlines, incidents, indexing, webhooks and retention."""

import logging
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import sqlalchemy as sa

from frauddesk.chain import following
from frauddesk.config.durations import parse_duration
from frauddesk.errors import UnavailableError
from frauddesk.review import incidents
from frauddesk.review.chargebacks import drop_expired_uploads
from frauddesk.review.pages.submissions import drop_expired_submissions
from frauddesk.review.people import drop_expired_sessions
from frauddesk.review.webhooks import Webhook, WebhookSender
from frauddesk.serving.processors import joining
from frauddesk.serving.runtime import Runtime
from frauddesk.serving.session import WriteSession
from frauddesk.serving.writer import ThreadWriter
from frauddesk.store import audit, cases, deliveries, indexing, retention
from frauddesk.store.database import wall_clock
from frauddesk.store.log import Log

log = logging.getLogger(__name__)

_OFTEN, _SELDOM = 0.5, 3_600.0  # seconds
_BREATH = 0.02  # seconds between the parts of a long job, which leaves the writer to scoring


class BackgroundJobs:
    """Meets deadlines, follows incidents, indexes payments, sends webhooks and applies retention.

    Each has a thread of its own, so that a slow webhook holds up no deadline.

    Only the leading replica does them. One that takes over starts each at once, so a job keeps
    its progress in the database.
    """

    def __init__(self, runtime: Runtime, write: ThreadWriter) -> None:
        self._runtime, self._write = runtime, write
        self._stopping = threading.Event()
        self._incidents = incidents.IncidentWatch(runtime.database, runtime.settings, write)
        jobs: list[tuple[Callable[[], None], float]] = [
            (self.meet_deadlines, _OFTEN),
            (self.follow_incidents, 1.0),
            (self.index_payments, _OFTEN),
            (self.clear_out, _SELDOM),
            (partial(following.watch, runtime.database, runtime.settings, write), 1.0),
            (partial(following.clear_out, runtime.settings, write), _SELDOM),
        ]
        settings = runtime.settings
        urls = {deliveries.CALLER: settings.webhook, deliveries.CHAT: settings.chat_webhook}
        for to, url in urls.items():
            if url:
                sender = WebhookSender(runtime.database, self._compose, write, Webhook(url, to))
                jobs.append((partial(sender.deliver, self._on_duty), _OFTEN))
        self._threads = [
            threading.Thread(target=self._repeat, args=job, name="job", daemon=True) for job in jobs
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join(15)

    def meet_deadlines(self) -> None:
        with self._runtime.database.reading() as connection:
            overdue = cases.overdue(connection, 1)
        if overdue:
            self._in_parts(self._runtime.casework.expire)

    def follow_incidents(self) -> None:
        runtime = self._runtime
        while self._incidents.step(runtime.bundle.policy.rules, runtime.now) and self._on_duty():
            self._stopping.wait(_BREATH)

    def _compose(self, connection: sa.Connection, delivery: Any) -> bytes | None:
        if delivery.seq:
            return deliveries.message(connection, self._runtime.cards, delivery)
        return incidents.message(Log(connection), self._runtime.bundle.reading, delivery)

    def index_payments(self) -> None:
        runtime = self._runtime
        naming = runtime.casework.naming(runtime.bundle)
        while indexing.follow(runtime.database, self._write, naming):
            if self._stopping.wait(_BREATH):
                break

    def clear_out(self) -> None:
        self._write(_drop_expired)
        self._in_parts(joining.tidy)
        if not self._runtime.settings.retention:
            return
        kept = parse_duration(self._runtime.settings.retention)
        transactions = self._in_parts(partial(self._delete_transactions, kept=kept))
        lines = self._in_parts(
            lambda session: retention.delete_records(session.log.connection, wall_clock() - kept)
        )
        if transactions or lines:
            detail = f"deleted transactions: {transactions:,}, lines of this record: {lines:,}"
            self._write(
                lambda session: audit.record(
                    session.log.connection, audit.SERVICE, "retention", detail
                )
            )

    def _delete_transactions(self, session: WriteSession, kept: int) -> int:
        bundle, present = session.cache.bundle, session.cache.scorer.state.present
        if (now := retention.safe_now(session.log.connection, present)) is None:
            return 0
        if not bundle.reading.clock.counts:
            now = min(now, wall_clock())  # a run of clocks set in the future must delete nothing
        # A rollback can bring a model that reads further back than the setting allows.
        needed = retention.needed(bundle, parse_duration(self._runtime.settings.lateness))
        return retention.delete_transactions(session.log, now - max(kept, needed), now - needed)

    def _in_parts(self, part: Callable[[WriteSession], int]) -> int:
        total = 0
        while done := self._write(part):
            total += done
            if self._stopping.wait(_BREATH):
                break
        return total

    def _on_duty(self) -> bool:
        return self._runtime.heartbeat.leading and not self._stopping.is_set()

    def _repeat(self, job: Callable[[], None], seconds: float) -> None:
        while not self._stopping.is_set():
            if not self._runtime.heartbeat.leading:
                self._stopping.wait(_OFTEN)
                continue
            try:
                job()
            except (sa.exc.SQLAlchemyError, UnavailableError):
                pass  # the writer reports a database that is down, and the next round tries again
            except Exception:
                log.exception("A job failed")
            self._stopping.wait(seconds)


def _drop_expired(session: WriteSession) -> None:
    drop_expired_sessions(session.log.connection)
    drop_expired_uploads(session.log.connection)
    drop_expired_submissions(session.log.connection)
