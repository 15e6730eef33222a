"""A backtest: executors score the test period, and the driver gets a narrow result for each row."""

import logging
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from frauddesk.arrays import Bools, Floats, Ints, Matrix, concatenated, take
from frauddesk.audit.findings import immaturity, unmatured_share
from frauddesk.backtesting.periods import counted_moments
from frauddesk.backtesting.run import Backtest, ScoredPeriod, period_decisions, rival_scores
from frauddesk.bundle.bundle import Bundle
from frauddesk.config import Settings
from frauddesk.data.rows.roles import key_columns
from frauddesk.data.schema import Column, Schema
from frauddesk.engine import reasons as explain
from frauddesk.engine.decide import Assessment, Decisions, propose
from frauddesk.engine.reasons import importance, telling_rows
from frauddesk.engine.tables import alerts
from frauddesk.errors import InputError
from frauddesk.features import IsNew
from frauddesk.features.defaults import LOOK_BACK
from frauddesk.features.source import FeatureSource
from frauddesk.metrics.evaluation import PeriodDecisions, TrainingCounts
from frauddesk.metrics.groups import MOST_ENTITIES, chosen_columns
from frauddesk.models.inputs import Inputs, Layout
from frauddesk.models.scorer import AnomalyScorer, Ensemble, Reason
from frauddesk.policy.actions import is_alert
from frauddesk.policy.capacity import allocate
from frauddesk.policy.rows import PolicyRows
from frauddesk.spark.loading import SparkDataset
from frauddesk.spark.partitions import Partition, frame_of, stacked
from frauddesk.spark.sweep import PartitionFeatures
from frauddesk.spark.training import SampledData, SparkFit, called_fraud, draw, fit, with_rows
from frauddesk.training.prepare import PreparedData

log = logging.getLogger(__name__)

_CONTENT = " content"  # no column's name starts with a space


@dataclass(frozen=True)
class ReportColumns:
    """Cuts test rows down to what the report reads."""

    schema: Schema  # of the narrow rows
    whole: list[str]  # the report may slice by these
    keys: list[str]  # of these it asks which are equal,
    others: list[str]  # and of these which are missing
    compared: list[str]  # rows that agree in these are duplicates
    conditioned: frozenset[str]  # the condition for a challenge reads these, as they are

    @classmethod
    def of(cls, prepared: PreparedData, bundle: Bundle, settings: Settings) -> Self:
        dataset, audit, schema = prepared.dataset, prepared.audit, prepared.dataset.schema
        parts = {part for key in schema.entities for part in key}
        keys = audit.keys_only | parts
        whole = chosen_columns(dataset, settings) or [
            name for name in bundle.columns - keys if schema.columns[name].kind == "category"
        ]
        condition = prepared.challenging.condition  # the driver replays other policies
        conditioned = frozenset(condition.columns if condition else ())
        whole = [*{*whole, *conditioned}]
        others = (bundle.columns | key_columns(schema.entities)) - parts - {*whole}
        compared = [name for name in schema.columns if name not in audit.excluded or name in keys]
        held = {n: kind for n, kind in schema.columns.items() if n in {*whole, *parts, *others}}
        narrow = schema.model_copy(update={"columns": held | {_CONTENT: Column(kind="date")}})
        return cls(
            narrow, sorted(whole), sorted(parts - {*whole}), sorted(others), compared, conditioned
        )

    def narrowed(self, partition: Partition) -> Partition:
        source = FeatureSource(partition.transactions)
        content = {str(place): source.column(name) for place, name in enumerate(self.compared)}
        columns = {_CONTENT: pl.DataFrame(content or {"": partition.time}).hash_rows()}
        for name in self.whole:
            columns[name] = source.column(name)
        for name in self.keys:
            columns[name] = (values := source.column(name)).hash().set(values.is_null(), None)
        for name in self.others:
            columns[name] = (given := source.column(name).is_not_null()).set(~given, None)
        transactions = replace(partition.transactions, columns=frame_of(columns, len(partition)))
        return replace(partition, transactions=transactions)

    def compacted(self, partition: Partition) -> Partition:
        """With four bytes for each category's value, where text takes sixteen or more."""
        columns = partition.transactions.columns
        texts = {name for name, kind in columns.schema.items() if kind == pl.String}
        columns = columns.cast(dict.fromkeys(texts - self.conditioned, pl.Categorical))
        return replace(partition, transactions=replace(partition.transactions, columns=columns))


