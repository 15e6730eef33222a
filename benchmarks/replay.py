"""Simulates go-ethereum's tracer tests, against their call trees: `python -m benchmarks.replay`."""

import json
import os
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.tables import print_table
from frauddesk.api.chain import simulate_transaction

SLOT = 12  # seconds
FIELDS = ("type", "from", "to", "value", "gas", "gasUsed", "input", "output", "error")
Frame = dict[str, Any]


def differences(test: dict[str, Any], trace: str) -> list[str]:
    """Where a simulated tree is not the one that a tracer test expects."""
    ours = json.loads(trace)
    if test.get("tracerConfig", {}).get("onlyTopCall"):
        ours.pop("calls", None)
    return list(_compare(test["result"], ours, "0"))


def _compare(theirs: Frame, ours: Frame, path: str) -> Iterator[str]:
    for field in FIELDS:
        wanted, got = theirs.get(field), ours.get(field)
        if field == "error" and wanted:
            wanted = wanted.partition(":")[0]  # geth adds the opcode's name
        if wanted != got:
            yield f"call {path}, {field}: {str(got)[:40]} for {str(wanted)[:40]}"
    expected, made = theirs.get("calls", []), ours.get("calls", [])
    if len(expected) != len(made):
        yield f"call {path}: {len(made)} calls for {len(expected)}"
    for position, pair in enumerate(zip(expected, made, strict=False)):
        yield from _compare(*pair, f"{path}.{position}")


def main() -> None:
    files = sorted(Path(os.environ["FRAUDDESK_DATA"], "evm", "replay").glob("*/*.json"))
    started = time.perf_counter()
    simulate_transaction(prestate=files[0])
    first, rows, seconds = time.perf_counter() - started, [], []
    for file in files:
        started = time.perf_counter()
        result = simulate_transaction(prestate=file)
        seconds.append(time.perf_counter() - started)
        found = differences(json.loads(file.read_bytes()), result.trace)
        name, match = f"`{file.parent.name}/{file.stem}`", found[0] if found else "yes"
        rows.append((name, result.fork, f"{result.gas_used:,}", f"{seconds[-1] * 1e3:.0f}", match))
    print_table("Tracer tests", ("Test", "Fork", "Gas", "ms", "Matches"), rows)
    matched = f"{sum(row[-1] == 'yes' for row in rows)} of {len(rows)}"
    times = (statistics.median(seconds), max(seconds), first)
    print_table(
        "Simulating and screening",
        ("Trees that match", "Median", "Slowest", "First, with loading the EVM"),
        [(matched, *(f"{one * 1e3:,.0f} ms ({one / SLOT:.1%} of a slot)" for one in times))],
    )


if __name__ == "__main__":
    main()
