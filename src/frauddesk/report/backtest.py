"""The backtest's report, drawn from its summary alone."""

import math
from itertools import cycle, pairwise

from frauddesk.metrics.figures import Figures
from frauddesk.report.page import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PALE,
    PURPLE,
    Chart,
    axis,
    chart,
    estimates,
    in_money,
    line,
    points,
    render_page,
)

PERIOD_NAMES = {
    "train": "Train",
    "select": "Select",
    "calibrate": "Calibrate",
    "gap": "Gap",
    "test": "Test",
    "unmatured": "Unmatured",
}
_COLOURS = {"test": BLUE, "gap": "#cfd5db", "unmatured": "#cfd5db"}

DETECTOR_NAMES = {
    "distance": "Distance from the centre",
    "density": "Local density",
    "forest": "Isolation forest",
    "svm": "One-class SVM",
    "autoencoder": "Autoencoder",
    "blend": "Blend",
}
_SHARE = {"tickformat": ".0%", "hoverformat": ".1%", "range": [0, 1.02]}
_LOG_SHARE = {"type": "log", "dtick": 1, "tickformat": ".3~%"}


def timeline_chart(timeline: Figures) -> Chart:
    traffic, unit = timeline["traffic"], timeline["time_unit"]
    lanes = [
        line(
            PERIOD_NAMES[period["name"]],
            [period["start"], period["end"]],
            [PERIOD_NAMES[period["name"]]] * 2,
            _COLOURS.get(period["name"], GREY),
            width=11,
        )
        | {"yaxis": "y3", "hoverinfo": "x+name"}
        for period in timeline["periods"]
    ]
    has_frauds = traffic["frauds"] is not None
    traces = [*lanes, _steps("Transactions", traffic["edges"], traffic["rows"], PALE, "y")]
    floor = 1 - 0.06 * len(lanes)
    lane_axis = axis(domain=[floor, 1], range=[len(lanes) - 0.5, -0.5], type="category", dtick=1)
    layout = {"yaxis3": lane_axis}
    if has_frauds:
        traces.append(_steps("Known frauds", traffic["edges"], traffic["frauds"], ORANGE, "y2"))
        layout["yaxis2"] = axis("Frauds", domain=[0, 0.26], rangemode="tozero")
    test = next(period for period in timeline["periods"] if period["name"] in ("test", "unmatured"))
    start = {"x0": test["start"], "x1": test["start"], "yref": "paper", "y0": 0, "y1": 1}
    return chart(
        traces,
        axis(
            f"Time ({unit})" if unit else "",
            type="linear" if unit else "date",
            anchor="y2" if has_frauds else "y",
        ),
        axis("Transactions", domain=[0.31 if has_frauds else 0, floor - 0.04], rangemode="tozero"),
        showlegend=False,
        shapes=[{"type": "line", "line": {"color": INK, "width": 1, "dash": "dot"}} | start],
        **layout,
    )


def _steps(name: str, edges: list[str], counts: list[int], colour: str, lane: str) -> Chart:
    x = [edge for bar in pairwise(edges) for edge in bar]
    y = [count for count in counts for _ in range(2)]
    return line(name, x, y, colour, width=0) | {
        "yaxis": lane,
        "fill": "tozeroy",
        "fillcolor": colour,
    }


def render_report(summary: Figures) -> str:
    """One offline HTML file, whose size does not grow with the number of rows."""
    test, detectors, explorer = summary["test"], summary["detectors"], summary["explorer"]
    judged, priced = test["confusion"] is not None, test["cost"]["policy"] is not None
    charts = {
        "timeline": timeline_chart(summary["timeline"]),
        "precision-recall": _precision_recall(summary),
        "cost": _cost(summary),
        "reliability": _reliability(summary),
        "ageing": _ageing(summary),
        "delays": _delays(summary),
        "explorer": _explorer(judged, priced, summary["currency"]) if explorer else None,
        "unusualness": _unusualness(judged) if detectors else None,
    }
    return render_page(
        "backtest.html",
        {name: drawn for name, drawn in charts.items() if drawn},
        scripts=[
            "release.js",
            *(["replay.js", "explorer.js"] if explorer else []),
            *(["unusualness.js"] if detectors else []),
        ],
        script_data={"explorer": explorer, "detectors": detectors},
        judged=judged,
        priced=priced,
        calibrated=summary["score_kind"] == "probability",
        amount_heading=in_money("Amount", summary["currency"]),
        period_names=PERIOD_NAMES,
        detector_names=DETECTOR_NAMES,
        **summary,
    )


