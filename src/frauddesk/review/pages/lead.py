"""The lead's pages: figures, the model's health, disagreements, and the record with its exports."""

from pathlib import Path
from tempfile import TemporaryDirectory

from starlette.background import BackgroundTask
from starlette.responses import FileResponse, Response

from frauddesk.config.durations import DAY, HOUR
from frauddesk.errors import InputError
from frauddesk.results.calendar import Calendar
from frauddesk.results.reading import money_since
from frauddesk.review import queue
from frauddesk.review import queue as figures
from frauddesk.review.exports import TABLES, Pages, write_export
from frauddesk.review.pages.queue import todays_load
from frauddesk.review.pages.request import PAGE_LENGTH, PageError, PageRequest
from frauddesk.review.people import list_users
from frauddesk.review.queue import backlog_by_age, by_analyst, on_chain, results
from frauddesk.store import audit, deliveries, health
from frauddesk.store.database import wall_clock

_PERIODS = ("30", "1", "7", "90")  # days
_AGES = {
    "Under 1 hour": HOUR,
    "1 to 4 hours": 4 * HOUR,
    "4 to 12 hours": 12 * HOUR,
    "12 to 24 hours": DAY,
}

_STALE = 36 * HOUR  # a daily run has been missed
_RUNS_SHOWN = 14


def overview(visit: PageRequest) -> Response:
    days = int(visit.choice("days", _PERIODS))
    since, bundle = wall_clock() - days * DAY, visit.runtime.bundle
    calendar = Calendar(bundle.reading.clock, visit.runtime.now or 0)
    visit.follow_log()
    with visit.runtime.database.reading() as connection:
        ages = backlog_by_age(connection, list(_AGES.values()))
        context = {
            "backlog": queue.backlog(connection),
            "load": todays_load(visit.runtime, connection),
            "ages": dict(zip([*_AGES, "Over a day"], ages, strict=True)),
            "results": results(connection, since),
            "money": money_since(connection, calendar, since),
            "analysts": by_analyst(connection, since),
            "on_chain": on_chain(connection, since),
            "undelivered": deliveries.failing(connection),
        }
    periods = sorted(map(int, _PERIODS))
    return visit.page("overview.html", 200, days=days, periods=periods, **context)


def disagreements(visit: PageRequest) -> Response:
    with visit.runtime.database.reading() as connection:
        total, alerts = figures.disagreements(connection, visit.start, PAGE_LENGTH)
    return visit.page("disagreements.html", total=total, alerts=alerts)


def record(visit: PageRequest) -> Response:
    actor, case, before = visit.text("actor"), visit.number("case"), visit.number("before")
    with visit.runtime.database.reading() as connection:
        lines = audit.latest(connection, PAGE_LENGTH + 1, before=before, actor=actor, case=case)
        actors = [user.name for user in list_users(connection)]
    return visit.page(
        "record.html",
        lines=lines[:PAGE_LENGTH],
        more=len(lines) > PAGE_LENGTH,
        actors=[*actors, audit.COMMAND_LINE, audit.SERVICE, audit.UNKNOWN],
        filters={"actor": actor, "case": case},
        before=before,
    )


def export(visit: PageRequest) -> Response:
    if (table := visit.path["table"]) not in TABLES:
        raise PageError(
            404,
            "There is no such export",
            f"Export one of: {', '.join(TABLES)}.",
        )
    if table == "decisions":
        require_whole_index(visit)
    return download(visit, table, TABLES[table], table)


def require_whole_index(visit: PageRequest) -> None:
    if not visit.follow_log():
        raise InputError("Payments are still being indexed, so some would be missing. Try soon.")


def download(visit: PageRequest, name: str, pages: Pages, what: str) -> Response:
    """A CSV file. The audit log says who took `what`."""
    visit.write(lambda session: audit.record(session.log.connection, visit.name, "export", what))
    folder = TemporaryDirectory()  # after a failure, it goes with its last reference
    with visit.runtime.database.reading() as connection:
        file = Path(folder.name, f"frauddesk-{name}.csv")
        write_export(pages(connection), file, for_excel=True)
    sent = BackgroundTask(folder.cleanup)
    return FileResponse(file, filename=file.name, media_type="text/csv", background=sent)


def show(visit: PageRequest) -> Response:
    model = visit.runtime.bundle.id
    with visit.runtime.database.reading() as connection:
        check, runs = health.latest(connection, model), health.recent(connection, _RUNS_SHOWN)
    stale = check is not None and wall_clock() - check.checked_at > _STALE
    return visit.page("health.html", model=model, check=check, stale=stale, runs=runs)
