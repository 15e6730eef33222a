"""Builds call traces by hand, in geth's form, and rewrites them in Parity's."""

import zlib

from frauddesk.chain.attacks import screen_transaction
from frauddesk.chain.traces import read_transactions

ETHER = 10**18
WETH = "0xc02aaa39b223fe8d0a0e5c4f27ead9083c756cc2"


def address(name):
    return "0x" + f"{zlib.crc32(name.encode()):08x}" * 5


USER, BOT, HELPER, BANK, LENDER, POOL, OTHER_POOL, ROUTER, CASH, GEM = map(
    address,
    ["user", "bot", "helper", "bank", "lender", "pool", "other", "router", "cash", "gem"],
)


def data(function, *arguments):
    """Call data. A function is 0x and its selector, or a made-up name."""
    selector = function if function.startswith("0x") else f"0x{zlib.crc32(function.encode()):08x}"
    words = (int(word, 16) if isinstance(word, str) else word for word in arguments)
    return selector + "".join(f"{word:064x}" for word in words)


def call(to, function="0x", *calls, args=(), value=0, type="CALL", **more):
    """A frame. `trace` fills in who made it."""
    frame = {"type": type, "to": to, "value": hex(value), "input": data(function, *args)}
    return frame | {"calls": list(calls)} | more


def read(to, function, *calls, args=()):
    return call(to, function, *calls, args=args, type="STATICCALL")


def send(token, to, amount, *calls, **more):
    return call(token, "0xa9059cbb", *calls, args=(to, amount), **more)


def pull(token, owner, to, amount, *calls):
    return call(token, "0x23b872dd", *calls, args=(owner, to, amount))


def swap(pool, given, amount, wanted, received, *calls, trader=BOT):
    pays = send(wanted, trader, received)
    return call(pool, "swap", *calls, pull(given, trader, pool, amount), pays)


def flash_loan(amount, *calls, repaid=None):
    repayment = send(CASH, LENDER, amount if repaid is None else repaid)
    return call(LENDER, "flash", send(CASH, BOT, amount), call(BOT, "use", *calls, repayment))


def trace(root):
    waiting = [(root, USER)]
    while waiting:
        frame, frame["from"] = waiting.pop()
        account = frame["from" if frame["type"] in ("DELEGATECALL", "CALLCODE") else "to"]
        waiting.extend((child, account) for child in frame["calls"])
    return root


def by_bot(*calls):
    return trace(call(BOT, "run", *calls))


def frames(root):
    """Each frame with its path, in order of entry."""
    waiting = [(root, [])]
    while waiting:
        frame, path = waiting.pop()
        yield frame, path
        children = list(enumerate(frame.get("calls", [])))
        waiting.extend((child, [*path, at]) for at, child in reversed(children))


def without(root, *fields):
    for frame, _ in frames(root):
        for field in fields:
            frame.pop(field, None)
    return root


def as_parity(root, tx=None):
    entries = []
    for frame, path in frames(root):
        kind, value = frame["type"].lower(), frame.get("value", "0x0")
        entry = {"traceAddress": path, "subtraces": len(frame.get("calls", []))}
        action = {"from": frame["from"], "value": value}
        if kind == "selfdestruct":
            action = {"address": frame["from"], "refundAddress": frame["to"], "balance": value}
            entry |= {"type": "suicide", "result": None}
        elif kind.startswith("create"):
            action["init"] = frame["input"]
            entry |= {"type": "create", "result": {"address": frame.get("to")}}
        else:
            action |= {"callType": kind, "to": frame["to"], "input": frame["input"]}
            entry |= {"type": "call", "result": {"output": frame.get("output", "0x")}}
        if "error" in frame:
            entry |= {"error": "Reverted", "result": None}
        entries.append(entry | {"action": action, "transactionHash": tx})
    return entries


def screen(document):
    (tx,) = read_transactions(document, "trace")
    return screen_transaction(tx)


def kinds(root):
    """The kinds found, which must not depend on the trace's form."""
    screening = screen(root)
    assert screen(as_parity(root)).as_json() == screening.as_json()
    return screening.kinds
