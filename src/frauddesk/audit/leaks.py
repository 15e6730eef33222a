"""Tells columns that give the label away from columns that predict it.

Counts alone can't: a dispute flag and a foreign-card flag may divide the rows alike. So the
evidence that it takes depends on the shape of the pattern and on what the column's name says.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl
from scipy.special import bdtrc

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.audit.dates import lies_later
from frauddesk.audit.evidence import ColumnEvidence, LabelledSample, thinned
from frauddesk.data.vocabulary import mentions, says_only, squashed, word_list

_CHANCE = 1e-4
_FEWEST_FRAUDS = 3
_FEWEST_TO_SEPARATE = 12  # an honest score often separates fewer frauds perfectly
_MOST_CODES = 3  # more fraud-only numbers than this are the tail of a scale
_MOST_CATEGORIES = 12  # more fraud-only categories than this are fraudsters' cards or devices

_MOST_CUTS = 100

# A "fit" was searched for with the labels, so an honest score has one too. A "charge" is a set
# sum or rate on top of what the amount explains, and a "remainder" is any other departure from it.
Shape = Literal["presence", "value", "threshold", "fit", "charge", "remainder"]

_MOST_POINTS = 400
_FEWEST_POINTS = 20
_FOLLOWS = 0.6  # rank correlation
_FEWEST_CHARGES = 6
_MOST_PRICES = 3
_CLOSE = 0.03

_NEAR_PERFECT = "which alone makes a model near perfect (if it is known on arrival, give --keep)"
_ON_ANY_SCALE = ("threshold", "fit", "remainder")  # shapes that honest scores have too


@dataclass(frozen=True)
class RowPattern:
    """The rows that one description picks out. It quotes no value, which may be personal."""

    shape: Shape
    wording: str  # completes "it ...", as in "is filled in"
    recall: float  # share of the frauds
    false_rate: float  # share of the legitimate rows
    precision: float


def find_markers(column: ColumnEvidence, labelled: LabelledSample) -> Iterator[RowPattern]:
    """The descriptions that pick out more frauds than chance would."""
    fraud = labelled.fraud
    frauds = int(fraud.sum())
    for shape, wording, rows in _descriptions(column, labelled):
        caught, marked = int(np.count_nonzero(rows & fraud)), int(np.count_nonzero(rows))
        if caught < _FEWEST_FRAUDS or bdtrc(caught - 1, marked, frauds / len(fraud)) > _CHANCE:
            continue
        recall, false_rate = caught / frauds, (marked - caught) / (len(fraud) - frauds)
        true = recall * labelled.frauds
        precision = true / (true + false_rate * labelled.legitimate)
        yield RowPattern(shape, wording, recall, false_rate, precision)


def _descriptions(
    column: ColumnEvidence, labelled: LabelledSample
) -> Iterator[tuple[Shape, str, Bools]]:
    values = column.values.gather(labelled.position)
    missing = values.is_null().to_numpy()
    yield "presence", "is filled in", ~missing
    yield "value", "is empty", missing
    if missing.all():
        return
    if column.kind == "date":
        dates = values.fill_null(0).to_numpy()
        yield "presence", "lies after the transaction", ~missing & lies_later(dates, labelled.time)

    tally = (
        pl.DataFrame({"value": values, "fraud": labelled.fraud, "order": labelled.fraud.cumsum()})
        .drop_nulls()
        .group_by("value")
        .agg(
            rows=pl.len(),
            frauds=pl.col("fraud").sum(),
            first=pl.col("order").min(),
            last=pl.col("order").max(),
        )
    )
    commonest = tally.top_k(2, by=["rows", "value"]).sort("rows", "value", descending=True)["value"]
    unusual = (values != commonest[0]).fill_null(False).to_numpy()
    shape: Shape = "presence" if _stands_for_blank(commonest) else "value"
    yield shape, "differs from its usual value", unusual

    telling = _fraud_values(tally, labelled)
    if 0 < len(telling) <= (_MOST_CODES if column.kind == "number" else _MOST_CATEGORIES):
        rows = values.is_in(telling.implode()).fill_null(False).to_numpy()
        if column.kind != "number" or not _grades(values.to_numpy()[~rows], labelled.fraud[~rows]):
            yield "value", "takes certain values", rows
    if column.kind == "category" and tally.height <= 4 * _MOST_CATEGORIES:
        later = [text for text in tally["value"] if squashed(text) in word_list("aftermath_value")]
        if later:
            yield "presence", "names a later event", values.is_in(later).fill_null(False).to_numpy()
    if labelled.fraud.sum() >= _FEWEST_TO_SEPARATE:
        yield "fit", "takes certain values", _by_other_half(values, labelled)
    if column.kind == "number":
        yield from _by_threshold(values.to_numpy(), labelled.fraud)
        yield from _by_band(values.to_numpy(), labelled)
        yield from _by_remainder(values.to_numpy(), labelled)


def _stands_for_blank(commonest: pl.Series) -> bool:
    """Whether the usual value is "none", or the 0 of a fee and not that of a flag or count."""
    if commonest.dtype == pl.String:
        return squashed(commonest[0]) in {"", *word_list("blank_value")}
    return commonest[0] in (0, -1) and abs(commonest[-1]) != 1


def _by_threshold(numbers: Floats, fraud: Bools) -> Iterator[tuple[Shape, str, Bools]]:
    """Each side of the scale that holds all but a few stray frauds."""
    of_frauds = np.sort(numbers[fraud & ~np.isnan(numbers)])
    if len(of_frauds) >= _FEWEST_TO_SEPARATE:
        strays = len(of_frauds) // 50
        yield "threshold", "is above a threshold", numbers >= of_frauds[strays]
        yield "threshold", "is below a threshold", numbers <= of_frauds[-1 - strays]


def _by_band(numbers: Floats, labelled: LabelledSample) -> Iterator[tuple[Shape, str, Bools]]:
    """The stretch of the scale, and the pair of its ends, that hold the frauds most nearly."""
    of_frauds, others = _sorted_by_label(numbers, labelled.fraud)
    if len(of_frauds) < _FEWEST_TO_SEPARATE:
        return
    cuts = _cuts(of_frauds)
    low, high = cuts[:, None], cuts[None, :]

    def inside(of: Floats) -> Ints:
        count: Ints = of.searchsorted(high, "right") - of.searchsorted(low)
        return count.clip(min=0)

    def outside(of: Floats) -> Ints:
        count: Ints = of.searchsorted(low, "right") + len(of) - of.searchsorted(high)
        return count.clip(max=len(of))

    start, end = cuts[[*divmod(_best(inside(of_frauds), inside(others), labelled), len(cuts))]]
    yield "fit", "lies within one range", (numbers >= start) & (numbers <= end)
    start, end = cuts[[*divmod(_best(outside(of_frauds), outside(others), labelled), len(cuts))]]
    yield "fit", "lies outside one range", (numbers <= start) | (numbers >= end)


def _by_remainder(numbers: Floats, labelled: LabelledSample) -> Iterator[tuple[Shape, str, Bools]]:
    """A dispute's fee is lost among the fees of large payments until the amount is allowed for."""
    if labelled.amount is None:
        return
    for remainder in remainders(numbers, labelled.amount, ~labelled.fraud):
        for side, excess in (("more", remainder), ("less", -remainder)):
            of_frauds, others = _sorted_by_label(excess, labelled.fraud)
            if not len(cuts := _cuts(of_frauds[of_frauds > 0])):
                continue
            caught, false = (len(of) - of.searchsorted(cuts) for of in (of_frauds, others))
            rows = excess >= cuts[_best(caught, false, labelled)]
            own = rows & labelled.fraud
            shape: Shape = "charge" if is_tariff(excess[own], labelled.amount[own]) else "remainder"
            yield shape, f"is {side} than the amount explains", rows


