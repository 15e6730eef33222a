"""How the features and the scores are usually distributed."""

import numpy as np

from frauddesk.arrays import Bools, Floats
from frauddesk.bundle import explain
from frauddesk.bundle.reference import signals
from frauddesk.bundle.reference.model import Distribution
from frauddesk.bundle.reference.recent import FEWEST_DAYS, Recent, usual_of
from frauddesk.bundle.reference.usual import rounded
from frauddesk.config.durations import DAY
from frauddesk.features import Age, Category, Feature, Number, Weekday

_MOST_FEATURES, _MOST_PLACES = 30, 10
_QUANTILES = (0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95)


def importance_of(recent: Recent) -> dict[str, float]:
    sizes = explain.quick_importance(recent.bundle, recent.rows.inputs, recent.score)
    own = {name: size for name, size in sizes.items() if name in recent.bundle.features}
    total = sum(own.values())
    return {name: rounded(size / total) for name, size in own.items()}


def of_features(recent: Recent, names: list[str]) -> tuple[dict[str, Distribution], list[str]]:
    """Those of the first features that can be compared, and the features that can't."""
    compared = [name for name in names if _is_comparable(recent, recent.bundle.features[name])]
    tried = {name: _of_feature(recent, name) for name in compared[:_MOST_FEATURES]}
    ageing = [name for name in names if name not in compared or not tried.get(name, True)]
    return {name: found for name, found in tried.items() if found}, ageing


def of_scores(recent: Recent, importance: dict[str, float]) -> Distribution:
    return _distribution(recent, recent.score, recent.warm(recent.sample, importance), 0)


def _is_comparable(recent: Recent, feature: Feature) -> bool:
    """Ages and known frauds pile up as time passes, and new ids are issued. A frequency says no
    more than its category, and leaps between a few values."""
    is_id = isinstance(feature, Number | Category) and feature.column in recent.keys
    piles_up = feature.reads_outcomes or isinstance(feature, Age)
    return not (is_id or piles_up or isinstance(feature, Weekday) or feature.group == "frequencies")


def _of_feature(recent: Recent, name: str) -> Distribution | None:
    feature, values = recent.bundle.features[name], recent.rows.feature(name)
    length = signals.look_back(feature)
    warm = signals.coverage(recent.transactions.time, recent.rows.time, length) >= signals.FULL
    if np.count_nonzero(recent.calendar.sum(warm)) < (FEWEST_DAYS if length > DAY else 1):
        return None
    if isinstance(feature, Number) and recent.grows(values):
        return None
    return _distribution(recent, values, warm, feature.levels)


def _distribution(recent: Recent, values: Floats, warm: Bools, levels: int) -> Distribution:
    known = warm & np.isfinite(values)
    cuts: list[float] = list(range(min(levels, _MOST_PLACES)))
    if known.any() and not levels:
        weight = recent.past.stands_for[recent.sample][known]
        found = np.quantile(values[known], _QUANTILES, weights=weight, method="inverted_cdf")
        cuts = sorted(set(map(rounded, found)))
    parts = signals.in_parts(values, cuts, bool(levels))
    shares = tuple(usual_of(recent.calendar.share(part, warm)) for part in parts)
    return Distribution(cuts=tuple(cuts), shares=shares)
