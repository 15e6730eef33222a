"""Screens files of recorded call traces."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from frauddesk.api.output import check_targets, write_text
from frauddesk.chain.files import read_file
from frauddesk.chain.screening import screen_transaction
from frauddesk.chain.transfers import transfers_table
from frauddesk.data.export import check_table_path, write_table
from frauddesk.errors import InputError


@dataclass(frozen=True, repr=False)
class ScreenResult:
    """`transactions` holds each one's line of output, in the order in which they were read."""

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
