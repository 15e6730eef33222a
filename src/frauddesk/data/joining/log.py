"""Matches each report to its transaction, and gathers every source's into one log."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from frauddesk.arrays import Bools, Ints
from frauddesk.data.joining.reports import Reports
from frauddesk.data.outcomes import FRAUD, LEGITIMATE, UNDATED, UNKNOWN, OutcomeLog, Outcomes
from frauddesk.data.values.text import BLANK


def build_log(sources: Sequence[Reports], rows: int) -> OutcomeLog:
    """The definite outcomes, with every silence still meaning something."""
    nothing = np.empty(0, np.int64)
    label = np.concatenate([nothing, *(source.label for source in sources)])
    definite = label >= LEGITIMATE
    return OutcomeLog(
        position=np.concatenate([nothing, *(source.position for source in sources)])[definite],
        fraud=label[definite] == FRAUD,
        known_at=np.concatenate([nothing, *(source.known_at for source in sources)])[definite],
        source=np.repeat(np.arange(len(sources)), [len(s.label) for s in sources])[definite],
        sources=tuple(source.source for source in sources),
        unknowable=np.zeros(rows, bool),
    )


def says_legitimate(reports: Reports, time: Ints, delay: int | None, before: int) -> bool:
    """Whether a source had called anything legitimate by then, so that its blanks are unknown."""
    legitimate = reports.label == LEGITIMATE
    happened, dated = time[reports.position[legitimate]], reports.known_at[legitimate]
    known = np.where(dated == UNDATED, happened + (delay or 0), np.maximum(dated, happened))
    return bool((known < before).any())


def with_unknowns(
    log: OutcomeLog,
    sources: Sequence[Reports],
    blank_is_unknown: Sequence[bool],
    declined: Bools,
    counts: Counter[str],
) -> OutcomeLog:
    """The log, knowing which silences mean nothing."""
    unknown = np.zeros(len(declined), bool)
    for source, blanks_too in zip(sources, blank_is_unknown, strict=True):
        blank = source.label == BLANK
        unknown[source.position[(source.label == UNKNOWN) | (blank & blanks_too)]] = True
        counts["blank labels, taken as no report so far"] += 0 if blanks_too else int(blank.sum())
    counts["blank or unknown labels, taken as unknown"] += int(unknown.sum())
    counts["declined transactions, not taken as legitimate"] += int(declined.sum())

    # A declined payment can't be charged back, so "no fraud" says nothing unless it overturns one.
    reported = np.zeros(len(declined), bool)
    reported[log.position[log.fraud]] = True
    kept = (reported | ~declined)[log.position]
    return replace(log.keeping(kept), unknowable=unknown | declined)


def rearranged(log: OutcomeLog, order: Ints) -> OutcomeLog:
    """The same log for transactions that have been put in `order`."""
    moved_to = np.empty(len(order), np.int64)
    moved_to[order] = np.arange(len(order))
    return replace(log, position=moved_to[log.position], unknowable=log.unknowable[order])


def count_cases(outcomes: Outcomes, counts: Counter[str]) -> int:
    """Count the awkward cases, and return how many transactions end up as frauds."""
    log = outcomes.log
    dated = log.known_at != UNDATED
    early = dated & (log.known_at < outcomes.time[log.position])
    reports = np.bincount(log.position[log.fraud], minlength=len(outcomes.time))
    label_spans = outcomes.label_spans
    overturned = label_spans.fraud[:-1] & (label_spans.position[:-1] == label_spans.position[1:])
    counts["transactions with several fraud reports, counted once"] += int((reports > 1).sum())
    counts["fraud reports that were later reversed"] += int(overturned.sum())
    counts["outcomes dated before their transaction, moved to its time"] += int(early.sum())
    if dated.any():
        undated = int((log.fraud & ~dated).sum())
        counts["fraud reports without a date, dated by the label delay"] += undated
    return int(label_spans.fraud.sum() - overturned.sum())
