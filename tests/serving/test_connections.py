"""Callers that stall, against a server on loopback."""

import asyncio
import http.client
import socket
import sys
import threading
from contextlib import ExitStack, closing, contextmanager, suppress

import pytest
from serving_kit import eventually
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from frauddesk.config.serving import Serving
from frauddesk.serving import server

POST = b"POST /%s HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n"
STALLS = {
    "silent": b"",
    "in the head": b"POST /read HTTP/1.1\r\nHo",
    "in the body": POST % (b"read", 9) + b"{",
    "in a second request": POST % (b"read", 0) + b"GET /",
    "in a refused body": POST % (b"refuse", 9) + b"{",
    "not reading": POST % (b"large", 0),
}


async def app(scope, receive, send):
    if scope["type"] != "http":
        return
    with suppress(ClientDisconnect):
        if scope["path"] != "/refuse":
            await Request(scope, receive).body()
        await asyncio.sleep(3 * (scope["path"] == "/slow"))
        await Response(b"x" * (2**25 if scope["path"] == "/large" else 1))(scope, receive, send)


@contextmanager
def listening(**settings):
    web = server.WebServer(app, Serving(**settings))
    with server.bind("127.0.0.1", 0) as listener, ExitStack() as callers:
        listener.listen()
        address = listener.getsockname()

        def connect(sent=b""):
            caller = callers.enter_context(socket.create_connection(address, 60))
            caller.sendall(sent)
            return caller

        (thread := threading.Thread(target=web.run, args=[[listener]])).start()
        try:
            yield connect, web.server_state.connections
        finally:
            callers.close()
            web.should_exit = True
            thread.join()


def status(caller):
    with closing(http.client.HTTPResponse(caller)) as response:
        response.begin()
        response.read()
        return response.status


def closed(caplog):
    return sum(one.facts["closed"] for one in caplog.records if "stalled" in one.message)


def test_stalled_connections_are_closed_and_logged_and_no_others(caplog):
    with listening(request_timeout="1s") as (connect, connections):
        idle, refused = connect(POST % (b"read", 0)), connect(POST % (b"refuse", 1))
        assert status(idle) == status(refused) == 200
        refused.sendall(b"x")
        for sent in STALLS.values():
            connect(sent)
        slow, trickle = connect(POST % (b"slow", 0)), connect(POST % (b"read", 10**6))
        chunk, chunks = b"x" * 20_000, 2_000
        upload = connect(POST % (b"read", len(chunk) * chunks))
        sent = []

        def all_are_closed():
            sent.append(upload.sendall(chunk))
            with suppress(OSError):
                trickle.sendall(b"x")
            return closed(caplog) > len(STALLS)

        eventually(all_are_closed)
        upload.sendall(chunk * (chunks - len(sent)))
        assert status(upload) == status(slow) == 200
        for caller in (idle, refused):
            caller.sendall(POST % (b"read", 0))
            assert status(caller) == 200
        assert (closed(caplog), len(connections)) == (len(STALLS) + 1, 4)


def test_keep_alive_is_a_setting_and_its_end_is_no_stall(caplog):
    with listening(keep_alive="1s", request_timeout="1h") as (connect, _):
        assert status(idle := connect(POST % (b"read", 0))) == 200
        assert idle.recv(1) == b""
    assert closed(caplog) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="it sets another process's limit")
def test_at_the_limit_on_files_health_is_answered_and_the_log_says_why(start_server, sqlite_db):
    import resource

    flags = ["--path-prefix", "/fraud", "--keep-alive", "620s", "--request-timeout", "1h"]
    service = start_server("--chain-only", "--db", sqlite_db, *flags)
    assert f"{service.url}/fraud/docs" in service.output
    resource.prlimit(service.process.pid, resource.RLIMIT_NOFILE, (200, 200))
    address = ("127.0.0.1", service.client.base_url.port)
    with ExitStack() as callers:
        for _ in range(300):
            callers.enter_context(socket.create_connection(address, 60))
        assert service.client.get("/fraud/health").status_code == 200
    assert "limit on open files" in service.output
