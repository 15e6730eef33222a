"""The model's health, as `frauddesk monitor` last found it."""

from starlette.responses import Response

from frauddesk.config.durations import HOUR
from frauddesk.service.console.visit import Visit
from frauddesk.store import health
from frauddesk.store.database import wall_clock

_STALE = 36 * HOUR  # a daily run has been missed
_RUNS_SHOWN = 14


def show(visit: Visit) -> Response:
    model = visit.runtime.bundle.id
    with visit.runtime.database.reading() as connection:
        check, runs = health.latest(connection, model), health.recent(connection, _RUNS_SHOWN)
    stale = check is not None and wall_clock() - check.checked_at > _STALE
    return visit.page("health.html", model=model, check=check, stale=stale, runs=runs)
