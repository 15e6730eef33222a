"""Outcomes as they come in: fraud reports, analysts' verdicts, and those that match nothing."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from frauddesk.arrays import Bools, Floats
from frauddesk.bundle.reference.model import Figure
from frauddesk.bundle.reference.performance import entity_codes, looks_safe
from frauddesk.bundle.reference.usual import Usual
from frauddesk.data.outcomes import FRAUD
from frauddesk.evaluation.evidence import Figures
from frauddesk.evaluation.health.findings import (
    CHANCE,
    NEW_FRAUD,
    NO_REFERENCE,
    REFIT,
    Finding,
    Level,
    Result,
    unchecked,
)
from frauddesk.evaluation.health.patterns import new_pattern
from frauddesk.evaluation.health.shifts import DOWN, UP, chance_of, find_shift
from frauddesk.evaluation.health.watch import Watch
from frauddesk.evaluation.wording import counted, number, percent
from frauddesk.features import Category
from frauddesk.policy.prices import REVIEW, is_alert

_WINDOWS = (7, 14, 28, 56)  # days of transactions, up to the latest
_MORE, _FEWER = 1.5, 3  # times what the curve predicts
_FEWEST_FRAUDS = 2
_STRAY, _MANY_STRAY = 0.05, 0.2  # shares of outcomes that match nothing
_EARLIER_VERDICTS = 14  # days
_AMONG = {
    "fraud": "",
    "missed": " among approved transactions",
    "safe": " among transactions that looked safe",
}


@dataclass(frozen=True)
class _Gap:
    chance: float
    name: str
    first: int
    rows: Bools
    seen: float
    expected: float


def why_no_outcomes(watch: Watch) -> str | None:
    if watch.bundle.reading.labelling is None:
        return "The model was fitted without labels. Train it with --labels once you have some."
    if watch.observed.outcomes is None:
        return "No outcomes were given for these transactions. Use --labels."
    if watch.observed.live and watch.bundle.label_delay is None:
        return "Silence about a transaction means nothing to this model. Train with --label-delay."
    return None


def why_nothing_expected(watch: Watch) -> str:
    if watch.reference is None:
        return NO_REFERENCE
    return "The model was never scored out of time. Monitor the model folder of a backtest."


def check_reports(watch: Watch) -> Result:
    if why := why_no_outcomes(watch):
        return unchecked(why)
    if watch.expected is None or watch.reference is None:
        return unchecked(why_nothing_expected(watch))
    usual = watch.expected.overall
    # Verdicts report the fraud among alerts early, and declines hide it. The rest are untouched.
    scopes = {"missed": (~is_alert(watch.decision), watch.testable)}
    if not (watch.acted_on and watch.observed.live):
        scopes["fraud"] = (np.ones(len(watch.time), bool),) * 2
    fraud = (watch.known == FRAUD) & (watch.reported_by_now > 0)
    sizes = {"rate": fraud * 1.0}
    if watch.amount is not None and (large := watch.reference.large_fraud):
        sizes["amount"] = fraud * np.fmax(watch.amount, 0).clip(max=large)
    tests = {
        f"{scope}_{unit}": (size * counts * among, watch.reported_by_now * among)
        for scope, (counts, among) in scopes.items()
        for unit, size in sizes.items()
    }
    if watch.probability is not None:
        safe = looks_safe(watch.bundle, watch.probability, watch.decision)
        tests["safe_rate"] = (tests["missed_rate"][0] * safe, tests["missed_rate"][1])
        # There are too few of these to show how they bunch.
        bunch = max(usual[name].bunch for name in ("safe_rate", "missed_rate"))
        usual = usual | {"safe_rate": usual["safe_rate"].model_copy(update={"bunch": bunch})}
    shown = "missed_rate" if watch.acted_on else "fraud_rate"
    if not any(due.any() for _, due in tests.values()):
        if watch.fitted_on.any():
            return unchecked("No fraud is due to have been reported since this model was fitted.")
        return unchecked("No fraud is due to have been reported yet, or the history is too short.")

    result = Result()
    if tests[shown][1].any():
        result.figures = _by_day(watch, shown, usual[shown], *tests[shown])
    bar = CHANCE / len(tests)  # a test's windows hold nearly the same reports, day after day
    gaps = [gap for name in tests for gap in _gaps(watch, name, usual[name], *tests[name], UP)]
    # Where next to nothing is due yet, even no fraud at all would pass for a surge.
    gaps = [gap for gap in gaps if gap.rows.sum() >= _FEWEST_FRAUDS]
    if found := [g for g in gaps if g.chance < bar and g.seen >= _MORE * g.expected]:
        result.findings.append(_surge(watch, min(found, key=lambda gap: gap.chance)))
    if pattern := new_pattern(watch):
        result.findings.append(pattern)
    gaps = _gaps(watch, shown, usual[shown], *tests[shown], DOWN)
    if found := [g for g in gaps if g.chance < bar and g.seen * _FEWER <= g.expected]:
        gap = min(found, key=lambda gap: gap.chance)
        title = "Far less fraud is being reported than is due"
        action = "Check that chargebacks still arrive. Until they do, every figure looks too good."
        result.findings.append(Finding(title, _compared(gap), action, gap.first, subject=gap.name))
    return result


def _gaps(
    watch: Watch, name: str, usual: Figure, size: Floats, due: Floats, way: int
) -> list[_Gap]:
    days, place, gaps = watch.calendar.days, watch.calendar.place, []
    for start in sorted({max(len(days) - length, 0) for length in _WINDOWS}):
        rows = (place >= start) & (size > 0)
        seen, over = float(size[rows].sum()), float(due[place >= start].sum())
        # One card or shop is no pattern, so the worst-hit counts half.
        excused = _worst_hit(watch, rows, size) / 2 if way == UP else 0
        if over:
            chance = chance_of(seen - excused, over, usual, way)
            gaps.append(_Gap(chance, name, int(days[start]), rows, seen, over * usual.value))
    return gaps


def _worst_hit(watch: Watch, rows: Bools, size: Floats) -> float:
    observed = watch.observed
    codes = entity_codes(observed.transactions, watch.bundle.reading, observed.rows[rows])
    return float(
        np.concatenate([size[rows], *(np.bincount(c, size[rows]) for c in codes)]).max(initial=0)
    )


def _compared(gap: _Gap) -> str:
    scope, unit = gap.name.split("_")
    seen = counted(gap.seen, "fraud") if unit == "rate" else f"Fraud worth {number(gap.seen)}"
    among = _AMONG[scope]
    return (
        f"{seen} came in{among}, where the label-delay curve predicts "
        f"{number(gap.expected)} by now."
    )


def _surge(watch: Watch, gap: _Gap) -> Finding:
    missed = not gap.name.startswith("fraud")
    title = "More fraud is getting past the model" if missed else "More fraud is being reported"
    moved = _compared(gap) + _common_to(watch, gap.rows)
    return Finding(title, moved, NEW_FRAUD, gap.first, subject=gap.name)


def _common_to(watch: Watch, frauds: Bools) -> str:
    """The value of a category that these frauds have most in excess of the traffic."""
    best, words = 0.25, ""
    for name, feature in watch.bundle.features.items():
        if isinstance(feature, Category):
            place = np.nan_to_num(watch.rows.feature(name), nan=feature.levels + 1).astype(int)
            usual = np.bincount(place, minlength=feature.levels + 2) / len(place)
            own = np.bincount(place[frauds], minlength=len(usual)) / frauds.sum()
            top = int((own - usual)[:-1].argmax())
            if own[top] - usual[top] > best:
                best = own[top] - usual[top]
                words = (
                    f" In {percent(own[top])} of them {feature.explain(top)}, as it is in "
                    f"{percent(usual[top])} of all transactions."
                )
    return words


def _by_day(watch: Watch, name: str, usual: Figure, size: Floats, due: Floats) -> Figures:
    calendar = watch.calendar
    return {
        "among": "approved" if name.startswith("missed") else "all",
        "reported": calendar.sum(size),
        "due": calendar.sum(due) * usual.value,
        "in_the_end": calendar.rows * usual.value,
    }


def check_reviews(watch: Watch) -> Result:
    stored = watch.observed.stored
    if stored is None:
        return unchecked("Verdicts are in the database of a service that runs this model (--db).")
    verdict = stored["verdict"].fill_null("").to_numpy()
    fraud = verdict == "fraud"
    # Reviews of unusual rows and of declines that were let through are not the usual kind.
    judged = (fraud | (verdict == "legitimate")) & (watch.decision == REVIEW) & watch.own
    if not judged.any():
        return unchecked("None of this model's reviews has been judged yet.")
    daily = watch.calendar.share(fraud, judged)
    figures = {"judged": int(judged.sum()), "legitimate": float(1 - fraud[judged].mean())}
    typical = float(daily.whole[daily.whole > 0].mean())
    if expected := watch.expected and watch.expected.overall.get("review_precision"):
        level = expected.low * watch.bundle.policy.costs.review_catch_rate
        usual, source = Usual.assumed(level, typical, 2), "at most, by the model's own test"
    else:
        early = np.arange(len(daily.day)) < daily.whole.astype(bool).argmax() + _EARLIER_VERDICTS
        if not daily.whole[~early].any() or not (found := Usual.of(daily.only(early))):
            note = "With no test to go by, the first two weeks of verdicts will be the norm."
            return Result(checked=False, note=note, figures=figures)
        usual, source, daily = found, "in the first two weeks", daily.only(~early)
    result = Result(figures=figures | {"usual": 1 - usual.level})
    if shift := find_shift(daily, usual, DOWN, CHANCE, lambda seen, due: seen <= 0.6 * due):
        moved = (
            f"Analysts judged {percent(1 - shift.seen)} of reviews legitimate, against "
            f"{percent(1 - shift.expected)} {source}."
        )
        action = f"Ask the analysts what the good customers have in common, and {REFIT}."
        title = "More reviews are false alarms"
        result.findings = [Finding(title, moved, action, shift.first, shift.last)]
    return result


def check_unmatched(watch: Watch) -> Result:
    matching = watch.observed.matching
    if matching is None or not (total := matching.matched + matching.unmatched):
        return unchecked("There are no recent outcomes whose transactions should be in the data.")
    result = Result(figures={"outcomes": total, "unmatched": matching.unmatched})
    stray = matching.unmatched
    if stray >= _MANY_STRAY * total and bdtrc(stray - 1, total, _STRAY) < CHANCE / 30:
        level: Level = "attention" if matching.certain or not matching.matched else "watch"
        moved = f"{number(stray)} of {counted(total, 'outcome')} match no transaction."
        if level == "watch":
            moved += " They may belong to transactions outside these files."
        action = "Check that outcomes carry the same ids as transactions. Until they do, fraud "
        action += "counts as legitimate in every figure and refit."
        clock = watch.observed.transactions.clock
        first = None if matching.since is None else int(clock.day(np.array([matching.since]))[0])
        title = "Outcomes match no transaction"
        result.findings = [Finding(title, moved, action, first, level=level)]
    return result
