"""`python -m benchmarks.rings accuracy`: planted rings, found by `graph rings`.

`python -m benchmarks.rings speed [TRANSFERS]`: loading, tracing and ring search, by default on ten
million transfers.
"""

import os
import resource
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score

from benchmarks.planting import COLUMNS, STYLES, Style, everyday_traffic, plant
from benchmarks.tables import print_table
from frauddesk.api.graph import Tracer, rings

ROLES: dict[str, Any] = {name: name for name in COLUMNS} | {"time_unit": "step"}
SEEDS = (101, 102, 103)


def amlsim(graph: str) -> pl.DataFrame:
    """Without the simulator's own laundering, whose amounts are all under 100."""
    frame = pl.read_parquet(Path(os.environ["FRAUDDESK_DATA"], f"amlsim/{graph}_transfers.parquet"))
    return frame.rename(dict(zip(frame.columns, COLUMNS, strict=True))).filter(
        pl.col("amount") >= 100
    )


def account_precision(background: pl.DataFrame, style: Style, seed: int) -> float:
    """Average precision over every account, each with the score of its riskiest ring."""
    traffic, guilty = plant(background, style, seed)
    found = rings(traffic, **ROLES).accounts
    scores = dict(found.group_by(pl.col("account").cast(pl.Int64)).agg(pl.max("score")).rows())
    accounts = np.union1d(traffic["sender"], traffic["receiver"]).tolist()
    truth = [account in guilty for account in accounts]
    return float(average_precision_score(truth, [scores.get(one, -99) for one in accounts]))


def accuracy() -> None:
    backgrounds = {"amlsim": amlsim("fanin"), "everyday": everyday_traffic(60_000, SEEDS[0])}

    def rows() -> Iterator[Sequence[Any]]:
        for name, style in STYLES.items():
            cells = []
            for background in backgrounds.values():
                figures = [account_precision(background, style, seed) for seed in SEEDS]
                cells.append(f"{np.mean(figures):.3f} ({min(figures):.3f})")
            yield name, *cells

    print_table("Account-level AP: mean (worst seed)", ["Planting", *backgrounds], rows())
    scores = {name: rings(one, **ROLES).rings["score"] for name, one in backgrounds.items()}
    unplanted = [(name, (own >= 0).sum(), (own >= 2).sum()) for name, own in scores.items()]
    print_table(
        "Rings with nothing planted", ["Traffic", "Score 0 or more", "2 or more"], unplanted
    )


def speed(transfers: int) -> None:
    warm = Tracer(small := everyday_traffic(2_000, 0), **ROLES)
    warm.trace(small["sender"][0])
    rings(small, **ROLES)
    traffic = everyday_traffic(transfers, 0)

    def timed(work: Any, *arguments: Any, **keywords: Any) -> tuple[Any, float]:
        started = time.perf_counter()
        return work(*arguments, **keywords), time.perf_counter() - started

    def rows() -> Iterator[Sequence[Any]]:
        _, peer = timed(traffic.sort, "time", "sender", "receiver")
        yield "Polars sorts the transfers", peer, "1"
        tracer, seconds = timed(Tracer, traffic, **ROLES)
        yield "Loading a tracer", seconds, f"{seconds / peer:.2g}"
        for back, end in ((False, "sender"), (True, "receiver")):
            some = traffic[end].sample(20, seed=0)
            times = [timed(tracer.trace, one, back=back)[1] for one in some]
            busiest = timed(tracer.trace, traffic[end].mode()[0], back=back)[1]
            for which, seconds in (("median", np.median(times)), ("busiest account", busiest)):
                way = "back" if back else "forward"
                yield f"A trace {way}, {which}", float(seconds), f"{seconds / peer:.2g}"
        del tracer
        _, seconds = timed(rings, traffic, **ROLES)
        yield "Loading and finding rings", seconds, f"{seconds / peer:.2g}"

    print_table(f"{len(traffic):,} transfers", ["Job", "Seconds", "Ratio to the sort"], rows())
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB")


if __name__ == "__main__":
    if sys.argv[1:2] == ["speed"]:
        speed(int(sys.argv[2]) if sys.argv[2:] else 10_000_000)
    else:
        accuracy()
