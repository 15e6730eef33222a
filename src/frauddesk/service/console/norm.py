"""Each field of a payment, set against the customer's earlier ones."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from frauddesk.config.durations import DAY, HOUR
from frauddesk.data.clock import Clock
from frauddesk.data.events import Event
from frauddesk.data.events.offsets import local_time
from frauddesk.features import words
from frauddesk.service.console.rendering import BLANK, event_time, money
from frauddesk.store.cards import shown
from frauddesk.store.entities import Naming

_FEWEST = 3  # earlier payments, for anything to stand out
_RARE = 0.03  # of the earlier payments
_NEAR = 2 * HOUR


@dataclass(frozen=True)
class Comparison:
    field: str
    value: str
    usual: str
    stands_out: bool = False


def compare(naming: Naming, event: Event, past: Sequence[Event]) -> list[Comparison]:
    """The amount and time come first, and then whatever stands out."""
    schema, first, rest = naming.schema, [], []
    if schema.amount is not None:
        first.append(_amount(event.amount, [one.amount for one in past if one.amount is not None]))
    if not schema.clock.counts and len({one.time % DAY for one in (event, *past)}) > 1:
        first.append(_time_of_day(schema.clock, event, past))
    for name, value in event.values.items():
        kind = schema.columns[name].kind if name in schema.columns else "category"
        earlier = [seen for one in past if (seen := one.values.get(name)) is not None]
        field = words.spoken(name)
        if (name,) == naming.customer or name != schema.own_name(name):
            continue
        if value is None:
            blank = f"blank in {len(past) - len(earlier)} of {len(past)}" if earlier else ""
            rest.append(Comparison(field, BLANK, blank))
        elif isinstance(value, str):
            rest.append(_text(field, value, [str(one) for one in earlier]))
        elif kind == "date":
            date = event_time(schema.clock, int(value), "%d %b %Y")
            same = earlier and set(earlier) == {value}
            rest.append(Comparison(field, date, "always the same" if same else ""))
        else:
            rest.append(_number(field, value, [one for one in earlier if not isinstance(one, str)]))
    return first + sorted(rest, key=lambda comparison: not comparison.stands_out)


def _amount(amount: float | None, earlier: list[float]) -> Comparison:
    if amount is None or not earlier:
        return Comparison("amount", money(amount), "")
    usual, most = statistics.median(earlier), max(earlier)
    text = f"usually {money(usual)}, at most {money(most)}"
    return Comparison("amount", money(amount), text, len(earlier) >= _FEWEST and amount > most)


def _time_of_day(clock: Clock, event: Event, past: Sequence[Event]) -> Comparison:
    own = local_time(clock, event.time)
    apart = [(local_time(clock, one.time) - own) % DAY for one in past]
    near = sum(min(gap, DAY - gap) <= _NEAR for gap in apart)
    text = f"within 2 h in {near} of {len(past)}" if near else "never near this hour"
    value = f"{own % DAY // HOUR:02}:{own % HOUR * 60 // HOUR:02}"
    return Comparison(
        "time of day", value, text, len(past) >= _FEWEST and near <= _RARE * len(past)
    )


def _text(field: str, value: str, earlier: list[str]) -> Comparison:
    if not earlier:
        return Comparison(field, shown(value), "")
    counts = Counter(earlier)
    if counts[value] == len(earlier):
        return Comparison(field, shown(value), "always the same")
    if counts[value]:
        rare = counts[value] <= _RARE * len(earlier)
        return Comparison(field, shown(value), f"in {counts[value]} of {len(earlier)}", rare)
    usual = f"new; most often {shown(counts.most_common(1)[0][0])}"
    return Comparison(field, shown(value), usual, len(earlier) >= _FEWEST)


def _number(field: str, value: float, earlier: list[float]) -> Comparison:
    if not earlier:
        return Comparison(field, f"{value:.10g}", "")
    low, high = min(earlier), max(earlier)
    usual = f"always {low:.10g}" if low == high else f"{low:.6g} to {high:.6g}"
    outside = len(earlier) >= _FEWEST and not low <= value <= high
    return Comparison(field, f"{value:.10g}", usual, outside)
