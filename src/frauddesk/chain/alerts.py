"""On-chain alerts and their cases. Call what writes within `Database.writing`."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import orjson
import polars as pl
import sqlalchemy as sa

from frauddesk.chain.evidence import ChainEvidence, ChainPosition, ChainStatus
from frauddesk.chain.movements import Movement, transfers_table
from frauddesk.config.durations import HOUR, SECOND, parse_duration
from frauddesk.config.serving import Serving
from frauddesk.store import audit, deliveries
from frauddesk.store import desk_tables as desk
from frauddesk.store.cases import UNCLAIMED, Verdict, VerdictChange
from frauddesk.store.database import wall_clock
from frauddesk.store.desk_tables import chain_alerts, chain_evidence
from frauddesk.store.sql import in_parts

_ALERT = chain_alerts.c
_DELETED_AT_ONCE = 20


@dataclass(frozen=True)
class ChainCases:
    """Opens, moves and judges the cases of on-chain alerts."""

    connection: sa.Connection
    settings: Serving

    def open(
        self, tx: str, evidence: ChainEvidence, standing: ChainPosition, request: str | None
    ) -> Any:
        now = wall_clock()
        # Customers' keys are never negative, so no case of a payment can share this one.
        key = -1 - (int.from_bytes(hashlib.sha256(tx.encode()).digest()[:8]) >> 1)
        case = {"customer": key, "label": evidence.sender, "reason": evidence.reason}
        case |= {"opened_at": now, "due_at": now + parse_duration(self.settings.review_deadline)}
        case |= {"alerts": 1, "at_risk": 0, "revision": 0}
        id_ = self.connection.scalar(desk.cases.insert().returning(desk.cases.c.id), case)
        row = {"case_id": id_, "tx": tx, "request": request, "nonce": evidence.nonce, "revision": 0}
        row |= _summary(evidence) | _placed(standing)
        self.connection.execute(chain_alerts.insert(), row)
        self.connection.execute(chain_evidence.insert(), {"case_id": id_} | _documents(evidence))
        audit.record(self.connection, audit.SERVICE, "alert", _said(standing), id_)
        return self._change(id_, {})

    def move(self, alert: Any, standing: ChainPosition) -> Any:
        if standing == ChainPosition.of(alert):
            return alert
        audit.record(self.connection, audit.SERVICE, "status", _said(standing), alert.case_id)
        return self._change(alert.case_id, _placed(standing))

    def replace_evidence(self, alert: Any, evidence: ChainEvidence) -> Any:
        """What the transaction did takes the place of what it was expected to do."""
        own = chain_evidence.update().where(chain_evidence.c.case_id == alert.case_id)
        self.connection.execute(own, _documents(evidence))
        case = desk.cases.update().where(desk.cases.c.id == alert.case_id)
        self.connection.execute(case, {"reason": evidence.reason})
        audit.record(self.connection, audit.SERVICE, "trace", evidence.kinds, alert.case_id)
        return self._change(alert.case_id, _summary(evidence))

    def judge(self, alert: Any, verdict: Verdict, analyst: str) -> list[VerdictChange]:
        """Give or correct the verdict, which closes the case and is no label for any model."""
        if alert.verdict == verdict:
            return []
        given = {"verdict": verdict.value, "analyst": analyst, "judged_at": wall_clock()}
        self._change(alert.case_id, given)
        return [VerdictChange(None, alert.verdict)]

    def _change(self, case: Any, changes: dict[str, Any]) -> Any:
        """Change an alert, bring its case in line, and tell the caller."""
        update = chain_alerts.update().where(_ALERT.case_id == case).returning(chain_alerts)
        alert = self.connection.execute(
            update.values(revision=_ALERT.revision + 1, **changes)
        ).one()
        status = ChainStatus(alert.status)
        summed: dict[str, Any] = {"closed_at": None}
        if alert.verdict or status is ChainStatus.WITHDRAWN:
            summed = UNCLAIMED | {
                "closed_at": sa.func.coalesce(desk.cases.c.closed_at, wall_clock())
            }
        summed |= {"chain_status": status.value, "urgency": list(ChainStatus).index(status)}
        own = desk.cases.update().where(desk.cases.c.id == case)
        self.connection.execute(own.values(summed | {"verdict": alert.verdict}))
        if self.settings.webhook:
            message = {"type": "chain_alert", "tx": alert.tx, "kinds": alert.kinds.split()}
            deliveries.add(self.connection, -case, message | {"review": review_fields(alert)})
        return alert


def find(connection: sa.Connection, tx: str) -> Any:
    return connection.execute(chain_alerts.select().where(_ALERT.tx == tx)).first()


def among(connection: sa.Connection, transactions: Sequence[str]) -> dict[str, Any]:
    queries = (chain_alerts.select().where(_ALERT.tx.in_(part)) for part in in_parts(transactions))
    return {alert.tx: alert for query in queries for alert in connection.execute(query)}


def of_case(connection: sa.Connection, case: int) -> Any:
    return connection.execute(chain_alerts.select().where(_ALERT.case_id == case)).first()


def of_request(connection: sa.Connection, digest: str) -> Any:
    return connection.execute(chain_alerts.select().where(_ALERT.request == digest)).first()


def evidence_of(connection: sa.Connection, case: int, *names: str) -> Any:
    query = sa.select(*chain_evidence.c[names]).where(chain_evidence.c.case_id == case)
    return connection.execute(query).one()


def that_moved_money(connection: sa.Connection) -> Iterable[Any]:
    """Those in a block, with their movements. Any other has moved nothing."""
    query = sa.select(_ALERT.tx, _ALERT.block_number, chain_evidence.c.movements)
    query = query.join_from(
        chain_alerts, chain_evidence, chain_evidence.c.case_id == _ALERT.case_id
    )
    stands = (
        _ALERT.status.in_([ChainStatus.INCLUDED.value, ChainStatus.FINAL.value]) & ~_ALERT.failed
    )
    return connection.execute(query.where(stands).order_by(_ALERT.block_number, _ALERT.case_id))


def review_fields(alert: Any) -> dict[str, Any]:
    """What the caller is told of an alert's case."""
    block = {"number": alert.block_number, "hash": alert.block_hash}
    return {
        "case": alert.case_id,
        "status": alert.status,
        "block": block if alert.block_hash else None,
        "failed": alert.failed,
        "verdict": alert.verdict,
        "revision": alert.revision,
    }


