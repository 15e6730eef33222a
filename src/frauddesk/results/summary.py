"""Every figure of the Results page, as the plain data of `results.json`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import sqlalchemy as sa

from frauddesk.bundle.bundle import Bundle
from frauddesk.config.durations import DAY
from frauddesk.engine.deciders import DECIDERS
from frauddesk.metrics.bootstrap import undefined
from frauddesk.metrics.figures import Figures, masked, plain
from frauddesk.policy.actions import DECISIONS
from frauddesk.results import schemes
from frauddesk.results.calendar import Calendar
from frauddesk.results.delays import Cohort, DelayCurve, bunching
from frauddesk.results.reading import (
    DailyTotals,
    Days,
    Value,
    count_waiting,
    days_with_payments,
    notable_payments,
    read_reports,
)
from frauddesk.results.saving import Samples, saving_figures
from frauddesk.results.segments import AMOUNT_BANDS, Columns
from frauddesk.results.thresholds import Thresholds
from frauddesk.store.cards import shown
from frauddesk.store.desk_tables import payments
from frauddesk.wording import counted, money, with_interval

VERSION = 1
MONTHS, USUAL_DAYS, MOST_DAYS = 13, 90, 365
_MOST_SEGMENTS = 12  # values; the rest are added up
_MATURE = 0.98  # of a month's reports
_OTHERS, _BLANK = "(all others)", "(blank)"
_SCHEME = "scheme"


@dataclass
class Results:
    """The stored payments of the last thirteen months. Each part is read when it is first used."""

    connection: sa.Connection
    bundle: Bundle  # under the policy in force
    calendar: Calendar
    limits: Thresholds
    cache: DailyTotals

    def summary(self, days: int, by: Sequence[str]) -> Figures:
        """Days, segments and the saving are for the last `days`."""
        calendar, currency = self.calendar, self.bundle.reading.currency
        first = max(calendar.today - days + 1, min(self._days, default=calendar.today))
        values = {name: self.columns.value(name, "to split the results by") for name in by}
        notable = self._notable(values)
        reports = read_reports(self.connection, notable, self.bundle.label_delay)
        later = reports.filter(pl.col("at") > calendar.known_by)
        reports = reports.filter(pl.col("at") <= calendar.known_by)
        disputed = reports.filter(kind="dispute").group_by("seq").agg(disputed_at=pl.min("at"))
        notable = notable.join(disputed, on="seq", how="left", maintain_order="left")
        months, curve = self._months(notable)
        recent, totals = notable.filter(pl.col("day") >= first), self._totals
        by_day = totals.partition_by("day", as_dict=True)
        figures: Figures = {
            "version": VERSION,
            "as_of": calendar.clock.show(calendar.now),
            "currency": currency,
            "has_amount": self.bundle.reading.amount is not None,
            "period": {
                "days": days,
                "first": calendar.day_name(first),
                "last": calendar.day_name(calendar.today),
                **_volume(totals.filter(pl.col("day") >= first)),
            },
            "saving": self._saving(notable, recent, curve),
            "days": [
                {"day": calendar.day_name(day), **_volume(by_day.get((day,), totals.clear()))}
                for day in range(first, calendar.today + 1)
            ],
            "months": months,
            "segments": masked(
                {name: self._segment(name, values[name], recent, first) for name in by}
            ),
            "schemes": self._schemes(notable, reports),
            "notes": list(self._notes(recent, reports, len(later))),
        }
        warnings = [text for one in figures["schemes"] for text in one["warnings"]]
        return dict(plain({"headline": _headline(figures), "warnings": warnings, **figures}))

    @cached_property
    def columns(self) -> Columns:
        return Columns.read(self.connection, self.bundle.reading, self.calendar.now)

    @cached_property
    def _days(self) -> Days:
        calendar = self.calendar
        first = calendar.days_in(calendar.month_of(calendar.today) - MONTHS + 1).start
        return days_with_payments(self.connection, calendar, first)

    @cached_property
    def _totals(self) -> pl.DataFrame:
        return self.cache.read(self.connection, self._days)

    @cached_property
    def _scheme_column(self) -> str | None:
        return self.limits.scheme_column or self.columns.scheme

    def scheme_value(self) -> Value | None:
        """A payment's scheme as it is written, after a 1 if the card was present and else a 0."""
        name, present = self._scheme_column, self.limits.card_present
        if not (name or present):
            return None
        mark: Value = sa.literal("0")
        if present:
            channel = sa.func.lower(self.columns.value(present.column, "for card_present"))
            mark = sa.case((channel.in_([one.lower() for one in present.values]), "1"), else_="0")
        scheme = self.columns.value(name, "for scheme_column") if name else None
        return mark.concat(sa.func.coalesce(scheme, "")).cast(sa.Text)

    def _notable(self, values: dict[str, Value]) -> pl.DataFrame:
        calendar, named = self.calendar, {f"by {name}": value for name, value in values.items()}
        if (scheme := self.scheme_value()) is not None:
            named[_SCHEME] = scheme
        start = calendar.start_of(min(self._days, default=calendar.today))
        # Adding 0 keeps the database from going through every payment by its time.
        wanted = (payments.c.time + 0).between(start, calendar.start_of(calendar.today + 1) - 1)
        return notable_payments(self.connection, calendar, self.bundle.label_delay, wanted, named)

    def _months(self, notable: pl.DataFrame) -> tuple[list[Figures], DelayCurve | None]:
        """And the delay curve of frauds."""
        calendar, sold = self.calendar, _sales(self._totals, notable, "day")
        through = notable.filter("through", "sale")
        known_at = pl.col("reported_at").clip(upper_bound=calendar.now)
        reported = {
            "fraud": through.filter("fraud").with_columns(at=known_at),
            "disputes": through.drop_nulls("disputed_at").with_columns(at="disputed_at"),
        }
        curves, months = {name: self._curve(rows) for name, rows in reported.items()}, []
        for month in sorted({calendar.month_of(day) for day in self._days}):
            days = [day for day in calendar.days_in(month) if day in self._days]
            age = np.array([calendar.age_of(day) for day in days])
            sales = np.array([sold[day] for day in days], float)
            row: Figures = {"month": calendar.month_name(month), "through": int(sales.sum())}
            row |= _volume(self._totals.filter(pl.col("day").is_in(days)))
            for name, rows in reported.items():
                own = rows.filter(pl.col("day").is_in(days))
                each = Counter(own["day"])
                cohort = Cohort(age, sales, np.array([each[day] for day in days], float))
                row[name] = _rate(cohort, curves[name], bunching(rows["customer"].to_numpy()))
                row[name]["amount"] = own["amount"].sum()
            months.append(row)
        return months, curves["fraud"]

    def _curve(self, reported: pl.DataFrame) -> DelayCurve | None:
        reference, longest = self.bundle.reference, (self.bundle.label_delay or 0) / DAY
        trained = [delay / DAY for delay in reference.delays] if reference else []
        if not trained and self.calendar.today - min(self._days, default=0) < longest:
            return None  # no payment is old enough to show the longer delays
        reported = reported.drop_nulls("at")
        delay = ((reported["at"] - reported["time"]) / DAY).to_numpy().clip(min=0)
        age, customer = reported["age"].to_numpy(), reported["customer"].to_numpy()
        return DelayCurve.fit(delay, age, customer, trained)

    def _saving(
        self, notable: pl.DataFrame, recent: pl.DataFrame, curve: DelayCurve | None
    ) -> Figures:
        bundle, costs = self.bundle, self.bundle.policy.costs
        if bundle.reading.amount is None:
            notable, recent = notable.drop("amount"), recent.drop("amount")
        delay = None if bundle.label_delay is None else bundle.label_delay / DAY
        figures = saving_figures(recent, Samples.among(notable, costs, curve, delay), costs)
        basis = (
            "which no outcome has checked yet: let some declines through to check them"
            if not (samples := figures["estimated"]["samples"])
            else f"corrected by the outcomes of {counted(samples, 'decline')} let through at random"
        )
        method = (
            "Against approving everything, a stopped fraud saves its loss and a stopped good "
            "payment costs its sale, at the policy's costs; where the outcome is not known, the "
            f"estimate uses the model's probabilities, {basis}."
        )
        return figures | {"method": method}

    def _segment(self, name: str, value: Value, recent: pl.DataFrame, first: int) -> list[Figures]:
        days = {day: own for day, own in self._days.items() if day >= first}
        totals = self.cache.read(self.connection, days, f"by {name}", value)
        totals = totals.with_columns(self.columns.spelled(name, totals["value"]).fill_null(_BLANK))
        own = self.columns.spelled(name, recent[f"by {name}"]).fill_null(_BLANK)
        sizes = totals.group_by("value").agg(pl.sum("payments"))
        names = sizes.sort("payments", "value", descending=[True, False])["value"].to_list()
        if name == self.bundle.reading.amount:
            names.sort(key=[*AMOUNT_BANDS, _BLANK].index)
        if len(names) > _MOST_SEGMENTS + 1:
            names = [*names[:_MOST_SEGMENTS], _OTHERS]
        kept = pl.when(pl.col("value").is_in(names)).then("value").otherwise(pl.lit(_OTHERS))
        totals = totals.with_columns(value=kept)
        recent = recent.with_columns(value=own).with_columns(value=kept)
        sold = _sales(totals, recent, "value")
        frauds = Counter(recent.filter("through", "sale", "fraud")["value"])
        return [
            {"value": shown(one), "through": sold[one], "frauds": frauds[one]}
            | {"fraud_rate": _share(frauds[one], sold[one])}
            | _volume(totals.filter(value=one))
            for one in names
        ]

    def _schemes(self, notable: pl.DataFrame, reports: pl.DataFrame) -> list[Figures]:
        calendar, totals, found = self.calendar, self._totals, []
        if calendar.clock.counts or not self._days:
            return []
        if (value := self.scheme_value()) is not None:
            first = calendar.days_in(calendar.month_of(calendar.today) - schemes.MONTHS).start
            days = {day: own for day, own in self._days.items() if day >= first}
            by = f"{self._scheme_column} and {self.limits.card_present}"
            totals = self.cache.read(self.connection, days, by, value)
        notable = notable.with_columns(value=pl.lit(None, pl.String) if value is None else _SCHEME)
        for scheme in schemes.SCHEMES:
            written, own = pl.col("value").fill_null("0"), pl.lit(value=True)
            if self._scheme_column:
                own &= written.str.slice(1).str.contains(scheme.spelling)
            if not scheme.counts_card_present:
                own &= written.str.starts_with("0")
            sales = Counter[int]()
            for day, sold in _sales(totals.filter(own), notable.filter(own), "day").items():
                sales[calendar.month_of(day)] += sold
            came = reports.join(notable.filter(own), on="seq", how="semi")
            months = map(calendar.month_of, calendar.clock.day(came["at"].to_numpy()).tolist())
            counts = Counter(zip(months, came["kind"], strict=True))
            figures = schemes.scheme_figures(
                scheme, sales, counts, calendar, min(self._days), self.limits
            )
            found.append(figures | {"column": self._scheme_column})
        return found

    def _notes(self, recent: pl.DataFrame, reports: pl.DataFrame, later: int) -> Iterator[str]:
        if shadow := len(recent.filter("shadow", pl.col("decision") != "approve")):
            yield f"In shadow mode, {counted(shadow, 'decision')} stopped and saved nothing."
        if later:
            yield f"Left out until the payments reach their date: {counted(later, 'report')}."
        if waiting := count_waiting(self.connection):
            yield f"Left out for want of their payment: {counted(waiting, 'report')}."
        if self.calendar.clock.counts:
            yield "Times are numbers and not dates, so the schemes' months can't be counted."
            return
        if not self._scheme_column:
            yield "No column names the card's scheme, so each scheme's ratio is of all payments."
        if not len(reports.filter(kind="warning")):
            yield "No early fraud warning is stored. Visa counts those too, so its ratio is higher."


