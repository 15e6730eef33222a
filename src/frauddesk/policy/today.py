"""What the team's present system decided, and which of its declines left no outcome."""

from dataclasses import replace

import numpy as np
import polars as pl

from frauddesk.arrays import Bools, Floats, Labels
from frauddesk.config import Settings
from frauddesk.data.dataset import Dataset
from frauddesk.data.files import Table
from frauddesk.data.masking import quoted
from frauddesk.data.outcomes import FRAUD
from frauddesk.data.values.text import as_words, spelled
from frauddesk.errors import InputError
from frauddesk.policy.prices import APPROVE, DECLINE, REVIEW

_WORDS = {
    APPROVE: (
        "", "approve", "approved", "accept", "accepted", "allow", "allowed", "authorised",
        "authorized", "pass", "passed", "succeeded", "paid", "completed",
    ),
    REVIEW: ("review", "reviewed", "manual review", "manual", "refer", "referred", "hold"),
    DECLINE: (
        "decline", "declined", "block", "blocked", "reject", "rejected", "refused", "deny",
        "denied",
    ),
}  # fmt: skip
_CHANCE = 1e-4


def today_column(dataset: Dataset, name: str, flag: str) -> pl.Series:
    table = Table.of(dataset.name, dataset.transactions.columns)
    return table.frame.get_column(table.require(name, f"for {flag}"))


def read_score(column: pl.Series) -> Floats:
    if column.dtype != pl.Float64:
        raise InputError(
            f"--today-score needs numbers, and {quoted(column.name)} is not read as such. "
            "Name it with --number too, or use --today-decision."
        )
    return column.to_numpy()


def read_decisions(column: pl.Series, settings: Settings) -> Labels:
    given = {REVIEW: spelled(*settings.today_review), DECLINE: spelled(*settings.today_decline)}
    meaning = {w: d for words in (_WORDS, given) for d, own in words.items() for w in own}
    words = as_words(column).fill_null("")
    seen = set(words.unique())
    for word in sorted({*given[REVIEW], *given[DECLINE]} - seen):
        raise InputError(
            f"{quoted(column.name)} never holds {quoted(word)}. Correct --today-review or "
            "--today-decline."
        )
    if not any(given.values()) and (unclear := sorted(seen - meaning.keys())):
        raise InputError(
            f"What does {quoted(unclear[-1])} in {quoted(column.name)} mean? Name the values with "
            "--today-review and --today-decline; any others then mean approve."
        )
    return words.replace_strict(meaning, default=APPROVE, return_dtype=pl.Int8).to_numpy()


def blocked_rows(declined: Bools, dataset: Dataset) -> Bools:
    """Those of today's declines that never went through, judging by the rows before the cutoff.

    A blocked payment can't be charged back. So declines with frauds among them were only tried on
    paper, up to the point where the frauds stop for longer than chance explains.
    """
    blocked = declined.copy()
    if dataset.outcomes is None:
        return blocked
    cutoff = dataset.timeline.cutoff
    rows = np.flatnonzero(declined[: dataset.outcomes.count_matured(cutoff)])
    labels = dataset.outcomes.known_before(cutoff)[rows]
    frauds = np.flatnonzero((labels == FRAUD) & ~dataset.outcomes.log.unknowable[rows])
    if len(frauds):
        # Frauds come in bunches, so a day's count once.
        last, quiet = frauds[-1], len(rows) - frauds[-1] - 1
        days = dataset.schema.clock.day(dataset.transactions.time[rows[frauds]])
        stopped = (1 - len(np.unique(days)) / (last + 2)) ** quiet < _CHANCE
        blocked[: rows[last] + 1 if stopped else None] = False
    return blocked


def without_outcomes(dataset: Dataset, blocked: Bools) -> Dataset:
    """The data set with some rows unknown. A label on a blocked row is only somebody's guess."""
    if dataset.outcomes is None or not blocked.any():
        return dataset
    log = dataset.outcomes.log
    log = replace(log.keeping(~blocked[log.position]), unknowable=log.unknowable | blocked)
    counts = dataset.counts | {"blocked by today's policy, taken as unknown": int(blocked.sum())}
    return replace(dataset, outcomes=replace(dataset.outcomes, log=log), counts=counts)