@dataclass(frozen=True)
class _Results:
    """Of some test rows."""

    partition: Partition  # narrowed
    assessed: Assessment
    rivals: dict[str, Floats]
    unusualness: dict[str, Floats]
    new: Bools  # a column for each entity
    missing: NDArray[np.uint8]  # a bit for each of the bundle's features


@dataclass(frozen=True)
class _Examiner:
    """What an executor needs to score its test rows."""

    bundle: Bundle
    rivals: dict[str, Ensemble]
    anomalies: AnomalyScorer | None
    layout: Layout  # of the features that were tried
    new: list[int]  # the columns that say whether each entity is new
    narrowing: ReportColumns
    period: tuple[int, int]

    def results(self, part: PartitionFeatures) -> _Results | None:
        first, end = map(part.partition.transactions.count_before, self.period)
        if first == end:
            return None
        partition, x = part.partition.take(np.arange(first, end)), part.x[first:end]
        tried = Inputs(x[:, : len(self.layout.names)], self.layout)
        inputs = tried.columns(self.bundle.all_layout.names)
        assessed = propose(self.bundle, inputs, PolicyRows.of(partition.transactions))
        return _Results(
            partition=self.narrowing.narrowed(partition),
            assessed=assessed,
            rivals=rival_scores(self.rivals, self.anomalies, self.bundle, tried, assessed.score),
            unusualness=self.anomalies.scores(tried) if self.anomalies else {},
            new=x[:, self.new] == 1,
            missing=np.packbits(np.isnan(inputs.x), axis=1),
        )

    def inputs(self, part: PartitionFeatures, position: Ints) -> tuple[slice, Inputs]:
        """Which of some positions are in this part, and their features."""
        own = slice(0, 0)
        if len(part.partition):
            own = slice(*position.searchsorted(part.partition.position[[0, -1]] + [0, 1]))
        x = part.x[part.partition.position.searchsorted(position[own]), : len(self.layout.names)]
        return own, Inputs(x, self.layout).columns(self.bundle.all_layout.names)


def draw_for_test(export: SparkDataset, settings: Settings) -> SampledData:
    if settings.entries:
        raise InputError(
            "A backtest on Spark can't run entries. Remove them, or run without Spark."
        )
    timeline, times = export.timeline, export.times
    first, end = times.searchsorted(timeline.cutoff), times.searchsorted(timeline.end)
    if end - first > settings.most_test_rows:
        later = export.schema.clock.show(times[end - settings.most_test_rows])
        raise InputError(
            f"The test period has {end - first:,} rows, and the driver may hold the results of "
            f"{settings.most_test_rows:,}. Give a --test-from after {later}, or raise "
            "--most-test-rows if the driver has the memory."
        )
    moments = counted_moments(timeline, export.schema.clock, times[0], times[end - 1])
    return draw(export, settings, moments)


def backtest(sampled: SampledData, settings: Settings) -> Backtest:
    chosen_columns(sampled.dataset, settings)  # refuses a wrong name before the long fit
    keys = sampled.export.schema.entities[:MOST_ENTITIES]
    newness = [IsNew(per=key, window=LOOK_BACK) for key in keys]
    trained = fit(sampled, settings, tested=True, further=newness)

    log.info("Deciding the test period")
    scored, new = _score(sampled, trained, newness, settings)
    census = TrainingCounts(
        sampled.export.times[0], sampled.sample.rows_before, dict(zip(keys, new.T, strict=True))
    )
    decided = replace(period_decisions(trained.fitted, scored, settings), census=census)
    return Backtest(trained.fitted.bundle, scored.assessed, _with_true_maturity(decided))


