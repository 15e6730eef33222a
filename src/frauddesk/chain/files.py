"""Reads trace files, within limits on their size and nesting."""

import gzip
import json
import re
import sys
import zlib
from array import array
from itertools import accumulate
from pathlib import Path
from typing import Any

from frauddesk.chain.calls import DEEPEST_CALL, Transaction
from frauddesk.chain.traces import read_transactions
from frauddesk.errors import InputError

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
