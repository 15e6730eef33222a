"""Simple descriptions of rows, such as "filled in", and how they divide frauds from the rest."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl
from scipy.special import bdtrc

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.data.audit.dates import lies_later
from frauddesk.data.audit.evidence import Evidence, Labelled
from frauddesk.data.audit.remainders import is_tariff, remainders
from frauddesk.data.roles.vocabulary import squashed, word_list

_CHANCE = 1e-4
_FEWEST_FRAUDS = 3
_FEWEST_TO_SEPARATE = 12  # an honest score often separates fewer frauds perfectly
_MOST_CODES = 3  # more fraud-only numbers than this are the tail of a scale
_MOST_CATEGORIES = 12  # more fraud-only categories than this are fraudsters' cards or devices

_MOST_CUTS = 100

# A "fit" was searched for with the labels, so an honest score has one too. A "charge" is a set
# sum or rate on top of what the amount explains, and a "remainder" is any other departure from it.
Shape = Literal["presence", "value", "threshold", "fit", "charge", "remainder"]


@dataclass(frozen=True)
class Marker:
    """The rows that one description picks out. It quotes no value, which may be personal."""

    shape: Shape
    wording: str  # completes "it ...", as in "is filled in"
    recall: float  # share of the frauds
    false_rate: float  # share of the legitimate rows
    precision: float


def find_markers(column: Evidence, labelled: Labelled) -> Iterator[Marker]:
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
        yield Marker(shape, wording, recall, false_rate, precision)


def _descriptions(column: Evidence, labelled: Labelled) -> Iterator[tuple[Shape, str, Bools]]:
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


def _by_band(numbers: Floats, labelled: Labelled) -> Iterator[tuple[Shape, str, Bools]]:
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


def _by_remainder(numbers: Floats, labelled: Labelled) -> Iterator[tuple[Shape, str, Bools]]:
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


def _by_other_half(values: pl.Series, labelled: Labelled) -> Bools:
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


def _best(caught: Ints, false: Ints, labelled: Labelled) -> int:
    """Which of some descriptions has the highest F1 score."""
    marked = caught + false * _legitimate_weight(labelled)
    return int(np.argmax(caught / (marked + labelled.fraud.sum())))


def _legitimate_weight(labelled: Labelled) -> float:
    """How many rows a sampled legitimate one stands for, where a sampled fraud stands for one."""
    frauds = int(labelled.fraud.sum())
    return labelled.legitimate / (len(labelled.fraud) - frauds) * frauds / labelled.frauds


def _fraud_values(tally: pl.DataFrame, labelled: Labelled) -> pl.Series:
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
