"""The card schemes' monitoring ratios, by the calendar month in which each report came.

Visa's VAMP counts fraud warnings and disputes of any reason, so one fraud may count twice, over
that month's sales. Mastercard's ECM counts disputes alone, over the sales of the month before.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from frauddesk.config.durations import DAY
from frauddesk.metrics.figures import Figures
from frauddesk.results.calendar import Calendar, first_of
from frauddesk.results.thresholds import Programme, Threshold, Thresholds

MONTHS = 6
_NOTICE = 3  # months, of a threshold that is about to change
_SHORTEST_PACE = 7 * DAY  # a month's first days say too little to be scaled up in full
_STATUSES = ("under", "ratio only", "near", "over")


@dataclass(frozen=True)
class Scheme:
    """A card scheme, and how its programme counts."""

    name: str
    programme: Programme
    spelling: str  # a pattern for how payments name it
    kinds: tuple[str, ...]  # of the reports that count
    sales_lag: int  # months
    counts_card_present: bool


SCHEMES = (
    Scheme("Visa", "VAMP", r"(?i)^(visa|vi$)", ("warning", "dispute"), 0, False),
    Scheme(
        "Mastercard", "ECM", r"(?i)^(master ?card|mc\b|mc(debit|credit))", ("dispute",), 1, True
    ),
)


def scheme_figures(
    scheme: Scheme,
    sales: Mapping[int, int],
    reports: Mapping[tuple[int, str], int],
    calendar: Calendar,
    first_day: int,
    limits: Thresholds,
) -> Figures:
    """From the scheme's `sales` by month, and its `reports` by month and kind. The stored
    payments begin on `first_day`."""
    this, months = calendar.month_of(calendar.today), []
    for month in range(max(calendar.month_of(first_day), this - MONTHS + 1), this + 1):
        counts = {kind: reports.get((month, kind), 0) for kind in scheme.kinds}
        count, sold = sum(counts.values()), sales.get(month - scheme.sales_lag, 0)
        pace = _pace(calendar, month)
        ratio = count / sold if sold else None
        row = {
            "month": calendar.month_name(month),
            "disputes": counts["dispute"],
            "warnings": counts.get("warning"),
            "count": count,
            "sales": sold,
            "ratio": ratio,
            "running": month == this,
            "sales_incomplete": calendar.days_in(month - scheme.sales_lag)[0] < first_day,
            "count_at_pace": count * pace,
            # Last month's sales are all in, whereas this month's grow along with the count.
            "ratio_at_pace": ratio and ratio * (pace if scheme.sales_lag else 1),
        }
        months.append(row | _standing(row, limits, scheme.programme, month))
    return {
        "scheme": scheme.name,
        "programme": scheme.programme,
        "months": months,
        "warnings": list(_warnings(scheme, months, limits, this)),
    }


def _pace(calendar: Calendar, month: int) -> float:
    days = calendar.days_in(month)
    start, end = calendar.start_of(days.start), calendar.start_of(days.stop)
    return max((end - start) / max(calendar.now - start, _SHORTEST_PACE), 1)


def _standing(row: Figures, limits: Thresholds, programme: Programme, month: int) -> Figures:
    """The month's worst status, with the highest level that gives it."""
    levels = limits.in_force(programme, first_of(month))
    if not levels or row["ratio"] is None:
        return {"status": None, "threshold": None}
    statuses = [_status(row, level, limits.warn_at) for level in levels]
    worst = max(statuses, key=_STATUSES.index)
    those = [level for level, own in zip(levels, statuses, strict=True) if own == worst]
    level = those[-1] if worst == "over" else those[0]
    return {"status": worst, "threshold": level.model_dump(mode="json", exclude={"programme"})}


def _status(row: Figures, level: Threshold, warn_at: float) -> str:
    if row["ratio"] >= level.ratio and row["count"] >= level.count:
        return "over"
    if row["ratio_at_pace"] < warn_at * level.ratio:
        return "under"
    return "near" if row["count_at_pace"] >= warn_at * level.count else "ratio only"


def _warnings(
    scheme: Scheme, months: list[Figures], limits: Thresholds, this: int
) -> Iterator[str]:
    name = f"{scheme.name}'s {scheme.programme} ratio"
    for row in months[-2:]:
        if row["status"] in (None, "under") or not (row["running"] or row["status"] == "over"):
            continue
        level, ratio = row["threshold"], f"{row['ratio']:.2%}"
        if row["ratio_at_pace"] > row["ratio"]:
            ratio += f" so far, and {row['ratio_at_pace']:.2%} by its end at this pace"
        text = f"{name} for {row['month']} is {ratio}."
        limit = f"the “{level['level']}” threshold of {level['ratio']:.2%}"
        high = row["ratio_at_pace"] >= level["ratio"]
        if row["status"] == "over":
            text += f" That is over {limit}."
        elif high and row["count_at_pace"] >= level["count"]:
            text += f" That is set to cross {limit}."
        else:
            text += f" That {'reaches' if high else 'is near'} {limit}"
            text += (
                f", which applies from a count of {level['count']:,}. Yours is {row['count']:,}."
            )
        yield text + " Some of the sales are not stored." * row["sales_incomplete"]
    now = months[-1]
    later = _standing(now, limits, scheme.programme, this + _NOTICE)
    is_worse = _STATUSES.index(later["status"] or "under") > _STATUSES.index(
        now["status"] or "under"
    )
    if is_worse and (level := later["threshold"]):
        yield (
            f"{name} is {now['ratio_at_pace']:.2%} at this month's pace, and its "
            f"“{level['level']}” threshold will be {level['ratio']:.2%} from {level['since']}."
        )