def _precision_recall(summary: Figures) -> Chart | None:
    curve, test = summary["curves"]["precision_recall"], summary["test"]
    if not curve["recall"]:
        return None
    traces = [line("Tested model", curve["recall"], curve["precision"], BLUE, width=2.5)]
    for rival, colour in zip(summary["rivals"], cycle((GREEN, PURPLE))):
        if (other := rival["curve"]) != curve:
            traces.append(
                line(rival["name"], other["recall"], other["precision"], colour, width=1.5)
            )
    if test["precision"]["value"] is not None:
        at = [test["recall"]["value"]], [test["precision"]["value"]]
        traces.append(points("Tested policy", *at, ORANGE, size=11, symbol="diamond"))
    return chart(traces, axis("Recall", **_SHARE), axis("Precision", **_SHARE), showlegend=True)


def _cost(summary: Figures) -> Chart | None:
    curve, cost = summary["curves"]["cost"], summary["test"]["cost"]
    if not curve:
        return None
    ends = curve["cutoff"][0], curve["cutoff"][-1]
    # The lowest cut-offs decline nearly everyone, and would flatten the part that matters.
    top = 1.4 * max(cost["approve_all"], cost["policy"], min(curve["cost"]), 1)
    first = next(x for x, y in zip(curve["cutoff"], curve["cost"], strict=True) if y <= top)
    shown = [max(math.floor(math.log10(first * 0.999)), math.log10(ends[0])), 0.04]
    return chart(
        [
            line("Declining", curve["cutoff"], curve["cost"], BLUE),
            line("Approving everything", ends, [cost["approve_all"]] * 2, GREY, dash="dot"),
            line("Tested policy", ends, [cost["policy"]] * 2, ORANGE, dash="dash"),
        ],
        axis("Decline from this probability", range=shown, **_LOG_SHARE),
        axis(in_money("Total cost", summary["currency"]), range=[0, top], hoverformat=",.0f"),
    )


def _reliability(summary: Figures) -> Chart | None:
    bins = (summary["reliability"] or {}).get("bins", [])
    seen = [band for band in bins if band["frauds"] and band["mean_probability"]]
    if not seen:
        return None
    expected = [band["mean_probability"] for band in seen]
    ends = min(*expected, 0.1) / 2, 1
    return chart(
        [
            line("Perfect", ends, ends, GREY, dash="dot", width=1),
            estimates("Observed", expected, [band["fraud_rate"] for band in seen], BLUE),
        ],
        axis("Mean probability", **_LOG_SHARE),
        axis("Fraud rate", **_LOG_SHARE),
    )


def _ageing(summary: Figures) -> Chart | None:
    if not summary["ageing"]:
        return None
    stages = summary["ageing"]["stages"]
    unit, per_day = ("days", 1) if stages[-1]["mean_days"] >= 2 else ("hours", 24)
    ages = [stage["mean_days"] * per_day for stage in stages]
    figures = [stage["average_precision"] for stage in stages]
    return chart(
        [estimates("Average precision", ages, figures, BLUE)],
        axis(f"The model's age in {unit}", range=[0, ages[0] + ages[-1]], hoverformat=".1f"),
        axis("Average precision", range=[0, 1.02], hoverformat=".3f"),
    )


def _delays(summary: Figures) -> Chart | None:
    curve = summary["audit"]["delay_curve"]
    if not curve:
        return None
    days, shares = ([point[key] for point in curve] for key in ("days", "share"))
    traces = [line("Reported", days, shares, BLUE)]
    if delay := summary["timeline"]["label_delay_days"]:
        traces.append(line("Label delay", [delay] * 2, [0, 1], GREY, dash="dot"))
    x = axis("Days after the transaction", rangemode="tozero")
    return chart(traces, x, axis("Share of frauds reported", **_SHARE))


def _explorer(judged: bool, priced: bool, currency: str | None) -> Chart:
    """Empty traces, which explorer.js fills."""
    saving = in_money("Saving", currency)
    figure = saving if priced else "Frauds caught" if judged else "Reviews a day"
    return chart(
        [
            line(figure, [], [], BLUE) | {"showlegend": False},
            points("As tested", [], [], INK, size=17, symbol="circle-open", line={"width": 2}),
            points("Your settings", [], [], ORANGE, size=10),
        ],
        axis(showgrid=False),
        axis(figure, tickformat=",~r", rangemode="tozero"),
        showlegend=True,
        hovermode=False,
    )


def _unusualness(judged: bool) -> Chart:
    """Empty traces, which unusualness.js fills."""
    return chart(
        [
            points("Legitimate" if judged else "Transactions", [], [], PALE, size=5),
            points("Known frauds", [], [], ORANGE, size=6, symbol="x", opacity=0.8),
        ],
        axis(),
        axis(),
        showlegend=judged,
        hovermode=False,
        shapes=[
            {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "line": {"color": INK, "width": 2}}
        ],
    )
