"""A whole comparison: fit the arms, choose on the folds, and only then score the test period."""

import logging
from dataclasses import dataclass

from threadpoolctl import threadpool_limits

from frauddesk.backtesting.periods import assumptions
from frauddesk.bundle.bundle import Bundle
from frauddesk.comparison.arms import DEFAULT, Arm
from frauddesk.comparison.fitting import ArmFitter, ArmResult
from frauddesk.comparison.judging import RULE, ArmMetrics, choose_arm, headline
from frauddesk.config import Settings
from frauddesk.data.dataset import Dataset
from frauddesk.data.outcomes import FRAUD, UNKNOWN
from frauddesk.metrics.figures import Figures, masked

log = logging.getLogger(__name__)

COMPARISON_VERSION = 1


@dataclass(frozen=True)
class Comparison:
    """A comparison's summary, and the bundle of each arm."""

    summary: Figures
    settings: Settings  # that train the best built-in arm
    bundles: dict[str, Bundle]  # of the built-in arms, as they were tested


@threadpool_limits.wrap(limits=1)  # type: ignore[untyped-decorator]
def run_comparison(dataset: Dataset, settings: Settings, arms: list[Arm]) -> Comparison:
    field = ArmFitter(dataset, settings)
    for arm in arms:
        field.enter(arm)
    entrants, base, folds = field.entrants, field.base, field.folds
    bundles = {n: e.contender.bundle for n, e in entrants.items() if e.contender.bundle}

    log.info("Choosing on %d folds", len(folds))
    first, offset = folds[0].rows.start, base.past.rows.start
    rows = slice(offset + first, offset + folds[-1].rows.stop)
    plays = {name: entrant.contender.on_folds for name, entrant in entrants.items()}
    before = ArmMetrics(base, rows, dataset.timeline.cutoff, plays)
    on_folds = {name: _results(before, entrant) for name, entrant in entrants.items()}
    gains = {name: own["over_default"] for name, own in on_folds.items() if name != DEFAULT}
    chosen = choose_arm(gains)
    deployable = choose_arm({name: gain for name, gain in gains.items() if name in bundles})

    log.info("Scoring the test period")
    plays = {name: entrant.contender.play_test() for name, entrant in entrants.items()}
    after = ArmMetrics(base, field.test, dataset.timeline.end, plays)
    parts = [slice(fold.rows.start - first, fold.rows.stop - first) for fold in folds]
    results = {
        name: {
            "description": entrant.contender.description,
            "against": entrant.arm.against,
            "features": entrant.contender.features,
            "settings": entrant.arm.changes if name in bundles else None,
            **entrant.details,
            "folds": on_folds[name] | {"each": [before.part(name, part) for part in parts]},
            "test": _results(after, entrant),
        }
        for name, entrant in entrants.items()
    }
    summary = masked(
        {
            "chosen": chosen,
            "deployable": deployable,
            "rule": RULE,
            "currency": dataset.schema.currency,
            "assumptions": [*assumptions(after.evaluation), *_notes(field)],
            "data": {
                "name": dataset.name,
                **{total: dataset.totals.get(total) for total in ("rows", "frauds", "amount")},
                "excluded": dataset.excluded | base.prepared.audit.excluded,
            },
            "warnings": [found.text for found in base.prepared.audit.findings if found.serious],
            "capacity": base.bundle.policy.capacity,
            "folds": before.period() | {"each": _folds(field)},
            "test": after.period(),
            "arms": results,
            "skipped": field.skipped,
        }
    )
    return Comparison(
        {"version": COMPARISON_VERSION, "headline": headline(summary), **summary},
        settings.model_copy(update=entrants[deployable].arm.changes),
        bundles,
    )


def _results(judge: ArmMetrics, entrant: ArmResult) -> Figures:
    name, against = entrant.arm.name, entrant.arm.against
    gains = {other: judge.difference(name, other) for other in {against, DEFAULT} if other}
    return judge.figures(name) | {
        "difference": gains[against] if against else None,
        "over_default": gains[DEFAULT] if against else None,
    }


def _folds(field: ArmFitter) -> list[Figures]:
    past, clock = field.base.past, field.base.bundle.reading.clock
    return [
        {
            "start": clock.show(fold.moment),
            "end": clock.show(past.time[fold.rows.stop - 1]),
            "rows": (past.labels[fold.rows] != UNKNOWN).sum(),
            "frauds": (past.labels[fold.rows] == FRAUD).sum(),
            "training_rows": (past.matured(fold.moment) != UNKNOWN).sum(),
            "training_frauds": (past.matured(fold.moment) == FRAUD).sum(),
        }
        for fold in field.folds
    ]


def _notes(field: ArmFitter) -> list[str]:
    notes = []
    if not field.settings.model_is_fixed:
        notes.append(
            "The default model's features and blend were learnt on rows that the folds include, "
            "which slightly favours it there over a model of another kind."
        )
    if any(not rule.is_guard for rule in field.base.bundle.policy.rules.rules):
        notes.append("The rules are in force in every arm.")
    if field.settings.anomaly_share:
        notes.append("Reviews are kept for unusual rows in the test period, but not on the folds.")
    return notes
