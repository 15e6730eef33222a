"""The report of `frauddesk monitor`."""

from itertools import accumulate
from typing import Any

from frauddesk.report.page import (
    BLUE,
    GREY,
    ORANGE,
    PALE,
    Chart,
    axis,
    chart,
    estimates,
    line,
    render_page,
)


def render_health(summary: dict[str, Any]) -> str:
    return render_page("health.html", _charts(summary), **summary)


def _charts(summary: dict[str, Any]) -> dict[str, Chart]:
    if not (days := summary["data"].get("days")):
        return {}
    queue, alerts, reports = summary["queue"], summary["alerts"], summary["reports"]

    def daily(title: str, *traces: Chart) -> Chart:
        return chart(list(traces), axis(), axis(title, rangemode="tozero"), showlegend=True)

    def bars(name: str, values: list[float]) -> Chart:
        return {"type": "bar", "name": name, "x": days, "y": values, "marker": {"color": PALE}}

    usual_declines = (
        [line("Usual", days, alerts["usual_declines"], BLUE)] if "usual_declines" in alerts else []
    )
    usual_demand = [line("Usual", days, queue["usual"], BLUE)] if summary["reference"] else []
    charts = {
        "queue": daily(
            "Reviews a day",
            bars("Asked for", queue["asked"]),
            *usual_demand,
            line("Capacity", days, queue["capacity"], ORANGE, dash="dash"),
        ),
        "declines": daily("Declines a day", bars("Declined", alerts["declines"]), *usual_declines),
    }
    if reports:
        sums = {name: list(accumulate(reports[name])) for name in ("reported", "due", "in_the_end")}
        charts["reports"] = daily(
            "Frauds, added up by day of transaction",
            line("Reported", days, sums["reported"], ORANGE),
            line("Due by now", days, sums["due"], BLUE),
            line("Due in the end", days, sums["in_the_end"], GREY, dash="dot"),
        )
    if weeks := summary["matured"].get("weeks"):
        starts = [week["first"] for week in weeks]
        charts["weeks"] = chart(
            [
                estimates(name.title(), starts, [week[name] for week in weeks], colour)
                for name, colour in (("precision", BLUE), ("recall", ORANGE))
            ],
            axis("Week from", type="category"),
            axis(tickformat=".0%", range=[0, 1.03]),
            scattermode="group",
            scattergap=0.7,
        )
    return charts
