"""Features and scores whose distribution has moved."""

import numpy as np

from frauddesk.arrays import Bools, Floats
from frauddesk.bundle.reference import Distribution
from frauddesk.config.durations import SECOND, describe_duration
from frauddesk.features import Category, Feature, FirstUse, IsNew, Mismatch
from frauddesk.monitoring import signals
from frauddesk.monitoring.findings import (
    CHANCE,
    DOWN,
    NO_REFERENCE,
    REFIT,
    UP,
    CheckResult,
    HealthFinding,
    Level,
    Shift,
    find_shift,
    unchecked,
)
from frauddesk.monitoring.run import MonitorRun
from frauddesk.wording import counted, number, percent

_LEAST_MOVED = 0.15  # of the transactions, across one cut of a feature
_LEAST_WEIGHTED = 0.02  # the mean of that over the features, weighted by their importance
_LEAST_SCORES_MOVED = 0.2
_NAMED = 3
SHORT_HISTORY = "Give earlier transactions with --history."
_ACTION = f"If the change is real and lasting, {REFIT}. If not, fix the feed."


def check_features(watch: MonitorRun) -> CheckResult:
    if (reference := watch.reference) is None:
        return unchecked(NO_REFERENCE)
    moves: list[tuple[float, str, Shift, str]] = []
    table, cold = [], 0
    for name, usual in reference.features.items():
        feature, importance = watch.bundle.features[name], reference.importance[name]
        days = watch.whole_days & (watch.coverage(signals.look_back(feature)) >= signals.FULL)
        if not (days & (watch.calendar.rows > 0)).any():
            cold += 1
            continue
        parts = signals.in_parts(watch.rows.feature(name), usual.cuts, bool(feature.levels))
        chance = CHANCE / len(reference.features)
        moved, found = _largest_shift(watch, usual, parts, days, chance, _LEAST_MOVED)
        if found:
            words = _describe(feature, usual, *found)
            moves.append((importance * moved, name, found[1], words))
        row = {"feature": name, "label": feature.label, "importance": importance}
        table.append(row | {"moved": moved, "significant": found is not None})
    if not table:
        return unchecked(f"No feature has a whole day with a full look-back. {SHORT_HISTORY}")
    weighted = sum(move[0] for move in moves)
    result = CheckResult(figures={"weighted": weighted, "features": table})
    if cold:
        result.note = f"{counted(cold, 'feature')} lacked a full look-back. {SHORT_HISTORY}"
    if moves:
        moves.sort(key=lambda move: -move[0])
        share = percent(sum(reference.importance[move[1]] for move in moves))
        named = " ".join(move[3] for move in moves[:_NAMED])
        level: Level = "attention" if weighted >= _LEAST_WEIGHTED else "watch"
        _, name, shift, _ = moves[0]
        title = f"{counted(len(moves), 'feature')} with {share} of the model's weight drifted"
        result.findings = [
            HealthFinding(title, named, _ACTION, shift.first, shift.last, level, name)
        ]
    return result


def check_scores(watch: MonitorRun) -> CheckResult:
    if (reference := watch.reference) is None:
        return unchecked(NO_REFERENCE)
    if watch.lacks_outcomes:
        return unchecked("The model reads known frauds, and none were given. Use --labels.")
    days = watch.whole_days & watch.warm_days
    if not days.any():
        return unchecked(f"No whole day has the history that the model reads. {SHORT_HISTORY}")
    usual = reference.scores
    parts = signals.in_parts(watch.score, usual.cuts, is_category=False)
    moved, found = _largest_shift(watch, usual, parts, days, CHANCE, _LEAST_SCORES_MOVED)
    result = CheckResult(figures={"moved": moved})
    if found:
        shift = found[1]
        words = (
            f"{percent(1 - shift.seen)} of transactions score above a mark that "
            f"{percent(1 - shift.expected)} usually exceed."
        )
        ageing = sum(reference.importance[name] for name in reference.ageing)
        level: Level = "attention"
        if moved < _LEAST_SCORES_MOVED + ageing:
            level = "watch"
            words += f" Features that move with time alone carry {percent(ageing)} of the model."
        title = f"Scores have {'risen' if shift.seen < shift.expected else 'fallen'}"
        result.findings = [HealthFinding(title, words, _ACTION, shift.first, shift.last, level)]
    return result


def _largest_shift(
    watch: MonitorRun,
    usual: Distribution,
    parts: list[Bools],
    days: Bools,
    chance: float,
    least: float,
) -> tuple[float, tuple[int, Shift] | None]:
    """The largest share of transactions that crossed a cut and, if it counts, which and when."""

    def matters(seen: Floats, expected: Floats) -> Bools:
        return np.abs(seen - expected) >= least

    shifts, gaps = [], []
    for place, (part, share) in enumerate(zip(parts, usual.shares, strict=True)):
        daily = watch.calendar.share(part).only(days)
        gaps.append(abs(daily.part.sum() - daily.whole @ share.on(daily.day)) / daily.whole.sum())
        for way in (UP, DOWN):
            if shift := find_shift(daily, share, way, chance / (2 * len(parts)), matters):
                shifts.append((abs(shift.seen - shift.expected), place, shift))
    if not shifts:
        return float(max(gaps)), None
    moved, place, shift = max(shifts, key=lambda found: found[0])
    return moved, (place, shift)


def _describe(feature: Feature, usual: Distribution, place: int, shift: Shift) -> str:
    subject, state = feature.label, "missing"
    if place and isinstance(feature, Category | Mismatch | IsNew | FirstUse):
        subject, state = f"“{feature.explain(usual.cuts[place - 1])}”", "true"
    elif place:
        cut = usual.cuts[place - 1]
        is_duration = getattr(feature, "statistic", "").startswith("seconds_")
        state = f"at most {describe_duration(cut * SECOND) if is_duration else number(cut)}"
    return (
        f"{subject[:1].upper()}{subject[1:]}: {state} in {percent(shift.seen)} of transactions, "
        f"against {percent(shift.expected)} usually."
    )
