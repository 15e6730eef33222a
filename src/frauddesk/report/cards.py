"""Summaries in brief, for a notebook."""

from collections.abc import Callable
from functools import partial

import polars as pl

from frauddesk.metrics.figures import Figures
from frauddesk.notebook import Card
from frauddesk.report import drill
from frauddesk.wording import decimal, money, number, percent, with_interval


def backtest_card(summary: Figures) -> Card:
    test, in_money = summary["test"], partial(money, currency=summary["currency"])
    figures: dict[str, tuple[Figures, Callable[[float], str]]] = {
        "Saving": (test["saving"], in_money),
        "Frauds caught": (test["recall"], percent),
        "Alerts per fraud found": (test["alerts_per_fraud"], number),
        "Average precision": (test["average_precision"], decimal),
    }
    costs = {
        "Cost of approving everything": test["cost"]["approve_all"],
        "Cost of today's policy": summary["today"] and summary["today"]["cost"],
        "Cost with the model": test["cost"]["policy"],
    }
    return Card(
        [summary["headline"][0], summary["release"]["verdict"], *summary["headline"][1:]],
        warnings=[found["text"] for found in summary["audit"]["findings"] if found["serious"]],
        tiles={
            name: (show(one["value"]), f"95% interval: {show(one['low'])} to {show(one['high'])}")
            for name, (one, show) in figures.items()
            if one["value"] is not None
        },
        bars={name: (cost, in_money(cost)) for name, cost in costs.items() if cost is not None},
        notes=summary["assumptions"],
    )


def comparison_card(summary: Figures) -> Card:
    in_money = partial(money, currency=summary.get("currency"))
    arms = [
        {
            "Arm": name + " (chosen)" * (name == summary["chosen"]),
            "Saving in the test period": with_interval(arm["test"]["saving"], in_money),
            "Average precision": with_interval(arm["test"]["average_precision"], decimal),
        }
        for name, arm in summary["arms"].items()
    ]
    return Card(
        summary["headline"],
        warnings=summary["warnings"],
        table=pl.DataFrame(arms),
        notes=summary["assumptions"],
    )


def health_card(summary: Figures) -> Card:
    parts = ("level", "title", "moved", "action")
    findings = [{part.capitalize(): one[part] for part in parts} for one in summary["findings"]]
    return Card([summary["headline"]], table=pl.DataFrame(findings))


def drill_card(summary: Figures) -> Card:
    heading, *rows = drill.table(summary)
    table = pl.DataFrame(rows, schema=heading, orient="row")
    return Card([drill.headline(summary), *drill.advice(summary)], table=table)
