"""The comparison's report, drawn from its summary alone."""

import shlex
from functools import partial
from typing import Any

from frauddesk.metrics.figures import Figures
from frauddesk.report.page import (
    BLUE,
    GREY,
    ORANGE,
    Chart,
    axis,
    chart,
    estimates,
    in_money,
    label,
    render_page,
)
from frauddesk.wording import money


def render_comparison(summary: Figures) -> str:
    rivals = {name: arm for name, arm in summary["arms"].items() if arm["against"]}
    currency = summary.get("currency")
    charts = {
        "saving": _gains(rivals, "saving", in_money("Saving over the default", currency), ",.0f"),
        "precision": _gains(rivals, "average_precision", "Average precision over it", ".3f"),
    }
    return render_page("comparison.html", charts, as_flags=as_flags, rivals=rivals, **summary)


def arm_lines(summary: Figures) -> list[str]:
    """Each arm's result on the folds, for the terminal."""
    lines, shown = [], partial(money, currency=summary.get("currency"))
    for name, arm in summary["arms"].items():
        if gains := arm["folds"]["difference"]:
            saving, ranking = gains["saving"], gains["average_precision"]
            lines.append(
                f"{name} against {arm['against']}: money {_said(saving, shown)}; "
                f"average precision {_said(ranking, _signed)}"
            )
    return lines


def as_flags(changes: dict[str, Any]) -> str:
    """Changes to the settings as they would be typed."""
    words = []
    for name, value in changes.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
            continue
        if isinstance(value, dict):
            value = [f"{key}={item:g}" for key, item in value.items()]
        if value == []:
            words.append(f"(with no --{flag})")
        items = value if isinstance(value, list) else [value]
        words += [f"--{flag} {shlex.quote(item)}" for item in items]
    return " ".join(words)


def _said(gain: Figures, shown: Any) -> str:
    value, low, high = (shown(gain[part]) for part in ("value", "low", "high"))
    return f"{value} ({low} to {high}), {gain['verdict']}"


def _signed(value: float | None) -> str:
    return "undefined" if value is None else f"{value:+.3f}".replace("-", "−")


def _gains(rivals: Figures, figure: str, title: str, form: str) -> Chart:
    """An arm on each line, with its interval across."""
    traces = []
    for period, name, colour, lift in (("folds", "Folds", BLUE, -1), ("test", "Test", ORANGE, 1)):
        places = [place + 0.14 * lift for place in range(len(rivals))]
        gains = [arm[period]["over_default"][figure] for arm in rivals.values()]
        trace = estimates(name, places, gains, colour)
        turned = {"x": trace["y"], "y": places, "error_x": trace.pop("error_y"), "hoverinfo": "x"}
        traces.append(trace | turned)
    names: Chart = {
        "tickvals": list(range(len(rivals))),
        "ticktext": [label(n[:30]) for n in rivals],
    }
    return chart(
        traces,
        axis(title, hoverformat=form, zeroline=True, zerolinecolor=GREY),
        axis(range=[len(rivals) - 0.5, -0.5], **names),
        showlegend=True,
    )
