"""`frauddesk chain simulate`."""

import atexit
import json
import os
from pathlib import Path
from typing import Any

from frauddesk.api.output import check_targets, write_text
from frauddesk.chain import simulation
from frauddesk.chain.files import MOST_BYTES
from frauddesk.chain.simulation import Document, Request, Simulation
from frauddesk.chain.worker import Worker
from frauddesk.config import onchain
from frauddesk.config.serving import serving_settings
from frauddesk.errors import InputError

Given = str | Path | dict[str, Any]

_workers: dict[int, Worker] = {}  # by process, since a forked child can't share its parent's pipes


def simulate_transaction(
    transaction: Given | bytes | None = None,
    *,
    prestate: Given | None = None,
    header: Given | None = None,
    node: str | None = None,
    block: str | int | None = None,
    fork: str | None = None,
    max_gas: int = onchain.DEFAULT_MAX_GAS,
    max_depth: int = onchain.DEFAULT_MAX_DEPTH,
    max_reads: int = onchain.DEFAULT_MAX_READS,
    max_seconds: float = onchain.DEFAULT_MAX_SECONDS,
    out: str | Path | None = None,
    trace: str | Path | None = None,
) -> Simulation:
    """Run a transaction on a local EVM and screen it. Nothing is ever sent to the chain.

    `transaction` is a signed transaction, a call object, a hash that the `node` knows, or a file
    that holds one of them. `out` takes the result as a line of JSON, and `trace` the call tree.
    """
    limits = {"max_gas": max_gas, "max_depth": max_depth, "max_reads": max_reads}
    settings = serving_settings(node=node, fork=fork, max_seconds=max_seconds, **limits)
    if prestate is None and node is None:
        raise InputError("Say where the state comes from, with --prestate FILE or --node URL.")
    if (block if prestate is not None else header) is not None:
        raise InputError("--block goes with --node, and --header with --prestate.")
    files = [Path(str(one)) for one in (transaction, prestate, header) if _is_file(one)]
    check_targets([Path(path) for path in (out, trace) if path is not None], files)
    request = Request(
        settings,
        _document(transaction, "The transaction"),
        _document(prestate, "The prestate"),
        _document(header, "The header"),
        block,
    )
    result = simulation.in_worker(_worker(), simulation.simulate, request)
    if out is not None:
        write_text(out, json.dumps(result.as_json()) + "\n")
    if trace is not None:
        write_text(trace, result.trace + "\n")
    return result


def _worker() -> Worker:
    """It stays for later calls, which then need not wait for the EVM to load."""
    if os.getpid() not in _workers:
        _workers[os.getpid()] = worker = Worker(simulation.prepare)
        atexit.register(worker.close)
    return _workers[os.getpid()]


def _is_file(given: object) -> bool:
    is_literal = isinstance(given, str) and given.startswith(("0x", "{"))
    return isinstance(given, str | Path) and (not is_literal or os.access(given, os.F_OK))


def _document(given: Given | bytes | None, source: str) -> Document | None:
    if given is None:
        return None
    if isinstance(given, dict):
        return Document(json.dumps(given, default=_plain).encode(), source)
    if isinstance(given, bytes):
        raw = _plain(given).encode()
    elif _is_file(given):
        try:
            with Path(given).open("rb") as stream:
                raw, source = stream.read(MOST_BYTES + 1), str(given)
        except OSError as error:
            raise InputError(f"Can't read {str(given)[:200]}: {error.strerror}.") from None
    else:
        raw = os.fsencode(given)
    text = raw.decode(json.detect_encoding(raw), "replace").strip()
    return Document(json.dumps(text).encode() if text.startswith("0x") else raw, source)


def _plain(value: object) -> str:
    """Libraries such as web3.py give a transaction's data as bytes."""
    if not isinstance(value, bytes):
        raise InputError(f"A {type(value).__name__} is not JSON. Give text, numbers or bytes.")
    return f"0x{bytes(value).hex()}"
