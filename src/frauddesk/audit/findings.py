"""What a reader should know about the rows, the outcomes, and columns that change."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from frauddesk.arrays import Floats, Ints
from frauddesk.audit.evidence import MOST_ROWS, AuditFinding, thinned, values_of
from frauddesk.config.durations import DAY, HOUR, describe_duration
from frauddesk.data.dataset import Dataset
from frauddesk.data.files.shifted import LEFT_OUT
from frauddesk.data.outcomes import FRAUD, UNKNOWN
from frauddesk.data.rows.order import REPEATS, side_by_side, tied_rows
from frauddesk.data.timeline import DelayCurve
from frauddesk.parallel import in_parallel

_SHORTEST_GAP = 18 * HOUR  # longer than a night
_FEWEST_MISSED = 30
_MOST_GAPS_SHOWN = 3

_MOST_POINTS = 60
_FEWEST_REPORTS = 20
_FEWEST_UNREPORTED = 25

_MOST_SLICES = 20
_FEWEST_IN_SLICE = 60
_BINS = 12
_MOST_CATEGORIES = 50
_MOST_NAMED = 6


def repeated_ids(dataset: Dataset) -> Iterator[AuditFinding]:
    if dropped := dataset.counts.get(REPEATS):
        text = f"Rows that repeat another's id and content, and so count once: {dropped:,}."
        yield AuditFinding("Duplicate ids", text, serious=False)


def shifted_rows(dataset: Dataset) -> Iterator[AuditFinding]:
    if dropped := dataset.counts.get(LEFT_OUT):
        text = f"Shifted rows that --skip-shifted left out, and no figure counts: {dropped:,}."
        yield AuditFinding("Shifted rows", text, serious=True)


def repeated_rows(dataset: Dataset, compared: list[str]) -> Iterator[AuditFinding]:
    """Rows that agree in time, amount and the `compared` columns."""
    transactions = dataset.transactions
    candidates = tied_rows(transactions.time)
    parts = [pl.Series(transactions.time), *(values_of(dataset, name) for name in compared)]
    if transactions.amount is not None:
        parts.append(pl.Series(transactions.amount))
    if len(parts) == 1:
        return
    rows = side_by_side(part.gather(candidates) for part in parts)
    repeats = rows.height - rows.hash_rows().n_unique()
    if repeats:
        share = repeats / len(transactions)
        apart = "" if transactions.id is None else " apart from their id"
        text = (
            f"Rows that are the same as another{apart}: {repeats:,} ({100 * share:.2g}%). "
            "Each counts as a transaction; if overlapping exports made them, remove them."
        )
        yield AuditFinding("Duplicate rows", text, serious=share >= 0.05)


def gaps(dataset: Dataset) -> Iterator[AuditFinding]:
    """Pauses well beyond those that come every week, such as a weekend."""
    time, clock = dataset.transactions.time, dataset.transactions.clock
    pauses = np.diff(time)
    first, last = np.quantile(time, [0.05, 0.95])
    weekly = int(np.clip((last - first) / (14 * DAY), 1, None)) + _MOST_GAPS_SHOWN
    weekly = min(weekly, len(pauses) // 2 + 1)
    routine = np.partition(pauses, -weekly)[-weekly]
    mean_pause = (last - first) / (0.9 * len(time))
    found = np.flatnonzero(pauses > max(_SHORTEST_GAP, 2 * routine, _FEWEST_MISSED * mean_pause))
    if not len(found):
        return
    longest = np.sort(found[np.argsort(-pauses[found], kind="stable")[:_MOST_GAPS_SHOWN]])
    spans = "; ".join(
        f"{describe_duration(pauses[at])} from {clock.show(time[at])} to {clock.show(time[at + 1])}"
        for at in longest
    )
    more = f"; and in {len(found) - len(longest)} shorter gaps" if len(found) > len(longest) else ""
    text = (
        f"There are no transactions for {spans}{more}. If part of the export is missing, "
        "histories look quieter than they were just afterwards."
    )
    yield AuditFinding(
        "Gaps in time", text, serious=bool(pauses[found].sum() > 0.1 * (last - first))
    )


def curve_points(curve: DelayCurve) -> list[dict[str, float]]:
    """Points spread evenly along both axes, so that the steep start and the long tail both show."""
    steps = np.linspace(0, 1, _MOST_POINTS // 2)
    by_share = curve.shares.searchsorted(steps)
    by_delay = curve.delays.searchsorted(steps * curve.delays[-1])
    chosen = np.unique(np.minimum(np.append(by_share, by_delay), len(curve.delays) - 1))
    return [
        {"days": float(curve.delays[at] / DAY), "share": round(float(curve.shares[at]), 4)}
        for at in chosen
    ]


def unmatured_share(dataset: Dataset) -> float | None:
    first, end = dataset.test.start, dataset.test.stop
    if dataset.outcomes is None or first >= end:
        return None
    matured = max(dataset.outcomes.count_matured(dataset.timeline.end), first)
    return float((end - matured) / (end - first))


def immaturity(dataset: Dataset, share: float | None) -> Iterator[AuditFinding]:
    if share and dataset.timeline.delay:
        text = (
            f"{100 * share:.3g}% of the test period's transactions are younger than the label "
            f"delay of {describe_duration(dataset.timeline.delay)}. They are scored, but no "
            "figure counts them."
        )
        yield AuditFinding("Not yet matured", text, serious=share >= 0.8)


def short_delay(dataset: Dataset, curve: DelayCurve | None) -> Iterator[AuditFinding]:
    delay = dataset.timeline.delay
    if curve is None or delay is None or curve.reports < _FEWEST_REPORTS:
        return
    covered = float(curve.share_within(np.array([delay]))[0])
    if covered < 0.85:
        text = (
            f"Only {covered:.0%} of frauds are reported within the label delay of "
            f"{describe_duration(delay)}, so the latest matured rows hold frauds that count as "
            f"legitimate. A --label-delay of {describe_duration(curve.label_delay())} would "
            "cover 95%."
        )
        yield AuditFinding("Label delay too short", text, serious=covered < 0.7)


def stray_report(dataset: Dataset) -> Iterator[AuditFinding]:
    """One report with a mistyped date moves the end of the data, and so matures young rows."""
    outcomes, timeline = dataset.outcomes, dataset.timeline
    if outcomes is None or not timeline.delay or timeline.as_of not in outcomes.log.known_at:
        return
    dates, last = outcomes.log.known_at, outcomes.time[-1]
    previous = int(dates[dates < timeline.as_of].max(initial=last))
    if previous - last < timeline.delay < (timeline.as_of - previous) / 2:
        text = (
            f"The data ends with a report of {dataset.transactions.clock.show(timeline.as_of)}, "
            f"{describe_duration(timeline.as_of - previous)} after everything else, so even the "
            "latest transactions count as matured. If that date is a slip, correct it or give "
            "--as-of."
        )
        yield AuditFinding("Stray report", text, serious=True)


def missing_labels(dataset: Dataset) -> Iterator[AuditFinding]:
    """The longest run of matured rows without a fraud, as a labels file that ends early leaves."""
    if dataset.outcomes is None:
        return
    labels = dataset.outcomes.matured_before(dataset.timeline.end)
    known = np.flatnonzero(labels != UNKNOWN)
    edges = np.concatenate([[-1], np.flatnonzero(labels[known] == FRAUD), [len(known)]])
    runs = np.diff(edges) - 1
    at, frauds = int(runs.argmax()), len(edges) - 2
    expected = runs[at] * frauds / max(len(known) - runs[at], 1)
    # Frauds come in bursts, so the run must also dwarf those between other bursts.
    if expected < _FEWEST_UNREPORTED or runs[at] < max(
        0.05 * len(known), 3 * np.sort(runs)[-3:][0]
    ):
        return
    time, clock = dataset.transactions.time[known], dataset.transactions.clock
    text = (
        f"None of the {runs[at]:,} matured transactions from {clock.show(time[edges[at] + 1])} to "
        f"{clock.show(time[edges[at + 1] - 1])} is a fraud, where the rate elsewhere would give "
        f"about {expected:,.0f}. Check that the labels cover this period."
    )
    yield AuditFinding("Period without frauds", text, serious=True)


@dataclass(frozen=True)
class _Change:
    topic: str
    wording: str  # for the columns' names and the two times
    start: int  # slices
    end: int
    lasts: bool  # to the end of the data


def column_changes(dataset: Dataset, inputs: list[str]) -> Iterator[AuditFinding]:
    transactions = dataset.transactions
    sampled = thinned(np.arange(len(transactions)), MOST_ROWS)
    count = min(_MOST_SLICES, len(sampled) // _FEWEST_IN_SLICE)
    if count < 2:
        return
    slices = np.arange(len(sampled)) * count // len(sampled)
    starts = sampled[np.minimum(slices.searchsorted(np.arange(count + 1)), len(sampled) - 1)]
    dates = [transactions.clock.show(moment) for moment in transactions.time[starts]]

    def examine(name: str) -> _Change | None:
        values = values_of(dataset, name).gather(sampled)
        is_date = dataset.schema.columns[name].kind == "date"
        return _emptiness(values, slices) or (None if is_date else _shift(values, slices))

    alike: dict[_Change, list[str]] = {}
    for name, change in zip(inputs, in_parallel(examine, inputs), strict=True):
        if change:
            alike.setdefault(change, []).append(name)
    for change, names in alike.items():
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        wording = change.wording.format(start=dates[change.start], end=dates[change.end])
        text = f"{', '.join(names[:_MOST_NAMED])}{more}: {wording}"
        yield AuditFinding(change.topic, text, serious=change.lasts)


def _emptiness(values: pl.Series, slices: Ints) -> _Change | None:
    rows = np.bincount(slices)
    filled = np.bincount(slices, values.is_not_null().to_numpy()) / rows
    usual = np.quantile(filled[filled > 0], 0.75) if filled.any() else 0
    empty = np.flatnonzero(filled <= usual / 20)
    if usual * rows[0] < 20 or not len(empty):
        return None
    start, end = int(empty[0]), int(empty[-1]) + 1
    unbroken = len(empty) == end - start
    if unbroken and end == len(rows):
        wording = "empty from about {start}. A model that relies on it will do worse from then on."
        return _Change("Column goes empty", wording, start, end, lasts=True)
    if unbroken and start == 0:
        return _Change("Column starts late", "empty until about {end}.", start, end, lasts=False)
    wording = f"empty {'' if unbroken else 'at times '}between about {{start}} and {{end}}."
    return _Change("Column goes empty", wording, start, end, lasts=False)


def _shift(values: pl.Series, slices: Ints) -> _Change | None:
    """The moment that divides the rows into two parts with the least in common, if it is little."""
    slices, values = slices[values.is_not_null().to_numpy()], values.drop_nulls()
    if len(values) < 2 * _FEWEST_IN_SLICE:
        return None
    if values.dtype == pl.String:
        bins = values.rank("dense").to_numpy().astype(np.int64) - 1
        if bins.max() >= _MOST_CATEGORIES:
            return None
    else:
        numbers = values.to_numpy()
        edges = np.unique(np.sort(numbers)[:: len(numbers) // _BINS])
        bins = edges.searchsorted(numbers, "left") + edges.searchsorted(numbers, "right")
    width, height = int(bins.max()) + 1, int(slices.max()) + 1
    counts = np.bincount(slices * width + bins, minlength=height * width).reshape(height, width)
    before = counts.cumsum(axis=0)[:-1]
    after = counts.sum(axis=0) - before
    # Small parts differ by chance, the more so with more bins.
    smaller = np.maximum(np.minimum(before.sum(axis=1), after.sum(axis=1)), 1)
    chance = 0.5 * np.sqrt(np.count_nonzero(counts.sum(axis=0)) / smaller)
    moved = np.abs(_shares(before) - _shares(after)).sum(axis=1) / 2 - chance
    if moved.max(initial=0) < 0.55:
        return None
    at = int(moved.argmax()) + 1
    wording = "takes different values from about {start}. Check for a new unit, coding or source."
    return _Change("Column changes", wording, at, at, lasts=False)


def _shares(counts: Ints) -> Floats:
    shares: Floats = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return shares
