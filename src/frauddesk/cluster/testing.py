"""A backtest: executors score the test period, and the driver gets a narrow result for each row."""

import logging
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from frauddesk.arrays import Bools, Floats, Ints, Matrix, concatenated
from frauddesk.bundle import explain
from frauddesk.bundle.bundle import Bundle
from frauddesk.cluster.loading import Export
from frauddesk.cluster.narrowing import Narrowing, compacted
from frauddesk.cluster.sample import called_fraud, with_rows
from frauddesk.cluster.slabs import Slab, stacked
from frauddesk.cluster.sweep import Featured
from frauddesk.cluster.training import Sampled, Trained, draw, fit
from frauddesk.config import Settings
from frauddesk.data.audit.labels import immaturity, unmatured_share
from frauddesk.engine.decide import Assessment, Decisions, propose
from frauddesk.errors import InputError
from frauddesk.evaluation.backtest import Backtest
from frauddesk.evaluation.census import Census
from frauddesk.evaluation.entities import MOST_ENTITIES
from frauddesk.evaluation.groups import chosen_columns
from frauddesk.evaluation.periods import counted_moments
from frauddesk.evaluation.trial import Trial
from frauddesk.evaluation.trying import Scored, rival_scores, trial_of
from frauddesk.features import IsNew
from frauddesk.features.defaults import LOOK_BACK
from frauddesk.models.ensemble import Ensemble
from frauddesk.models.inputs import Inputs
from frauddesk.models.layout import Layout
from frauddesk.models.reasons import Reason
from frauddesk.models.scorer import Anomalies
from frauddesk.policy.capacity import allocate
from frauddesk.policy.prices import is_alert
from frauddesk.policy.rows import PolicyRows

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Results:
    """Of some test rows."""

    slab: Slab  # narrowed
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
    anomalies: Anomalies
    layout: Layout  # of the features that were tried
    new: list[int]  # the columns that say whether each entity is new
    narrowing: Narrowing
    period: tuple[int, int]

    def results(self, part: Featured) -> _Results | None:
        first, end = map(part.slab.transactions.count_before, self.period)
        if first == end:
            return None
        slab, x = part.slab.take(np.arange(first, end)), part.x[first:end]
        tried = Inputs(x[:, : len(self.layout.names)], self.layout)
        inputs = tried.columns(self.bundle.layout.names)
        assessed = propose(self.bundle, inputs, PolicyRows.of(slab.transactions))
        return _Results(
            slab=self.narrowing.narrowed(slab),
            assessed=assessed,
            rivals=rival_scores(self.rivals, self.anomalies, self.bundle, tried, assessed.score),
            unusualness=self.anomalies.scores(tried),
            new=x[:, self.new] == 1,
            missing=np.packbits(np.isnan(inputs.x), axis=1),
        )

    def inputs(self, part: Featured, position: Ints) -> tuple[slice, Inputs]:
        """Which of some positions are in this part, and their features."""
        own = slice(0, 0)
        if len(part.slab):
            own = slice(*position.searchsorted(part.slab.position[[0, -1]] + [0, 1]))
        x = part.x[part.slab.position.searchsorted(position[own]), : len(self.layout.names)]
        return own, Inputs(x, self.layout).columns(self.bundle.layout.names)


def draw_for_test(export: Export, settings: Settings) -> Sampled:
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


def backtest(sampled: Sampled, settings: Settings) -> Backtest:
    chosen_columns(sampled.dataset, settings)  # refuses a wrong name before the long fit
    keys = sampled.export.schema.entities[:MOST_ENTITIES]
    newness = [IsNew(per=key, window=LOOK_BACK) for key in keys]
    trained = fit(sampled, settings, tested=True, further=newness)

    log.info("Deciding the test period")
    scored, new = _score(sampled, trained, newness, settings)
    census = Census(
        sampled.export.times[0], sampled.sample.rows_before, dict(zip(keys, new.T, strict=True))
    )
    trial = replace(trial_of(trained.fitted, scored, settings), census=census)
    return Backtest(trained.fitted.bundle, scored.assessed, _with_true_maturity(trial))


