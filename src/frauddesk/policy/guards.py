"""Guards: the rules that frauddesk writes from what each entity is. Their limits are learnt."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

from frauddesk.config.policy import RuleSetting
from frauddesk.config.reading import EntityKind
from frauddesk.data.entities import KIND_BY_VALUE, name_parts, named_kind
from frauddesk.data.schema import Schema
from frauddesk.features.attempts import (
    ESTABLISHED,
    KNOWN_WITHIN,
    AttemptFeature,
    Attempts,
    DaysKnown,
    NewPayers,
    NewRefused,
    ReturningPayers,
    ReturningRefused,
    Surge,
)
from frauddesk.features.source import Key
from frauddesk.policy.rules import GUARD, Rule, RuleSet

# The starting limits, by window. Learning only raises them.
_AT_ONCE = "10s"
_PAYER_BURSTS = {_AT_ONCE: 3, "10m": 10}
_DEVICE_BURST, _ADDRESS_BURST = 15, 20  # in 10 minutes
_NEW_CARDS = 5  # in a day, for one customer or device
_NEW_AT_AN_ADDRESS = {"1h": 8, "1d": 15}
_SURGE, _HIGHEST_SURGE = 5, 15
REFUSED = 0.6

_SHARED = 10  # visits by returning payers in a week, which make an address an office or a carrier
_OUTAGE = 0.35  # of returning payers refused
_STILL_ON = 3  # new payers in the last hour
_ISSUER_WORDS = {"bin", "iin"}
_LONGEST_NAME = 100


@dataclass(frozen=True)
class Entities:
    """A schema's entities, by the part that they play in an attack."""

    kinds: dict[Key, EntityKind]
    payer: tuple[Key, ...]  # the customer and the card, or whatever stands in for them
    device: Key | None  # none either where it has to stand in for the payer

    @classmethod
    def of(cls, schema: Schema) -> Self:
        kinds = {key: schema.kind_of(key) for key in schema.entities}
        if not schema.entity_kinds:  # an older bundle does not say
            kinds = {key: _apparent_kind(schema, key) for key in kinds}
        first = {kind: key for key, kind in reversed(kinds.items())}
        payer = [first[kind] for kind in ("customer", "card") if kind in first]
        payer = payer or [first[kind] for kind in ("email", "device", "ip") if kind in first][:1]
        device = first.get("device")
        return cls(kinds, tuple(payer), None if device in payer else device)

    @property
    def usual_device(self) -> Key | None:
        """The key of one payer on one device."""
        return self.device and tuple(dict.fromkeys(self.payer[0] + self.device))


def _apparent_kind(schema: Schema, key: Key) -> EntityKind:
    column = schema.columns.get(key[0])
    kind = (column and KIND_BY_VALUE.get(column.kind)) or named_kind(key[0])
    return "customer" if kind == "other" and key == schema.entities[0] else kind


@dataclass(frozen=True)
class Guard:
    """A guard that has no limit yet. It trips where `measure`, less an allowance, is over that."""

    what: str
    measure: AttemptFeature
    start: int
    when: str  # with places for the `limit` and, in a segment's, the share `refused`
    reads: tuple[AttemptFeature, ...]
    allowance: tuple[int, AttemptFeature] | None = None  # so many times a feature
    highest: int | None = None

    @property
    def name(self) -> str:
        return f"{GUARD}{self.what}"[:_LONGEST_NAME]

    @property
    def is_segment(self) -> bool:
        return isinstance(self.measure, Surge)

    def rule(self, limit: int, refused: float = REFUSED, *, shadow: bool = False) -> RuleSetting:
        when = self.when.replace("\0limit", str(limit)).replace("\0refused", f"{refused:g}")
        return RuleSetting(name=self.name, when=when, action="decline", shadow=shadow)


class _Writer:
    """Writes one guard's condition, and notes the features in it."""

    def __init__(self) -> None:
        self._reads: dict[AttemptFeature, None] = {}

    def __call__(self, feature: AttemptFeature) -> str:
        self._reads[feature] = None
        name = feature.name
        return (
            name if name.isascii() and name.isidentifier() else '"' + name.replace('"', '""') + '"'
        )

    def is_new(self, *keys: Key) -> str:
        known = (DaysKnown(per=key, window=KNOWN_WITHIN) for key in keys)
        return " AND ".join(f"{self(days)} < {ESTABLISHED}" for days in known)

    def guard(
        self,
        what: str,
        measure: AttemptFeature,
        start: int,
        *provisos: str,
        allowance: tuple[int, AttemptFeature] | None = None,
        highest: int | None = None,
    ) -> Guard:
        over = f"{self(measure)} > \0limit"
        if allowance:
            times, more = allowance[0], self(allowance[1])
            over += f" + {more}" if times == 1 else f" + {times} * {more}"
        reads, self._reads = tuple(self._reads), {}
        when = " AND ".join([over, *provisos])
        return Guard(what, measure, start, when, reads, allowance, highest)


