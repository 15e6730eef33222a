"""Signing in and out, changing one's password, and an admin's page of accounts."""

import re
import secrets
from typing import Any

from starlette.responses import Response

from frauddesk.config.durations import describe_duration
from frauddesk.errors import InputError
from frauddesk.review import people
from frauddesk.review.pages.request import SESSION_COOKIE, SIGN_IN_COOKIE, PageRequest, set_cookie
from frauddesk.review.people import (
    ATTEMPT_WINDOW,
    ROLES,
    SHORTEST_PASSWORD,
    is_throttled,
    list_users,
    password_hash_of,
    plain_name,
    random_password,
)
from frauddesk.store import audit, cases
from frauddesk.store.log import LogSession

_OWN_PATH = re.compile(r"(?:/[a-z0-9-]+)+(?:\?[\w%+=&.~-]*)?", re.ASCII).fullmatch
_TOKEN = re.compile(r"[0-9a-f]{64}").fullmatch
_WRONG = "The name or the password is wrong."

_CHANGES: dict[str, dict[str, Any]] = {
    "disable": {"active": False},
    "enable": {"active": True},
    **{role: {"role": role} for role in ROLES},
}


class ThrottledError(InputError):
    """There were too many attempts to sign in."""

    def __init__(self) -> None:
        wait = describe_duration(ATTEMPT_WINDOW)
        super().__init__(f"Too many attempts. Wait {wait}, or ask an admin for a new password.")


def show_sign_in(visit: PageRequest, problem: str | None = None, status: int = 200) -> Response:
    token = visit.cookie(SIGN_IN_COOKIE)
    token = token if _TOKEN(token) else secrets.token_hex(32)
    response = visit.page("sign_in.html", status, problem=problem, csrf=token, next=_next(visit))
    set_cookie(visit, response, SIGN_IN_COOKIE, token)
    return response


def sign_in(visit: PageRequest) -> Response:
    name = plain_name(visit.secret("name"))
    try:
        password_hash = _checked(visit, name, visit.secret("password"))

        def start(session: LogSession) -> str:
            # The password may have been reset while it was being checked.
            if password_hash_of(session.log.connection, name) != password_hash:
                raise InputError(_WRONG)
            people.forgive(session.log.connection, name)
            audit.record(session.log.connection, name, "sign in", f"from {_address(visit)}")
            return people.start(session.log.connection, name)

        token = visit.write(start)
    except InputError as error:
        return show_sign_in(visit, str(error), 429 if isinstance(error, ThrottledError) else 422)
    set_cookie(visit, response := visit.go_to(_next(visit)), SESSION_COOKIE, token)
    return response


def sign_out(visit: PageRequest) -> Response:
    def end(session: LogSession) -> None:
        cases.release(session.log.connection, visit.name)
        people.end(session.log.connection, visit.session)
        audit.record(session.log.connection, visit.name, "sign out")

    visit.write(end)
    (response := visit.go_to("/sign-in")).delete_cookie(SESSION_COOKIE, visit.root or "/")
    return response


def show_account(visit: PageRequest, problem: str | None = None) -> Response:
    done = visit.secret("done") and "Your password is changed, and other browsers are signed out."
    return visit.page("account.html", problem=problem, done=done, least=SHORTEST_PASSWORD)


def change_password(visit: PageRequest) -> Response:
    try:
        if visit.secret("new") != visit.secret("again"):
            raise InputError("The two new passwords differ.")
        password_hash = people.hashed(visit.secret("new"))
        _checked(visit, visit.name, visit.secret("password"), "Your present password is wrong.")
    except InputError as error:
        return show_account(visit, str(error))

    def change(session: LogSession) -> str:
        people.change(session.log.connection, visit.name, visit.name, password_hash=password_hash)
        return people.start(session.log.connection, visit.name)

    set_cookie(
        visit, response := visit.go_to("/account", done=1), SESSION_COOKIE, visit.write(change)
    )
    return response


def _checked(visit: PageRequest, name: str, password: str, wrong: str = _WRONG) -> str:
    """The account's hash, if the password is right. A name with no account takes the same steps."""
    address = _address(visit)
    with visit.runtime.database.reading() as connection:
        throttled = is_throttled(connection, name, address)
        password_hash = password_hash_of(connection, name)
    if throttled or not visit.write(lambda d: people.attempt(d.log.connection, name, address)):
        raise ThrottledError
    if people.is_right(password_hash, password) and password_hash:
        return password_hash
    actor = name if password_hash else audit.UNKNOWN  # people type passwords into the wrong box
    visit.write(
        lambda d: audit.record(d.log.connection, actor, "wrong password", f"from {address}")
    )
    raise InputError(wrong)


def _address(visit: PageRequest) -> str:
    return visit.request.client.host if visit.request.client else "an unknown address"


def _next(visit: PageRequest) -> str:
    return path if _OWN_PATH(path := visit.secret("next")) else "/"


def show_people(
    visit: PageRequest, problem: str | None = None, issued: tuple[str, str] | None = None
) -> Response:
    with visit.runtime.database.reading() as connection:
        everyone = list_users(connection)
    done = visit.secret("done") and "The account is changed."
    return visit.page("people.html", problem=problem, done=done, users=everyone, issued=issued)


def add(visit: PageRequest) -> Response:
    name, role, password = visit.text("name"), visit.text("role"), random_password()
    password_hash = people.hashed(password)
    try:
        visit.write(lambda d: people.add(d.log.connection, name, role, password_hash, visit.name))
    except InputError as error:
        return show_people(visit, str(error))
    return show_people(visit, issued=(plain_name(name), password))


def change(visit: PageRequest) -> Response:
    name, wanted = plain_name(visit.text("account")), visit.secret("change")
    password = random_password() if wanted == "reset" else None
    changes = {"password_hash": people.hashed(password)} if password else _CHANGES.get(wanted, {})
    try:
        if name == visit.name:
            raise InputError("Another admin must change your account.")
        if not changes:
            raise InputError("Choose what to change.")
        visit.write(
            lambda session: people.change(session.log.connection, name, visit.name, **changes)
        )
    except InputError as error:
        return show_people(visit, str(error))
    return (
        show_people(visit, issued=(name, password)) if password else visit.go_to("/people", done=1)
    )
