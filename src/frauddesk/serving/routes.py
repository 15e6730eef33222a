"""The endpoints other than `POST /v1/decisions`, which the guard answers itself."""

from contextlib import suppress
from typing import Any

import numpy as np
import orjson
import sqlalchemy as sa
from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.concurrency import run_in_threadpool

from frauddesk.data.events import FieldError
from frauddesk.data.events.reader import read_id
from frauddesk.data.masking import mask_card_numbers
from frauddesk.data.outcomes import UNDATED
from frauddesk.engine.answer import explained, with_reasons
from frauddesk.engine.incidents import ALARM
from frauddesk.review.incidents import Description
from frauddesk.serving.messages import Amendment, Outcome, decision_fields, flag, parse
from frauddesk.serving.openapi import examples
from frauddesk.serving.processors.joining import join_waiting
from frauddesk.serving.runtime import Runtime
from frauddesk.serving.session import NotFoundError, WriteSession
from frauddesk.serving.writer import Writer
from frauddesk.store import cases, disputes, incidents
from frauddesk.store.cards import shown
from frauddesk.store.decisions import read_answers
from frauddesk.store.health import latest as latest_check
from frauddesk.store.log import (
    Log,
    aliases_of,
    count_unmatched,
    find_transaction,
    status_of,
    transaction_record,
)

router = APIRouter()

INCIDENTS_LISTED = 100


def record_of(runtime: Runtime, either_id: str, *, explain: bool = False) -> dict[str, Any]:
    """The fields of a `messages.Record`."""
    hidden, bundle = runtime.cards.hide(either_id), runtime.bundle
    with runtime.database.reading() as connection:
        entries = find_transaction(book := Log(connection), hidden)
        if not entries or not (answers := read_answers(connection, [entries[0].seq])):
            raise NotFoundError
        aliases = aliases_of(connection, entries[0].id)
        disputed = disputes.about(connection, [entries[0].id])
        alert = next(iter(cases.find_alerts(connection, [entries[0].seq])), None)
        present = runtime.now_in(book)
    (answer,) = answers.values()
    answer.id = either_id if entries[0].id == hidden else shown(entries[0].id)
    if bundle.reading.id_holds_cards:
        answer.id = mask_card_numbers(answer.id)
    if explain:
        answer = explained(runtime.bundle_of(answer.model), answer)
    elif answer.lacks_reasons:
        answer = with_reasons(runtime.bundle_of(answer.model), answer)

    record, status = transaction_record(entries), status_of(entries)
    # Unlike features, a label does follow our own decline: such a payment has no chargeback.
    stopped = answer.decision == "decline" and not answer.shadow
    stopped |= alert is not None and alert.action == "decline"
    stopped |= answer.decision == "challenge" and not answer.shadow and answer.challenge is None
    record.unknowable |= status == "declined" or (status is None and stopped)
    record.unknowable |= answer.challenge not in (None, "passed")
    record.unknowable |= bundle.label_delay is None
    now = max(present or 0, record.event.time)
    # Reports made since the last transaction are dated microseconds after it, to keep their order.
    now += len(record.reports)
    known = [span.fraud for span in record.label_spans(bundle.label_delay) if span.known_by(now)]
    review = cases.review_fields(alert) if alert else {"verdict": None, "review": None}
    challenged = answer.challenge or answer.decision == "challenge"
    return decision_fields(answer) | {
        **review,
        "status": status,
        **({"challenge": answer.challenge} if challenged else {}),
        "processor_ids": [shown(alias) for alias in aliases],
        "outcomes": [
            {"fraud": one.fraud, "known_at": _time(runtime, one.known_at), "source": one.source}
            for one in record.reports
        ],
        "disputes": [
            {name: getattr(one, name) for name in ("kind", "reason", "fraud", "result", "source")}
            | {"known_at": None if one.opened_at is None else _time(runtime, one.opened_at)}
            for one in disputed
        ],
        "label": ("fraud" if known[-1] else "legitimate") if known else None,
    }


def _time(runtime: Runtime, moment: int) -> str | float | None:
    if moment == UNDATED:
        return None
    value = runtime.bundle.reading.clock.series(np.array([moment]))[0]
    return value if isinstance(value, float) else str(value.isoformat())


@router.get("/v1/decisions/{id_:path}")
def get_decision(request: Request, id_: str) -> Response:
    explain = flag("explain", request.query_params.get("explain"))
    return _json(record_of(_runtime(request), read_id("id", id_), explain=explain))


@router.patch("/v1/decisions/{id_:path}")
async def amend_decision(request: Request, id_: str) -> Response:
    body, id_ = parse(Amendment, await request.body()), read_id("id", id_)
    alias = None if body.processor_id is None else read_id("processor_id", body.processor_id)

    def amend(session: WriteSession) -> None:
        session.amend(id_, body.status, alias)
        if body.challenge:
            session.record_challenge(id_, body.challenge)
        if alias is not None:
            join_waiting(session, [session.cards.hide(alias)])

    await _writer(request).run(amend)
    return _json(await run_in_threadpool(record_of, _runtime(request), id_))


@router.post("/v1/outcomes")
async def post_outcome(request: Request) -> Response:
    body, runtime = parse(Outcome, await request.body()), _runtime(request)
    id_ = read_id("id", body.id)
    matched = await _writer(request).run(lambda session: _record(session, id_, body))
    runtime.metrics.outcomes.labels(str(matched).lower()).inc()
    shown = mask_card_numbers(id_) if runtime.bundle.reading.id_holds_cards else id_
    return _json({"id": shown, "matched": matched})


def _record(session: WriteSession, id_: str, body: Outcome) -> bool:
    if body.kind:
        told = body.model_dump(exclude={"id", "kind"})
        return session.record_dispute(id_, body.kind, **told)
    if body.reason or body.result:
        raise FieldError("kind", "is missing. A reason or a result needs dispute or warning.")
    if body.fraud is None:
        raise FieldError("fraud", "is missing.")
    return session.record_outcome(id_, body.fraud, body.known_at, body.source)


@router.get("/v1/incidents")
def get_incidents(request: Request) -> Response:
    runtime, before = _runtime(request), request.query_params.get("before")
    if before is not None and not (before.isascii() and before.isdecimal() and len(before) < 16):
        raise FieldError("before", "must be an incident's id.")
    with runtime.database.reading() as connection:
        rows = incidents.latest(connection, INCIDENTS_LISTED, int(before) if before else None)
        book, schema = Log(connection), runtime.bundle.reading
        return _json([Description.of(book, schema, row).fields() for row in rows])


@router.get("/v1/examples")
def get_examples(request: Request) -> Response:
    runtime = _runtime(request)
    return _json(examples(runtime.bundle, runtime.now) if runtime.bundle.takes_payments else [])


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
    metrics.policy.set(runtime.policy)
    metrics.model.clear()
    metrics.model.labels(runtime.model).set(1)
    if available:
        with suppress(sa.exc.SQLAlchemyError), runtime.database.reading() as connection:
            metrics.unmatched.set(count_unmatched(connection))
            ongoing = [*map(incidents.as_incident, incidents.ongoing(connection))]
            metrics.incidents.set(len(ongoing))
            metrics.attempts.set(sum(one.attempts for one in ongoing))
            metrics.stood_down.set(any(ALARM in one.guards for one in ongoing))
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
