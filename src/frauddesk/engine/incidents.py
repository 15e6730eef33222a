"""Groups guards' hits into incidents, and finds what an incident's transactions share.

The service, the drill and the monitor all group with `IncidentTracker`, which reads nothing but
the hits that it is given.
"""

from collections import Counter, deque
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from frauddesk.config.durations import MINUTE
from frauddesk.data.events import Event
from frauddesk.data.schema import Schema
from frauddesk.policy.guards import Watched, tripped_on
from frauddesk.policy.memory import STOOD_DOWN
from frauddesk.policy.rules import RuleSet

GUARD_REASON = "rule:guard"  # how the reasons of guards begin, and that of their standing down
ALARM = STOOD_DOWN.feature.removeprefix("rule:")
QUIET = 30 * MINUTE  # the shortest pause that ends an incident
_PAUSES = 5  # of a slow attack's own, which must pass as well
_OF_ONE_VALUE = 5  # hits, as on one device, from which a guard keeps tripping
_OF_ANY_VALUE = 10
_AMONG = 500  # arrivals. In heavy traffic a guard has stray hits all day.

_MOST_VALUES = 10
_LEAST_SHARE = 0.04
_LEAST_LIFT = 1.5
_LEAST_GAP = 0.3  # between the attempts' share of a column's values, and the usual one
_SMALL = 0.95  # of the attempts, which stay under the amount that describes them


@dataclass(slots=True)
class GuardHit:
    """One guard tripped on one transaction."""

    seq: int  # the transaction's place in the order of arrival
    time: int
    guard: str
    value: Hashable  # stands for the device, BIN or whatever else the guard counts by
    window: int  # over which it counts
    incident: int | None = None


class HitFinder:
    """Finds the guards among a decision's reasons, whether they decided or only watched."""

    def __init__(self, rules: RuleSet) -> None:
        guards = (rule for rule in rules.rules if rule.is_guard)
        self._watched = {rule.reason.feature: tripped_on(rules, rule) for rule in guards}

    def hits(self, seq: int, event: Event, reasons: Collection[str]) -> list[GuardHit]:
        """`reasons` holds each one's `feature`. A guard may since have been removed."""
        found = []
        for reason in dict.fromkeys(filter(is_guards, reasons)):
            key, window = self._watched.get(reason, Watched((), QUIET))
            value = tuple(event.values.get(part) for part in key)
            found.append(GuardHit(seq, event.time, reason.removeprefix("rule:"), value, window))
        return found


def is_guards(reason: str) -> bool:
    return reason.startswith(f"{GUARD_REASON}: ") or reason == STOOD_DOWN.feature


@dataclass(slots=True)
class Incident:
    """One attack: which guards tripped, and since when."""

    id: int
    began: int  # the time of its first hit
    opened: int  # and that of the hit that made it an incident
    last: int
    attempts: int = 0
    guards: list[str] = field(default_factory=list)
    window: int = 0  # the longest of those guards'

    @property
    def quiet(self) -> int:
        """How long a pause ends it."""
        pause = (self.last - self.began) // max(self.attempts - 1, 1)
        return max(QUIET, min(_PAUSES * pause, self.window))


