"""What every page goes through: its session, role and CSRF token, a thread, and safe headers."""

import hmac
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import sqlalchemy as sa
from anyio import CapacityLimiter, to_thread
from fastapi.exception_handlers import http_exception_handler
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from frauddesk.config.durations import MINUTE
from frauddesk.errors import InputError, UnavailableError
from frauddesk.service.console.visit import PageError, Service, Visit
from frauddesk.service.paths import route_of
from frauddesk.store import sessions
from frauddesk.store.database import wall_clock
from frauddesk.store.log import Write
from frauddesk.store.users import ADMIN

log = logging.getLogger(__name__)

ANYONE = "anyone"
SESSION_COOKIE, SIGN_IN_COOKIE = "frauddesk_session", "frauddesk_sign_in"
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_TOUCH_EVERY = 5 * MINUTE
_PAGES_AT_ONCE = 4  # more would only take the interpreter from scoring


@dataclass(frozen=True)
class Page:
    method: str
    path: str
    role: str
    handler: Callable[[Visit], Response]
    largest: int = 64 * 1024  # bytes in its form
    slow: bool = False  # it checks a password


class Door:
    def __init__(self, runtime: Service, write: Write) -> None:
        self._runtime, self._write = runtime, write
        self._quick, self._slow = CapacityLimiter(_PAGES_AT_ONCE), CapacityLimiter(1)

    def to(self, page: Page) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            visit = Visit(self._runtime, self._write, request)
            try:
                response = await self._serve(page, visit)
            except Exception as error:
                response = await to_thread.run_sync(_error_page, visit, error, limiter=self._quick)
            finally:
                await visit.form.close()
            return _guarded(response)

        return endpoint

    async def no_such_page(self, request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException) and "html" not in request.headers.get("accept", ""):
            return await http_exception_handler(request, error)
        visit = Visit(self._runtime, self._write, request)
        missing = PageError(404, "There is no such page", "Check the address.")
        return _guarded(await to_thread.run_sync(_error_page, visit, missing, limiter=self._quick))

    async def _serve(self, page: Page, visit: Visit) -> Response:
        if page.role != ANYONE:
            await to_thread.run_sync(_recognise, visit, limiter=self._quick)
            if visit.session is None:
                wanted = route_of(visit.request.scope) if page.method == "GET" else "/"
                return visit.go_to("/sign-in", next=None if wanted == "/" else wanted)
            if page.role == ADMIN and visit.session.role != ADMIN:
                raise PageError(403, "This is for admins", "Ask an admin to change your role.")
        if page.method == "POST":
            await _read_form(visit, page.largest)
        limiter = self._slow if page.slow else self._quick
        return await to_thread.run_sync(page.handler, visit, limiter=limiter)


def set_cookie(visit: Visit, response: Response, name: str, value: str) -> None:
    headers = visit.request.headers
    # Behind a proxy the service sees plain HTTP. A false claim only makes the cookie stricter.
    claims = (visit.request.url.scheme, headers.get("x-forwarded-proto"), headers.get("origin"))
    secure = any(claim and claim.startswith("https") for claim in claims)
    path = visit.root or "/"
    response.set_cookie(name, value, path=path, httponly=True, samesite="lax", secure=secure)


def _recognise(visit: Visit) -> None:
    if token := visit.cookie(SESSION_COOKIE):
        with visit.runtime.database.reading() as connection:
            visit.session = session = sessions.find(connection, token)
        if session and wall_clock() - session.seen_at > _TOUCH_EVERY:
            visit.write(lambda desk: sessions.touch(desk.log.connection, session))


async def _read_form(visit: Visit, largest: int) -> None:
    request = visit.request
    length = request.headers.get("content-length", "")
    if "transfer-encoding" in request.headers or not length.isdecimal():
        raise PageError(411, "The form has no length", "Send it from the page.")
    if int(length) > largest:
        limit = f"{largest // 2**20} MB" if largest >= 2**20 else f"{largest // 1024} kB"
        raise PageError(413, "That is too large", f"The limit is {limit}. Send less at a time.")
    try:
        visit.form = await request.form(max_files=1)
    except (HTTPException, ClientDisconnect, ValueError):
        raise PageError(400, "The form was damaged", "Go back and send it again.") from None
    expected = visit.session.csrf if visit.session else visit.cookie(SIGN_IN_COOKIE)
    same = hmac.compare_digest(expected.encode(), visit.secret("csrf").encode())
    elsewhere = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
    if elsewhere or not (expected and same):
        raise PageError(403, "This form has expired", "Go back, reload the page and try again.")


def _error_page(visit: Visit, error: Exception) -> Response:
    if isinstance(error, InputError):
        error = PageError(422, "That can't be done", str(error))
    elif isinstance(error, UnavailableError | sa.exc.SQLAlchemyError):
        advice = "Wait a moment and reload. If you were saving something, check that it is there."
        error = PageError(503, "The database can't be reached", advice)
    elif not isinstance(error, PageError):
        log.error("A page failed", exc_info=error)
        error = PageError(500, "Something went wrong", "The service's log has the cause.")
    return visit.page("error.html", error.status, title=error.title, advice=error.advice)


def _guarded(response: Response) -> Response:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response
