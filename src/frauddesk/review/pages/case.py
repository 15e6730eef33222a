"""The page of a payment case or an on-chain one, and what an analyst does on it."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import orjson
from starlette.responses import Response

from frauddesk.chain import alerts as chain_alerts
from frauddesk.chain.evidence import in_words
from frauddesk.chain.movements import NATIVE
from frauddesk.config.durations import SECOND, parse_duration
from frauddesk.errors import InputError
from frauddesk.review import queue
from frauddesk.review.pages.entities import add_block, blocked_notice
from frauddesk.review.pages.evidence import gather
from frauddesk.review.pages.queue import claim_next
from frauddesk.review.pages.request import LONGEST_NOTE, PageError, PageRequest
from frauddesk.store import audit, cases
from frauddesk.store.cases import Verdict
from frauddesk.store.log import LogSession

_MOST_CHAIN_CASES, _MOST_CHAIN_NOTES, _MOST_ROWS = 20, 100, 200
_WEI = 10**18
_FUNCTIONS = {
    "a9059cbb": "transfer",
    "23b872dd": "transferFrom",
    "095ea7b3": "approve",
    "dd62ed3e": "allowance",
    "70a08231": "balanceOf",
    "18160ddd": "totalSupply",
    "d0e30db0": "deposit",
    "2e1a7d4d": "withdraw",
    "3ccfd60b": "withdraw",
    "0902f1ac": "getReserves",
    "022c0d9f": "swap",
    "fff6cae9": "sync",
}

_MOST_ALERTS, _MOST_CASES, _MOST_NOTES = 50, 20, 100


def show_on_chain(
    visit: PageRequest, case: Any, problem: str | None, renew_seconds: int
) -> Response:
    with visit.runtime.database.reading() as connection:
        alert = chain_alerts.of_case(connection, case.id)
        stored = chain_alerts.evidence_of(connection, case.id, "result", "calls", "movements")
        sent = queue.cases_sent_by(connection, alert.sender, _MOST_CHAIN_CASES)
        others = [other for other in sent if other.id != case.id]
        notes = queue.notes_on(connection, [one.id for one in (case, *others)], _MOST_CHAIN_NOTES)
        saved = cases.find(connection, visit.number("saved") or 0)
    result, calls, movements = map(orjson.loads, stored)
    roles, moved = defaultdict(list), defaultdict(list)
    for finding in result["evidence"]:
        for call in finding["calls"]:
            roles[call["index"]].append(call["role"].replace("_", " "))
    for movement in movements:
        moved[movement["call"]].append(movement)
    called = calls["shown"][0]["to"]
    names = {finding["contract"]: _part(finding["kind"]) for finding in result["evidence"][::-1]}
    names |= {called: names.get(called, "called first"), alert.sender: "sender"}
    gains = sorted(result["gains"].items(), key=lambda gain: gain[0] not in names)
    return visit.page(
        "chain_case.html",
        problem=problem,
        case=case,
        alert=alert,
        result=result,
        calls=calls,
        roles=roles,
        moved=moved,
        movements=movements,
        gains=gains,
        most=_MOST_ROWS,
        names=names,
        functions=_FUNCTIONS,
        others=others,
        notes=notes,
        saved=saved,
        settings=visit.runtime.settings,
        longest_note=LONGEST_NOTE,
        renew_seconds=renew_seconds,
        in_words=in_words,
        amount=_amount,
    )


def _part(kind: str) -> str:
    return {"flash_loan": "lender", "reentrancy": "entered again"}.get(kind, "target")


def _amount(text: str | None, asset: str) -> str:
    """Native coins are whole ones. A trace does not say how many decimals a token has."""
    if text is None:
        return "an unknown amount"
    size = abs(int(text))
    if asset == NATIVE:
        return f"{size / _WEI:,.6g}"
    return f"{size:,}" if size < 10**9 else f"{size:.4g}".replace("e+0", "e").replace("e+", "e")


def show(visit: PageRequest, problem: str | None = None) -> Response:
    with visit.runtime.database.reading() as connection:
        case = cases.find(connection, _case(visit))
    if not visit.is_analyst:  # its reasons and notes may quote a rule's condition
        is_payments = case and not case.chain_status
        number = f"#{_case(visit)}"
        return (
            visit.go_to("/payments", case=case.id)
            if is_payments
            else visit.go_to("/search", q=number)
        )
    renew_seconds = max(min(_lapse(visit) // 3 // SECOND, 60), 1)
    if case and case.chain_status:
        return show_on_chain(visit, case, problem, renew_seconds)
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
        done=blocked_notice(visit),
        case=case,
        alerts=alerts,
        focus=focus,
        ticked=visit.numbers("alert") or usual,
        others=others,
        notes=notes,
        evidence=evidence,
        unaided=cases.unaided(focus),
        saved=saved,
        longest_note=LONGEST_NOTE,
        renew_seconds=renew_seconds,
    )


def judge(visit: PageRequest) -> Response:
    case, seqs = _case(visit), visit.numbers("alert")[: _MOST_ALERTS + 1]
    try:
        if (given := visit.secret("verdict")) not in list(Verdict):
            raise InputError("Choose fraud, legitimate or inconclusive.")
        note, revision = visit.note("note"), visit.number("revision") or 0
        closed = visit.write(
            lambda session: visit.runtime.casework.judge(
                session,
                case,
                seqs,
                Verdict(given),
                note=note,
                analyst=visit.name,
                revision=revision,
            )
        )
    except InputError as error:
        return show(visit, str(error))
    if closed and visit.secret("then") == "next":
        return claim_next(visit, saved=case)
    return visit.go_to(f"/cases/{case}", saved=case)


def add_note(visit: PageRequest) -> Response:
    def add(session: LogSession, case: int) -> None:
        if not note:
            raise InputError("Write the note first.")
        cases.for_work(session.log.connection, case, None)
        cases.add_note(session.log.connection, case, visit.name, note)
        audit.record(session.log.connection, visit.name, "note", note, case)

    try:
        note = visit.note("note")
    except InputError as error:
        return show(visit, str(error))
    return _change(visit, add, noted=_case(visit))


def block(visit: PageRequest) -> Response:
    try:
        result = add_block(visit, f"From case {_case(visit)}")
    except InputError as error:
        return show(visit, str(error))
    return visit.go_to(f"/cases/{_case(visit)}", blocked=result, show=visit.number("show"))


def claim(visit: PageRequest, *, take_over: bool = False) -> Response:
    name, lapse = visit.name, _lapse(visit)
    return _change(
        visit,
        lambda session, id_: cases.claim(
            session.log.connection, id_, name, lapse, take_over=take_over
        ),
    )


def take_over(visit: PageRequest) -> Response:
    return claim(visit, take_over=True)


def renew(visit: PageRequest) -> Response:
    case, lapse = _case(visit), _lapse(visit)
    held = visit.write(lambda session: cases.renew(session.log.connection, case, visit.name, lapse))
    return Response(status_code=204 if held else 409)


def _change(visit: PageRequest, work: Callable[[LogSession, int], None], **query: int) -> Response:
    case = _case(visit)
    try:
        visit.write(lambda session: work(session, case))
    except InputError as error:
        return show(visit, str(error))
    return visit.go_to(f"/cases/{case}", **query)


def _case(visit: PageRequest) -> int:
    return visit.number("case") or 0


def _lapse(visit: PageRequest) -> int:
    return parse_duration(visit.runtime.settings.claim_lapse)
