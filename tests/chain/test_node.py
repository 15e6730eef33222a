"""The JSON-RPC client, against a server on loopback that gives scripted answers."""

import json
import threading
from base64 import b64encode
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from frauddesk.chain.node import Node, NodeError
from frauddesk.chain.rpc import read_number
from frauddesk.config.serving import serving_settings
from frauddesk.errors import InputError

GOOD = 200, {"result": "0x5"}, {}
SECRETS = ("pass%40word", "pass@word", "pathkey123", "querykey456")


class Scripted(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append((self.path, self.headers["Authorization"]))
        status, body, headers = self.server.script.pop(0)
        if status is None:
            return  # hangs up
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        whole = body if isinstance(body, str) else json.dumps({"id": request["id"]} | body)
        self.wfile.write(whole.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.seen = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def read(server, *script, method="eth_chainId"):
    server.script = list(script)
    url = f"http://me:pass%40word@127.0.0.1:{server.server_port}/v2/pathkey123?key=querykey456"
    with closing(Node(url, 30, 10)) as node:
        return node.read(method, into=read_number)


def error(code, message="no"):
    return {"error": {"code": code, "message": message}}


def test_the_urls_key_and_login_reach_the_node(server):
    assert read(server, GOOD) == 5
    login = b64encode(b"me:pass@word").decode()
    assert server.seen == [("/v2/pathkey123?key=querykey456", f"Basic {login}")]


@pytest.mark.parametrize("method", ["eth_sendRawTransaction", "eth_sendTransaction", "eth_sign"])
def test_only_methods_that_read_can_be_called(server, method):
    with pytest.raises(ValueError, match="only read"):
        read(server, GOOD, method=method)
    assert server.seen == []


@pytest.mark.parametrize(
    "first",
    [
        (429, "slow down", {"Retry-After": "0"}),
        (503, "<html>", {"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}),
        *((200, error(code), {}) for code in (-32005, -32007, -32016)),
        (200, error(-32000, "429 Too Many Requests"), {}),
        (200, error(-32002, "request timed out"), {}),
        (None, "", {}),
    ],
)
def test_a_passing_fault_is_tried_again(server, first):
    assert read(server, first, GOOD) == 5


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((429, "", {"Retry-After": "3600"}), "HTTP 429"),
        ((200, error(-32601), {}), "eth namespace"),
        ((200, error(-32700) | {"id": None}, {}), "error -32700"),
        ((200, error(-32000, "historical state is not available"), {}), "archive node"),
        ((401, error(-32000, " ".join(SECRETS)), {}), "error -32000"),
        ((307, "", {"Location": "/elsewhere"}), "HTTP 307"),
        ((200, {"result": "0x5", "id": 99}, {}), "not JSON-RPC"),
        ((200, "<html>", {}), "not JSON-RPC"),
        ((200, {"result": None}, {}), "can't be used"),
    ],
)
def test_any_other_fault_ends_the_work_and_shows_no_key(server, answer, message):
    with pytest.raises(NodeError, match=message) as refusal:
        read(server, answer, GOOD)
    assert len(server.seen) == 1
    assert not any(secret in str(refusal.value) for secret in SECRETS)


@pytest.mark.parametrize("url", ["wss://127.0.0.1/secret", "http://127.0.0.1:secret", "secret"])
def test_a_wrong_url_is_not_repeated(url):
    with pytest.raises(InputError, match="HTTP address") as refusal:
        serving_settings(node=url)
    assert "secret" not in str(refusal.value)
