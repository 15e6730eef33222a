"""The one thread that scores and writes. Whatever is waiting shares a commit."""

import asyncio
import logging
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any, TypeVar

import sqlalchemy as sa

from frauddesk.bundle.live.answer import Answer
from frauddesk.data.events import FieldError
from frauddesk.errors import InputError
from frauddesk.service.desk import Ask, Desk
from frauddesk.service.runtime import Runtime
from frauddesk.store.database import cause

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_MOST_AT_ONCE = 128
_MOST_WAITING = 4_096
PATIENCE = 10.0  # seconds for which a request waits
_FOR_REASONS = 0.002  # seconds of a turn; see `service.reasons` for those that take longer
_TICK = 0.25  # seconds between looks at the keys, the model and a database that has failed


class UnavailableError(Exception):
    """The request may or may not have been stored. Sending it again is safe."""


@dataclass(slots=True)
class _Job:
    work: Ask | Callable[[Desk], Any]
    future: asyncio.Future[Any]
    result: Any = None


class Writer:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._failing = self._stopping = False
        self._looked = time.monotonic()
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="writer", daemon=True)

    @property
    def available(self) -> bool:
        return not self._failing and time.monotonic() - self._looked < PATIENCE

    def start(self) -> None:
        self._looked = time.monotonic()
        self._thread.start()

    def stop(self) -> None:
        self._jobs.put(None)
        self._thread.join(PATIENCE)

    async def decide(self, ask: Ask) -> Answer:
        """The answer may lack its reasons."""
        answer: Answer = await self._submit(ask)
        return answer

    async def run(self, work: Callable[[Desk], Result]) -> Result:
        """Do some work between decisions, and return once it is durable. It may raise
        `FieldError`, but only before it writes."""
        result: Result = await self._submit(work)
        return result

    async def _submit(self, work: Ask | Callable[[Desk], Any]) -> Any:
        if self._jobs.qsize() >= _MOST_WAITING:
            raise UnavailableError
        loop = asyncio.get_running_loop()
        job = _Job(work, loop.create_future())
        deadline = loop.call_later(PATIENCE, _give_up, job.future)
        self._jobs.put(job)
        try:
            return await job.future
        finally:
            deadline.cancel()

    def _work(self) -> None:
        while not self._stopping:
            jobs: list[_Job] = []
            self._top_up(jobs, _TICK)
            if failure := self._attempt(jobs):
                for job in jobs:
                    job.result = failure()
            if jobs:
                with suppress(RuntimeError):  # the server has stopped waiting
                    jobs[0].future.get_loop().call_soon_threadsafe(_settle, jobs)

    def _top_up(self, jobs: list[_Job], patience: float = 0) -> None:
        """Add the jobs that are waiting, with some `patience` for the first."""
        with suppress(queue.Empty):
            while len(jobs) < _MOST_AT_ONCE and not self._stopping:
                if (job := self._jobs.get(timeout=0 if jobs else patience)) is None:
                    self._stopping = True
                elif not job.future.done():
                    jobs.append(job)

    def _attempt(self, jobs: list[_Job]) -> Callable[[], Exception] | None:
        try:
            if time.monotonic() - self._looked >= _TICK:
                self._runtime.look_round(probe=self._failing)
                self._looked = time.monotonic()
                if self._failing:
                    log.info("The database is back")
                self._failing = False
            if self._failing:
                return UnavailableError
            if jobs:
                self._do(jobs)
        except (sa.exc.SQLAlchemyError, InputError) as error:
            if not self._failing:
                why = str(error) if isinstance(error, InputError) else cause(error)
                log.error("The database can't be used", extra={"facts": {"cause": why}})
            self._failing, self._looked = True, time.monotonic()
            self._runtime.lock.connection.drop()
            return UnavailableError
        except Exception:
            log.exception("A write failed")
            return RuntimeError
        return None

    def _do(self, jobs: list[_Job]) -> None:
        with self._runtime.desk() as desk:
            # A turn costs much the same whatever it holds, so it takes all that came meanwhile.
            self._top_up(jobs)
            for _, run in groupby(jobs, key=lambda job: type(job.work) is Ask):
                group = list(run)
                asks = [job.work for job in group if isinstance(job.work, Ask)]
                answers = desk.decide(asks, _FOR_REASONS) if asks else ()
                for job, answer in zip(group, answers, strict=False):
                    job.result = answer
                for job in group:
                    try:
                        if not isinstance(job.work, Ask):
                            job.result = job.work(desk)
                    except FieldError as error:
                        job.result = error


def _settle(jobs: list[_Job]) -> None:
    for job in jobs:
        if job.future.done():
            continue
        if isinstance(job.result, Exception):
            job.future.set_exception(job.result)
        else:
            job.future.set_result(job.result)


def _give_up(future: asyncio.Future[Any]) -> None:
    if not future.done():
        future.set_exception(UnavailableError())