def _volume(totals: pl.DataFrame) -> Figures:
    """Rates are among the payments that were decided here, and so leave out loaded history."""
    by = {decision: dict.fromkeys(DECIDERS, 0) for decision in DECISIONS}
    made = totals.drop_nulls("decision")
    for decision, decider, count in made["decision", "decided_by", "payments"].iter_rows():
        by[decision][decider or DECIDERS[0]] += count
    decided = int(made["payments"].sum())
    counts = {decision: sum(own.values()) for decision, own in by.items()}
    return {
        "payments": totals["payments"].sum(),
        "amount": totals["amount"].sum(),
        "decided": decided,
        "decisions": {
            decision: {"count": count, "rate": _share(count, decided), "by": by[decision]}
            for decision, count in counts.items()
        },
    }


def _sales(totals: pl.DataFrame, notable: pl.DataFrame, key: str) -> Counter[Any]:
    """Those that went through, by `key`."""
    sales = Counter(dict(totals.group_by(key).agg(pl.sum("sales")).iter_rows()))
    return sales - Counter(notable.filter("sale", ~pl.col("through"))[key])


def _rate(cohort: Cohort, curve: DelayCurve | None, bunch: float) -> Figures:
    count, total = int(cohort.reports.sum()), int(cohort.payments.sum())
    figures: Figures = {"count": count, "rate": _share(count, total)}
    if not (curve and total):
        return figures | {"share_reported": None, "projected": False, "final": undefined()}
    share = cohort.share_reported(curve)
    final = cohort.final_rate(curve, bunch)
    return figures | {"share_reported": share, "projected": share < _MATURE, "final": final}


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _headline(figures: Figures) -> str:
    period, saving = figures["period"], figures["saving"]

    def shown(value: float) -> str:
        return money(value, figures["currency"])

    start = f"From {period['first']} to {period['last']}, frauddesk decided"
    if not period["decided"]:
        return f"{start} no payment."
    text = f"{start} {counted(period['decided'], 'payment')} and saved "
    if not saving["estimated"]["payments"]:
        text += f"{shown(saving['known']['value'])} that is known."
    else:
        text += (
            f"about {with_interval(saving['total'], shown)}: {shown(saving['known']['value'])} "
            f"known and {shown(saving['estimated']['value'])} estimated."
        )
    if left := saving["not_estimated"]["payments"]:
        text += f" That leaves out {counted(left, 'stopped payment')} that can't be estimated."
    return text
