"""The one thread that decides and writes, and how other threads write through it.

A transaction so late that its past has expired waits apart, while another thread reads that past.
It is then decided in a turn that no live work needs, so a backfill does not slow live scoring.
"""

import asyncio
import logging
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any, TypeVar, cast

import sqlalchemy as sa

from frauddesk.data.events import FieldError
from frauddesk.engine.answer import Answer
from frauddesk.errors import InputError, UnavailableError
from frauddesk.serving.runtime import Runtime
from frauddesk.serving.session import DecisionRequest, Deferred, WriteSession
from frauddesk.store.database import cause

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_MOST_AT_ONCE = 128
_MOST_WAITING = 4_096
_LIVE_TURNS = 8  # after which a late transaction gets one, however busy the service is
_FOR_A_RECALL = 0.01  # seconds between looks at a past that is being read
PATIENCE = 10.0  # seconds for which a request waits
_FOR_REASONS = 0.002  # seconds of a turn; see `service.reasons` for those that take longer
_TICK = 0.25  # seconds between looks at the keys, the model and a database that has failed


@dataclass(slots=True)
class _Job:
    work: DecisionRequest | Callable[[WriteSession], Any]
    future: asyncio.Future[Any]
    result: Any = None


class Writer:
    """The one thread that decides and writes."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._failing = self._stopping = False
        self._looked = time.monotonic()
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._late: deque[tuple[_Job, int]] = deque()  # each with its transaction's time
        self._passed_over = 0  # turns since the last late one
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

    async def decide(self, ask: DecisionRequest) -> Answer:
        """The answer may lack its reasons."""
        answer: Answer = await self._submit(ask)
        return answer

    async def run(self, work: Callable[[WriteSession], Result]) -> Result:
        """Do some work between decisions, and return once it is durable. It may raise
        `FieldError`, but only before it writes."""
        result: Result = await self._submit(work)
        return result

    async def _submit(self, work: DecisionRequest | Callable[[WriteSession], Any]) -> Any:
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
            patience = _FOR_A_RECALL if self._late else _TICK
            self._top_up(jobs, 0 if self._late_is_ready else patience)
            if failure := self._attempt(jobs):
                jobs += [job for job, _ in self._late]
                self._late.clear()
                for job in jobs:
                    job.result = failure()
            if jobs:
                with suppress(RuntimeError):  # the server has stopped waiting
                    jobs[0].future.get_loop().call_soon_threadsafe(_settle, jobs)

    @property
    def _late_is_ready(self) -> bool:
        return bool(self._late) and not self._runtime.recalling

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
            if jobs or self._late_is_ready:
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
        with self._runtime.session() as session:
            # A turn costs much the same whatever it holds, so it takes all that came meanwhile.
            self._top_up(jobs)
            for _, run in groupby(jobs, key=lambda job: type(job.work) is DecisionRequest):
                group = list(run)
                asks = [job.work for job in group if isinstance(job.work, DecisionRequest)]
                answers = session.decide(asks, _FOR_REASONS, session.cache.is_late) if asks else ()
                for job, answer in zip(group, answers, strict=False):
                    job.result = answer
                for job in group:
                    try:
                        if not isinstance(job.work, DecisionRequest):
                            job.result = job.work(session)
                    except FieldError as error:
                        job.result = error
            self._late += [(j, j.result.time) for j in jobs if isinstance(j.result, Deferred)]
            jobs[:] = [job for job in jobs if not isinstance(job.result, Deferred)]
            if self._late:
                self._do_late(session, jobs)

    def _do_late(self, session: WriteSession, jobs: list[_Job]) -> None:
        """Decide the late transaction that has waited longest if its turn has come, and add it
        to the `jobs` that are done."""
        while self._late and self._late[0][0].future.done():
            self._late.popleft()
        if not self._late or not self._runtime.recall(session, self._late[0][1]):
            return
        if (jobs or not self._jobs.empty()) and self._passed_over < _LIVE_TURNS:
            self._passed_over += 1
            return
        (job, _), self._passed_over = self._late.popleft(), 0
        jobs.append(job)
        (job.result,) = session.decide([cast(DecisionRequest, job.work)], _FOR_REASONS)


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


class ThreadWriter:
    """Lets other threads write through the writer."""

    loop: asyncio.AbstractEventLoop  # the server's, once it runs

    def __init__(self, writer: Writer) -> None:
        self._writer = writer

    def __call__(self, work: Callable[[WriteSession], Result]) -> Result:
        """Wait until the work is durable. It shares a commit with decisions, so it must be brief,
        and may raise `InputError` only before it writes."""

        def guarded(session: WriteSession) -> Result | InputError:
            try:
                return work(session)
            except InputError as error:
                return error

        result = asyncio.run_coroutine_threadsafe(self._writer.run(guarded), self.loop).result()
        if isinstance(result, InputError):
            raise result
        return result
