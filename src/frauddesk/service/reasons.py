"""Finds the reasons that would have held up the writer, and adds them to the stored decision."""

import polars as pl
from anyio import CapacityLimiter, fail_after, to_thread

from frauddesk.bundle.live.answer import Answer, with_reasons
from frauddesk.service.runtime import Runtime
from frauddesk.service.writer import PATIENCE, UnavailableError, Writer
from frauddesk.store.decisions import save_reasons


class Reasoner:
    """Only the alert's own caller waits. Its reasons follow from the stored features, so after a
    failure the retry finds the same ones."""

    def __init__(self, runtime: Runtime, writer: Writer) -> None:
        self._runtime, self._writer = runtime, writer
        self._cores = CapacityLimiter(max(pl.thread_pool_size() - 1, 1))  # one is the writer's

    async def complete(self, answer: Answer) -> Answer:
        try:
            with fail_after(PATIENCE):
                whole = await to_thread.run_sync(self._find, answer, limiter=self._cores)
        except TimeoutError:
            raise UnavailableError from None
        await self._writer.run(lambda desk: save_reasons(desk.log.connection, whole))
        return whole

    def _find(self, answer: Answer) -> Answer:
        return with_reasons(self._runtime.bundle_of(answer.model), answer)
