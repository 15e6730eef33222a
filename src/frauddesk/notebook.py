"""How results show themselves in a notebook. Users' text is escaped here, and nowhere else."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import polars as pl
from jinja2 import Environment, StrictUndefined

_MOST_ROWS = 15

# Styles are inline and there is no script, so that it survives an untrusted or shared notebook.
# The classes keep MathJax from reading the text between two dollar signs as a formula.
_CARD = """
{% set pale = "rgba(128,128,128,.14)" %}
{% set spaced = "text-align:left;padding:.3em .7em" %}
<div class="tex2jax_ignore mathjax_ignore" style="max-width:60em;line-height:1.45">
{% for line in lines %}
<p style="margin:0 0 .4em;{{ 'font-size:1.2em;font-weight:600' if loop.first }}">{{ line }}</p>
{% endfor %}
{% for line in warnings %}
<p style="margin:.4em 0;padding-left:.6em;border-left:3px solid #c9560f">{{ line }}</p>
{% endfor %}
{% if tiles %}
<div style="display:flex;flex-wrap:wrap;gap:.6em;margin:.8em 0">
{% for name, (value, interval) in tiles.items() %}
<div style="padding:.5em .9em;border-radius:6px;background:{{ pale }}">
<div>{{ name }}</div><div style="font-size:1.5em;font-weight:600">{{ value }}</div>
<div style="font-size:.85em">{{ interval }}</div></div>
{% endfor %}
</div>
{% endif %}
{% for name, (size, text) in bars.items() %}
<div style="margin:.4em 0;max-width:36em">{{ name }}: <b>{{ text }}</b>
<div style="height:.7em;background:#3d7fc9;width:{{ (100 * size / longest) | round(1) }}%"></div>
</div>
{% endfor %}
{% if rows %}
<div style="overflow-x:auto"><table style="margin:.6em 0">
<thead><tr>{% for name in heading %}<th style="{{ spaced }}">{{ name }}</th>{% endfor %}</tr>
</thead><tbody>
{% for row in rows %}
<tr>{% for cell in row %}<td style="{{ spaced }}">{{ cell }}</td>{% endfor %}</tr>
{% endfor %}
</tbody></table></div>
{% if more %}<p style="margin:0">And {{ "{:,}".format(more) }} more.</p>{% endif %}
{% endif %}
{% if notes %}
<details style="margin-top:.6em"><summary>Notes and assumptions</summary>
<ul>{% for note in notes %}<li>{{ note }}</li>{% endfor %}</ul></details>
{% endif %}
</div>
"""


@dataclass(frozen=True)
class Card:
    """A result in brief. The first of its lines is the answer."""

    lines: Sequence[str]
    warnings: Sequence[str] = ()
    tiles: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # a figure, its interval
    bars: Mapping[str, tuple[float, str]] = field(default_factory=dict)  # a size, and in words
    table: pl.DataFrame | None = None
    notes: Sequence[str] = ()

    def html(self) -> str:
        table = pl.DataFrame() if self.table is None else self.table
        templates = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
        return templates.from_string(_CARD).render(
            vars(self),
            longest=max((size for size, _ in self.bars.values()), default=0) or 1,
            heading=table.columns,
            rows=[list(map(_cell, row)) for row in table.head(_MOST_ROWS).rows()],
            more=max(len(table) - _MOST_ROWS, 0),
        )


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.2f}" if abs(value) >= 1 else f"{value:.3g}"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    return "" if value is None else str(value)


class Page(str):
    """A whole report. It is its HTML, and a notebook shows it in a frame."""

    __slots__ = ()

    def _repr_html_(self) -> str:
        # Without a base of its own, a link to a section would load the notebook into the frame.
        page = self.replace("<head>", '<head><base href="about:srcdoc">', 1)
        return (
            '<iframe title="frauddesk report" sandbox="allow-scripts allow-modals" '
            'style="width:100%;height:720px;border:1px solid #8884;background:#fff" '
            f'srcdoc="{html.escape(page)}"></iframe>'
        )

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        """A notebook stores this text beside the frame, and would otherwise hold the page twice."""
        printer.text(f"<HTML report of {len(self):,} characters>")
