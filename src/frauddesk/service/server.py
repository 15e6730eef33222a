"""Puts the application on a port."""

import gc
import signal
import socket
import sys
import threading
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp

from frauddesk.errors import InputError

_GRACE = 15  # seconds for requests under way to finish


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


def web_server(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,  # paths hold ids
        server_header=False,
        proxy_headers=False,
        ws="none",
        lifespan="on",
        timeout_keep_alive=75,  # longer than a load balancer's, which would else hit a closed door
        timeout_graceful_shutdown=_GRACE,
    )
    return uvicorn.Server(config)


def run(app: ASGIApp, listener: socket.socket, ready: Callable[[str], None]) -> None:
    """Serve until SIGINT or SIGTERM, and then finish the requests under way."""
    server = web_server(app)
    if threading.current_thread() is threading.main_thread():
        # Uvicorn passes the signal on once it has stopped, which would make a clean stop a crash.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
    # A full collection, or a thread that keeps the GIL for 5 ms, would show in the slowest answers.
    gc.collect()
    gc.freeze()
    sys.setswitchinterval(0.001)
    listener.listen(server.config.backlog)
    host, port = listener.getsockname()[:2]
    ready(f"http://{f'[{host}]' if ':' in host else host}:{port}")
    server.run([listener])
