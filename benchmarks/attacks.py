"""What gets through the guards, and what they cost on ordinary traffic.

`python -m benchmarks.attacks [--seeds N] [--drills NAME ...] [--runs NAME ...]`. The simulated
businesses need no data; the rest need FRAUDDESK_DATA. Give a flag with no names to skip its part.
"""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

import frauddesk
from benchmarks.runs import RUNS, settings_of
from benchmarks.tables import print_table
from frauddesk.config import Costs
from frauddesk.data.simulator.online import BUSINESSES, simulate_business
from frauddesk.policy.actions import DECISIONS, Prices

DRILLED = (*BUSINESSES, "issuer", "sparkov")


def drill(name: str, seeds: int) -> dict[str, Any]:
    """With the default settings, fitted on the history that the attacks are planted in."""
    if name in BUSINESSES:
        made = simulate_business(name)
        file, settings = made.transactions, BUSINESSES[name].settings | {"labels": made.chargebacks}
    else:
        settings = settings_of(name)
        file, _ = settings.pop("file"), settings.pop("test_from")
    bundle = frauddesk.train(file, **settings).bundle
    return frauddesk.drill(bundle, history=file, labels=settings.get("labels"), seeds=seeds).summary


def drill_rows(name: str, seeds: int) -> Iterator[list[Any]]:
    for one in drill(name, seeds)["scenarios"]:
        if one["lacks"]:
            yield [name, one["name"], *["–"] * 5, f"lacks {', '.join(one['lacks'])}"]
            continue
        wait = one["seconds_to_incident"]
        yield [
            name,
            one["name"],
            _percent(one["share_through"]),
            f"{one['target']:.0%}" if one["target"] else "–",
            f"{one['runs_with_incident']} of {seeds}",
            "–" if wait is None else f"{wait:,.0f}",
            _percent(one["approvals_lost"]),
            one["verdict"],
        ]


def _percent(figure: dict[str, float | None]) -> str:
    if figure["value"] is None:
        return "–"
    interval = "" if figure["low"] is None else f" ({figure['low']:.1%} to {figure['high']:.1%})"
    return f"{figure['value']:.1%}{interval}"


def ordinary_row(name: str) -> list[Any]:
    """The standard run with and without guards. The interval resamples whole days."""
    settings = settings_of(name)
    file = settings.pop("file")
    guarded, plain = (
        frauddesk.backtest(file, **settings, guards=on).scores.filter(pl.col("label").is_not_null())
        for on in (True, False)
    )
    fraud = guarded["label"].to_numpy().astype(float)
    changed = (guarded["decision"] != plain["decision"]).to_numpy()[fraud == 0]
    prices = Prices.of(guarded["amount"].to_numpy(), len(guarded), Costs())
    with_guards, without = (
        prices.cost(run["decision"].cast(pl.Enum(DECISIONS)).to_physical().to_numpy(), fraud)
        for run in (guarded, plain)
    )
    time = guarded["time"]
    day = time.dt.date().to_physical() if time.dtype.is_temporal() else time // 86_400
    daily = np.bincount(day.rank("dense").to_numpy() - 1, with_guards - without)
    drawn = np.random.default_rng(0).choice(daily, (2_000, len(daily))).sum(axis=1)
    low, high = np.quantile(drawn, [0.025, 0.975])
    return [
        name,
        f"{changed.sum():,} of {len(changed):,} ({changed.mean():.3%})",
        f"{without.sum():,.0f}",
        f"{daily.sum():+,.0f} ({low:+,.0f} to {high:+,.0f})",
        "met" if changed.mean() <= 0.001 and low <= 0 else "missed",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--drills", nargs="*", choices=DRILLED, default=DRILLED)
    parser.add_argument("--runs", nargs="*", choices=list(RUNS), default=list(RUNS))
    asked = parser.parse_args()
    if asked.drills:
        header = ["Data", "Scenario", "Got through", "Target", "Incidents", "Seconds to one"]
        print_table(
            f"Drills over {asked.seeds} seeds",
            [*header, "Approvals lost", "Result"],
            (row for name in asked.drills for row in drill_rows(name, asked.seeds)),
        )
    if asked.runs:
        header = ["Run", "Good decisions changed", "Cost without guards", "Change with them"]
        print_table(
            "Guards on ordinary traffic", [*header, "Result"], map(ordinary_row, asked.runs)
        )


if __name__ == "__main__":
    main()
