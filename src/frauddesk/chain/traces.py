"""Reads geth's `callTracer` and Parity's `trace_*` output into call trees, within limits."""

import gzip
import json
import re
import sys
import zlib
from array import array
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from frauddesk.chain.calls import DEEPEST_CALL, Call, Transaction
from frauddesk.chain.rpc import BadFrame, UnknownFrame, geth_call, parity_call, quantity
from frauddesk.errors import InputError

_RECORD = (
    'Record it with debug_traceTransaction and {"tracer": "callTracer"}, or trace_transaction.'
)
_UNKNOWN_CALL = "it has a type of call that is not known"
_HASH = re.compile(r"0x[0-9a-fA-F]{1,64}")
_PRECOMPILES = frozenset(f"0x{number:040x}" for number in (*range(1, 0x12), 0x100))
_WRAPPERS = 5  # lines, a batch, a response, a block's list, and one transaction's entry in it

MOST_BYTES = 128 * 2**20
MOST_CONTAINERS = 2_000_000
# geth nests an object and a list for each call. Wrappers and logs add a few levels.
DEEPEST_JSON = 2 * DEEPEST_CALL + 16
_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?', re.DOTALL)
_VALUE = re.compile(r"\S")
_SUFFIXES = re.compile(r"(\.(json|jsonl|ndjson))?(\.gz)?$")
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(byte for byte in range(256) if byte not in b"[]{}")
_SPLIT = "Split it, with a block or a transaction in each file."


class _UnknownCallError(InputError):
    """One transaction can't be read, though the rest of its block may be."""


def read_transactions(document: Any, source: str, name: str | None = None) -> list[Transaction]:
    """The transactions in one parsed JSON document.

    Messages call the document `source`. A transaction without a hash gets `name` as its id (by
    default `source`), followed by `#` and its position if the document holds several.
    """
    found = list(_unwrap(document, source, "", _WRAPPERS))
    if found and found[0].untraced and not any(tx.calls for tx in found):
        raise _node_error(source, found[0].untraced)
    name = name or source
    return [
        tx if tx.id else replace(tx, id=name if len(found) == 1 else f"{name}#{position}")
        for position, tx in enumerate(found)
    ]


def _unwrap(item: Any, where: str, tx: str, wrappers: int) -> Iterator[Transaction]:
    if wrappers < 0 or not isinstance(item, list | dict):
        raise InputError(f"{where} is not a call trace. {_RECORD}")
    if isinstance(item, list):
        if item and isinstance(item[0], dict) and "action" in item[0]:
            yield from _parity_transactions(item, where, tx)
        else:
            for position, entry in enumerate(item):
                place = f"{where}, item {position}"
                try:
                    yield from _unwrap(entry, place, "", wrappers - 1)
                except _UnknownCallError:
                    if len(item) == 1:
                        raise
                    own = _hash(entry, place, "txHash") if isinstance(entry, dict) else None
                    yield Transaction(own or "", [], untraced=_UNKNOWN_CALL)
        return
    tx = _hash(item, where, "txHash") or _hash(item, where, "transactionHash") or tx
    if "action" in item:
        yield from _parity_transactions([item], where, tx)
    elif "from" in item and "type" in item:
        yield Transaction(tx, _geth_tree(item, where))
    elif (inner := item.get("result", item.get("trace"))) is not None:
        yield from _unwrap(inner, where, tx, wrappers - 1)
    elif error := item.get("error"):
        said = error.get("message") if isinstance(error, dict) else error
        said = "".join(filter(str.isprintable, said[:200])) if isinstance(said, str) else ""
        # One transaction that is too slow to trace must not hide the rest of its block.
        if item.keys() & {"jsonrpc", "id"}:
            raise _node_error(where, said or "no message")
        yield Transaction(tx, [], untraced=said or "no message")
    else:
        raise InputError(f"{where} is not a call trace. {_RECORD}")


def _node_error(where: str, said: str) -> InputError:
    return InputError(f"{where} holds a node's error ({said!r}), not a trace. Trace it again.")


def _hash(item: dict[str, Any], where: str, key: str) -> str | None:
    if (text := item.get(key)) is None:
        return None
    if not isinstance(text, str) or not _HASH.fullmatch(text):
        raise InputError(f"{where}: `{key}` must be a hash in hex, starting with 0x.")
    return text.lower()


def _geth_tree(root: dict[str, Any], where: str) -> list[Call]:
    entered: list[tuple[int, Call]] = []
    waiting: list[tuple[Any, int, int]] = [(root, 0, 0)]
    path: list[int] = []
    while waiting:
        frame, depth, position = waiting.pop()
        path[depth:] = [position]
        try:
            entered.append((depth, geth_call(frame)))
            if not isinstance(children := frame.get("calls") or [], list):
                raise BadFrame("`calls` must be a list")
        except BadFrame as fault:
            error = _UnknownCallError if isinstance(fault, UnknownFrame) else InputError
            raise error(f"{where}, call {path[1:]}: {fault}. {_RECORD}") from None
        waiting.extend((children[at], depth + 1, at) for at in reversed(range(len(children))))
    return _link(entered, where)


