"""Reads from the JSON-RPC node that the user names, and from no other: no redirect and no proxy."""

import re
import time
from base64 import b64encode
from collections.abc import Callable
from email.utils import parsedate_to_datetime
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit, urlunsplit

import orjson

from frauddesk.errors import InputError

READ_METHODS = frozenset(
    {
        "debug_traceCall",
        "eth_blockNumber",
        "eth_chainId",
        "eth_getBalance",
        "eth_getBlockByHash",
        "eth_getBlockByNumber",
        "eth_getCode",
        "eth_getStorageAt",
        "eth_getTransactionByHash",
        "eth_getTransactionCount",
        "eth_getTransactionReceipt",
    }
)
# "Limit exceeded" in EIP-1474, geth's "request timed out", and providers' codes for a rate limit.
_PASSING_CODES = (-32005, -32002, -32007, -32016, 429)
_RATE_LIMIT = re.compile("rate.?limit|too many requests", re.IGNORECASE)  # under any other code
_PASSING_STATUSES = (408, 429, 502, 503, 504)
_ADVICE = {
    -32601: "Name a node that serves the eth namespace.",
    401: "Check the key in its URL.",
    403: "Check the key in its URL, and geth's --http.vhosts.",
}
_PRUNED = re.compile("missing trie node|historical state|pruned|BlockOutOfRange")
_ATTEMPTS, _FIRST_WAIT = 6, 0.1  # seconds; it doubles
_LARGEST_ANSWER = 16 * 2**20

Value = TypeVar("Value")


class NodeError(InputError):
    """The node gave no usable answer. The message holds no key from its URL."""


class _PassingError(NodeError):
    """The same request may succeed after `wait` seconds."""

    def __init__(self, message: str, wait: float = 0) -> None:
        super().__init__(message)
        self.wait = wait


class Node:
    """One connection, for a piece of work with a limit on its time and its reads."""

    def __init__(self, url: str, seconds: float, most_reads: int) -> None:
        self.reads, self._most_reads = 0, most_reads
        self._deadline = time.monotonic() + seconds
        parts = urlsplit(url)
        kind = HTTPSConnection if parts.scheme == "https" else HTTPConnection
        self._connection = kind(parts.netloc.rpartition("@")[2])
        self._target = urlunsplit(("", "", parts.path or "/", parts.query, ""))
        self._headers = {"Content-Type": "application/json", "User-Agent": "frauddesk"}
        pieces = re.split("[/?&=:@]+", url.partition("://")[2])
        if parts.username is not None:
            login = b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode()
            self._headers["Authorization"] = f"Basic {login}"
            pieces.append(login)
        hidden = {form for piece in pieces for form in (piece, unquote(piece)) if len(form) > 3}
        longest_first = sorted(map(re.escape, hidden), key=len, reverse=True)
        self._secrets = re.compile("|".join(longest_first) or "(?!)", re.IGNORECASE)

    def close(self) -> None:
        self._connection.close()

    def read(self, method: str, *params: Any, into: Callable[[Any], Value]) -> Value:
        """The result, as `into` reads it. A failure is always an error, and never a value."""
        if method not in READ_METHODS:
            raise ValueError(f"{method} is not one of the methods that only read")
        if self.reads == self._most_reads:
            raise InputError(
                f"The transaction needs more than {self._most_reads:,} reads from the node, so it "
                "was not screened. Raise --max-reads."
            )
        self.reads += 1
        result = self._persist(method, params)
        try:
            return into(result)
        except ValueError as error:
            why = self._safe(str(error)).rstrip(".")
            raise NodeError(f"The node's answer to {method} can't be used: {why}.") from None

    def _persist(self, method: str, params: tuple[Any, ...]) -> Any:
        attempts = 0
        while True:
            try:
                return self._ask(method, params)
            except _PassingError as error:
                wait = max(error.wait, _FIRST_WAIT * 2**attempts)
                attempts += 1
                if attempts == _ATTEMPTS or time.monotonic() + wait >= self._deadline:
                    raise NodeError(f"{error} Check the node, or try again later.") from None
            time.sleep(wait)

    def _ask(self, method: str, params: tuple[Any, ...]) -> Any:
        request = {"jsonrpc": "2.0", "id": self.reads, "method": method, "params": params}
        status, wait, body = self._post(orjson.dumps(request), method)
        try:
            answer = orjson.loads(body)
        except orjson.JSONDecodeError:
            answer = None
        answer = answer if isinstance(answer, dict) else {}
        if (error := answer.get("error")) is not None:
            fields = error if isinstance(error, dict) else {"message": error}
            code, said = fields.get("code"), str(fields.get("message"))
            code = code if type(code) is int else status
            problem = f"The node answered {method} with error {code} ({self._safe(said)})."
        elif status != 200:
            code, said, problem = status, "", f"The node answered {method} with HTTP {status}."
        elif "result" in answer and answer.get("id") == self.reads:
            return answer["result"]
        else:
            raise NodeError(f"The node's answer to {method} is not JSON-RPC. Check --node.")
        if code in _PASSING_CODES or status in _PASSING_STATUSES or _RATE_LIMIT.search(said):
            raise _PassingError(problem, wait)
        pruned = "It lacks that block's state: name a later --block, or an archive node."
        advice = pruned if _PRUNED.search(said) else _ADVICE.get(code, "Check --node.")
        raise NodeError(f"{problem} {advice}")

    def _post(self, request: bytes, method: str) -> tuple[int, float, bytes]:
        connection = self._connection
        if (left := self._deadline - time.monotonic()) <= 0:
            raise NodeError(f"Time ran out before {method} could be read. Raise --max-seconds.")
        connection.timeout = left
        try:
            if connection.sock is not None:
                connection.sock.settimeout(left)
            connection.request("POST", self._target, request, self._headers)
            with connection.getresponse() as response:
                body = response.read(_LARGEST_ANSWER + 1)
        except (OSError, HTTPException, UnicodeError) as error:
            connection.close()
            why = self._safe(getattr(error, "strerror", None) or type(error).__name__)
            raise _PassingError(f"The node did not answer {method} ({why}).") from None
        if len(body) > _LARGEST_ANSWER:
            connection.close()
            raise NodeError(f"The node's answer to {method} is over {_LARGEST_ANSWER >> 20} MB.")
        return response.status, _seconds(response.headers.get("Retry-After", "0")), body

    def _safe(self, text: str) -> str:
        """Providers quote the key that they refuse."""
        return "".join(filter(str.isprintable, self._secrets.sub("…", text)[:200]))


def _seconds(retry_after: str) -> float:
    """The header gives a number of seconds or a date."""
    try:
        if retry_after.isdecimal():
            return float(retry_after)
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except ValueError:
        return 0
