"""`python -m benchmarks.chain [detection] [speed]`: screening of recorded call traces."""

import csv
import gzip
import json
import os
import random
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from benchmarks.tables import print_table
from frauddesk.chain.attacks import screen_transaction
from frauddesk.chain.calls import CallType, Transaction
from frauddesk.chain.traces import read_file, read_transactions


def attackers(data: Path) -> dict[str, dict[str, list[Path]]]:
    """The trace files of each kind of attack, by sender."""
    files: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    with (data / "evm/exploits.csv").open() as listing:
        for row in csv.DictReader(listing):
            path = data / f"evm/exploits/{row['tx_hash']}.json.gz"
            files[row["kind"]][row["sender"].lower()].append(path)
    return files


def ordinary_blocks(data: Path) -> list[Path]:
    return sorted(data.glob("evm/ordinary/*.json.gz"))


def held_out(names: Iterable[str]) -> set[str]:
    """The third that was not looked at while the rules were first written."""
    ordered = sorted(names)
    return set(random.Random(0).sample(ordered, round(len(ordered) / 3)))


def repeats_a_function(tx: Transaction) -> bool:
    """The peer: one function of one contract is twice on the stack."""
    stack: list[object] = []
    for call in tx.calls:
        del stack[call.depth :]
        counts = call.type is CallType.CALL and call.selector and not call.reverted
        if counts and (call.to, call.selector) in stack:
            return True
        stack.append((call.to, call.selector) if counts else None)
    return False


def detection(data: Path) -> None:
    rows = []
    for kind, by_sender in sorted(attackers(data).items()):
        cases = {
            sender: [tx for path in paths for tx in read_file(path)]
            for sender, paths in by_sender.items()
        }
        held = held_out(cases)
        rows.append([f"`{kind}` attackers", *_counts(kind, [(s in held, cases[s]) for s in cases])])
    blocks = ordinary_blocks(data)
    held = held_out(path.name for path in blocks)
    ordinary = [(path.name in held, [tx]) for path in blocks for tx in read_file(path)]
    rows.append(["ordinary transactions", *_counts("", ordinary)])
    heads = ["Set", "Alerted", "As that kind", "In the held-out third", "With a flash loan", "Peer"]
    print_table("Alerts", heads, rows)


def _counts(kind: str, cases: list[tuple[bool, list[Transaction]]]) -> list[str]:
    screened = [[screen_transaction(tx) for tx in txs] for _, txs in cases]
    alerts = [any(one.alert for one in own) for own in screened]
    kinds = [{found for one in own for found in one.kinds} for own in screened]
    held = [alert for alert, (is_held, _) in zip(alerts, cases, strict=True) if is_held]
    is_sought = kind in ("reentrancy", "price_manipulation")
    return [
        f"{sum(alerts)} of {len(cases):,}",
        str(sum(kind in own for own in kinds)) if is_sought else "",
        f"{sum(held)} of {len(held):,}",
        str(sum("flash_loan" in own for own in kinds)),
        str(sum(any(map(repeats_a_function, txs)) for _, txs in cases)),
    ]


def speed(data: Path) -> None:
    """Reading and screening, beside the peer of only unzipping and parsing the same JSON."""
    blocks = [path for path in ordinary_blocks(data) if path.name.split(".")[0].isdigit()]
    exploits = sorted(data.glob("evm/exploits/*.json.gz"))
    by_hash = defaultdict(list)
    for entry in (entry for path in blocks for entry in _parse(path)):
        if entry.get("transactionHash"):
            by_hash[entry["transactionHash"]].append(entry)
    texts = [json.dumps(entries) for entries in by_hash.values()]
    rows = []
    for name, items, ours, peer in (
        ("ordinary transaction", texts, _screen_text, json.loads),
        ("attack", exploits, _screen_file, _parse),
        ("block", blocks, _screen_file, _parse),
    ):
        times, peers = ([_time(partial(work, item)) for item in items] for work in (ours, peer))
        median, ratio = statistics.median(times), sum(times) / sum(peers)
        rows.append([name, f"{median * 1e3:.2f} ms", f"{max(times) * 1e3:.0f} ms", f"{ratio:.1f}"])
    print_table("Screening time", ["One", "Median", "Slowest", "Times JSON parsing"], rows)
    growth(max(exploits, key=lambda path: len(read_file(path)[0].calls)))


def growth(path: Path) -> None:
    """The largest attack, repeated within one transaction."""
    root, rows = _parse(path)[0]["result"], []
    for times in (1, 4, 16):
        text = json.dumps(root | {"calls": root["calls"] * times})
        calls = len(read_transactions(json.loads(text), "trace")[0].calls)
        rows.append([f"{calls:,}", f"{_time(partial(_screen_text, text)) / calls * 1e6:.0f} µs"])
    print_table("Growth", ["Calls", "Time per call"], rows)


def _parse(path: Path) -> list[dict]:
    return json.loads(gzip.decompress(path.read_bytes()))


def _screen_file(path: Path) -> list[dict]:
    return [screen_transaction(tx).as_json() for tx in read_file(path)]


def _screen_text(text: str) -> list[dict]:
    return [screen_transaction(tx).as_json() for tx in read_transactions(json.loads(text), "trace")]


def _time(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


if __name__ == "__main__":
    for part in sys.argv[1:] or ("detection", "speed"):
        {"detection": detection, "speed": speed}[part](Path(os.environ["FRAUDDESK_DATA"]))