def _by_other_half(values: pl.Series, labelled: LabelledSample) -> Bools:
    """The rows whose value mostly means fraud in the other half of the period, which is not so
    of a stolen card or a fraudster's device."""
    fraud, codes = labelled.fraud, values.rank("dense").fill_null(0).to_numpy().astype(np.int64)
    early = fraud.cumsum() <= fraud.sum() // 2
    votes = np.where(fraud, 1.0, -_legitimate_weight(labelled))
    rows = np.zeros(len(fraud), bool)
    for half in (early, ~early):
        rows[~half] = (np.bincount(codes[half], votes[half], codes.max() + 1) > 0)[codes[~half]]
    return rows


def _sorted_by_label(numbers: Floats, fraud: Bools) -> tuple[Floats, Floats]:
    present = ~np.isnan(numbers)
    return np.sort(numbers[present & fraud]), np.sort(numbers[present & ~fraud])


def _cuts(ascending: Floats) -> Floats:
    places = np.linspace(0, len(ascending) - 1, min(len(ascending), _MOST_CUTS))
    return np.unique(ascending[places.round().astype(np.int64)])


def _best(caught: Ints, false: Ints, labelled: LabelledSample) -> int:
    """Which of some descriptions has the highest F1 score."""
    marked = caught + false * _legitimate_weight(labelled)
    return int(np.argmax(caught / (marked + labelled.fraud.sum())))