def _parity_transactions(entries: list[Any], where: str, tx: str) -> Iterator[Transaction]:
    # Entries with a hash may come in any order. Without one, each first call starts a transaction.
    groups: dict[str | int, list[tuple[list[int], Call, int]]] = {}
    blocks: dict[str | int, tuple[int | None, str | None]] = {}
    unknown: set[str | int] = set()
    started = 0
    for number, entry in enumerate(entries):
        place = f"{where}, trace {number}"
        try:
            if isinstance(entry, dict) and entry.get("type") == "reward":
                continue
            call, path = parity_call(entry)
            started += not path
            key = _hash(entry, place, "transactionHash") or started
            if not path:
                blocks[key] = _block_number(entry), _hash(entry, place, "blockHash")
        except BadFrame as fault:
            known_as = isinstance(fault, UnknownFrame) and _hash(entry, place, "transactionHash")
            if not known_as:
                raise InputError(f"{place}: {fault}. {_RECORD}") from None
            unknown.add(known_as)
            groups.setdefault(known_as, [])
            continue
        groups.setdefault(key, []).append((path, call, number))
    for key, group in groups.items():
        if key in unknown:
            yield Transaction(str(key), [], untraced=_UNKNOWN_CALL)
            continue
        group.sort(key=lambda traced: traced[0])
        _check_whole(group, entries, where)
        calls = _link([(len(path), call) for path, call, _ in group], where)
        own = key if isinstance(key, str) else tx if len(groups) == 1 else ""
        yield Transaction(own, calls, *blocks[key])


def _block_number(entry: dict[str, Any]) -> int | None:
    if (number := quantity(entry, "blockNumber")) and number >= 2**63:
        raise BadFrame("`blockNumber` is too large for a block's number")
    return number


def _check_whole(group: list[tuple[list[int], Call, int]], entries: list[Any], where: str) -> None:
    """A part of a transaction, as `trace_filter` gives, would pass for a harmless whole."""
    for (earlier, _, _), (path, _, number) in pairwise(group):
        if path == earlier:
            raise InputError(f"{where}, trace {number}: this call is listed twice. Remove one.")
    children = Counter(tuple(path[:-1]) for path, _, _ in group if path)
    known = {tuple(path) for path, _, _ in group}
    for path, _, number in group:
        if tuple(path[:-1]) not in known:
            raise InputError(f"{where}, trace {number}: the call above it is missing. {_RECORD}")
        stated = entries[number].get("subtraces")
        if isinstance(stated, int) and stated > children[tuple(path)]:
            raise InputError(f"{where}, trace {number}: a call below it is missing. {_RECORD}")


def _link(entered: list[tuple[int, Call]], where: str) -> list[Call]:
    """Join calls, given with their depths in order of entry, into a tree."""
    calls: list[Call] = []
    running: list[Call] = []
    for at, (depth, call) in enumerate(entered):
        if depth > DEEPEST_CALL:
            raise InputError(f"{where}: calls nest deeper than the EVM's limit of 1,024. {_RECORD}")
        # Parity leaves out calls to precompiled contracts, so they are left out of every form.
        is_leaf = at + 1 == len(entered) or entered[at + 1][0] <= depth
        if depth and is_leaf and call.to in _PRECOMPILES and (call.borrows_code or not call.value):
            continue
        if len(running) > depth:
            call.position = running[depth].position + 1
        while len(running) > depth:
            running.pop().end = len(calls)
        call.index, call.finishes, call.depth = len(calls), len(calls), depth
        call.reverted = call.error is not None
        if running:
            parent = running[-1]
            call.parent = parent.index
            call.caller = parent.caller if parent.borrows_code else parent.index
            call.finishes = parent.finishes if call.is_tail else call.index
            call.reverted |= parent.reverted
        calls.append(call)
        running.append(call)
    for call in running:
        call.end = len(calls)
    return calls


def read_file(path: Path) -> list[Transaction]:
    """The transactions in a file, gzipped or not. Those without a hash take the file's name."""
    try:
        with path.open("rb") as stream:
            is_gzip = stream.peek(2).startswith(b"\x1f\x8b")
            raw = (gzip.GzipFile(fileobj=stream) if is_gzip else stream).read(MOST_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{path} is a damaged gzip file. Copy or record it again.") from None
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror or error}.") from None
    name = _SUFFIXES.sub("", path.name)
    return read_transactions(parse_json(raw, str(path), several=True), str(path), name)


def parse_json(raw: bytes, source: str, *, several: bool = False) -> Any:
    """Parse JSON that may nest as deep as the EVM's calls, which other parsers refuse.

    With `several`, values that follow one another, as in JSON lines, are read as a list.
    """
    if len(raw) > MOST_BYTES:
        raise InputError(f"{source} holds more than the limit of {MOST_BYTES >> 20} MB. {_SPLIT}")
    try:
        text = raw.decode(json.detect_encoding(raw))
        _make_room(text, source)
        return _values(text) if several else json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{source}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}). "
            "Save the node's whole answer."
        ) from None
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} can't be read as JSON ({error}). Record it again.") from None


def _values(text: str) -> Any:
    values: list[Any] = []
    decoder, at = json.JSONDecoder(), 0
    while (start := _VALUE.search(text, at)) or not values:
        value, at = decoder.raw_decode(text, start.start() if start else at)
        values.append(value)
        if not isinstance(value, list | dict):  # no trace, and not counted towards any limit
            break
    return values if len(values) > 1 else values[0]


def _make_room(text: str, source: str) -> None:
    """Refuse what would exhaust memory or the stack, and let the parser recurse for the rest."""
    if text.count("[") + text.count("{") > MOST_CONTAINERS:
        raise InputError(
            f"{source} holds more than the limit of {MOST_CONTAINERS:,} JSON objects and lists. "
            f"{_SPLIT}"
        )
    steps = _STRING.sub("", text).encode().translate(_STEPS, _NOT_BRACKETS)
    depth = max(accumulate(array("b", steps)), default=0)
    if depth > DEEPEST_JSON:
        raise InputError(
            f"{source} nests deeper than the EVM's limit of 1,024 calls. Record it again."
        )
    # Never lowered again: another thread may be parsing.
    if depth > 100:
        sys.setrecursionlimit(max(sys.getrecursionlimit(), DEEPEST_JSON + 1000))
