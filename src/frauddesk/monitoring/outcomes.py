"""Outcomes as they come in: fraud reports, where they fall, and analysts' verdicts."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from frauddesk.arrays import Bools, Floats
from frauddesk.bundle.reference import Baseline, Figure, FraudSegments, Segment
from frauddesk.data.outcomes import FRAUD
from frauddesk.features import Category
from frauddesk.metrics.figures import Figures
from frauddesk.monitoring.findings import (
    CHANCE,
    DOWN,
    NEW_FRAUD,
    NO_REFERENCE,
    REFIT,
    UP,
    CheckResult,
    HealthFinding,
    Level,
    chance_of,
    chance_of_more,
    find_shift,
    unchecked,
)
from frauddesk.monitoring.performance import entity_codes, looks_safe
from frauddesk.monitoring.run import MonitorRun
from frauddesk.monitoring.signals import MonitoredRows, segments
from frauddesk.policy.actions import REVIEW, is_alert
from frauddesk.wording import counted, money, number, percent

_SEGMENT_WINDOWS = (14, 28)  # days of transactions, up to the latest
_LOOKS = 2 * len(_SEGMENT_WINDOWS)  # at all payments, and at the large ones
_TIMES = 3  # the segment's usual fraud
_OF_ALL = 0.2  # the excess, as a share of all the fraud that is due
_FEWEST_CASES = 3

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


def new_pattern(watch: MonitorRun) -> HealthFinding | None:
    if not (watch.reference and (fraud_segments := watch.reference.fraud_segments)):
        return None
    payments, days = watch.reference.large_payments, len(watch.calendar.days)
    found = [
        pattern
        for start in sorted({max(days - length, 0) for length in _SEGMENT_WINDOWS})
        for pattern in _patterns(watch, fraud_segments, payments.least if payments else None, start)
    ]
    return min(found, key=lambda pattern: pattern[0])[1] if found else None


def _patterns(
    watch: MonitorRun, fraud_segments: FraudSegments, large: float | None, start: int
) -> Iterator[tuple[float, HealthFinding]]:
    """Each with its chance, among the transactions from the day at `start` on."""
    # Verdicts come long before chargebacks, so in a service all of the fraud may be in already.
    has_verdicts = watch.observed.live and watch.acted_on
    reported = np.ones(len(watch.time)) if has_verdicts else watch.reported_by_now
    during = (watch.calendar.place >= start) & (reported > 0)
    fraud, every = np.flatnonzero(during & (watch.known == FRAUD)), watch.rows
    rows = MonitoredRows(
        every.transactions, every.schema, every.position[fraud], every.inputs.rows(fraud)
    )
    scale = float(reported[during].sum()) / fraud_segments.over
    counts = segments(rows, fraud_segments.segments, fraud_segments.ids, np.ones(len(fraud)), large)
    for name, seen in counts.items():
        feature = watch.bundle.features[name]
        bar = CHANCE / (_LOOKS * len(fraud_segments.segments) * (feature.levels + 1))
        earlier = {(one.place, one.large): one for one in fraud_segments.segments[name]}
        for now in (one for one in seen if one.cases >= _FEWEST_CASES):
            before = earlier.get((now.place, now.large), Segment(now.place, now.large, 0, 0))
            due = before.frauds * scale
            least = max(_TIMES * due, due + _OF_ALL * fraud_segments.frauds * scale)
            chance = chance_of_more(now.cases, before.cases, scale / (1 + scale))
            if chance < bar and now.frauds >= least:
                own, where = rows.feature(name) == now.place, feature.explain(now.place)
                if now.large and large is not None and watch.amount is not None:
                    own &= watch.amount[fraud] >= large
                    where += (
                        f" and the amount is {money(large, watch.bundle.reading.currency)} or more"
                    )
                moved = (
                    f"{counted(now.frauds, 'fraud')} came in where {where}, in at least "
                    f"{now.cases} separate cases. The past predicts {number(due)} by now."
                )
                first = int(watch.calendar.days[watch.calendar.place[fraud[own][0]]])
                title = "Fraud is being reported where there was little"
                yield chance, HealthFinding(title, moved, NEW_FRAUD, first, subject=name)


@dataclass(frozen=True)
class _Gap:
    chance: float
    name: str
    first: int
    rows: Bools
    seen: float
    expected: float


def why_no_outcomes(watch: MonitorRun) -> str | None:
    if watch.bundle.reading.labelling is None:
        return "The model was fitted without labels. Train it with --labels once you have some."
    if watch.observed.outcomes is None:
        return "No outcomes were given for these transactions. Use --labels."
    if watch.observed.live and watch.bundle.label_delay is None:
        return "Silence about a transaction means nothing to this model. Train with --label-delay."
    return None


def why_nothing_expected(watch: MonitorRun) -> str:
    if watch.reference is None:
        return NO_REFERENCE
    return "The model was never scored out of time. Monitor the model folder of a backtest."


def check_reports(watch: MonitorRun) -> CheckResult:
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

    result = CheckResult()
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
        result.findings.append(
            HealthFinding(title, _compared(watch, gap), action, gap.first, subject=gap.name)
        )
    return result


def _gaps(
    watch: MonitorRun, name: str, usual: Figure, size: Floats, due: Floats, way: int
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


def _worst_hit(watch: MonitorRun, rows: Bools, size: Floats) -> float:
    observed = watch.observed
    codes = entity_codes(observed.transactions, watch.bundle.reading, observed.rows[rows])
    return float(
        np.concatenate([size[rows], *(np.bincount(c, size[rows]) for c in codes)]).max(initial=0)
    )


def _compared(watch: MonitorRun, gap: _Gap) -> str:
    scope, unit = gap.name.split("_")
    seen, expected = counted(gap.seen, "fraud"), number(gap.expected)
    if unit != "rate":
        currency = watch.bundle.reading.currency
        seen, expected = f"Fraud worth {money(gap.seen, currency)}", money(gap.expected, currency)
    among = _AMONG[scope]
    return f"{seen} came in{among}, where the label-delay curve predicts {expected} by now."


def _surge(watch: MonitorRun, gap: _Gap) -> HealthFinding:
    missed = not gap.name.startswith("fraud")
    title = "More fraud is getting past the model" if missed else "More fraud is being reported"
    moved = _compared(watch, gap) + _common_to(watch, gap.rows)
    return HealthFinding(title, moved, NEW_FRAUD, gap.first, subject=gap.name)


def _common_to(watch: MonitorRun, frauds: Bools) -> str:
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


def _by_day(watch: MonitorRun, name: str, usual: Figure, size: Floats, due: Floats) -> Figures:
    calendar = watch.calendar
    return {
        "among": "approved" if name.startswith("missed") else "all",
        "reported": calendar.sum(size),
        "due": calendar.sum(due) * usual.value,
        "in_the_end": calendar.rows * usual.value,
    }


def check_reviews(watch: MonitorRun) -> CheckResult:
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
        usual, source = Baseline.assumed(level, typical, 2), "at most, by the model's own test"
    else:
        early = np.arange(len(daily.day)) < daily.whole.astype(bool).argmax() + _EARLIER_VERDICTS
        if not daily.whole[~early].any() or not (found := Baseline.of(daily.only(early))):
            note = "With no test to go by, the first two weeks of verdicts will be the norm."
            return CheckResult(checked=False, note=note, figures=figures)
        usual, source, daily = found, "in the first two weeks", daily.only(~early)
    result = CheckResult(figures=figures | {"usual": 1 - usual.level})
    if shift := find_shift(daily, usual, DOWN, CHANCE, lambda seen, due: seen <= 0.6 * due):
        moved = (
            f"Analysts judged {percent(1 - shift.seen)} of reviews legitimate, against "
            f"{percent(1 - shift.expected)} {source}."
        )
        action = f"Ask the analysts what the good customers have in common, and {REFIT}."
        title = "More reviews are false alarms"
        result.findings = [HealthFinding(title, moved, action, shift.first, shift.last)]
    return result


def check_unmatched(watch: MonitorRun) -> CheckResult:
    matching = watch.observed.matching
    if matching is None or not (total := matching.matched + matching.unmatched):
        return unchecked("There are no recent outcomes whose transactions should be in the data.")
    result = CheckResult(figures={"outcomes": total, "unmatched": matching.unmatched})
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
        result.findings = [HealthFinding(title, moved, action, first, level=level)]
    return result
