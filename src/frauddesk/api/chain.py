"""`frauddesk chain screen` and `frauddesk chain simulate`."""

import atexit
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from frauddesk.chain import simulation
from frauddesk.chain.attacks import screen_transaction
from frauddesk.chain.movements import transfers_table
from frauddesk.chain.simulation import Document, Simulation, SimulationRequest
from frauddesk.chain.traces import MOST_BYTES, read_file
from frauddesk.chain.worker import Worker
from frauddesk.config.serving import (
    DEFAULT_MAX_DEPTH,
    DEFAULT_MAX_GAS,
    DEFAULT_MAX_READS,
    DEFAULT_MAX_SECONDS,
    serving_settings,
)
from frauddesk.data.output import check_table_path, check_targets, write_table, write_text
from frauddesk.errors import InputError

Given = str | Path | dict[str, Any]

_workers: dict[int, Worker] = {}  # by process, since a forked child can't share its parent's pipes


@dataclass(frozen=True, repr=False)
class ScreenResult:
    """The screenings of some trace files.

    `transactions` holds each one's line of output, in the order in which they were read.
    """

    transactions: list[dict[str, Any]]

    @property
    def alerts(self) -> list[dict[str, Any]]:
        return [line for line in self.transactions if line["alert"]]

    @property
    def unscreened(self) -> list[dict[str, Any]]:
        """Those of a block that the node failed to trace."""
        return [line for line in self.transactions if line["alert"] is None]

    def __repr__(self) -> str:
        missed = len(self.unscreened)
        counts = f"screened: {len(self.transactions) - missed:,}. Alerts: {len(self.alerts):,}."
        return f"Transactions {counts}" + (f" Not screened: {missed:,}." if missed else "")


def screen_traces(
    files: str | Path | Iterable[str | Path],
    *,
    out: str | Path | None = None,
    transfers: str | Path | None = None,
) -> ScreenResult:
    """Screen call traces, in files or folders, for re-entrancy and price manipulation.

    `out` gets a line of JSON for each transaction. `transfers` gets their movements, as a CSV or
    Parquet file for `frauddesk graph`.
    """
    given = [Path(file) for file in ([files] if isinstance(files, str | Path) else files)]
    paths = [path for named in given for path in _trace_files(named)]
    targets = [Path(target) for target in (out, transfers) if target is not None]
    check_targets(targets, [*given, *paths])
    if len({target.resolve() for target in targets}) < len(targets):
        raise InputError(f"--out and --transfers both name {out}. Choose another for one.")
    if transfers is not None:
        check_table_path(transfers)

    lines, moved = [], []
    for path in paths:
        for tx in read_file(path):
            screening = screen_transaction(tx)
            lines.append(screening.as_json())
            if transfers is not None:
                moved.append((tx.id, tx.block, screening.movements))

    if transfers is not None:
        write_table(transfers_table(moved), transfers)
    if out is not None:
        write_text(out, "".join(json.dumps(line) + "\n" for line in lines))
    return ScreenResult(lines)


def _trace_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if found := sorted([*path.glob("*.json"), *path.glob("*.json.gz")]):
        return found
    raise InputError(f"{path} holds no .json or .json.gz files. Name the trace files instead.")


def simulate_transaction(
    transaction: Given | bytes | None = None,
    *,
    prestate: Given | None = None,
    header: Given | None = None,
    node: str | None = None,
    block: str | int | None = None,
    fork: str | None = None,
    max_gas: int = DEFAULT_MAX_GAS,
    max_depth: int = DEFAULT_MAX_DEPTH,
    max_reads: int = DEFAULT_MAX_READS,
    max_seconds: float = DEFAULT_MAX_SECONDS,
    out: str | Path | None = None,
    trace: str | Path | None = None,
) -> Simulation:
    """Simulate a transaction and screen it. Nothing is ever sent to the chain.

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
    request = SimulationRequest(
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