def _score(
    sampled: Sampled, trained: Trained, newness: list[IsNew], settings: Settings
) -> tuple[Scored, Bools]:
    fitted, timeline, rows = trained.fitted, sampled.export.timeline, sampled.sample.rows
    bundle, dataset = fitted.bundle, fitted.ruled.dataset
    narrowing = Narrowing.of(dataset, fitted.ruled.audit, bundle, settings)
    columns = [trained.features.index(feature) for feature in newness]
    period = timeline.cutoff, timeline.end
    examiner = _Examiner(
        bundle, fitted.rivals, fitted.anomalies, fitted.inputs.layout, columns, narrowing, period
    )
    tasks = sampled.export.slabs.between(*period)
    parts = trained.featured.map(examiner.results).each(tasks)
    frauds = narrowing.narrowed(rows.where(called_fraud(rows) & (rows.time < timeline.cutoff)))
    results = _joined(frauds, [replace(p, slab=compacted(p.slab)) for p in parts if p])
    test = slice(len(frauds), len(results.slab))
    position = results.slab.position[test]
    assessed = Decisions.of(results.assessed, allocate(bundle.policy, results.assessed.proposal))

    alert = is_alert(assessed.decision)
    telling, alerts = np.sort(np.concatenate(explain.telling_rows(alert))), np.flatnonzero(alert)
    judged, alerted = position[telling], position[alerts]
    explored, hits = assessed.explored[alerts], assessed.hits[alerts]

    def explained(part: Featured) -> tuple[Matrix, list[list[Reason]]]:
        own, inputs = examiner.inputs(part, alerted)
        reasons = explain.reasons(bundle, inputs, explored[own], hits[own])
        return examiner.inputs(part, judged)[1].x, reasons

    log.info("Finding the reasons for the alerts")
    answers = list(trained.featured.map(explained).each(tasks))
    inputs = Inputs(np.concatenate([x for x, _ in answers]), bundle.layout)
    reasons, missing = [own for _, found in answers for own in found], results.missing

    def lacks(name: str) -> Bools:
        byte, bit = divmod(bundle.layout.names.index(name), 8)
        return (missing[:, byte] & (128 >> bit)).astype(bool)

    scored = Scored(
        dataset=replace(with_rows(dataset, results.slab), schema=narrowing.schema),
        test=test,
        assessed=assessed,
        hits={
            rule.name: own
            for rule, own in zip(bundle.policy.rules.rules, assessed.hits.T, strict=True)
        },
        rivals=results.rivals,
        unusualness=results.unusualness,
        importance=explain.importance(bundle, inputs, alert[telling]),
        missing=lacks,
        reasons=lambda rows: [reasons[place] for place in alerts.searchsorted(rows)],
    )
    return scored, results.new


def _joined(frauds: Slab, parts: list[_Results]) -> _Results:
    """The earlier frauds come first in the slab, and have no results."""

    def whole(scores: list[dict[str, Floats]]) -> dict[str, Floats]:
        return {name: np.concatenate([own.pop(name) for own in scores]) for name in list(scores[0])}

    return _Results(
        slab=stacked([compacted(frauds), *(part.slab for part in parts)]),
        assessed=concatenated([part.assessed for part in parts]),
        rivals=whole([part.rivals for part in parts]),
        unusualness=whole([part.unusualness for part in parts]),
        new=np.concatenate([part.new for part in parts]),
        missing=np.concatenate([part.missing for part in parts]),
    )


def _with_true_maturity(trial: Trial) -> Trial:
    """The audit judged from the sample how much of the test period is too young to count."""
    share = unmatured_share(trial.dataset)
    exact = {finding.topic: finding for finding in immaturity(trial.dataset, share)}
    findings = tuple(exact.get(finding.topic, finding) for finding in trial.audit.findings)
    return replace(trial, audit=replace(trial.audit, findings=findings, unmatured_share=share))
