"""Tells columns that give the label away from columns that predict it.

Counts alone can't: a dispute flag and a foreign-card flag may divide the rows alike. So the
evidence that it takes depends on the shape of the pattern and on what the column's name says.
"""

from dataclasses import dataclass

from frauddesk.data.audit.evidence import Evidence
from frauddesk.data.audit.markers import Marker, find_markers
from frauddesk.data.roles.vocabulary import mentions, says_only, squashed

_NEAR_PERFECT = "which alone makes a model near perfect (if it is known on arrival, give --keep)"
_ON_ANY_SCALE = ("threshold", "fit", "remainder")  # shapes that honest scores have too


@dataclass(frozen=True)
class Leak:
    pattern: str  # such as "is filled in for 40% of frauds and 0.2% of legitimate rows"
    certain: bool  # otherwise the column stays, and the reader is asked to check it


def named_after_decision(name: str) -> bool:
    """Whether the name alone describes this transaction's dispute, refund or settlement."""
    if not mentions(name, "aftermath", "fraud"):
        return False
    if says_only(name, "aftermath_alone", "fraud", "label_qualifier", "filler", "transaction"):
        return True
    parts = ("aftermath", "fraud", "aftermath_detail", "reported", "filler", "transaction")
    return mentions(name, "aftermath_detail") and says_only(name, *parts, "currency_code")


def find_leak(column: Evidence, *, is_key: bool = False) -> Leak | None:
    if column.labelled is None:
        return None
    markers = sorted(find_markers(column, column.labelled), key=lambda m: -m.precision * m.recall)
    if is_key:  # a few terminals or accounts may well hold all the fraud, month after month
        markers = [marker for marker in markers if marker.shape != "fit"]
    for marker in markers:
        if _gives_away(marker, column.name):
            return Leak(_describe(marker), certain=True)
    for marker in markers:
        if _near_perfect(marker):
            return Leak(f"{_describe(marker)}, {_NEAR_PERFECT}", certain=True)
    for marker in markers:
        if marker.shape not in _ON_ANY_SCALE and marker.precision >= 0.6 and marker.recall >= 0.25:
            return Leak(_describe(marker), certain=False)
    return None


def _near_perfect(marker: Marker) -> bool:
    """Too good to trust under any name, until the user vouches for it with --keep."""
    return min(marker.recall, marker.precision) >= 0.9 and marker.false_rate <= 0.02


def _gives_away(marker: Marker, name: str) -> bool:
    # Frauds that were reported after the cutoff count as legitimate, so no leak need be pure.
    pure = marker.precision >= (0.75 if marker.false_rate <= 0.004 else 0.95)
    if marker.recall >= 0.97 and pure:
        return True
    named_later = mentions(name, "maybe_later", "aftermath") and not mentions(name, "history")
    if marker.shape in _ON_ANY_SCALE and not (marker.shape == "remainder" and named_later):
        return False
    if mentions(name, "aftermath", "fraud") and not mentions(name, "score"):
        if not _sums_up_history(name):
            return marker.recall >= max(5 * marker.false_rate, 0.05)
        # A count of earlier chargebacks is 0 at a first fraud, unless it counts that one too.
        return marker.recall >= 0.97 and marker.false_rate <= 0.5
    if mentions(name, "known_on_arrival"):
        return False
    if marker.shape == "presence" and not marker.false_rate:
        return True  # a mark that only frauds get, however few of them
    # Legitimate payments are disputed too, so a trace of the aftermath may be far from pure.
    if marker.shape == "charge" and marker.recall >= 0.95 and marker.false_rate <= 0.1:
        return True
    trace = marker.shape in ("presence", "charge") or mentions(name, "maybe_later")
    rare = marker.false_rate <= min(0.02, marker.recall / 20)
    return marker.recall >= 0.15 and marker.precision >= (0.2 if trace and rare else 0.9)


def _sums_up_history(name: str) -> bool:
    own_event = mentions(name, "aftermath_detail") or squashed(name).endswith("ed")
    return mentions(name, "history") or (mentions(name, "owner") and not own_event)


def _describe(marker: Marker) -> str:
    others = f"{100 * marker.false_rate:.2g}% of" if marker.false_rate else "no"
    return f"{marker.wording} for {marker.recall:.0%} of frauds and {others} legitimate rows"