def _legitimate_weight(labelled: LabelledSample) -> float:
    """How many rows a sampled legitimate one stands for, where a sampled fraud stands for one."""
    frauds = int(labelled.fraud.sum())
    return labelled.legitimate / (len(labelled.fraud) - frauds) * frauds / labelled.frauds


def _fraud_values(tally: pl.DataFrame, labelled: LabelledSample) -> pl.Series:
    """Values that mostly mean fraud, and do so for long: a stolen card's run is soon over."""
    sampled_frauds, sampled = int(labelled.fraud.sum()), len(labelled.fraud)
    fraud_weight = labelled.frauds / sampled_frauds
    good_weight = labelled.legitimate / (sampled - sampled_frauds)
    # One more legitimate row than the sample shows, since it may have missed a rare value's.
    good = (pl.col("rows") - pl.col("frauds") + 1) * good_weight - 1
    likely = tally.filter(
        pl.col("frauds") >= _FEWEST_FRAUDS,
        pl.col("frauds") * fraud_weight >= 2 * good,
        pl.col("last") - pl.col("first") >= sampled_frauds / 3,
    )
    frauds, rows = (likely[name].to_numpy().astype(np.int64) for name in ("frauds", "rows"))
    chance = bdtrc(frauds - 1, rows, sampled_frauds / sampled)
    return likely["value"].filter(chance * tally.height < 10 * _CHANCE)


def _grades(numbers: Floats, fraud: Bools) -> bool:
    """Whether the scale also ranks the remaining frauds, as an honest score does and no code."""
    of_frauds, others = _sorted_by_label(numbers, fraud)
    if len(of_frauds) < _FEWEST_FRAUDS or not len(others):
        return False
    ranks = others.searchsorted(of_frauds, "left") + others.searchsorted(of_frauds, "right")
    return bool(abs(ranks.mean() / (2 * len(others)) - 0.5) > 0.25)


def remainders(numbers: Floats, amount: Floats, usual: Bools) -> Iterator[Floats]:
    """The numbers less each line that the `usual` rows follow; none if they ignore the amount.

    Prices come in tiers, so the rows on either side of the main line get a line of their own.
    """
    # A fee of 0 was waived, or its payment failed.
    known = usual & np.isfinite(numbers) & np.isfinite(amount) & (numbers != 0)
    points = thinned(np.flatnonzero(known), _MOST_POINTS)
    x, y = amount[points], numbers[points]
    if len(points) < _FEWEST_POINTS or not _rises_or_falls(x, y):
        return
    left = y - _line(x, y)(x)
    for tier in (np.ones(len(x), bool), left > 0, left < 0):
        if tier.sum() >= _FEWEST_POINTS:
            yield numbers - _line(x[tier], y[tier])(amount)


def is_tariff(excess: Floats, amount: Floats) -> bool:
    """Whether these remainders are a few set sums, or one rate. Behaviour varies far more."""
    if len(excess) < _FEWEST_CHARGES:
        return False
    points = thinned(np.arange(len(excess)), _MOST_POINTS)
    excess, amount = excess[points], amount[points]
    if np.median(np.abs(excess - _line(amount, excess)(amount)) / excess) <= _CLOSE:
        return True
    alike = np.abs(excess[:, None] / excess - 1) <= _CLOSE
    shared = alike.sum(axis=1) >= max(len(excess) / (2 * _MOST_PRICES), 3)
    return bool(shared.mean() >= 0.8)


def _rises_or_falls(x: Floats, y: Floats) -> bool:
    ranks = pl.DataFrame({"x": x, "y": y}).select(pl.corr("x", "y", method="spearman"))
    return bool(abs(ranks.item()) >= _FOLLOWS)


def _line(x: Floats, y: Floats) -> np.polynomial.Polynomial:
    """Theil and Sen's line, which a minority of other rows does not move."""
    run, rise = x[:, None] - x, y[:, None] - y
    slope = np.median(rise[run > 0] / run[run > 0]) if (run > 0).any() else 0.0
    return np.polynomial.Polynomial([np.median(y - slope * x), slope])


@dataclass(frozen=True)
class Leak:
    """A pattern by which a column gives the label away."""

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


def find_leak(column: ColumnEvidence, *, is_key: bool = False) -> Leak | None:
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


def _near_perfect(marker: RowPattern) -> bool:
    """Too good to trust under any name, until the user vouches for it with --keep."""
    return min(marker.recall, marker.precision) >= 0.9 and marker.false_rate <= 0.02


def _gives_away(marker: RowPattern, name: str) -> bool:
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


def _describe(marker: RowPattern) -> str:
    others = f"{100 * marker.false_rate:.2g}% of" if marker.false_rate else "no"
    return f"{marker.wording} for {marker.recall:.0%} of frauds and {others} legitimate rows"
