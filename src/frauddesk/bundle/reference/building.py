"""Takes the reference from the last weeks before the cutoff."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from frauddesk.arrays import Bools, Floats, Ints, Labels
from frauddesk.bundle import explain
from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.past import Past
from frauddesk.bundle.reference import signals
from frauddesk.bundle.reference.cold_start import cold_alerts
from frauddesk.bundle.reference.model import Distribution, Figure, Performance, Reference, Symptom
from frauddesk.bundle.reference.performance import Judged, measure, performance
from frauddesk.bundle.reference.usual import Calendar, Daily, Usual, rounded
from frauddesk.bundle.ruled import Ruled
from frauddesk.bundle.supervised import Supervised
from frauddesk.config.durations import DAY, HOUR
from frauddesk.data.delays import delay_curve
from frauddesk.data.outcomes import FRAUD, UNKNOWN
from frauddesk.features import Age, Category, Feature, Number, Weekday
from frauddesk.features.declaration import key_columns
from frauddesk.policy.decide import Wishes
from frauddesk.policy.prices import APPROVE, DECLINE, REVIEW

_DAYS, _MOST_DAYS = 56, 182
_LEAST_ROWS, _SAMPLE = 10_000, 20_000
_MOST_FEATURES, _MOST_PLACES = 30, 10
_FEW_VALUES, _NEARLY_ALL = 50, 0.9
_QUANTILES = (0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95)
_FEWEST_DAYS = 7  # with a full look-back
_FEWEST_REPORTS = 10
_AMPLE_EVIDENCE = 100  # independent frauds
_STEPS = 40  # of the label-delay curve


def with_reference(bundle: Bundle, ruled: Ruled, past: Past, fit: Supervised | None) -> Bundle:
    return bundle.model_copy(update={"reference": _Survey(bundle, ruled, past, fit).reference()})


class _Survey:
    def __init__(self, bundle: Bundle, ruled: Ruled, past: Past, fit: Supervised | None) -> None:
        self._bundle, self._ruled, self._past, self._fit = bundle, ruled, past, fit
        self._transactions = transactions = ruled.dataset.transactions
        end = int(past.time[-1])
        enough = min(past.count_before(end - _DAYS * DAY), max(len(past) - _LEAST_ROWS, 0))
        recent = np.arange(max(enough, past.count_before(end - _MOST_DAYS * DAY)), len(past))
        local = transactions.clock.local(past.time[recent])
        hours = np.bincount(local % DAY // HOUR, past.stands_for[recent], 24).cumsum()
        self._hours = tuple(rounded(share) for share in hours / hours[-1])
        whole = signals.whole_days(local, self._hours)[past.day[recent] - past.day[recent].min()]
        self._recent = recent = recent[whole] if whole.any() else recent

        stride = -(-len(recent) // _SAMPLE)
        self._sample = sample = recent[::stride]
        self._calendar = Calendar(past.day[sample], past.stands_for[sample] * stride)
        position = sample + past.rows.start
        inputs = ruled.inputs.rows(position).columns(bundle.layout.names)
        self._rows = signals.Rows(transactions, bundle.reading, position, inputs)

    def reference(self) -> Reference:
        bundle, past, rows, recent = self._bundle, self._past, self._rows, self._recent
        score = bundle.scorer.score(rows.inputs)
        importance = self._importance(score)
        compared = [name for name in importance if self._is_comparable(bundle.features[name])]
        features = {name: self._of_feature(name) for name in compared[:_MOST_FEATURES]}
        ageing = [n for n in importance if n not in compared or not features.get(n, True)]
        large = self._large_fraud()
        demand, alerts, declines = zip(*self._workloads(score), strict=True)
        everything = Calendar(past.day[recent], past.stands_for[recent])
        return Reference(
            start=int(past.time[recent[0]]) // HOUR * HOUR,
            end=int(past.time[recent[-1]]) // HOUR * HOUR + HOUR,
            age=int(past.time[recent[len(recent) // 2]] - rows.transactions.time[0]) // HOUR * HOUR,
            hours=self._hours,
            importance=importance,
            symptoms=tuple(
                (symptom, usual)
                for symptom in self._symptoms()
                if (
                    usual := Usual.of(self._calendar.share(*rows.showing(symptom, bundle.features)))
                )
            ),
            features={name: found for name, found in features.items() if found},
            ageing=tuple(ageing),
            scores=self._distribution(score, np.ones(len(score), bool), 0),
            volume=_usual(everything.count(np.ones(len(recent), bool))),
            demand=demand,
            alerts=alerts,
            declines=declines,
            cold_alerts=self._cold_alerts(),
            delays=self._delays(),
            large_fraud=large,
            performance=self._performance(large),
        )

    def _importance(self, score: Floats) -> dict[str, float]:
        sizes = explain.quick_importance(self._bundle, self._rows.inputs, score)
        own = {name: size for name, size in sizes.items() if name in self._bundle.features}
        total = sum(own.values())
        return {name: rounded(size / total) for name, size in own.items()}

    @property
    def _keys(self) -> set[str]:
        return {name for parts in self._bundle.reading.entities for name in key_columns(parts)}

    def _is_comparable(self, feature: Feature) -> bool:
        """Ages and known frauds pile up as time passes, and new ids are issued. A frequency says
        no more than its category, and leaps between a few values."""
        is_id = isinstance(feature, Number | Category) and feature.column in self._keys
        piles_up = feature.reads_outcomes or isinstance(feature, Age)
        return not (
            is_id or piles_up or isinstance(feature, Weekday) or feature.group == "frequencies"
        )

    def _of_feature(self, name: str) -> Distribution | None:
        feature, values = self._bundle.features[name], self._rows.feature(name)
        length, time = signals.look_back(feature), self._transactions.time
        warm = signals.coverage(time, self._rows.time, length) >= signals.FULL
        days = np.count_nonzero(self._calendar.sum(warm))
        if days < (_FEWEST_DAYS if length > DAY else 1):
            return None
        if isinstance(feature, Number) and self._grows(values):
            return None
        return self._distribution(values, warm, feature.levels)

    def _grows(self, values: Floats) -> bool:
        """Whether a column's days rise or fall steadily, as a count of days since a start does."""
        filled = ~np.isnan(values)
        rows = self._calendar.sum(filled)
        if np.count_nonzero(rows) < _FEWEST_DAYS:
            return False
        rank = np.sort(values[filled]).searchsorted(values).astype(float) * filled
        daily = self._calendar.sum(rank)[rows > 0] / rows[rows > 0]
        return bool(np.ptp(daily) and abs(np.corrcoef(daily, np.flatnonzero(rows))[0, 1]) > 0.7)

    def _distribution(self, values: Floats, warm: Bools, levels: int) -> Distribution:
        known = values[warm & np.isfinite(values)]
        cuts: list[float] = list(range(min(levels, _MOST_PLACES)))
        if len(known) and not levels:
            weight = self._past.stands_for[self._sample][warm & np.isfinite(values)]
            found = np.quantile(known, _QUANTILES, weights=weight, method="inverted_cdf")
            cuts = sorted(set(map(rounded, found)))
        parts = signals.in_parts(values, cuts, bool(levels))
        shares = tuple(_usual(self._calendar.share(part, warm)) for part in parts)
        return Distribution(cuts=tuple(cuts), shares=shares)

    def _symptoms(self) -> Iterator[Symptom]:
        """For every column that the model was offered, since the next one may read it."""
        schema, listed = self._bundle.reading, {one.column: one for one in self._unlisted_values()}
        offered = {name for feature in self._ruled.features.values() for name in feature.columns}
        for name in [*filter(None, [schema.amount]), *sorted(offered & schema.columns.keys())]:
            yield Symptom(column=name, fault="empty")
            yield Symptom(column=name, fault="stuck")
            kind = "number" if name == schema.amount else schema.columns[name].kind
            if kind == "number" and name not in self._keys:
                values = self._rows.column(name).to_numpy()
                positive = values[values > 0]
                steady = name == schema.amount or not self._grows(values)
                if steady and 2 * len(positive) > np.count_nonzero(~np.isnan(values)):
                    median = rounded(float(np.median(positive)), 2)
                    yield Symptom(column=name, fault="large", median=median)
                    yield Symptom(column=name, fault="small", median=median)
            elif name in listed:
                yield listed[name]
            # In a sample, a value may be unseen only because its earlier rows were left out.
            elif kind != "date" and self._ruled.dataset.stands_for is None:
                yield Symptom(column=name, fault="unseen")

    def _unlisted_values(self) -> Iterator[Symptom]:
        """They need no history. Of lists that the model lacks, only short ones are kept."""
        for name, feature in self._ruled.features.items():
            if type(feature) is not Category or feature.column in self._keys:
                continue
            if name in self._bundle.features:
                yield Symptom(column=feature.column, fault="unseen", feature=name)
            elif 0 < feature.levels <= _FEW_VALUES:
                values = self._rows.column(feature.column).drop_nulls().cast(pl.String)
                if values.is_in(feature.known).sum() >= _NEARLY_ALL * len(values):
                    yield Symptom(column=feature.column, fault="unseen", known=feature.known)

    def _cold_alerts(self) -> float | None:
        if self._ruled.dataset.stands_for is not None:  # a sample's customers have lost their past
            return None
        end = self._past.rows.start + int(self._recent[-1]) + 1
        return cold_alerts(self._bundle, self._transactions, end)

    def _workloads(self, score: Floats) -> Iterator[tuple[Usual, Usual, Usual]]:
        past, fit = self._past, self._fit
        scored = [(self._calendar, self._wishes(self._sample, score))]
        if fit and len(fit.scored_rows):
            rows = fit.scored_rows
            calendar = Calendar(past.day[rows], past.stands_for[rows])
            scored.append((calendar, self._wishes(rows, fit.scores)))
        for calendar, wishes in scored:
            declined = ~wishes.review & (wishes.fallback == DECLINE)
            yield (
                _usual(calendar.count(wishes.review)),
                _usual(calendar.share(wishes.review | declined)),
                _usual(calendar.share(declined)),
            )

    def _wishes(self, rows: Ints, score: Floats) -> Wishes:
        """Without the reviews that are kept for unusual rows."""
        bundle, past = self._bundle, self._past
        amount = None if past.amount is None else past.amount[rows]
        if bundle.calibrator is None:
            return bundle.policy.wishes(None, amount, score, past.ruling[rows])
        probability = bundle.calibrator.probability(score)
        return bundle.policy.wishes(probability, amount, None, past.ruling[rows])

    def _delays(self) -> tuple[int, ...]:
        outcomes = self._past.outcomes
        curve = outcomes and delay_curve(outcomes.log, outcomes.time, self._past.cutoff)
        if not curve or curve.reports < _FEWEST_REPORTS:
            return ()
        delays = curve.delays[curve.shares.searchsorted((np.arange(_STEPS) + 0.5) / _STEPS)]
        return tuple((-(-delays // HOUR) * HOUR).tolist())

    def _large_fraud(self) -> float | None:
        past = self._past
        if past.amount is None or not (paid := (past.labels == FRAUD) & (past.amount > 0)).any():
            return None
        return rounded(float(np.quantile(past.amount[paid], 0.95)), 2)

    def _performance(self, large: float | None) -> Performance | None:
        bundle, past, fit = self._bundle, self._past, self._fit
        if not (fit and bundle.calibrator and len(fit.scored_rows)):
            return None
        rows, labels = fit.scored_rows, past.labels[fit.scored_rows]
        judged = Judged(
            self._transactions,
            bundle.reading,
            rows + past.rows.start,
            labels == FRAUD,
            past.weight[rows],
            self._granted(rows, self._wishes(rows, fit.scores)),
            bundle.calibrator.probability(fit.scores),
        )
        found = performance("calibration", judged.where(labels != UNKNOWN), bundle, large)
        if (rate := found.overall.get("fraud_rate")) and rate.evidence < _AMPLE_EVIDENCE:
            return found.model_copy(
                update={"overall": found.overall | {"fraud_rate": self._fraud_rate()}}
            )
        return found

    def _fraud_rate(self) -> Figure:
        """It needs no scores, so it can rest on a longer past."""
        past = self._past
        rows = np.flatnonzero(past.labels != UNKNOWN)
        rows = rows[past.time[rows] > past.time[rows[-1]] - _MOST_DAYS * DAY]
        judged = Judged(
            self._transactions,
            self._bundle.reading,
            rows + past.rows.start,
            past.labels[rows] == FRAUD,
            past.weight[rows],
            np.full(len(rows), APPROVE, np.int8),
            None,
        )
        return measure(judged, self._bundle, None)["fraud_rate"]

    def _granted(self, rows: Ints, wishes: Wishes) -> Labels:
        """The decisions, with each sampled row taking as many places as it stands for."""
        wanted = np.flatnonzero(wishes.review)
        copies = wanted.repeat(np.rint(self._past.stands_for[rows[wanted]]).clip(1).astype(int))
        asked = wishes.rows(copies)
        granted = self._bundle.policy.grant(asked, self._past.day[rows[copies]])[0] == REVIEW
        decision = wishes.fallback.copy()
        decision[copies[granted]] = REVIEW
        return decision


def _usual(daily: Daily) -> Usual:
    usual = Usual.of(daily)
    if usual is None:
        raise ValueError("the reference has no rows")
    return usual
