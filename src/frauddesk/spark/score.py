"""Scores new transactions: executors propose, and the driver allocates the days' reviews.

A day's reviews span partitions, so only the driver can give them out.
"""

import logging
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from frauddesk.arrays import Floats, Ints, concatenated, take
from frauddesk.bundle.bundle import Bundle
from frauddesk.config import Settings
from frauddesk.config.reading import Reading
from frauddesk.data.output import staged, write_table
from frauddesk.data.schema import Labelling
from frauddesk.engine.decide import Assessment, Decisions, propose
from frauddesk.engine.tables import (
    ScoreResult,
    alerts,
    count_decisions,
    decided_table,
    notes_on,
    riskiest,
)
from frauddesk.models.inputs import Inputs
from frauddesk.policy.actions import DECISIONS
from frauddesk.policy.capacity import Allocation, allocate
from frauddesk.policy.policy import Policy, Proposal
from frauddesk.policy.rows import PolicyRows
from frauddesk.spark.distributed import Distributed
from frauddesk.spark.files import open_table, require_parquet
from frauddesk.spark.partitions import Partition, by_task
from frauddesk.spark.routes import refuse_unsplittable
from frauddesk.spark.scoring_data import SparkScoringData, load_batch
from frauddesk.spark.session import open_cluster
from frauddesk.spark.sweep import PartitionFeatures, sweep

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Claims:
    """The rows that are not simply approved, and what is proposed for each."""

    position: Ints
    proposal: Proposal

    @classmethod
    def of(cls, proposal: Proposal, position: Ints) -> Self:
        return cls(position[proposal.claims], proposal.claiming())


@dataclass(frozen=True)
class Grants:
    """The driver's answer to all the claims."""

    position: Ints
    allocation: Allocation

    @classmethod
    def of(cls, policy: Policy, claims: Sequence[Claims]) -> Self:
        """`claims` are in order of arrival."""
        every = concatenated(claims)
        return cls(every.position, allocate(policy, every.proposal))

    def decisions(self, assessment: Assessment, position: Ints) -> Decisions:
        """On the rows at some positions."""
        claimed = assessment.proposal.claims
        granted = take(self.allocation, self.position.searchsorted(position[claimed]))
        decision, explored = assessment.proposal.fallback.copy(), np.zeros(len(position), bool)
        decision[claimed], explored[claimed], chance = granted.decision, granted.explored, None
        if granted.let_through_chance is not None:
            chance = np.full(len(position), np.nan)
            chance[claimed] = granted.let_through_chance
        remembered, stood_down = np.zeros((2, len(position)), bool)
        remembered[claimed], stood_down[claimed] = granted.remembered, granted.stood_down
        allocation = Allocation(decision, explored, chance, remembered, stood_down)
        return Decisions.of(assessment, allocation)


@dataclass(frozen=True)
class ScoreOptions:
    """Which rows and reasons the caller wants, and where."""

    top: int | None
    reasons: bool
    out: Path | None


@dataclass(frozen=True)
class _Assessed:
    partition: Partition
    inputs: Inputs
    assessed: Assessment


