"""The fields of one recorded call, as geth and Parity write them."""

import re
from binascii import unhexlify
from sys import intern
from typing import Any

from frauddesk.chain.calls import Call, CallType

# The simulator's own key: after this call returned, its parent made no other and used no state.
TAIL_CALL = "tailCall"

_TYPES = {kind.value: kind for kind in CallType} | {
    "create2": CallType.CREATE,
    "suicide": CallType.SELFDESTRUCT,
}
_ADDRESS = re.compile(r"0x[0-9a-fA-F]{40}")
_QUANTITY = re.compile(r"0x[0-9a-fA-F]{1,64}|[0-9]{1,78}")


class BadFrame(ValueError):
    """What is wrong with a call. The reader adds where it is."""


def geth_call(frame: Any) -> Call:
    if not isinstance(frame, dict):
        raise BadFrame("a call must be a JSON object")
    kind, error = _type(frame.get("type")), _error(frame)
    to = _address(frame, "to", needed=kind not in (CallType.CREATE, CallType.SELFDESTRUCT))
    return Call(
        kind,
        # Early versions of geth recorded nothing of a self-destruct but its type.
        _address(frame, "from", needed=kind is not CallType.SELFDESTRUCT or bool(to)),
        "" if kind is CallType.CREATE and error else to,
        quantity(frame, "value"),
        _data(frame, "input") or b"",
        _data(frame, "output"),
        error,
        frame.get(TAIL_CALL) is True,
    )


def parity_call(entry: Any) -> tuple[Call, list[int]]:
    """The call and its `traceAddress`."""
    if not isinstance(entry, dict) or not isinstance(action := entry.get("action"), dict):
        raise BadFrame("a trace must be a JSON object with an `action`")
    path, result = entry.get("traceAddress"), entry.get("result") or {}
    if not isinstance(path, list) or not set(map(type, path)) <= {int}:
        raise BadFrame("`traceAddress` must be a list of whole numbers")
    if not isinstance(result, dict):
        raise BadFrame("`result` must be a JSON object")
    kind, error = _type(action.get("callType") or entry.get("type")), _error(entry)
    if kind is CallType.SELFDESTRUCT:
        sender, heir = _address(action, "address"), _address(action, "refundAddress", needed=False)
        return Call(kind, sender, heir, quantity(action, "balance"), b"", None, error), path
    if kind is CallType.CREATE:
        to = "" if error else _address(result, "address", needed=False)
        given, output = _data(action, "init"), _data(result, "code")
    else:
        to = _address(action, "to")
        given, output = _data(action, "input"), _data(result, "output")
    sender, value = _address(action, "from"), quantity(action, "value")
    return Call(kind, sender, to, value, given or b"", output, error), path


def quantity(fields: dict[str, Any], key: str) -> int | None:
    given = fields.get(key)
    if given is None or (type(given) is int and 0 <= given < 2**256):
        return given
    if given == "0x":
        return 0
    if not isinstance(given, str) or not _QUANTITY.fullmatch(given):
        raise BadFrame(f"`{key}` must be a whole number, such as 0x1a")
    return int(given, 16 if given.startswith("0x") else 10)


def _type(name: Any) -> CallType:
    if not isinstance(name, str) or name.lower() not in _TYPES:
        raise BadFrame(f"the call's type must be one of {', '.join(_TYPES)}")
    return _TYPES[name.lower()]


def _error(fields: dict[str, Any]) -> str | None:
    error = fields.get("error")
    return (error if isinstance(error, str) else "failed") if error else None


def _address(fields: dict[str, Any], key: str, needed: bool = True) -> str:
    text = fields.get(key)
    if not needed and text in (None, "", "0x"):
        return ""
    if not isinstance(text, str) or not _ADDRESS.fullmatch(text):
        raise BadFrame(f"`{key}` must be an address: 0x and 40 hex digits")
    return intern(text.lower())


def _data(fields: dict[str, Any], key: str) -> bytes | None:
    if (text := fields.get(key)) is None:
        return None
    try:
        return unhexlify(text.removeprefix("0x"))
    except (AttributeError, ValueError):
        raise BadFrame(f"`{key}` must be bytes in hex") from None
