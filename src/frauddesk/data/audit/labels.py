"""Findings about the outcomes: how late they come, and where they are missing."""

from collections.abc import Iterator

import numpy as np

from frauddesk.config.durations import DAY, describe_duration
from frauddesk.data.audit.result import Finding
from frauddesk.data.dataset import Dataset
from frauddesk.data.delays import DelayCurve
from frauddesk.data.outcomes import FRAUD, UNKNOWN

_MOST_POINTS = 60
_FEWEST_REPORTS = 20
_FEWEST_MISSED = 25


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


def immaturity(dataset: Dataset, share: float | None) -> Iterator[Finding]:
    if share and dataset.timeline.delay:
        text = (
            f"{100 * share:.3g}% of the test period's transactions are younger than the label "
            f"delay of {describe_duration(dataset.timeline.delay)}. They are scored, but no "
            "figure counts them."
        )
        yield Finding("Not yet matured", text, serious=share >= 0.8)


def short_delay(dataset: Dataset, curve: DelayCurve | None) -> Iterator[Finding]:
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
        yield Finding("Label delay too short", text, serious=covered < 0.7)


def stray_report(dataset: Dataset) -> Iterator[Finding]:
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
        yield Finding("Stray report", text, serious=True)


def missing_labels(dataset: Dataset) -> Iterator[Finding]:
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
    if expected < _FEWEST_MISSED or runs[at] < max(0.05 * len(known), 3 * np.sort(runs)[-3:][0]):
        return
    time, clock = dataset.transactions.time[known], dataset.transactions.clock
    text = (
        f"None of the {runs[at]:,} matured transactions from {clock.show(time[edges[at] + 1])} to "
        f"{clock.show(time[edges[at + 1] - 1])} is a fraud, where the rate elsewhere would give "
        f"about {expected:,.0f}. Check that the labels cover this period."
    )
    yield Finding("Period without frauds", text, serious=True)
