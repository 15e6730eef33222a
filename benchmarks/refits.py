"""A frozen model against refits every 30 days, on the test periods of the standard runs."""

import sys
from collections.abc import Iterator
from typing import Any

import frauddesk
from benchmarks.runs import settings_of
from benchmarks.tables import interval, print_table

SETS = ("drift", "issuer")


def rows(names: list[str]) -> Iterator[list[Any]]:
    for name in names:
        refits = frauddesk.backtest(**settings_of(name), refit_every="30d").summary["refits"]
        frozen, refitted = refits["frozen"], refits["refitted"]
        yield [
            f"`{name}`",
            len(refits["stretches"]) - 1,
            f"{frozen['cost']:,.0f}",
            f"{refitted['cost']:,.0f}",
            interval(refits["saving"], ",.0f"),
            frozen["average_precision"]["value"],
            refitted["average_precision"]["value"],
            interval(refits["precision_over_frozen"]),
        ]


def main(names: list[str]) -> None:
    money = ["Frozen cost", "Refitted cost", "Saving"]
    header = ["Set", "Refits", *money, "Frozen AP", "Refitted AP", "Change in AP"]
    print_table("Frozen against refitted", header, rows(names))


if __name__ == "__main__":
    main(sys.argv[1:] or list(SETS))
