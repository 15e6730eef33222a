"""The endpoints under `/v1/chain/`. Handlers find the `screeners` in `request.app.state`."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import orjson
from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from frauddesk.chain.dossier import Dossier
from frauddesk.chain.simulation import Document
from frauddesk.data.events import FieldError
from frauddesk.service.chain import intake
from frauddesk.service.chain.messages import ChainBlock, ChainTransaction, TraceQuery
from frauddesk.service.chain.watching import ask_node
from frauddesk.service.gate import RefusedError
from frauddesk.service.messages import parse
from frauddesk.service.runtime import Runtime
from frauddesk.store.chain import alerts as chain_alerts
from frauddesk.store.chain import blocks as chain_blocks
from frauddesk.store.chain.alerts import ChainCases, review_fields
from frauddesk.store.chain.evidence import Standing

router = APIRouter(prefix="/v1/chain")

Result = TypeVar("Result")


@router.post("/traces")
async def post_traces(request: Request) -> Response:
    query = parse(TraceQuery, orjson.dumps(dict(request.query_params)))
    if (query.block_number is None) != (query.block_hash is None):
        raise FieldError("block_hash", "and block_number go together.")
    trace = Document(await request.body(), "The trace")
    dossiers = [
        _placed(one, query) for one in await request.app.state.screeners.screen(trace, query.tx)
    ]
    return _json(b'{"transactions":[%s]}' % b",".join(await _answers(request, dossiers, None)))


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
        dossier = await request.app.state.screeners.simulate(given)
        (stored,) = await _answers(request, [dossier], digest)
    return _json(stored)


@router.post("/blocks")
async def post_block(request: Request) -> Response:
    block = parse(ChainBlock, await request.body())
    if request.app.state.runtime.settings.node is not None:
        raise RefusedError(
            409, "This service learns of blocks from its node, and takes no reports."
        )

    def adopt(desk: ChainCases) -> list[Any]:
        parents = [(block.number - 1, block.parent_hash)] if block.parent_hash else []
        chain_blocks.check_numbers(desk.connection, [(block.number, block.hash), *parents])
        parent = block.parent_hash
        return chain_blocks.adopt(desk, block.number, block.hash, block.transactions, parent)

    changed = {alert.tx: review_fields(alert) for alert in await _write(request, adopt)}
    return _json(orjson.dumps({"changed": changed}))


@router.get("/alerts/{tx:path}")
def get_alert(request: Request, tx: str) -> Response:
    is_id = tx.isascii() and tx.isprintable()
    stored = _stored(request.app.state.runtime, chain_alerts.find, tx.lower()) if is_id else None
    if stored is None:
        raise RefusedError(404, "tx: no alert has this transaction.", "tx")
    return _json(stored)


def _placed(dossier: Dossier, query: TraceQuery) -> Dossier:
    number, block_hash = dossier.block_number, dossier.block_hash
    if query.block_hash is None:
        if number is None or block_hash is None or number >= 2**53:
            return replace(dossier, block_number=None, block_hash=None)
        return dossier
    if number not in (None, query.block_number) or block_hash not in (None, query.block_hash):
        raise FieldError("block_hash", "and block_number are not those that the trace gives.")
    return replace(dossier, block_number=query.block_number, block_hash=query.block_hash)


async def _answers(request: Request, dossiers: list[Dossier], digest: str | None) -> list[bytes]:
    runtime, alerts = request.app.state.runtime, {}
    if not runtime.settings.shadow:
        on_node = await run_in_threadpool(_on_node, runtime, dossiers)
        alerts = await _write(request, lambda desk: intake.take_in(desk, dossiers, on_node, digest))
    return [_with_review(one.result, alerts.get(one.tx)) for one in dossiers]


def _on_node(runtime: Runtime, dossiers: list[Dossier]) -> dict[str, Standing]:
    if runtime.settings.node is None:
        return {}
    with runtime.database.reading() as connection:
        alerts = chain_alerts.among(connection, [one.tx for one in dossiers])
    known = {one.tx: intake.claimed(one) for one in dossiers if one.evidence}
    return ask_node(runtime.settings, known | {tx: Standing.of(one) for tx, one in alerts.items()})


async def _write(request: Request, work: Callable[[ChainCases], Result]) -> Result:
    settings = request.app.state.runtime.settings
    result: Result = await request.app.state.writer.run(
        lambda desk: work(ChainCases(desk.log.connection, settings))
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
