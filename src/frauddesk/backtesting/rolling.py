"""Several test periods in a row: where they start, and their decisions pooled into one test."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from typing import Any, TypeVar

import numpy as np

from frauddesk.arrays import Floats, Ints, Matrix
from frauddesk.config import Settings
from frauddesk.config.durations import DAY
from frauddesk.data.dataset import Dataset
from frauddesk.errors import InputError
from frauddesk.features import Feature, compute
from frauddesk.metrics.evaluation import PeriodDecisions, RuleEffect, TestedPeriod
from frauddesk.models.scorer import Reason
from frauddesk.wording import counted

_LONG_PERIOD = 7 * DAY

Part = TypeVar("Part")


def later_starts(dataset: Dataset, settings: Settings) -> list[int]:
    """When each period after the first begins. They share the matured test rows about equally."""
    if (count := settings.periods or 1) == 1:
        return []
    if settings.refit_every:
        raise InputError(
            "--periods fits a new model before each period, so there is no frozen model for "
            "--refit-every to be priced against. Give one of the two."
        )
    transactions, test = dataset.transactions, dataset.test
    end = dataset.outcomes.count_matured(dataset.timeline.end) if dataset.outcomes else test.stop
    time = transactions.time[test.start : end]
    firsts = np.arange(count) * len(time) // count
    if not len(time) or not np.diff(time[firsts]).all():
        raise InputError(
            f"The test has {counted(len(time), 'matured row')}, with too few different times for "
            f"--periods {count}. Give fewer periods, or an earlier --test-from."
        )
    starts = time[firsts]
    # A long period begins at midnight, which is how the analysts' work is counted.
    if np.diff(starts).min() >= _LONG_PERIOD:
        starts = starts - transactions.clock.local(starts) % DAY
    later: list[int] = starts[1:].tolist()
    return later


class FeatureCache:
    """Computes each feature once for all the periods. No value depends on a period's cutoff."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._features = dataset, list[Feature]()
        self._matrix: Matrix = np.empty((len(dataset.transactions), 0), np.float32)

    def __call__(self, features: Sequence[Feature]) -> Matrix:
        if list(features) == self._features:
            return self._matrix
        known = {feature: column for column, feature in enumerate(self._features)}
        new = [column for column, feature in enumerate(features) if feature not in known]
        dataset = self._dataset
        matrix = compute([features[at] for at in new], dataset.transactions, dataset.outcomes)
        if len(new) < len(features):
            fresh, matrix = matrix, self._matrix.take([known.get(f, 0) for f in features], axis=1)
            matrix[:, new] = fresh
        self._features, self._matrix = list(features), matrix
        return matrix


def pooled(parts: Sequence[PeriodDecisions], periods: Sequence[TestedPeriod]) -> PeriodDecisions:
    """One test, in which each row has the decisions of its own period. What describes a model,
    such as its audit and its importances, is the last period's."""
    first, last = parts[0], parts[-1]
    if len(parts) == 1:
        return first
    todays = [part.today for part in parts if part.today]
    parts = [_completed(part, parts) for part in parts]
    return replace(
        _joined(parts),
        settings=first.settings,
        dataset=replace(last.dataset, timeline=first.dataset.timeline),
        test=slice(first.test.start, last.test.stop),
        score=np.concatenate([_risk(part) for part in parts]),
        threshold=None,  # the last one was learnt from the earlier periods
        rivals=_scores(parts, lambda part: part.rivals),
        unusualness={
            name: np.concatenate([part.unusualness[name] for part in parts])
            for name in last.unusualness
        },
        look_ahead=_scores(parts, lambda part: part.look_ahead),
        reasons=_reasons(parts),
        rules=_rules(parts),
        today=_joined(todays) if len(todays) == len(parts) else None,
        staffing=tuple(map(_joined, zip(*(part.staffing for part in parts), strict=True))),
        periods=tuple(periods),
        policy_inputs=tuple(told for part in parts for told in part.policy_inputs),
    )


def _joined(parts: Sequence[Part]) -> Part:
    """The last of some dataclasses, with the arrays of all of them end to end."""
    arrays: dict[str, Any] = {}
    last: Any = parts[-1]
    for field in fields(last):
        values = [getattr(part, field.name) for part in parts]
        if any(isinstance(value, np.ndarray) for value in values):
            whole = all(value is not None for value in values)
            arrays[field.name] = np.concatenate(values) if whole else None
    joined: Part = replace(last, **arrays)
    return joined


def _completed(part: PeriodDecisions, parts: Sequence[PeriodDecisions]) -> PeriodDecisions:
    """An alternative that only other periods have would have changed nothing in this one."""
    lacking: dict[str, Any] = {
        name: part.decision
        for name, value in vars(part).items()
        if name.startswith("decision_")
        and value is None
        and any(getattr(other, name) is not None for other in parts)
    }
    return replace(part, **lacking)


def _risk(part: PeriodDecisions) -> Floats:
    """Two models' scores are on different scales, and their probabilities are not."""
    return part.score if part.probability is None else part.probability


def _scores(
    parts: Sequence[PeriodDecisions], of: Callable[[PeriodDecisions], dict[str, Floats]]
) -> dict[str, Floats]:
    """Other models have no calibration. Each keeps its own ranking within a period, and takes the
    tested model's risk at the same rank, so that pooling favours neither."""

    def scaled(score: Floats, part: PeriodDecisions) -> Floats:
        return np.sort(_risk(part))[np.sort(score).searchsorted(score)]

    return {
        name: np.concatenate([scaled(of(part)[name], part) for part in parts])
        for name in of(parts[-1])
        if all(name in of(part) for part in parts)
    }


def _reasons(parts: Sequence[PeriodDecisions]) -> Callable[[Ints], list[list[Reason]]]:
    firsts = np.array([part.test.start for part in parts]) - parts[0].test.start

    def reasons(rows: Ints) -> list[list[Reason]]:
        found: dict[int, list[Reason]] = {}
        period = firsts.searchsorted(rows, "right") - 1
        for index in np.unique(period).tolist():
            own = rows[period == index]
            found.update(zip(own.tolist(), parts[index].reasons(own - firsts[index]), strict=True))
        return [found[row] for row in rows.tolist()]

    return reasons


def _rules(parts: Sequence[PeriodDecisions]) -> tuple[RuleEffect, ...]:
    """Each period learns its own guards, so a period may lack one."""

    def within(part: PeriodDecisions, rule: RuleEffect) -> RuleEffect:
        own = (one for one in part.rules if one.setting.name == rule.setting.name)
        idle, no_hits = part.decision, np.zeros(len(part.decision), bool)
        return next(own, replace(rule, hits=no_hits, decision_with=idle, decision_without=idle))

    latest = {rule.setting.name: rule for part in parts for rule in part.rules}
    return tuple(_joined([within(part, rule) for part in parts]) for rule in latest.values())
