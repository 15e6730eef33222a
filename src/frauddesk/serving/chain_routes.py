"""The endpoints under `/v1/chain/`, and the worker processes behind them."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import orjson
from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from frauddesk.chain import alerts as chain_alerts
from frauddesk.chain import evidence, following, simulation
from frauddesk.chain.alerts import ChainCases, review_fields
from frauddesk.chain.evidence import ChainPosition, ScreeningRecord, of_simulation
from frauddesk.chain.following import ask_node, check_numbers
from frauddesk.chain.node import NodeError
from frauddesk.chain.simulation import Document, SimulationRequest
from frauddesk.chain.worker import Worker
from frauddesk.config.serving import Simulating
from frauddesk.data.events import FieldError
from frauddesk.errors import InputError
from frauddesk.serving.guard import RefusedError
from frauddesk.serving.messages import ChainBlock, ChainTransaction, TraceQuery, parse
from frauddesk.serving.runtime import Runtime

_MOST_SIMULATING = 4
_MOST_WAITING = 32
_TRACE_SECONDS = 30

Result = TypeVar("Result")

router = APIRouter(prefix="/v1/chain")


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


class ScreeningWorkers:
    """The service's processes for screening and simulating."""

    def __init__(self, settings: Simulating) -> None:
        self._settings = Simulating(
            **{name: getattr(settings, name) for name in Simulating.model_fields}
        )
        self._tracing = _Pool(1)
        self._simulating = _Pool(min(os.cpu_count() or 1, _MOST_SIMULATING), simulation.prepare)
        if settings.node is not None:
            self._simulating.workers[0].start()  # which also says if the extra is missing

    async def screen(self, trace: Document, tx: str | None) -> list[ScreeningRecord]:
        try:
            return await self._tracing.run(
                lambda worker: worker.run(evidence.of_traces, (trace, tx), _TRACE_SECONDS)
            )
        except TimeoutError:
            problem = f"Screening took more than {_TRACE_SECONDS} s. Send less at a time."
            raise RefusedError(422, problem, "body") from None

    async def simulate(self, given: dict[str, Document]) -> ScreeningRecord:
        state = given.get("prestate"), given.get("header")
        request = SimulationRequest(self._settings, given["transaction"], *state)
        return await self._simulating.run(
            lambda worker: simulation.in_worker(worker, of_simulation, request)
        )

    def close(self) -> None:
        for worker in (*self._tracing.workers, *self._simulating.workers):
            worker.close()


@router.post("/traces")
async def post_traces(request: Request) -> Response:
    query = parse(TraceQuery, orjson.dumps(dict(request.query_params)))
    if (query.block_number is None) != (query.block_hash is None):
        raise FieldError("block_hash", "and block_number go together.")
    trace = Document(await request.body(), "The trace")
    records = [
        _placed(one, query) for one in await request.app.state.screeners.screen(trace, query.tx)
    ]
    return _json(b'{"transactions":[%s]}' % b",".join(await _answers(request, records, None)))


@router.post("/transactions")
async def post_transaction(request: Request) -> Response:
    body, runtime = parse(ChainTransaction, await request.body()), request.app.state.runtime
    given = {name: _document(name, value) for name, value in body if value is not None}
    if body.header is not None and body.prestate is None:
        raise FieldError("header", "goes with a prestate.")
    # Once it is included or replaced, a transaction can no longer be simulated as it was.
    digest = hashlib.sha256(b"\n".join(one.raw for one in given.values())).hexdigest()
    stored = await run_in_threadpool(_stored, runtime, chain_alerts.of_request, digest)
    if stored is None:
        record = await request.app.state.screeners.simulate(given)
        (stored,) = await _answers(request, [record], digest)
    return _json(stored)


@router.post("/blocks")
async def post_block(request: Request) -> Response:
    block = parse(ChainBlock, await request.body())
    if request.app.state.runtime.settings.node is not None:
        raise RefusedError(
            409, "This service learns of blocks from its node, and takes no reports."
        )

    def adopt(session: ChainCases) -> list[Any]:
        parents = [(block.number - 1, block.parent_hash)] if block.parent_hash else []
        check_numbers(session.connection, [(block.number, block.hash), *parents])
        parent = block.parent_hash
        return following.adopt(session, block.number, block.hash, block.transactions, parent)

    changed = {alert.tx: review_fields(alert) for alert in await _write(request, adopt)}
    return _json(orjson.dumps({"changed": changed}))


@router.get("/alerts/{tx:path}")
def get_alert(request: Request, tx: str) -> Response:
    is_id = tx.isascii() and tx.isprintable()
    stored = _stored(request.app.state.runtime, chain_alerts.find, tx.lower()) if is_id else None
    if stored is None:
        raise RefusedError(404, "tx: no alert has this transaction.", "tx")
    return _json(stored)


def _placed(record: ScreeningRecord, query: TraceQuery) -> ScreeningRecord:
    number, block_hash = record.block_number, record.block_hash
    if query.block_hash is None:
        if number is None or block_hash is None or number >= 2**53:
            return replace(record, block_number=None, block_hash=None)
        return record
    if number not in (None, query.block_number) or block_hash not in (None, query.block_hash):
        raise FieldError("block_hash", "and block_number are not those that the trace gives.")
    return replace(record, block_number=query.block_number, block_hash=query.block_hash)


async def _answers(
    request: Request, records: list[ScreeningRecord], digest: str | None
) -> list[bytes]:
    runtime, alerts = request.app.state.runtime, {}
    if not runtime.settings.shadow:
        on_node = await run_in_threadpool(_on_node, runtime, records)
        alerts = await _write(
            request, lambda session: following.take_in(session, records, on_node, digest)
        )
    return [_with_review(one.result, alerts.get(one.tx)) for one in records]


def _on_node(runtime: Runtime, records: list[ScreeningRecord]) -> dict[str, ChainPosition]:
    if runtime.settings.node is None:
        return {}
    with runtime.database.reading() as connection:
        alerts = chain_alerts.among(connection, [one.tx for one in records])
    known = {one.tx: following.claimed(one) for one in records if one.evidence}
    return ask_node(
        runtime.settings, known | {tx: ChainPosition.of(one) for tx, one in alerts.items()}
    )


async def _write(request: Request, work: Callable[[ChainCases], Result]) -> Result:
    settings = request.app.state.runtime.settings
    result: Result = await request.app.state.writer.run(
        lambda session: work(ChainCases(session.log.connection, settings))
    )
    return result


def _stored(runtime: Runtime, find: Callable[[Any, str], Any], key: str) -> bytes | None:
    with runtime.database.reading() as connection:
        if (alert := find(connection, key)) is None:
            return None
        result = chain_alerts.evidence_of(connection, alert.case_id, "result").result
    return _with_review(result.encode(), alert)


def _document(name: str, value: Any) -> Document:
    try:
        return Document(orjson.dumps(value, option=orjson.OPT_SORT_KEYS), f"The {name}")
    except orjson.JSONEncodeError:
        raise FieldError(name, "is nested too deeply.") from None


def _with_review(result: bytes, alert: Any) -> bytes:
    """The worker wrote the result, and parsing it again would hold up payments."""
    return b'%s,"review":%s}' % (result[:-1], orjson.dumps(alert and review_fields(alert)))


def _json(body: bytes) -> Response:
    return Response(body, media_type="application/json")
