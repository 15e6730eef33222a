"""What every page request passes: its session, role and CSRF token, and being sent only once."""

import hmac
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlencode

import sqlalchemy as sa
from anyio import CapacityLimiter, sleep, to_thread
from fastapi.exception_handlers import http_exception_handler
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from frauddesk.config.durations import MINUTE
from frauddesk.data.masking import mask_card_numbers
from frauddesk.errors import InputError, UnavailableError
from frauddesk.review import people
from frauddesk.review.pages.request import (
    SESSION_COOKIE,
    SIGN_IN_COOKIE,
    PageError,
    PageRequest,
    Service,
    route_of,
)
from frauddesk.review.pages.submissions import TOKEN, SentBeforeError, Submission
from frauddesk.review.people import ANALYST, ROLES
from frauddesk.store.database import wall_clock
from frauddesk.store.log import Write

log = logging.getLogger(__name__)

ANYONE = "anyone"
_USUAL_FORM = 64 * 1024  # bytes
_LOOKS, _BETWEEN_LOOKS = 300, 0.1  # for the answer to an earlier sending; seconds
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
_REPLAYS_AT_ONCE = 2
_PAGES_AT_ONCE = 4  # more would only take the interpreter from scoring


@dataclass(frozen=True)
class Page:
    """A page's address, the role that it needs, and its handler."""

    method: str
    path: str
    role: str
    handler: Callable[[PageRequest], Response]
    largest: int = _USUAL_FORM
    slow: bool = False  # it checks a password
    replays: bool = False  # it goes through stored traffic, and must not hold up the others


class PageGuard:
    """Checks each page request's session, role and CSRF token."""

    def __init__(self, runtime: Service, write: Write) -> None:
        self._runtime, self._write = runtime, write
        self._quick, self._slow = CapacityLimiter(_PAGES_AT_ONCE), CapacityLimiter(1)
        self._replaying = CapacityLimiter(_REPLAYS_AT_ONCE)
        self._shown = set[str]()  # the paths that can be opened

    def to(self, page: Page) -> Callable[[Request], Awaitable[Response]]:
        if page.method == "GET":
            self._shown.add(page.path)

        async def endpoint(request: Request) -> Response:
            visit = PageRequest(self._runtime, self._write, request)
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
        visit = PageRequest(self._runtime, self._write, request)
        missing = PageError(404, "There is no such page", "Check the address.")
        return _guarded(await to_thread.run_sync(_error_page, visit, missing, limiter=self._quick))

    async def _serve(self, page: Page, visit: PageRequest) -> Response:
        if page.role != ANYONE:
            await to_thread.run_sync(_recognise, visit, limiter=self._quick)
            if visit.session is None:
                return await self._signed_out(page, visit)
            if ROLES.index(visit.session.role) < ROLES.index(page.role):
                title = "This is for analysts" if page.role == ANALYST else "This is for admins"
                raise PageError(403, title, "Ask an admin to change your role.")
        if page.method == "POST":
            await _read_form(visit, page.largest)
            _check_token(visit)
        limiter = self._slow if page.slow else self._replaying if page.replays else self._quick
        while (response := await self._earlier_answer(visit)) is None:
            with suppress(SentBeforeError):
                return await to_thread.run_sync(_handle, page, visit, limiter=limiter)
        return response

    async def _signed_out(self, page: Page, visit: PageRequest) -> Response:
        wanted, is_form = route_of(visit.request.scope), page.method == "POST"
        if is_form and visit.cookie(SESSION_COOKIE) and page.largest == _USUAL_FORM:
            # Its first sending may be what ended the session, as a change of password does.
            await _read_form(visit, page.largest)
            if (earlier := await self._earlier_answer(visit)) and "set-cookie" in earlier.headers:
                return earlier
        if is_form and page.path not in self._shown:
            is_part = page.path.rpartition("/")[0] in self._shown
            wanted = wanted.rpartition("/")[0] if is_part else "/"
        asked = visit.request.query_params.multi_items()
        # A link may fill in a form. The sign-in page shows no card number, even in a hidden field.
        if (
            not is_form
            and asked
            and all(mask_card_numbers(text) == text for one in asked for text in one)
        ):
            wanted += f"?{urlencode(asked)}"
        unsent = 1 if is_form and page.path != "/sign-out" else None
        return visit.go_to("/sign-in", next=None if wanted == "/" else wanted, unsent=unsent)

    async def _earlier_answer(self, visit: PageRequest) -> Response | None:
        if visit.submission is None:
            return None
        for _ in range(_LOOKS):
            with suppress(SentBeforeError):
                return await to_thread.run_sync(visit.submission.earlier, limiter=self._quick)
            await sleep(_BETWEEN_LOOKS)
        advice = "It is still being worked on, or was cut short. Open its page again and check."
        raise PageError(409, "This form was sent already", advice)


def _handle(page: Page, visit: PageRequest) -> Response:
    response, submission = None, visit.submission
    try:
        response = page.handler(visit)
    finally:
        if submission and submission.is_first:
            with suppress(UnavailableError):  # what was done must still be told
                submission.finish(response)
    if submission and not submission.is_first:
        # It may have been refused only because its twin had just done the work.
        return submission.earlier() or response
    return response


def _recognise(visit: PageRequest) -> None:
    if token := visit.cookie(SESSION_COOKIE):
        with visit.runtime.database.reading() as connection:
            visit.session = session = people.find(connection, token)
        if session and wall_clock() - session.seen_at > _TOUCH_EVERY:
            visit.write(lambda write: people.touch(write.log.connection, session))


async def _read_form(visit: PageRequest, largest: int) -> None:
    request = visit.request
    length = request.headers.get("content-length", "")
    if "transfer-encoding" in request.headers or not length.isdecimal():
        raise PageError(411, "The form has no length", "Send it from the page.")
    if int(length) > largest:
        limit = f"{largest // 2**20} MB" if largest >= 2**20 else f"{largest // 1024} kB"
        raise PageError(413, "That is too large", f"The limit is {limit}. Send less at a time.")
    try:
        visit.form = await request.form(max_files=1, max_part_size=largest)
    except (HTTPException, ClientDisconnect, ValueError):
        raise PageError(400, "The form was damaged", "Go back and send it again.") from None
    if visit.secret(TOKEN):
        runtime = visit.runtime
        sender = f"{visit.cookie(SESSION_COOKIE)} {route_of(request.scope)}"
        visit.submission = await to_thread.run_sync(
            Submission, runtime.database, visit.writer, runtime.cards, sender, visit.form
        )


def _check_token(visit: PageRequest) -> None:
    expected = visit.session.csrf if visit.session else visit.cookie(SIGN_IN_COOKIE)
    same = hmac.compare_digest(expected.encode(), visit.secret("csrf").encode())
    elsewhere = visit.request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
    if elsewhere or not (expected and same):
        raise PageError(403, "This form has expired", "Go back, reload the page and try again.")


def _error_page(visit: PageRequest, error: Exception) -> Response:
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
