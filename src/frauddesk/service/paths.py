"""Paths as callers and proxies send them: with or without the prefix, and with a slash too many."""

from collections.abc import Iterable

from starlette.types import ASGIApp, Receive, Scope, Send

from frauddesk.errors import InputError

_BEFORE_AN_ID = "/v1/decisions/"  # an id may end in a slash


class PathPrefix:
    """Puts every request under the prefix, which some proxies strip and others pass on.

    A trailing slash is dropped. A redirect would have to guess the proxy's scheme and host.
    """

    def __init__(self, app: ASGIApp, prefix: str, routes: Iterable[str]) -> None:
        self.app, self._prefix = app, prefix
        if prefix and (clash := next((one for one in routes if _is_under(one, prefix)), None)):
            raise InputError(
                f"--path-prefix {prefix} can't be told from the service's own path {clash}. "
                "Choose another, such as /fraud."
            )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            route, prefix = scope["path"], self._prefix
            if _is_under(route, prefix):
                route = route.removeprefix(prefix)
            if route == _BEFORE_AN_ID or not route.startswith(_BEFORE_AN_ID):
                route = route.rstrip("/") or "/"
            scope = {**scope, "root_path": prefix, "path": prefix + route}
        await self.app(scope, receive, send)


def route_of(scope: Scope) -> str:
    """A request's path without the prefix."""
    path: str = scope["path"]
    return path.removeprefix(scope["root_path"])


def _is_under(path: str, prefix: str) -> bool:
    return f"{path}/".startswith(f"{prefix}/")
