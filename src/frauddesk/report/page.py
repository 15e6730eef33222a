"""What all reports share: one offline file, with its styles, scripts and charts."""

import html
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from plotly.offline import get_plotlyjs

from frauddesk import wording
from frauddesk.metrics.bootstrap import Estimate

Chart = dict[str, Any]

# Told apart with the common kinds of colour blindness too.
BLUE, ORANGE, GREEN, PURPLE = "#1f5fa8", "#c9560f", "#12806a", "#7d5ba6"
INK, GREY, PALE, GRID = "#1c2733", "#66727f", "#a9bdd3", "#e8ecf0"

_TEMPLATES = Environment(
    loader=PackageLoader("frauddesk.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"sort_keys": True, "separators": (",", ":")}


def chart(traces: list[Chart], x: Chart, y: Chart, **layout: Any) -> Chart:
    style = {
        "font": {"family": "system-ui, 'Segoe UI', Arial, sans-serif", "size": 12, "color": INK},
        "margin": {"l": 8, "r": 12, "t": 8, "b": 8},
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "hovermode": "closest",
        "dragmode": False,
    }
    return {"data": traces, "layout": style | {"xaxis": x, "yaxis": y} | layout}


def axis(title: str = "", **style: Any) -> Chart:
    return {
        "title": {"text": label(title), "standoff": 10, "font": {"size": 12, "color": GREY}},
        "gridcolor": GRID,
        "zeroline": False,
        "ticklabelstandoff": 4,
        "fixedrange": True,
        "automargin": True,
    } | style


def in_money(title: str, currency: str | None) -> str:
    """A heading for bare sums, such as an axis's."""
    return f"{title} ({currency})" if currency else title


def line(name: str, x: Sequence[Any], y: Sequence[Any], colour: str, **style: Any) -> Chart:
    return _trace(name, x, y) | {"mode": "lines", "line": {"color": colour, "width": 2} | style}


def points(name: str, x: Sequence[Any], y: Sequence[Any], colour: str, **style: Any) -> Chart:
    return _trace(name, x, y) | {"mode": "markers", "marker": {"color": colour, "size": 8} | style}


def estimates(name: str, x: Sequence[Any], y: Sequence[Estimate], colour: str) -> Chart:
    """Points with their intervals; undefined ones are left out."""
    above = [(figure["high"] or 0) - (figure["value"] or 0) for figure in y]
    below = [(figure["value"] or 0) - (figure["low"] or 0) for figure in y]
    whiskers = {"array": above, "arrayminus": below, "color": colour, "thickness": 1.2, "width": 3}
    return points(name, x, [figure["value"] for figure in y], colour) | {"error_y": whiskers}


def label(text: str) -> str:
    """Plotly reads tags and links in its labels, so users' text has to be escaped for it too."""
    return html.escape(text, quote=False)


def _trace(name: str, x: Sequence[Any], y: Sequence[Any]) -> Chart:
    return {"type": "scatter", "name": label(name), "x": list(x), "y": list(y)}


@pass_context
def _money(context: Context, value: float | None) -> str:
    return wording.money(value, context.get("currency"))


_TEMPLATES.filters.update(
    counted=wording.counted,
    decimal=wording.decimal,
    exact=wording.exact,
    money=_money,
    number=wording.number,
    percent=wording.percent,
    signed=wording.signed,
    small=wording.small,
)


def render_page(
    template: str,
    charts: dict[str, Chart],
    scripts: Sequence[str] = (),
    script_data: dict[str, Any] | None = None,
    **context: Any,
) -> str:
    """Fill a template that extends `base.html`. Scripts find `charts` and their data in `page`."""
    frame = {
        "charts": charts,
        "page": {"charts": charts, "currency": context.get("currency"), **(script_data or {})},
        "style": static("report.css"),
        "scripts": [get_plotlyjs(), *map(static, ("charts.js", *scripts))],
    }
    return fill(template, **context | frame)


def fill(template: str, /, **context: Any) -> str:
    return _TEMPLATES.get_template(template).render(context)


def static(name: str) -> str:
    return (files("frauddesk.report") / "static" / name).read_text("utf-8")
