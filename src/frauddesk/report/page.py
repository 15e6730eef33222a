"""What all reports share: one file that holds its own styles, scripts and data."""

from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from frauddesk.evaluation import wording
from frauddesk.report.charts import Chart

_TEMPLATES = Environment(
    loader=PackageLoader("frauddesk.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    counted=wording.counted,
    decimal=wording.decimal,
    exact=wording.exact,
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
        "page": {"charts": charts, **(script_data or {})},
        "style": static("report.css"),
        "scripts": [get_plotlyjs(), *map(static, ("charts.js", *scripts))],
    }
    return fill(template, **context | frame)


def fill(template: str, /, **context: Any) -> str:
    return _TEMPLATES.get_template(template).render(context)


def static(name: str) -> str:
    return (files("frauddesk.report") / "static" / name).read_text("utf-8")