def _score(
    sampled: SampledData, trained: SparkFit, newness: list[IsNew], settings: Settings
) -> tuple[ScoredPeriod, Bools]:
    fitted, timeline, rows = trained.fitted, sampled.export.timeline, sampled.sample.rows
    bundle, dataset = fitted.bundle, fitted.prepared.dataset
    narrowing = ReportColumns.of(fitted.prepared, bundle, settings)
    columns = [trained.features.index(feature) for feature in newness]
    period = timeline.cutoff, timeline.end
    examiner = _Examiner(
        bundle, fitted.rivals, fitted.anomalies, fitted.inputs.layout, columns, narrowing, period
    )
    tasks = sampled.export.partitions.between(*period)
    parts = trained.featured.map(examiner.results).each(tasks)
    frauds = narrowing.narrowed(rows.where(called_fraud(rows) & (rows.time < timeline.cutoff)))
    compacted = (replace(p, partition=narrowing.compacted(p.partition)) for p in parts if p)
    results = _joined(narrowing.compacted(frauds), list(compacted))
    test = slice(len(frauds), len(results.partition))
    position = results.partition.position[test]
    assessed = Decisions.of(results.assessed, allocate(bundle.policy, results.assessed.proposal))

    alert = is_alert(assessed.decision)
    telling, shown = np.sort(np.concatenate(telling_rows(alert))), alerts(assessed)
    judged, alerted = position[telling], position[shown]
    made = take(assessed, shown)

    def explained(part: PartitionFeatures) -> tuple[Matrix, list[list[Reason]]]:
        own, inputs = examiner.inputs(part, alerted)
        reasons = explain.reasons(bundle, inputs, made.explored[own], take(made, own))
        return examiner.inputs(part, judged)[1].x, reasons

    log.info("Finding the reasons for the alerts")
    answers = list(trained.featured.map(explained).each(tasks))
    inputs = Inputs(np.concatenate([x for x, _ in answers]), bundle.all_layout)
    reasons = dict(zip(shown.tolist(), (own for _, found in answers for own in found), strict=True))
    missing = results.missing

    def lacks(name: str) -> Bools:
        byte, bit = divmod(bundle.all_layout.names.index(name), 8)
        return (missing[:, byte] & (128 >> bit)).astype(bool)

    scored = ScoredPeriod(
        dataset=replace(with_rows(dataset, results.partition), schema=narrowing.schema),
        test=test,
        assessed=assessed,
        hits={
            rule.name: own
            for rule, own in zip(bundle.policy.rules.rules, assessed.hits.T, strict=True)
        },
        rivals=results.rivals,
        unusualness=results.unusualness,
        importance=importance(bundle, inputs, alert[telling]),
        missing=lacks,
        reasons=lambda rows: [reasons[row] for row in rows.tolist()],
    )
    return scored, results.new


def _joined(frauds: Partition, parts: list[_Results]) -> _Results:
    """The earlier frauds come first in the partition, and have no results."""

    def whole(scores: list[dict[str, Floats]]) -> dict[str, Floats]:
        return {name: np.concatenate([own.pop(name) for own in scores]) for name in list(scores[0])}

    return _Results(
        partition=stacked([frauds, *(part.partition for part in parts)]),
        assessed=concatenated([part.assessed for part in parts]),
        rivals=whole([part.rivals for part in parts]),
        unusualness=whole([part.unusualness for part in parts]),
        new=np.concatenate([part.new for part in parts]),
        missing=np.concatenate([part.missing for part in parts]),
    )


def _with_true_maturity(decided: PeriodDecisions) -> PeriodDecisions:
    """The audit judged from the sample how much of the test period is too young to count."""
    share = unmatured_share(decided.dataset)
    exact = {finding.topic: finding for finding in immaturity(decided.dataset, share)}
    findings = tuple(exact.get(finding.topic, finding) for finding in decided.audit.findings)
    return replace(decided, audit=replace(decided.audit, findings=findings, unmatured_share=share))
