"""The page of an on-chain case: its findings, its call tree and its money flow."""

from collections import defaultdict
from typing import Any

import orjson
from starlette.responses import Response

from frauddesk.chain.dossier import in_words
from frauddesk.chain.movements import NATIVE
from frauddesk.service.console.visit import LONGEST_NOTE, Visit
from frauddesk.store import cases, queue
from frauddesk.store.chain import alerts as chain_alerts

_MOST_CASES, _MOST_NOTES, _MOST_ROWS = 20, 100, 200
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


def show(visit: Visit, case: Any, problem: str | None, renew_seconds: int) -> Response:
    with visit.runtime.database.reading() as connection:
        alert = chain_alerts.of_case(connection, case.id)
        stored = chain_alerts.evidence_of(connection, case.id, "result", "calls", "movements")
        sent = queue.cases_sent_by(connection, alert.sender, _MOST_CASES)
        others = [other for other in sent if other.id != case.id]
        notes = queue.notes_on(connection, [one.id for one in (case, *others)], _MOST_NOTES)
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
