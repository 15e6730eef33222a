"""A backtest's periods as a table for the terminal."""

from collections.abc import Callable

from frauddesk.metrics.figures import Figures
from frauddesk.wording import UNDEFINED, decimal, number


def period_lines(summary: Figures) -> list[list[str]]:
    """The heading, a line for each period, and the pooled result."""
    test = summary["test"]
    columns: dict[str, Callable[[Figures], str]] = {"From": lambda row: row["start"]}
    if test["confusion"] is None:
        columns["Reviews a day"] = lambda row: number(row.get("workload", row)["reviews_per_day"])
    else:
        columns["Frauds"] = lambda row: number(row["frauds"])
        columns["Av. precision"] = lambda row: decimal(row["average_precision"]["value"])
    if test["saving"]["value"] is not None:
        unit = f" in {summary['currency']}" if summary["currency"] else ""
        columns[f"Saving{unit} (95% interval)"] = lambda row: _estimate(row["saving"])
    rows = [*summary["periods"]["each"], test | {"period": "All"}]
    lines = [[str(row["period"]), *(cell(row) for cell in columns.values())] for row in rows]
    return [["Period", *columns], *lines]


def _estimate(figure: Figures) -> str:
    value, low, high = (number(figure[part]) for part in ("value", "low", "high"))
    return UNDEFINED if figure["value"] is None else f"{value} ({low} to {high})"
