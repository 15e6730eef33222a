"""The case page, and what an analyst does on it."""

from collections.abc import Callable

from starlette.responses import Response

from frauddesk.config.durations import SECOND, parse_duration
from frauddesk.errors import InputError
from frauddesk.service.console import chain_case
from frauddesk.service.console.evidence import gather
from frauddesk.service.console.queue import claim_next
from frauddesk.service.console.visit import LONGEST_NOTE, PageError, Visit
from frauddesk.store import audit, cases, queue
from frauddesk.store.cases import Verdict
from frauddesk.store.log import Session

_MOST_ALERTS, _MOST_CASES, _MOST_NOTES = 50, 20, 100


def show(visit: Visit, problem: str | None = None) -> Response:
    with visit.runtime.database.reading() as connection:
        case = cases.find(connection, _case(visit))
    renew_seconds = max(min(_lapse(visit) // 3 // SECOND, 60), 1)
    if case and case.chain_status:
        return chain_case.show(visit, case, problem, renew_seconds)
    with visit.runtime.database.reading() as connection:
        if not case or not (alerts := queue.alerts_of(connection, case.id, _MOST_ALERTS)):
            advice = "Check its number. Erasure and retention remove cases for good."
            raise PageError(404, "There is no such case", advice)
        named = cases.find_alerts(connection, [visit.number("show") or 0])
        focus = named[0] if named and named[0].case_id == case.id else alerts[0]
        others = [
            c for c in queue.cases_of(connection, case.customer, _MOST_CASES) if c.id != case.id
        ]
        notes = queue.notes_on(connection, [one.id for one in (case, *others)], _MOST_NOTES)
        evidence = gather(visit.runtime, connection, case, focus)
        saved = cases.find(connection, visit.number("saved") or 0)
    if focus not in alerts:
        alerts = [focus, *alerts]
    waiting = [alert.seq for alert in alerts if alert.action is None]
    # A correction is for the whole case, unless the link was to one of its transactions.
    usual = waiting or [alert.seq for alert in ([focus] if named else alerts)]
    return visit.page(
        "case.html",
        problem=problem,
        case=case,
        alerts=alerts,
        focus=focus,
        ticked=visit.numbers("alert") or usual,
        others=others,
        notes=notes,
        evidence=evidence,
        saved=saved,
        longest_note=LONGEST_NOTE,
        renew_seconds=renew_seconds,
    )


def judge(visit: Visit) -> Response:
    case, seqs = _case(visit), visit.numbers("alert")[: _MOST_ALERTS + 1]
    try:
        if (given := visit.secret("verdict")) not in list(Verdict):
            raise InputError("Choose fraud, legitimate or inconclusive.")
        note, revision = visit.note("note"), visit.number("revision") or 0
        closed = visit.write(
            lambda desk: visit.runtime.casework.judge(
                desk, case, seqs, Verdict(given), note=note, analyst=visit.name, revision=revision
            )
        )
    except InputError as error:
        return show(visit, str(error))
    if closed and visit.secret("then") == "next":
        return claim_next(visit, saved=case)
    return visit.go_to(f"/cases/{case}", saved=case)


def add_note(visit: Visit) -> Response:
    def add(desk: Session, case: int) -> None:
        if not note:
            raise InputError("Write the note first.")
        cases.for_work(desk.log.connection, case, None)
        cases.add_note(desk.log.connection, case, visit.name, note)
        audit.record(desk.log.connection, visit.name, "note", note, case)

    try:
        note = visit.note("note")
    except InputError as error:
        return show(visit, str(error))
    return _change(visit, add)


def claim(visit: Visit, *, take_over: bool = False) -> Response:
    name, lapse = visit.name, _lapse(visit)
    return _change(
        visit,
        lambda desk, id_: cases.claim(desk.log.connection, id_, name, lapse, take_over=take_over),
    )


def take_over(visit: Visit) -> Response:
    return claim(visit, take_over=True)


def renew(visit: Visit) -> Response:
    case, lapse = _case(visit), _lapse(visit)
    held = visit.write(lambda desk: cases.renew(desk.log.connection, case, visit.name, lapse))
    return Response(status_code=204 if held else 409)


def _change(visit: Visit, work: Callable[[Session, int], None]) -> Response:
    case = _case(visit)
    try:
        visit.write(lambda desk: work(desk, case))
    except InputError as error:
        return show(visit, str(error))
    return visit.go_to(f"/cases/{case}")


def _case(visit: Visit) -> int:
    return visit.number("case") or 0


def _lapse(visit: Visit) -> int:
    return parse_duration(visit.runtime.settings.claim_lapse)