def due_for_check(connection: sa.Connection, most: int) -> Sequence[Any]:
    query = chain_alerts.select().where(_ALERT.check_at <= wall_clock())
    return connection.execute(query.order_by(_ALERT.check_at).limit(most)).all()


def put_off_check(connection: sa.Connection, alert: Any, *, answered: bool) -> None:
    """The longer nothing has changed, the less often the node is asked."""
    now = wall_clock()
    wait = min(max((now - alert.changed_at) // 20, SECOND), HOUR)
    is_over = answered and alert.status == ChainStatus.FINAL
    changes = {"check_at": None if is_over else now + wait}
    changes |= {"checked_at": now} if answered else {}
    connection.execute(chain_alerts.update().where(_ALERT.case_id == alert.case_id), changes)


def delete_closed(connection: sa.Connection, before: int) -> int:
    """Delete a few cases that closed and last changed before a time, and return how many."""
    unsent = sa.exists().where(desk.deliveries.c.seq == -_ALERT.case_id)
    query = sa.select(_ALERT.case_id).join(desk.cases, desk.cases.c.id == _ALERT.case_id)
    query = query.where(desk.cases.c.closed_at < before, _ALERT.changed_at < before, ~unsent)
    ids = connection.scalars(query.limit(_DELETED_AT_ONCE)).all()
    for column in (_ALERT.case_id, chain_evidence.c.case_id, desk.notes.c.case_id, desk.cases.c.id):
        connection.execute(column.table.delete().where(column.in_(ids)))
    return len(ids)


def _placed(standing: ChainPosition) -> dict[str, Any]:
    now = wall_clock()
    return vars(standing) | {"status": standing.status.value, "changed_at": now, "check_at": now}


def _summary(evidence: ChainEvidence) -> dict[str, Any]:
    return {name: getattr(evidence, name) for name in ("sender", "kinds", "parties", "simulated")}


def _documents(evidence: ChainEvidence) -> dict[str, Any]:
    return {name: getattr(evidence, name) for name in ("result", "calls", "movements")}


def _said(standing: ChainPosition) -> str:
    if standing.status is ChainStatus.WITHDRAWN:
        return f"withdrawn: block {standing.block_number:,} was reorganised"
    where = "" if standing.block_number is None else f" in block {standing.block_number:,}"
    return f"{standing.status}{where}{', where it failed' * standing.failed}"


def transfers(connection: sa.Connection) -> pl.DataFrame:
    return transfers_table(
        (alert.tx, alert.block_number, list(map(_movement, orjson.loads(alert.movements))))
        for alert in that_moved_money(connection)
    )


def _movement(fields: dict[str, Any]) -> Movement:
    amount = None if fields["amount"] is None else int(fields["amount"])
    return Movement(fields["call"], fields["asset"], fields["from"], fields["to"], amount)
