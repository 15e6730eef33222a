"""Templates, static files, and how numbers and times are written."""

import hashlib
from collections.abc import Callable
from datetime import datetime, timedelta
from importlib.resources import files
from typing import Any
from zoneinfo import ZoneInfo

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from starlette.responses import Response

from frauddesk import wording
from frauddesk.config.durations import DAY, HOUR, MINUTE, describe_duration
from frauddesk.data.clock import Clock
from frauddesk.data.values.times import local_time
from frauddesk.features.words import noun
from frauddesk.review.payments import without_condition
from frauddesk.review.queue import SOON
from frauddesk.store.cards import shown
from frauddesk.store.cases import holder
from frauddesk.store.database import wall_clock

BLANK = "–"
_TYPES = {
    "console.css": "text/css",
    "chain.css": "text/css",
    "console.js": "text/javascript",
    "results.css": "text/css",
    "policy.css": "text/css",
    "policy.js": "text/javascript",
    "icon.svg": "image/svg+xml",
}
_STATIC = {name: (files(__package__) / "static" / name).read_bytes() for name in _TYPES}


def static_file(name: str) -> Response:
    if name not in _STATIC:
        return Response(status_code=404)
    kept = {"Cache-Control": "max-age=31536000"}  # its address changes when it does
    return Response(_STATIC[name], headers=kept, media_type=_TYPES[name])


def static_text(name: str) -> str:
    return _STATIC[name].decode()


def money(amount: float | None, currency: str | None) -> str:
    return BLANK if amount is None else wording.in_currency(f"{amount:,.2f}", currency)


def _in_pages_currency(write: Callable[[Any, str | None], str]) -> Callable[..., str]:
    return pass_context(lambda context, value: write(value, context["currency"]))


def _whole_sum(value: float, currency: str | None) -> str:
    return wording.in_currency(f"{value:z,.0f}".replace("-", "−"), currency)


def span(length: int) -> str:
    if length < HOUR:
        return f"{max(length, 0) // MINUTE} min" if length >= MINUTE else "<1 min"
    return f"{length // HOUR} h" if length < 2 * DAY else f"{length // DAY} days"


def event_time(clock: Clock, moment: int, form: str = "%d %b %Y, %H:%M") -> str:
    if clock.counts:
        return clock.show(moment)
    local = datetime(1970, 1, 1) + timedelta(microseconds=local_time(clock, moment))
    return f"{local:{form}}".removeprefix("0")


@pass_context
def _wall_time(context: Context, moment: int | datetime, form: str = "%d %b %Y, %H:%M") -> str:
    seconds = moment.timestamp() if isinstance(moment, datetime) else moment / 1e6
    return f"{datetime.fromtimestamp(seconds, ZoneInfo(context['clock'].zone)):{form}}".lstrip("0")


_TEMPLATES = Environment(
    loader=PackageLoader("frauddesk.review.pages"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals.update(
    event_time=event_time,
    version=hashlib.sha256(b"".join(_STATIC.values())).hexdigest()[:8],
)
_TEMPLATES.tests["past"] = lambda moment: moment < wall_clock()
_TEMPLATES.filters.update(
    age=lambda moment: span(wall_clock() - moment),
    until=lambda moment: span(moment - wall_clock()),
    soon=lambda moment: moment - wall_clock() < SOON,
    sentence=lambda text: text[:1].upper() + text[1:],
    whole=lambda number: f"{number:,.0f}",
    counted=wording.counted,
    duration=describe_duration,
    figure=wording.number,
    holder=holder,
    in_currency=_in_pages_currency(wording.in_currency),
    money=_in_pages_currency(money),
    noun=noun,
    percent=wording.percent,
    shown=shown,
    signed=wording.signed,
    sum_of_money=_in_pages_currency(_whole_sum),
    wall=_wall_time,
    without_condition=without_condition,
)


def render(template: str, context: dict[str, Any]) -> str:
    return _TEMPLATES.get_template(template).render(context)
