"""An admin's page of accounts."""

from typing import Any

from starlette.responses import Response

from frauddesk.errors import InputError
from frauddesk.service.console.visit import Visit
from frauddesk.store import users

_CHANGES: dict[str, dict[str, Any]] = {
    "disable": {"active": False},
    "enable": {"active": True},
    **{role: {"role": role} for role in users.ROLES},
}


def show(
    visit: Visit, problem: str | None = None, issued: tuple[str, str] | None = None
) -> Response:
    with visit.runtime.database.reading() as connection:
        everyone = users.list_users(connection)
    done = visit.secret("done") and "The account is changed."
    return visit.page("people.html", problem=problem, done=done, users=everyone, issued=issued)


def add(visit: Visit) -> Response:
    name, role, password = visit.text("name"), visit.text("role"), users.random_password()
    password_hash = users.hashed(password)
    try:
        visit.write(lambda d: users.add(d.log.connection, name, role, password_hash, visit.name))
    except InputError as error:
        return show(visit, str(error))
    return show(visit, issued=(users.plain_name(name), password))


def change(visit: Visit) -> Response:
    name, wanted = users.plain_name(visit.text("account")), visit.secret("change")
    password = users.random_password() if wanted == "reset" else None
    changes = {"password_hash": users.hashed(password)} if password else _CHANGES.get(wanted, {})
    try:
        if name == visit.name:
            raise InputError("Another admin must change your account.")
        if not changes:
            raise InputError("Choose what to change.")
        visit.write(lambda desk: users.change(desk.log.connection, name, visit.name, **changes))
    except InputError as error:
        return show(visit, str(error))
    return show(visit, issued=(name, password)) if password else visit.go_to("/people", done=1)
