"""Signing in and out, and changing one's own password."""

import re
import secrets

from starlette.responses import Response

from frauddesk.config.durations import describe_duration
from frauddesk.errors import InputError
from frauddesk.service.console.door import SESSION_COOKIE, SIGN_IN_COOKIE, set_cookie
from frauddesk.service.console.visit import Visit
from frauddesk.store import audit, cases, sessions, users
from frauddesk.store.log import Session

_OWN_PATH = re.compile(r"(?:/[a-z0-9-]+)+").fullmatch
_TOKEN = re.compile(r"[0-9a-f]{64}").fullmatch
_WRONG = "The name or the password is wrong."


class ThrottledError(InputError):
    def __init__(self) -> None:
        wait = describe_duration(sessions.ATTEMPT_WINDOW)
        super().__init__(f"Too many attempts. Wait {wait}, or ask an admin for a new password.")


def show(visit: Visit, problem: str | None = None, status: int = 200) -> Response:
    token = visit.cookie(SIGN_IN_COOKIE)
    token = token if _TOKEN(token) else secrets.token_hex(32)
    response = visit.page("sign_in.html", status, problem=problem, csrf=token, next=_next(visit))
    set_cookie(visit, response, SIGN_IN_COOKIE, token)
    return response


def sign_in(visit: Visit) -> Response:
    name = users.plain_name(visit.secret("name"))
    try:
        password_hash = _checked(visit, name, visit.secret("password"))

        def start(desk: Session) -> str:
            # The password may have been reset while it was being checked.
            if users.password_hash_of(desk.log.connection, name) != password_hash:
                raise InputError(_WRONG)
            sessions.forgive(desk.log.connection, name)
            audit.record(desk.log.connection, name, "sign in", f"from {_address(visit)}")
            return sessions.start(desk.log.connection, name)

        token = visit.write(start)
    except InputError as error:
        return show(visit, str(error), 429 if isinstance(error, ThrottledError) else 422)
    set_cookie(visit, response := visit.go_to(_next(visit)), SESSION_COOKIE, token)
    return response


def sign_out(visit: Visit) -> Response:
    def end(desk: Session) -> None:
        cases.release(desk.log.connection, visit.name)
        sessions.end(desk.log.connection, visit.session)
        audit.record(desk.log.connection, visit.name, "sign out")

    visit.write(end)
    (response := visit.go_to("/sign-in")).delete_cookie(SESSION_COOKIE, visit.root or "/")
    return response


def show_account(visit: Visit, problem: str | None = None) -> Response:
    done = visit.secret("done") and "Your password is changed, and other browsers are signed out."
    return visit.page("account.html", problem=problem, done=done, least=users.SHORTEST_PASSWORD)


def change_password(visit: Visit) -> Response:
    try:
        if visit.secret("new") != visit.secret("again"):
            raise InputError("The two new passwords differ.")
        password_hash = users.hashed(visit.secret("new"))
        _checked(visit, visit.name, visit.secret("password"), "Your present password is wrong.")
    except InputError as error:
        return show_account(visit, str(error))

    def change(desk: Session) -> str:
        users.change(desk.log.connection, visit.name, visit.name, password_hash=password_hash)
        return sessions.start(desk.log.connection, visit.name)

    set_cookie(
        visit, response := visit.go_to("/account", done=1), SESSION_COOKIE, visit.write(change)
    )
    return response


def _checked(visit: Visit, name: str, password: str, wrong: str = _WRONG) -> str:
    """The account's hash, if the password is right. A name with no account takes the same steps."""
    address = _address(visit)
    with visit.runtime.database.reading() as connection:
        throttled = sessions.is_throttled(connection, name, address)
        password_hash = users.password_hash_of(connection, name)
    if throttled or not visit.write(lambda d: sessions.attempt(d.log.connection, name, address)):
        raise ThrottledError
    if users.is_right(password_hash, password) and password_hash:
        return password_hash
    actor = name if password_hash else audit.UNKNOWN  # people type passwords into the wrong box
    visit.write(
        lambda d: audit.record(d.log.connection, actor, "wrong password", f"from {address}")
    )
    raise InputError(wrong)


def _address(visit: Visit) -> str:
    return visit.request.client.host if visit.request.client else "an unknown address"


def _next(visit: Visit) -> str:
    return path if _OWN_PATH(path := visit.secret("next")) else "/"