class IncidentTracker:
    """Opens an incident when a guard keeps tripping, and adds later hits to it.

    Hits are one incident if they are of one guard, or of guards that trip on the same
    transactions. To go on from stored work, give its open incidents and its latest hits.
    """

    def __init__(
        self, next_id: int = 1, ongoing: Iterable[Incident] = (), hits: Iterable[GuardHit] = ()
    ) -> None:
        self._next_id, self.open = next_id, {incident.id: incident for incident in ongoing}
        self._by_value: dict[tuple[str, Hashable], deque[GuardHit]] = {}
        self._by_guard: dict[str, deque[GuardHit]] = {}
        self._together: dict[int, list[GuardHit]] = {}  # of each transaction
        self._tidy_at = 1_024
        for hit in hits:
            self._remember(hit)

    def add(self, hits: Sequence[GuardHit]) -> list[GuardHit]:
        """Take one transaction's hits. Returns all that have thereby joined an incident."""
        for hit in hits:
            self._remember(hit)
        if not (runs := [run for hit in hits if (run := self._run_of(hit))]):
            return []
        now, guards = hits[0].time, {hit.guard for hit in hits}
        related = (one for one in self.open.values() if guards.intersection(one.guards))
        incident = next((one for one in related if abs(now - one.last) <= one.quiet), None)
        if incident is None:
            # The hits of an incident that has ended don't count towards the next.
            if not any(all(hit.incident is None for hit in run) for run in runs):
                return []
            incident = self.open[self._next_id] = Incident(self._next_id, now, now, now)
            self._next_id += 1
        joined = []
        for seq in sorted({hit.seq for run in runs for hit in run if hit.incident is None}):
            incident.attempts += 1
            for hit in self._together[seq]:
                hit.incident = incident.id
                incident.began = min(incident.began, hit.time)
                incident.last = max(incident.last, hit.time)
                incident.window = max(incident.window, hit.window)
                if hit.guard not in incident.guards:
                    incident.guards.append(hit.guard)
                joined.append(hit)
        self._tidy(now)
        return joined

    def _remember(self, hit: GuardHit) -> None:
        self._by_value.setdefault((hit.guard, hit.value), deque(maxlen=_OF_ONE_VALUE)).append(hit)
        self._by_guard.setdefault(hit.guard, deque(maxlen=_OF_ANY_VALUE)).append(hit)
        self._together.setdefault(hit.seq, []).append(hit)

    def _run_of(self, hit: GuardHit) -> list[GuardHit]:
        """The hits by which its guard keeps tripping, if it does."""
        if hit.guard == ALARM:
            return [hit]
        own, every = self._by_value[hit.guard, hit.value], self._by_guard[hit.guard]
        if len(own) == _OF_ONE_VALUE and abs(hit.time - own[0].time) <= max(hit.window, QUIET):
            return list(own)
        dense = abs(hit.time - every[0].time) <= QUIET and hit.seq - every[0].seq <= _AMONG
        return list(every) if len(every) == _OF_ANY_VALUE and dense else []

    def _tidy(self, now: int) -> None:
        if len(self._together) < self._tidy_at:
            return
        self._by_value = {
            key: own
            for key, own in self._by_value.items()
            if abs(now - own[-1].time) <= max(own[-1].window, QUIET)
        }
        held = (*self._by_value.values(), *self._by_guard.values())
        self._together = {hit.seq: self._together[hit.seq] for own in held for hit in own}
        self._tidy_at = max(2 * len(self._together), 1_024)


# --- What the attempts share ---


@dataclass(frozen=True)
class Trait:
    """The values of one column that an incident's transactions have far more often than others."""

    column: str
    values: dict[str, tuple[float, float]]  # the share of the attempts, and of ordinary traffic

    @property
    def share(self) -> float:
        return sum(share for share, _ in self.values.values())

    @property
    def usual(self) -> float:
        return sum(usual for _, usual in self.values.values())


@dataclass(frozen=True)
class Likeness:
    """What an incident's transactions share, the most telling column first."""

    traits: list[Trait]
    # An amount that nearly all stay under, if most ordinary payments don't; and both shares.
    small: tuple[float, float, float] | None

    @classmethod
    def of(cls, schema: Schema, attempts: Sequence[Event], ordinary: Sequence[Event]) -> "Likeness":
        keys = {part for entity in schema.entities for part in entity}
        columns = [name for name in schema.stored if schema.columns[name].kind != "date"]
        traits = [trait for name in columns if (trait := _trait(name, attempts, ordinary))]
        traits.sort(key=lambda t: (round(t.usual - t.share, 2), t.column not in keys))
        return cls(traits, _small(attempts, ordinary))

    def fits(self, event: Event) -> bool:
        """Whether a transaction that tripped no guard looks like the attempts."""
        if not self.traits:
            return False
        trait = self.traits[0]
        if text_of(event, trait.column) not in trait.values:
            return False
        return not (self.small and trait.usual) or (event.amount or 0) <= self.small[0]


def text_of(event: Event, column: str) -> str | None:
    value = event.values.get(column)
    return value if value is None or isinstance(value, str) else f"{value:.15g}"


def _trait(column: str, attempts: Sequence[Event], ordinary: Sequence[Event]) -> Trait | None:
    seen, usually = (Counter(text_of(e, column) for e in some) for some in (attempts, ordinary))
    values = {}
    for value, count in seen.most_common(_MOST_VALUES):
        share, usual = count / len(attempts), usually[value] / max(len(ordinary), 1)
        if value is not None and count > 1 and share >= max(_LEAST_SHARE, _LEAST_LIFT * usual):
            values[value] = share, usual
    trait = Trait(column, values)
    return trait if trait.share - trait.usual >= _LEAST_GAP else None


def _small(
    attempts: Sequence[Event], ordinary: Sequence[Event]
) -> tuple[float, float, float] | None:
    own, others = (
        [e.amount for e in some if e.amount is not None] for some in (attempts, ordinary)
    )
    if not own or not others:
        return None
    most = sorted(own)[int(_SMALL * len(own))]
    share, usual = (sum(amount <= most for amount in some) / len(some) for some in (own, others))
    return (most, share, usual) if usual < share / 2 else None
