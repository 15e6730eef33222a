"""Finds attacks among the transactions, so that the other checks don't blame them on the feed."""

from dataclasses import dataclass

import numpy as np

from frauddesk.arrays import Bools, Ints
from frauddesk.bundle.bundle import Bundle
from frauddesk.data.events import Event
from frauddesk.data.masking import quoted
from frauddesk.data.transactions import Transactions
from frauddesk.engine.incidents import QUIET, HitFinder, Incident, IncidentTracker, Likeness
from frauddesk.monitoring.findings import CheckResult, HealthFinding, unchecked
from frauddesk.wording import counted, percent

_SAMPLE = 500
_MOST_TOLD = 10
_ACTION = (
    "This is an attack and no fault of the feed, so the other checks leave its transactions out. "
    "Refund what got through, and see Incidents on the desk for a rule against it."
)


@dataclass(frozen=True)
class Attack:
    """An incident among the monitored transactions."""

    incident: Incident
    rows: Ints  # the positions of its transactions, with those that came before a guard tripped
    likeness: Likeness


def find_attacks(
    bundle: Bundle, transactions: Transactions, rows: Ints, hits: Bools
) -> list[Attack]:
    """`hits` has a line for each of the `rows`, and a column for each rule."""
    rules, tracker = bundle.policy.rules, IncidentTracker()
    hits = hits & np.array([rule.is_guard for rule in rules.rules], bool)
    finder, tripped = HitFinder(rules), np.flatnonzero(hits.any(axis=1))
    members: dict[int | None, set[int]] = {}
    for place, event in zip(tripped.tolist(), _events(transactions, rows[tripped]), strict=True):
        reasons = [rules.rules[one].reason.feature for one in np.flatnonzero(hits[place])]
        for hit in tracker.add(finder.hits(rows.item(place), event, reasons)):
            members.setdefault(hit.incident, set()).add(hit.seq)
    return [
        _attack(bundle, transactions, incident, np.array(sorted(members[incident.id])))
        for incident in tracker.open.values()
        if _adds_traffic(transactions, incident)
    ]


def check_attacks(bundle: Bundle, attacks: list[Attack]) -> CheckResult:
    if not any(rule.is_guard for rule in bundle.policy.rules.rules):
        return unchecked("The policy has no guards. Add them with frauddesk policy guards add.")
    clock, findings = bundle.reading.clock, []
    for attack in attacks[-_MOST_TOLD:]:
        incident = attack.incident
        guards = ", ".join(quoted(name.removeprefix("guard: ")) for name in incident.guards)
        moved = f"{counted(incident.attempts, 'attempt')} tripped the guards on {guards}."
        for trait in attack.likeness.traits[:1]:
            moved += (
                f" {percent(trait.share)} share {counted(len(trait.values), 'value')} of "
                f"{quoted(trait.column)}, against {percent(trait.usual)} usually."
            )
        first, last = clock.day(np.array([incident.began, incident.last])).tolist()
        title = f"An attack began at {clock.show(incident.began)}"
        findings.append(HealthFinding(title, moved, _ACTION, first, last))
    figures = {"count": len(attacks), "transactions": sum(len(one.rows) for one in attacks)}
    return CheckResult(findings, figures=figures)


def _adds_traffic(transactions: Transactions, incident: Incident) -> bool:
    """A feed that gives every payment one device trips guards too. But then the attempts are most
    of the traffic, and there is no more of it than usual."""
    time, length = transactions.time, incident.last - incident.began
    during = transactions.count_before(incident.last + 1) - transactions.count_before(
        incident.began
    )
    usual = len(time) * length / max(time[-1] - time[0], 1)
    return bool(2 * incident.attempts < during or during > 3 * usual)


def _attack(bundle: Bundle, transactions: Transactions, incident: Incident, rows: Ints) -> Attack:
    first = transactions.count_before(incident.began - QUIET)
    some = np.random.default_rng(0).permutation(rows)[:_SAMPLE]
    ordinary = _events(transactions, np.arange(max(first - _SAMPLE, 0), first))
    likeness = Likeness.of(bundle.reading, _events(transactions, some), ordinary)
    early = np.arange(first, rows[0])
    alike = np.array([likeness.fits(event) for event in _events(transactions, early)], bool)
    return Attack(incident, np.append(early[alike], rows), likeness)


def _events(transactions: Transactions, rows: Ints) -> list[Event]:
    columns = transactions.columns
    values = columns[rows].to_dicts() if columns.width else [{}] * len(rows)
    amounts = (
        np.full(len(rows), np.nan) if transactions.amount is None else transactions.amount[rows]
    )
    return [
        Event(None, time, None if np.isnan(amount) else amount, own)
        for time, amount, own in zip(
            transactions.time[rows].tolist(), amounts.tolist(), values, strict=True
        )
    ]
