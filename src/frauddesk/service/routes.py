"""The endpoints other than `POST /v1/decisions`, which the gate answers itself."""

from contextlib import suppress
from typing import Any

import orjson
import sqlalchemy as sa
from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.concurrency import run_in_threadpool

from frauddesk.data.events.reader import read_id
from frauddesk.data.masking import mask_card_numbers
from frauddesk.service.examples import examples
from frauddesk.service.messages import Amendment, Outcome, flag, parse
from frauddesk.service.no_model import has_model
from frauddesk.service.records import record_of
from frauddesk.service.runtime import Runtime
from frauddesk.service.writer import Writer
from frauddesk.store.health import latest as latest_check
from frauddesk.store.matching import count_unmatched

router = APIRouter()


@router.get("/v1/decisions/{id_:path}")
def get_decision(request: Request, id_: str) -> Response:
    explain = flag("explain", request.query_params.get("explain"))
    return _json(record_of(_runtime(request), read_id("id", id_), explain=explain))


@router.patch("/v1/decisions/{id_:path}")
async def amend_decision(request: Request, id_: str) -> Response:
    body, id_ = parse(Amendment, await request.body()), read_id("id", id_)
    alias = None if body.processor_id is None else read_id("processor_id", body.processor_id)
    await _writer(request).run(lambda desk: desk.amend(id_, body.status, alias))
    return _json(await run_in_threadpool(record_of, _runtime(request), id_))


@router.post("/v1/outcomes")
async def post_outcome(request: Request) -> Response:
    body, runtime = parse(Outcome, await request.body()), _runtime(request)
    id_ = read_id("id", body.id)
    matched = await _writer(request).run(
        lambda desk: desk.record_outcome(id_, body.fraud, body.known_at, body.source)
    )
    runtime.metrics.outcomes.labels(str(matched).lower()).inc()
    shown = mask_card_numbers(id_) if runtime.bundle.reading.id_holds_cards else id_
    return _json({"id": shown, "matched": matched})


@router.get("/v1/examples")
def get_examples(request: Request) -> Response:
    runtime = _runtime(request)
    return _json(examples(runtime.bundle, runtime.now) if has_model(runtime.bundle) else [])


@router.get("/health")
async def get_health(request: Request) -> Response:
    runtime, available = _runtime(request), _writer(request).available
    status = "ok" if available else "unavailable"
    health = {"status": status, "model": runtime.model, "shadow": runtime.settings.shadow}
    return _json(health, 200 if available else 503)


@router.get("/metrics")
def get_metrics(request: Request) -> Response:
    runtime, available = _runtime(request), _writer(request).available
    metrics = runtime.metrics
    metrics.available.set(available)
    metrics.model.clear()
    metrics.model.labels(runtime.model).set(1)
    if available:
        with suppress(sa.exc.SQLAlchemyError), runtime.database.reading() as connection:
            metrics.unmatched.set(count_unmatched(connection))
            metrics.health.check = latest_check(connection, runtime.model)
    return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)


def _runtime(request: Request) -> Runtime:
    runtime: Runtime = request.app.state.runtime
    return runtime


def _writer(request: Request) -> Writer:
    writer: Writer = request.app.state.writer
    return writer


def _json(content: Any, status: int = 200) -> Response:
    return Response(orjson.dumps(content), status, media_type="application/json")
