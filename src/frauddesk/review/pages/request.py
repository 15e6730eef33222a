"""One request for a page: what its handler sees, and how it answers."""

import re
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol
from urllib.parse import urlencode

from starlette.datastructures import FormData
from starlette.requests import Request, cookie_parser
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import Scope

from frauddesk.bundle.bundle import Bundle
from frauddesk.config.serving import Serving
from frauddesk.data.masking import mask_card_numbers
from frauddesk.errors import InputError
from frauddesk.review import lookup
from frauddesk.review.casework import Casework
from frauddesk.review.pages.rendering import render
from frauddesk.review.pages.submissions import Submission
from frauddesk.review.people import ADMIN, SUPPORT
from frauddesk.store import indexing
from frauddesk.store.cards import CardKey
from frauddesk.store.database import Database
from frauddesk.store.entities import EntityKeys
from frauddesk.store.log import Log, LogSession, Result, Write

PAGE_LENGTH = 50
LONGEST_NOTE = 2_000
BLOCK_DAYS = (1, 7, 30)  # how long an analyst can block for
_KEY = re.compile(r"[0-7][0-9a-f]{15}").fullmatch
_STRETCHES_A_PAGE = 8
_UNPRINTABLE = re.compile("[\0-\x08\x0b-\x1f\x7f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")
_NUMBER = re.compile(r"[0-9]{1,15}").fullmatch

SESSION_COOKIE, SIGN_IN_COOKIE = "frauddesk_session", "frauddesk_sign_in"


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
    writer: Write
    request: Request
    session: Any = None
    form: FormData = field(default_factory=FormData)
    submission: Submission | None = None

    def write(self, work: Callable[[LogSession], Result]) -> Result:
        """Do what the form asks, unless it has been sent before: the guard then answers."""
        return self.submission.write(work) if self.submission else self.writer(work)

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
            indexing.follow(database, self.writer, naming, head) for _ in range(_STRETCHES_A_PAGE)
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
            "currency": self.runtime.bundle.reading.currency,
            "is_analyst": self.is_analyst,
            "customer": naming.noun,
            "entities": naming.entities,
            "named": lambda event: lookup.names_in(naming, [event])[0],
            "block_days": BLOCK_DAYS,
            "typed": self.text,
            "once": secrets.token_urlsafe(16),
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


def set_cookie(visit: PageRequest, response: Response, name: str, value: str) -> None:
    headers = visit.request.headers
    # Behind a proxy the service sees plain HTTP. A false claim only makes the cookie stricter.
    claims = (visit.request.url.scheme, headers.get("x-forwarded-proto"), headers.get("origin"))
    secure = any(claim and claim.startswith("https") for claim in claims)
    path = visit.root or "/"
    response.set_cookie(name, value, path=path, httponly=True, samesite="lax", secure=secure)


def route_of(scope: Scope) -> str:
    """A request's path without the prefix."""
    path: str = scope["path"]
    return path.removeprefix(scope["root_path"])
