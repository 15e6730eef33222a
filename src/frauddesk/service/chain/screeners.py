"""The worker processes of a service. Traces have their own, so that no simulation holds them up."""

import os
from collections.abc import Callable
from typing import TypeVar

from anyio import CapacityLimiter, to_thread

from frauddesk.chain import dossier, simulation
from frauddesk.chain.dossier import Dossier
from frauddesk.chain.node import NodeError
from frauddesk.chain.simulation import Document, Request
from frauddesk.chain.worker import Worker
from frauddesk.config.onchain import Simulating
from frauddesk.errors import InputError
from frauddesk.service.gate import RefusedError

_MOST_SIMULATING = 4
_MOST_WAITING = 32
_TRACE_SECONDS = 30

Result = TypeVar("Result")


class _Pool:
    """The worker that finished last is used first, so the others start only under load."""

    def __init__(self, size: int, prepare: Callable[[], None] | None = None) -> None:
        self.workers = [Worker(prepare) for _ in range(size)]
        self._idle, self._limiter = self.workers[::-1], CapacityLimiter(size)

    async def run(self, work: Callable[[Worker], Result]) -> Result:
        if self._limiter.statistics().tasks_waiting >= _MOST_WAITING:
            raise RefusedError(503, "Too many transactions are waiting. Send this one again.")
        try:
            return await to_thread.run_sync(self._with_worker, work, limiter=self._limiter)
        except NodeError as error:
            raise RefusedError(502, str(error)) from None
        except InputError as error:
            raise RefusedError(422, str(error), "body") from None

    def _with_worker(self, work: Callable[[Worker], Result]) -> Result:
        worker = self._idle.pop()
        try:
            return work(worker)
        finally:
            self._idle.append(worker)


class Screeners:
    def __init__(self, settings: Simulating) -> None:
        self._settings = Simulating(
            **{name: getattr(settings, name) for name in Simulating.model_fields}
        )
        self._tracing = _Pool(1)
        self._simulating = _Pool(min(os.cpu_count() or 1, _MOST_SIMULATING), simulation.prepare)
        if settings.node is not None:
            self._simulating.workers[0].start()  # which also says if the extra is missing

    async def screen(self, trace: Document, tx: str | None) -> list[Dossier]:
        try:
            return await self._tracing.run(
                lambda worker: worker.run(dossier.of_traces, (trace, tx), _TRACE_SECONDS)
            )
        except TimeoutError:
            problem = f"Screening took more than {_TRACE_SECONDS} s. Send less at a time."
            raise RefusedError(422, problem, "body") from None

    async def simulate(self, given: dict[str, Document]) -> Dossier:
        state = given.get("prestate"), given.get("header")
        request = Request(self._settings, given["transaction"], *state)
        return await self._simulating.run(
            lambda worker: simulation.in_worker(worker, dossier.of_simulation, request)
        )

    def close(self) -> None:
        for worker in (*self._tracing.workers, *self._simulating.workers):
            worker.close()
