"""Puts the application on a port and under its path prefix, and closes stalled connections."""

import asyncio
import gc
import logging
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterable

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from frauddesk.config.durations import SECOND, parse_duration
from frauddesk.config.serving import Serving
from frauddesk.errors import InputError

log = logging.getLogger(__name__)

_BEFORE_AN_ID = "/v1/decisions/"  # an id may end in a slash

_GRACE = 15  # seconds for requests under way to finish
_PROGRESS = 16 * 1024  # bytes that earn a caller more time, so that a trickle counts as a stall
_SPARE_FILES = 256  # for the database, webhooks and uploads; at most a quarter of the limit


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


def _is_under(path: str, prefix: str) -> bool:
    return f"{path}/".startswith(f"{prefix}/")


def bind(host: str, port: int) -> socket.socket:
    """Hold the port from the start, and refuse connections until the service is ready."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(
            host, port, type=socket.SOCK_STREAM
        )[0]
        listener = socket.socket(family, kind, protocol)
    except (OSError, UnicodeError):
        raise InputError(f"--host {host} is not an address of this machine.") from None
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        listener.close()
        raise InputError(
            f"Can't listen on {host} port {port}: {error.strerror}. Try another --port or --host."
        ) from None
    return listener


class Connection(HttpToolsProtocol):
    """An HTTP connection that knows how long it has waited for its caller.

    Uvicorn times only the silence after an answer, and not a request that stops half way.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._part: str | None = None  # of the request that is coming in
        self._unsent = 0
        self._restart_clock()
        if len(self.connections) > _most_connections():
            self._make_room()

    def data_received(self, data: bytes) -> None:
        self._moved += len(data)
        if self._moved >= _PROGRESS:
            self._restart_clock()
        super().data_received(data)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._part = "head"
        self._restart_clock()

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        self._part = "body"

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._part = None
        if self.cycle.response_complete:  # it was refused early, and is idle only from now
            self.on_response_complete()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._restart_clock()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._restart_clock()

    def stalled_for(self) -> float:
        """Seconds in which the caller has neither sent what it owes nor read its answer."""
        unsent = self.transport.get_write_buffer_size()
        self._moved += max(self._unsent - unsent, 0)
        self._unsent = unsent
        if self._moved >= _PROGRESS or self._is_being_answered:
            self._restart_clock()
        is_idle = self.timeout_keep_alive_task is not None and not (self._part or unsent)
        return 0 if is_idle else time.monotonic() - self._since

    @property
    def _is_being_answered(self) -> bool:
        """Whether the next step is the service's."""
        if not self.cycle or self.cycle.response_complete or self.transport.get_write_buffer_size():
            return False
        return self._part != "body" or self.flow.read_paused

    def _restart_clock(self) -> None:
        self._since, self._moved = time.monotonic(), 0

    def _make_room(self) -> None:
        """At the limit on open files, new callers would be dropped without a word."""
        others = (one for one in self.connections if isinstance(one, Connection) and one != self)
        waiting = [one for one in others if not one._is_being_answered]
        oldest = sorted(waiting, key=lambda one: one._since)[: len(self.connections) // 10 + 1]
        log.warning(
            "Near the limit on open files, so the longest silent connections were closed. "
            "If they were in use, raise the limit (ulimit -n).",
            extra={"facts": {"open": len(self.connections), "closed": len(oldest)}},
        )
        for connection in oldest:
            connection.drop()

    def drop(self) -> None:
        self.connections.discard(self)
        self.transport.abort()  # `close` would wait for the caller to read what is unsent


def _most_connections() -> int:
    if sys.platform == "win32":  # where sockets are not counted as files
        return sys.maxsize
    import resource

    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return sys.maxsize if files == resource.RLIM_INFINITY else files - min(files // 4, _SPARE_FILES)


class WebServer(uvicorn.Server):
    """Uvicorn, with a look for stalled connections once a second."""

    def __init__(self, app: ASGIApp, settings: Serving) -> None:
        config = uvicorn.Config(
            app,
            http=Connection,
            log_config=None,
            access_log=False,  # paths hold ids
            server_header=False,
            proxy_headers=False,
            ws="none",
            lifespan="on",
            timeout_keep_alive=round(parse_duration(settings.keep_alive) / SECOND),
            timeout_graceful_shutdown=_GRACE,
        )
        super().__init__(config)
        self._timeout = parse_duration(settings.request_timeout) / SECOND

    async def on_tick(self, counter: int) -> bool:
        if counter % 10 == 0:
            self._close_stalled()
        return await super().on_tick(counter)

    def _close_stalled(self) -> None:
        every = (one for one in self.server_state.connections if isinstance(one, Connection))
        if stalled := [one for one in every if one.stalled_for() > self._timeout]:
            facts = {"closed": len(stalled), "seconds": self._timeout}
            log.warning("Closed stalled connections", extra={"facts": facts})
        for connection in stalled:
            connection.drop()


def run(
    app: ASGIApp, listener: socket.socket, settings: Serving, ready: Callable[[str], None]
) -> None:
    """Serve until SIGINT or SIGTERM, and then finish the requests under way."""
    server = WebServer(app, settings)
    if threading.current_thread() is threading.main_thread():
        # Uvicorn passes the signal on once it has stopped, which would make a clean stop a crash.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
    # A full collection, or a thread that keeps the GIL for 5 ms, would show in the slowest answers.
    gc.collect()
    gc.freeze()
    sys.setswitchinterval(0.001)
    listener.listen(server.config.loaded)
    host, port = listener.getsockname()[:2]
    ready(f"http://{f'[{host}]' if ':' in host else host}:{port}{settings.path_prefix}")
    server.run([listener])