def guards_for(schema: Schema, segments: Collection[Key]) -> list[Guard]:
    """Without a payer there are none, for nobody could be spared as a returning one."""
    entities, write = Entities.of(schema), _Writer()
    if not entities.payer:
        return []
    guards: list[Guard] = []
    for key, kind in entities.kinds.items():
        if key in entities.payer or kind in ("customer", "card", "email"):
            guards += _of_a_payer(write, key, kind, entities)
        elif kind == "device":
            guards += _of_a_device(write, key, entities)
        elif kind in ("ip", "address"):
            guards += _of_an_address(write, key, entities)
    issuer = [key for key in possible_segments(schema) if is_issuer(key)][:1]
    for key in segments:
        narrower = [own for own in (entities.device, *issuer) if own and own != key]
        guards.append(_of_a_segment(write, key, entities, tuple(narrower)))
    return [g for g in guards if not any(one.name in schema.columns for one in g.reads)]


def _of_a_payer(write: _Writer, key: Key, kind: EntityKind, entities: Entities) -> Iterator[Guard]:
    """An attacker who knows the victim's account must not be able to lock them out."""
    usual, card, name = entities.usual_device, entities.payer[-1], "+".join(key)
    for window, start in _PAYER_BURSTS.items():
        spared = []
        if usual:
            own = write(Attempts(per=usual, window=window))
            spared = [f"({write.is_new(usual)} OR {own} > \0limit)"]
        elif window != _AT_ONCE:  # nothing tells a returning payer from their attacker
            spared = [write.is_new(key)]
        attempts = Attempts(per=key, window=window)
        yield write.guard(f"burst per {name} in {window}", attempts, start, *spared)
    if kind != "card" and entities.kinds[card] == "card":
        cards = NewPayers(per=key, payer=(card,), window="1d")
        is_new = write.is_new(card, *filter(None, [usual]))
        yield write.guard(f"new cards per {name}", cards, _NEW_CARDS, is_new)


def _of_a_device(write: _Writer, key: Key, entities: Entities) -> Iterator[Guard]:
    """It goes by the card, since an old account can test cards too. A till or a billing server
    is allowed one new payer more for each visit by a returning one."""
    card, name = entities.payer[-1], "+".join(key)
    visits = ReturningPayers(per=key, payer=(card,), window="7d")
    measures = (
        (f"burst per {name}", Attempts(per=key, window="10m"), _DEVICE_BURST, 2),
        (f"new cards per {name}", NewPayers(per=key, payer=(card,), window="1d"), _NEW_CARDS, 1),
    )
    for what, measure, start, times in measures:
        yield write.guard(what, measure, start, write.is_new(card), allowance=(times, visits))


def _of_an_address(write: _Writer, key: Key, entities: Entities) -> Iterator[Guard]:
    payer, name = entities.payer, "+".join(key)
    visits = ReturningPayers(per=key, payer=payer, window="7d")
    measures: list[tuple[str, AttemptFeature, int]] = [
        (f"burst per {name}", Attempts(per=key, window="10m"), _ADDRESS_BURST)
    ]
    for window, start in _NEW_AT_AN_ADDRESS.items():
        cards = NewPayers(per=key, payer=payer, window=window)
        measures.append((f"new cards per {name} in {window}", cards, start))
    for what, measure, start in measures:
        private = f"{write(visits)} < {_SHARED}"
        yield write.guard(what, measure, start, private, write.is_new(*payer))


def _of_a_segment(write: _Writer, key: Key, entities: Entities, narrower: tuple[Key, ...]) -> Guard:
    """A sale brings new payers and few refusals. An outage brings refusals, but no more new payers
    than usual, and the returning ones are refused as well."""
    payer = entities.payer
    new = NewRefused(per=key, payer=payer, sources=narrower, window="1d")
    returning = ReturningRefused(per=key, payer=payer, sources=narrower, window="1d")
    return write.guard(
        f"refusals per {'+'.join(key)}",
        Surge(per=key, payer=payer, window="1d"),
        _SURGE,
        f"{write(new)} >= \0refused",
        f"{write(returning)} < {_OUTAGE}",
        f"{write(NewPayers(per=key, payer=payer, window='1h'))} >= {_STILL_ON}",
        write.is_new(*payer),
        highest=_HIGHEST_SURGE,
    )


def is_issuer(key: Key) -> bool:
    """Whether it is a BIN, which is a segment even where it was read as a number."""
    return len(key) == 1 and not _ISSUER_WORDS.isdisjoint(name_parts(key[0]))


def possible_segments(schema: Schema) -> list[Key]:
    """The keys that many payers share."""
    kinds = Entities.of(schema).kinds
    shared = [key for key, kind in kinds.items() if kind in ("merchant", "other")]
    for name, column in schema.columns.items():
        named = column.kind == "number" and is_issuer((name,))
        if (column.kind == "category" or named) and (name,) not in kinds:
            shared += [] if name in schema.unstored else [(name,)]
    return shared


def guard_features(schema: Schema) -> dict[str, AttemptFeature]:
    """All that this schema's guards could read, by name."""
    guards = guards_for(schema, possible_segments(schema))
    return {feature.name: feature for guard in guards for feature in guard.reads}


class Watched(NamedTuple):
    """What a guard counts by, and over how long."""

    key: Key
    window: int


def tripped_on(rules: RuleSet, guard: Rule) -> Watched:
    """A hit is about the row's values in the `key`; it is empty if the guard counts nothing."""
    read = [rules.features.get(operand.name) for operand in rules.operands_of(guard)]
    counts = [f for f in read if isinstance(f, AttemptFeature) and not isinstance(f, DaysKnown)]
    if not counts:
        return Watched((), 0)
    first = min(counts, key=lambda feature: (len(feature.per), feature.span))
    return Watched(first.per, first.span)
