"""The Results page, at the desk and as a file."""

import math
from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary

from starlette.responses import Response

from frauddesk.data.output import as_json
from frauddesk.engine.deciders import DECIDERS
from frauddesk.errors import InputError
from frauddesk.metrics.figures import Figures
from frauddesk.results import thresholds
from frauddesk.results.calendar import Calendar
from frauddesk.results.reading import DailyTotals
from frauddesk.results.summary import MOST_DAYS, USUAL_DAYS, Results
from frauddesk.results.thresholds import Thresholds
from frauddesk.review.pages.rendering import render, static_text
from frauddesk.review.pages.request import PageRequest
from frauddesk.store.database import Database

_PERIODS = (USUAL_DAYS, 7, 30, MOST_DAYS)
_TOTALS = WeakKeyDictionary[Database, DailyTotals]()


def show(visit: PageRequest, problem: str | None = None) -> Response:
    runtime, figures, segments = visit.runtime, None, list[str]()
    days, indexed = int(visit.choice("days", [*map(str, _PERIODS)])), visit.follow_log()
    with runtime.database.reading() as connection:
        text = thresholds.saved_text(connection)
        if runtime.now is not None and runtime.bundle.takes_payments:
            calendar = Calendar(runtime.bundle.reading.clock, runtime.now)
            totals = _TOTALS.setdefault(runtime.database, DailyTotals())
            results = Results(connection, runtime.bundle, calendar, Thresholds.read(text), totals)
            segments = results.columns.segments
            try:
                figures = results.summary(days, [visit.choice("by", segments)] if segments else [])
            except InputError as error:  # the thresholds name a column that this model lacks
                problem = problem or str(error)
    if figures and not indexed:
        figures["notes"].insert(0, "Payments are still being indexed, so the latest are missing.")
    if figures and visit.secret("format") == "json":
        return Response(as_json(figures), media_type="application/json")
    return visit.page(
        "results.html",
        problem=problem,
        done="Saved the thresholds." if visit.number("saved") else None,
        periods=sorted(_PERIODS),
        segments=segments,
        thresholds=visit.text("thresholds") or text,
        longest=thresholds.LONGEST_TEXT,
        **_context(figures),
    )


def save_thresholds(visit: PageRequest) -> Response:
    runtime, text = visit.runtime, "" if visit.secret("reset") else visit.text("thresholds")
    try:
        if text:
            calendar = Calendar(runtime.bundle.reading.clock, runtime.now or 0)
            with runtime.database.reading() as connection:
                limits = Thresholds.read(text)
                Results(connection, runtime.bundle, calendar, limits, DailyTotals()).scheme_value()
    except InputError as error:
        return show(visit, str(error))
    visit.write(lambda session: thresholds.save(session.log.connection, text, visit.name))
    return visit.go_to("/results", saved=1)


def as_file(figures: Figures) -> str:
    """One offline page, with no script."""
    style = static_text("console.css") + static_text("results.css")
    shared = {"style": style, "currency": figures["currency"]}
    return render("results/file.html", shared | _context(figures))


def _context(figures: Figures | None) -> dict[str, Any]:
    months = figures["months"] if figures else ()
    challenged = any(month["decisions"]["challenge"]["count"] for month in months)
    words = ["approve", *["challenge"] * challenged, "review", "decline"]
    return {"results": figures, "words": words, "deciders": DECIDERS, "axis_top": _axis_top}


def _axis_top(values: Iterable[float | None]) -> float:
    """A round number that none of the values is over, and whose half is round too."""
    if not (most := max((value or 0 for value in values), default=0)):
        return 1
    unit = 10.0 ** math.floor(math.log10(most))
    return next(step * unit for step in (1, 2, 3, 4, 6, 8, 10) if step * unit >= most * 0.999)