def score_on_spark(
    bundle: Bundle,
    sources: Sequence[Any],
    labels: Sequence[Any],
    asked: ScoreOptions,
    settings: Settings,
) -> ScoreResult:
    """`sources` are the new transactions, and their history or None."""
    sources, size = [source for source in sources if source is not None], settings.task_rows
    features, schema = list(bundle.all_features.values()), bundle.reading
    refuse_unsplittable(features)
    require_parquet(sources)
    labelling = schema.labelling or Labelling()
    reading = Reading(
        encoding=schema.encoding,
        labels_sheet=labelling.sheet,
        id=schema.id,
        skip_shifted=settings.skip_shifted or schema.skip_shifted,
    )
    with open_cluster(settings, [*sources, *labels]) as cluster:
        opened = partial(open_table, settings=reading, cluster=cluster, size=size)
        tables = list(map(opened, sources))
        batch = load_batch(bundle, tables, list(map(opened, labels)), size)

        log.info("Deciding")
        assessed = sweep(batch.partitions, features, size).map(partial(_assessed, bundle, asked))
        assessed = assessed.kept()
        answers = [own for own in assessed.map(partial(_answer, asked.top)).each() if own]
        claims, rows, scores, positions = zip(*answers, strict=True)
        grants = Grants.of(bundle.policy, claims)
        top = np.concatenate(positions)[riskiest(np.concatenate(scores), asked.top or 0)]
        lines = assessed.map(partial(_lines, bundle, asked, _known_before(batch), grants, top))
        if asked.top:
            found = pl.concat(own for own in lines.each() if own is not None)
            table = found[np.argsort(np.argsort(top))].with_row_index("rank", offset=1)
            result = _saved([table], asked.out)
        else:
            result = _saved(_in_file_order(lines, tables[0].rows, size), asked.out)

    decisions = count_decisions(grants.allocation.decision, bundle.policy)
    decisions[DECISIONS[0]] += sum(rows) - len(grants.position)
    given = {"history": batch.has_history, "labels": batch.has_labels}
    return ScoreResult(result, decisions, notes_on(bundle, batch.counts, **given))


def _known_before(batch: SparkScoringData) -> int | None:
    return batch.last_moment + 1 if batch.has_labels else None


def _assessed(bundle: Bundle, asked: ScoreOptions, part: PartitionFeatures) -> _Assessed | None:
    if not len(part.partition):
        return None
    inputs = Inputs(part.x, bundle.all_layout)
    kept = inputs if asked.top or asked.reasons else inputs.columns([])
    return _Assessed(
        part.partition, kept, propose(bundle, inputs, PolicyRows.of(part.partition.transactions))
    )


def _answer(top: int | None, part: _Assessed | None) -> tuple[Claims, int, Floats, Ints] | None:
    """A partition's claims, its number of rows, and the scores and positions of its riskiest."""
    if part is None:
        return None
    rows = riskiest(part.assessed.score, top or 0)
    claims = Claims.of(part.assessed.proposal, part.partition.position)
    return claims, len(part.partition), part.assessed.score[rows], part.partition.position[rows]


def _lines(
    bundle: Bundle,
    asked: ScoreOptions,
    end: int | None,
    grants: Grants,
    top: Ints,
    part: _Assessed | None,
) -> pl.DataFrame | None:
    if part is None:
        return None
    partition, assessed = part.partition, grants.decisions(part.assessed, part.partition.position)
    known = partition.outcomes.known_before(end) if partition.outcomes and end is not None else None
    shown = alerts(assessed) if asked.reasons else None
    if asked.top:
        shown = np.flatnonzero(np.isin(partition.position, top))
    rows = np.arange(len(partition))
    table = decided_table(bundle, partition.transactions, rows, known, part.inputs, assessed, shown)
    return table[shown] if asked.top and shown is not None else table


def _in_file_order(
    lines: Distributed[pl.DataFrame | None], rows: int, size: int
) -> Iterator[pl.DataFrame]:
    def sent(_: int, table: pl.DataFrame | None) -> Iterator[tuple[int, pl.DataFrame]]:
        if table is not None:
            yield from ((to, table[own]) for to, own in by_task(table["row"].to_numpy() // size))

    parts = lines.send(sent).deliver(rows // size + 1)
    return parts.map(lambda own: pl.concat(own).sort("row")).each()


def _saved(parts: Iterable[pl.DataFrame], out: Path | None) -> pl.DataFrame | pl.LazyFrame:
    """With a file to write, the driver holds only a part at a time."""
    if out is None:
        return pl.concat(parts)
    with staged(out.parent) as folder, tempfile.TemporaryDirectory(dir=folder) as scratch:
        files = []
        for number, part in enumerate(parts):
            files.append(Path(scratch) / f"{number}.parquet")
            part.write_parquet(files[-1], compression="lz4")
        whole = pl.scan_parquet(files, glob=False, hive_partitioning=False)
        write_table(whole, folder / out.name)
        types = whole.collect_schema()
    if out.suffix.lower() == ".csv":
        return pl.scan_csv(out.absolute(), glob=False, schema=types)
    return pl.scan_parquet(out.absolute(), glob=False)
