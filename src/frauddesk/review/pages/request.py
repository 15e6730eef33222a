"""One request for a page: its session, role and CSRF token, and what its handler sees."""

import hmac
import logging
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol
from urllib.parse import urlencode

import sqlalchemy as sa
from anyio import CapacityLimiter, to_thread
from fastapi.exception_handlers import http_exception_handler
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request, cookie_parser
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import Scope

from frauddesk.bundle.bundle import Bundle
from frauddesk.config.durations import MINUTE
from frauddesk.config.serving import Serving
from frauddesk.data.masking import mask_card_numbers
from frauddesk.errors import InputError, UnavailableError
from frauddesk.review import lookup, people
from frauddesk.review.casework import Casework
from frauddesk.review.pages.rendering import render
from frauddesk.review.people import ADMIN, ANALYST, ROLES, SUPPORT
from frauddesk.store import indexing
from frauddesk.store.cards import CardKey
from frauddesk.store.database import Database, wall_clock
from frauddesk.store.entities import EntityKeys
from frauddesk.store.log import Log, Write

log = logging.getLogger(__name__)

PAGE_LENGTH = 50
LONGEST_NOTE = 2_000
BLOCK_DAYS = (1, 7, 30)  # how long an analyst can block for
_KEY = re.compile(r"[0-7][0-9a-f]{15}").fullmatch
_STRETCHES_A_PAGE = 8
_UNPRINTABLE = re.compile("[\0-\x08\x0b-\x1f\x7f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")
_NUMBER = re.compile(r"[0-9]{1,15}").fullmatch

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
_REPLAYS_AT_ONCE = 2
_PAGES_AT_ONCE = 4  # more would only take the interpreter from scoring


class Service(Protocol):
    """What the pages read of the running service."""

    database: Database
    settings: Serving
    casework: Casework
    cards: CardKey
    now: int | None  # going by the transactions

    @property
    def bundle(self) -> Bundle: ...

    @property
    def bundle_of(self) -> Callable[[str], Bundle]:
        """Finds a model that has served by its id."""


class PageError(Exception):
    """A page can't be shown, with the advice to show in its place."""

    def __init__(self, status: int, title: str, advice: str) -> None:
        self.status, self.title, self.advice = status, title, advice


@dataclass
class PageRequest:
    """One request for a page, as its handler sees it.

    Fields come from the form or, failing that, the address.
    """

    runtime: Service
    write: Write
    request: Request
    session: Any = None
    form: FormData = field(default_factory=FormData)

    @property
    def name(self) -> str:
        return str(self.session.name)

    @property
    def is_analyst(self) -> bool:
        """Or an admin. Nobody else may judge, or read a rule's condition."""
        return self.session is not None and self.session.role != SUPPORT

    @property
    def path(self) -> Mapping[str, str]:
        return self.request.path_params

    @property
    def root(self) -> str:
        """What every address of the desk starts with."""
        return self.runtime.settings.path_prefix

    @property
    def naming(self) -> EntityKeys:
        return self.runtime.casework.naming(self.runtime.bundle)

    @property
    def start(self) -> int:
        """The first row to show of a long table."""
        return min(self.number("start") or 0, 10**9)

    def secret(self, name: str) -> str:
        """A field that may hold a password or a card number, and so must not be shown or kept."""
        given = self.form if self.request.method == "POST" else self.request.query_params
        value = given.get(name, "")
        return _UNPRINTABLE.sub("", value) if isinstance(value, str) else ""

    def text(self, name: str) -> str:
        return mask_card_numbers(self.secret(name).strip())

    def note(self, name: str) -> str:
        if len(text := self.text(name)) > LONGEST_NOTE:
            raise InputError(f"The {name} is over the limit of {LONGEST_NOTE:,} characters.")
        return text

    def number(self, name: str) -> int | None:
        text = self.path.get(name) or self.secret(name).strip()
        return int(text) if _NUMBER(text) else None

    def key(self, name: str) -> int | None:
        """An entity's keyed hash."""
        text = self.path.get(name) or self.secret(name)
        return int(text, 16) if _KEY(text) else None

    def numbers(self, name: str) -> list[int]:
        return [
            int(one) for one in self.form.getlist(name) if isinstance(one, str) and _NUMBER(one)
        ]

    def choice(self, name: str, choices: Any) -> str:
        """One of the choices, and by default the first."""
        return given if (given := self.secret(name)) in choices else str(next(iter(choices)))

    def cookie(self, name: str) -> str:
        """The first, which has the longest path: a desk at / may have set another."""
        given = ";".join(self.request.headers.getlist("cookie")).split(";")
        return cookie_parser(";".join(reversed(given))).get(name, "")

    def follow_log(self) -> bool:
        """Index the latest entries, and say whether that was all: a long backlog is left."""
        database, naming = self.runtime.database, self.naming
        with database.reading() as connection:
            head = Log(connection).head
        steps = (
            indexing.follow(database, self.write, naming, head) for _ in range(_STRETCHES_A_PAGE)
        )
        return not all(steps)

    def link(self, path: str, **query: Any) -> str:
        given = {name: value for name, value in query.items() if value not in (None, "")}
        return self.root + (f"{path}?{urlencode(given)}" if given else path)

    def go_to(self, path: str, **query: Any) -> Response:
        return RedirectResponse(self.link(path, **query), 303)

    def page(self, template: str, status: int = 200, **context: Any) -> Response:
        """A `problem` is shown at the top, and so is what was just `done`."""
        naming = self.naming
        shared = {
            "session": self.session,
            "is_admin": self.session is not None and self.session.role == ADMIN,
            "shadow": self.runtime.settings.shadow,
            "clock": self.runtime.bundle.reading.clock,
            "is_analyst": self.is_analyst,
            "customer": naming.noun,
            "entities": naming.entities,
            "named": lambda event: lookup.names_in(naming, [event])[0],
            "block_days": BLOCK_DAYS,
            "typed": self.text,
            "root": self.root,
            "link": self.link,
            "start": self.start,
            "length": PAGE_LENGTH,
            "problem": None,
            "done": None,
        }
        if context.get("problem") and status == 200:
            status = 422
        return HTMLResponse(render(template, shared | context), status)


