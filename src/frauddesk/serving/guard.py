"""What every API request goes through: its key, its size limit, and errors as JSON."""

import logging
import time
from typing import Any
from urllib.parse import parse_qs

import orjson
import polars as pl
import sqlalchemy as sa
from anyio import CapacityLimiter, fail_after, to_thread
from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from frauddesk.config.serving import PROCESSORS
from frauddesk.data.events import FieldError
from frauddesk.data.events.event import ConflictError
from frauddesk.engine.answer import Answer, explained, with_reasons
from frauddesk.errors import UnavailableError
from frauddesk.review.pages.request import route_of
from frauddesk.serving.messages import decision_fields, flag, json_object
from frauddesk.serving.runtime import Runtime
from frauddesk.serving.session import DecisionRequest, NotFoundError
from frauddesk.serving.writer import PATIENCE, Writer
from frauddesk.store.decisions import save_reasons

log = logging.getLogger(__name__)

LARGEST_BODY = 256 * 1024
LARGEST_BODIES = {"/v1/chain/traces": 16 * 2**20, "/v1/chain/transactions": 2 * 2**20}
SIGNED_PATHS = tuple(f"/v1/webhooks/{name}" for name in PROCESSORS)  # they need no key
LARGEST_EVENT = 2**20  # one that is of no use here must be accepted too, or it comes again
_LIMITS = LARGEST_BODIES | dict.fromkeys(SIGNED_PATHS, LARGEST_EVENT)
_NO_PAYMENTS = "This desk has no model for payments. Start it with one: frauddesk serve BUNDLE"
_NEED_A_MODEL = ("/v1/decisions", "/v1/outcomes", *SIGNED_PATHS)
_STATUS = {NotFoundError: 404, ConflictError: 409}
_HEADERS = {401: [(b"www-authenticate", b"Bearer")], 503: [(b"retry-after", b"1")]}


class ReasonFinder:
    """Finds the reasons that would have held up the writer.

    Only the alert's own caller waits. Its reasons follow from the stored features, so after a
    failure the retry finds the same ones.
    """

    def __init__(self, runtime: Runtime, writer: Writer) -> None:
        self._runtime, self._writer = runtime, writer
        self._cores = CapacityLimiter(max(pl.thread_pool_size() - 1, 1))  # one is the writer's

    async def complete(self, answer: Answer) -> Answer:
        try:
            with fail_after(PATIENCE):
                whole = await to_thread.run_sync(self._find, answer, limiter=self._cores)
        except TimeoutError:
            raise UnavailableError from None
        await self._writer.run(lambda session: save_reasons(session.log.connection, whole))
        return whole

    def _find(self, answer: Answer) -> Answer:
        return with_reasons(self._runtime.bundle_of(answer.model), answer)


class RefusedError(Exception):
    """A request was refused, with its HTTP status."""

    def __init__(self, status: int, detail: str, field: str | None = None) -> None:
        self.status, self.detail, self.field = status, detail, field


def refusal_for(error: Exception) -> RefusedError:
    if isinstance(error, RefusedError):
        return error
    if isinstance(error, FieldError):
        return RefusedError(_STATUS.get(type(error), 422), str(error), error.field)
    if isinstance(error, UnavailableError | sa.exc.SQLAlchemyError):
        return RefusedError(503, "The database can't be used just now. Send the request again.")
    log.error("A request failed", exc_info=error)
    return RefusedError(500, "frauddesk failed. Its log has the cause.")


class ApiGuard:
    """Guards `/v1/` and `/metrics`, and lets all else through to the app untouched."""

    def __init__(self, app: ASGIApp, runtime: Runtime, writer: Writer) -> None:
        self.app, self._runtime, self._writer = app, runtime, writer
        self._reasoner = ReasonFinder(runtime, writer)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = route_of(scope) if scope["type"] == "http" else ""
        if not path.startswith(("/v1/", "/metrics")) or path == "/v1/examples":
            await self.app(scope, receive, send)
            return
        try:
            headers = dict(scope["headers"])
            scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
            if (keys := self._runtime.keys).stale:
                await run_in_threadpool(keys.refresh)
            admitted = scheme.lower() == b"bearer" and keys.admits(key.strip())
            if not admitted and path not in SIGNED_PATHS:
                raise RefusedError(401, "Send a valid key as Authorization: Bearer KEY.")
            if path.startswith(_NEED_A_MODEL) and not self._runtime.bundle.takes_payments:
                raise RefusedError(404, _NO_PAYMENTS)
            largest = _LIMITS.get(path, LARGEST_BODY)
            if (body := await _body(receive, headers, largest)) is None:
                return
            # Routing and validation in FastAPI would cost more than the decision does.
            if path == "/v1/decisions" and scope["method"] == "POST":
                await _send(send, 200, await self._decide(body, headers, scope["query_string"]))
            else:
                await self.app(scope, _replay(body), send)
        except Exception as error:
            await self.refuse(error)(scope, receive, send)

    def refuse(self, error: Exception) -> ASGIApp:
        refusal = refusal_for(error)
        self._runtime.metrics.refusals.labels(refusal.status).inc()
        # The detail may quote a value, so it goes only to the caller.
        log.warning("Refused", extra={"facts": {"status": refusal.status, "field": refusal.field}})

        async def respond(_scope: Scope, _receive: Receive, send: Send) -> None:
            await _send(send, refusal.status, {"detail": refusal.detail, "field": refusal.field})

        return respond

    async def _decide(self, body: bytes, headers: dict[bytes, bytes], query: bytes) -> Any:
        started, runtime = time.perf_counter(), self._runtime
        asked = parse_qs(query.decode("latin-1")).get("explain") if query else None
        explain = bool(asked and flag("explain", asked[-1]))
        key = headers.get(b"idempotency-key", b"").decode("latin-1")
        answer = await self._writer.decide(DecisionRequest(json_object(body), key))
        if answer.lacks_reasons:
            answer = await self._reasoner.complete(answer)
        if explain:
            answer = await run_in_threadpool(
                lambda: explained(runtime.bundle_of(answer.model), answer)
            )
        runtime.metrics.decided(answer.decision).inc()
        runtime.metrics.seconds.observe(time.perf_counter() - started)
        if answer.partial_history:
            runtime.metrics.partial.inc()
        return decision_fields(answer)


async def _body(receive: Receive, headers: dict[bytes, bytes], largest: int) -> bytes | None:
    """None if the caller has gone."""
    body = bytearray()
    promised = int(headers.get(b"content-length", 0))
    while max(promised, len(body)) <= largest:
        message = await receive()
        if message["type"] != "http.request":
            return None
        body += message.get("body", b"")
        if not message.get("more_body") and len(body) <= largest:
            return bytes(body)
    raise RefusedError(413, f"body: is over the limit of {largest // 1024:,} KiB.", "body")


def _replay(body: bytes) -> Receive:
    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    return receive


async def _send(send: Send, status: int, content: Any) -> None:
    body = orjson.dumps(content)
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    headers += _HEADERS.get(status, ())
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