@dataclass(frozen=True)
class Page:
    """A page's address, the role that it needs, and its handler."""

    method: str
    path: str
    role: str
    handler: Callable[[PageRequest], Response]
    largest: int = 64 * 1024  # bytes in its form
    slow: bool = False  # it checks a password
    replays: bool = False  # it goes through stored traffic, and must not hold up the others


class PageGuard:
    """Checks each page request's session, role and CSRF token."""

    def __init__(self, runtime: Service, write: Write) -> None:
        self._runtime, self._write = runtime, write
        self._quick, self._slow = CapacityLimiter(_PAGES_AT_ONCE), CapacityLimiter(1)
        self._replaying = CapacityLimiter(_REPLAYS_AT_ONCE)

    def to(self, page: Page) -> Callable[[Request], Awaitable[Response]]:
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
                wanted = route_of(visit.request.scope) if page.method == "GET" else "/"
                return visit.go_to("/sign-in", next=None if wanted == "/" else wanted)
            if ROLES.index(visit.session.role) < ROLES.index(page.role):
                title = "This is for analysts" if page.role == ANALYST else "This is for admins"
                raise PageError(403, title, "Ask an admin to change your role.")
        if page.method == "POST":
            await _read_form(visit, page.largest)
        limiter = self._slow if page.slow else self._replaying if page.replays else self._quick
        return await to_thread.run_sync(page.handler, visit, limiter=limiter)


def set_cookie(visit: PageRequest, response: Response, name: str, value: str) -> None:
    headers = visit.request.headers
    # Behind a proxy the service sees plain HTTP. A false claim only makes the cookie stricter.
    claims = (visit.request.url.scheme, headers.get("x-forwarded-proto"), headers.get("origin"))
    secure = any(claim and claim.startswith("https") for claim in claims)
    path = visit.root or "/"
    response.set_cookie(name, value, path=path, httponly=True, samesite="lax", secure=secure)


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
    expected = visit.session.csrf if visit.session else visit.cookie(SIGN_IN_COOKIE)
    same = hmac.compare_digest(expected.encode(), visit.secret("csrf").encode())
    elsewhere = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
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


def route_of(scope: Scope) -> str:
    """A request's path without the prefix."""
    path: str = scope["path"]
    return path.removeprefix(scope["root_path"])
