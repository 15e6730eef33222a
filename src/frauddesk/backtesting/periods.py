"""The periods of a backtest, the traffic in them, and what its figures assume."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from frauddesk.arrays import Ints, Labels
from frauddesk.config.durations import DAY, HOUR, MINUTE, SECOND, describe_duration
from frauddesk.data.clock import Clock
from frauddesk.data.outcomes import FRAUD
from frauddesk.data.timeline import Timeline
from frauddesk.metrics.baselines import today_assumptions
from frauddesk.metrics.evaluation import Evaluation, Matured, PeriodDecisions
from frauddesk.metrics.figures import Figures
from frauddesk.policy.week import describe_exceptions
from frauddesk.wording import counted, exact, in_currency

_MOST_BARS = 200
_BAR_LENGTHS = (SECOND, MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY, 28 * DAY)

_SHORT_PERIOD = 7 * DAY


def timeline_figures(decided: PeriodDecisions) -> Figures:
    dataset = decided.dataset
    timeline, clock = dataset.timeline, dataset.transactions.clock
    known = dataset.outcomes.known_before(timeline.end) if dataset.outcomes else None
    first = decided.periods[0].fit if decided.periods else decided.fit
    periods = [period.model_dump() for period in first.periods] + _later_periods(decided, known)
    return {
        "as_of": clock.show(timeline.as_of),
        "time_unit": clock.counts,
        "zone": clock.zone,
        "label_delay_days": None if timeline.delay is None else timeline.delay / DAY,
        "delay_estimated": timeline.delay_estimated,
        "periods": [
            period | {"start": clock.show(period["start"]), "end": clock.show(period["end"])}
            for period in periods
        ],
        "traffic": _traffic(decided, known),
    }


def counted_moments(timeline: Timeline, clock: Clock, first: int, last: int) -> Ints:
    """Every moment at which these figures count the rows so far, from the first to the last."""
    edges = _bars(clock, first, last)[1]
    return np.union1d(edges, [*chain(*_later_spans(timeline, last).values())])


def _later_spans(timeline: Timeline, last: int) -> dict[str, tuple[int, int]]:
    """The gap of unmatured rows before the test period, the period itself and its young tail."""
    delay, end = timeline.delay or 0, last + 1
    matured = min(max(timeline.end - delay, timeline.cutoff), end)
    return {
        "gap": (timeline.cutoff - delay, timeline.cutoff),
        "test": (timeline.cutoff, matured),
        "unmatured": (matured, end),
    }


def _later_periods(decided: PeriodDecisions, known: Labels | None) -> list[Figures]:
    time, periods = decided.dataset.transactions.time, []
    for name, span in _later_spans(decided.dataset.timeline, int(time[decided.test][-1])).items():
        if (rows := _rows_between(decided, np.array(span))[0]) > 0:
            own = slice(*time.searchsorted(span))
            frauds = None if known is None else (known[own] == FRAUD).sum()
            size = {"rows": rows, "frauds": frauds}
            periods.append({"name": name, "start": span[0], "end": span[1]} | size)
    return periods


def _rows_between(decided: PeriodDecisions, moments: Ints) -> Ints:
    if decided.census:
        return np.diff([decided.census.rows_before[moment] for moment in moments])
    return np.diff(decided.dataset.transactions.time[: decided.test.stop].searchsorted(moments))


def _bars(clock: Clock, first: int, last: int) -> tuple[int, Ints]:
    """The length of the chart's bars, and their edges."""
    span = last - first
    fitting = (length for length in _BAR_LENGTHS if span // length < _MOST_BARS)
    length = next(fitting, (span // (_MOST_BARS * DAY) + 1) * DAY)
    start = first - clock.local(np.array([first]))[0] % min(length, DAY)
    return length, np.arange(start, last + length + 1, length)


def _traffic(decided: PeriodDecisions, known: Labels | None) -> Figures:
    transactions = decided.dataset.transactions
    clock, time = transactions.clock, transactions.time[: decided.test.stop]
    first = decided.census.first if decided.census else int(time[0])
    length, edges = _bars(clock, first, int(time[-1]))
    bounds = time.searchsorted(edges)
    frauds = None if known is None else np.flatnonzero(known == FRAUD).searchsorted(bounds)
    return {
        "bar": describe_duration(length).removeprefix("1 "),
        "edges": [clock.show(edge) for edge in edges],
        "rows": _rows_between(decided, edges),
        "frauds": None if frauds is None else np.diff(frauds),
    }


def assumptions(evaluation: Evaluation) -> list[str]:
    decided = evaluation.decided
    sentences = [
        *_label_timing(decided),
        *_uncounted(decided),
        *_costs(decided),
        _capacity(decided),
        _days(evaluation),
        *_part_days(decided),
        *today_assumptions(decided.today),
        *decided.fit.notes,
        *_earlier_periods(decided),
        *decided.dataset.assumptions,
    ]
    return list(dict.fromkeys(sentences))


def _earlier_periods(decided: PeriodDecisions) -> Iterator[str]:
    """What held for an earlier period's model, and does not for the last, which is described."""
    said = {*decided.fit.notes, *(finding.text for finding in decided.audit.findings)}
    topics = {finding.topic for finding in decided.audit.findings if finding.serious}
    for place, period in enumerate(decided.periods[:-1], 1):
        serious = [f.text for f in period.audit.findings if f.serious and f.topic not in topics]
        sentences = [text for text in (*period.fit.notes, *serious) if text not in said]
        said.update(sentences)
        if later := sorted(decided.audit.excluded.keys() - period.audit.excluded.keys()):
            sentences.append(
                f"Its model could read {', '.join(later)}, which the last period's audit left out. "
                "Use --ignore to keep that from every period."
            )
        yield from (f"Period {place}: {sentence}" for sentence in sentences)


def _label_timing(decided: PeriodDecisions) -> list[str]:
    timeline = decided.dataset.timeline
    if decided.dataset.outcomes is None:
        return []
    if timeline.delay is None:
        return [
            "No label timing was given, so every outcome is taken as known at once and no feature "
            "uses labels. Real reports come late: give --label-delay or --label-time."
        ]
    delay = describe_duration(timeline.delay)
    source = (
        "a label delay estimated from the reports before the test period"
        if timeline.delay_estimated
        else "the label delay that you gave"
    )
    return [f"No report within {delay} means legitimate ({source}). Younger rows are not counted."]


def _uncounted(decided: PeriodDecisions) -> list[str]:
    if not Matured.of(decided.dataset, decided.test).lacks_legitimate:
        return []
    return ["No figure counts any test row, because too few are known to be legitimate."]


def _costs(decided: PeriodDecisions) -> list[str]:
    if decided.probability is None:
        return []
    costs = decided.settings

    def price(cost: float) -> str:
        return in_currency(exact(cost), decided.dataset.schema.currency)

    loss, insult = price(costs.fraud_cost), price(costs.decline_cost)
    if decided.dataset.transactions.amount is not None:
        loss = f"its amount plus {price(costs.chargeback_fee)}"
        insult += f" plus {exact(costs.margin * 100)}% of the amount"
    challenge = (
        f"A challenge costs {price(costs.challenge_cost)}, stops "
        f"{exact(costs.challenge_stop_rate * 100)}% of fraud losses and loses "
        f"{exact(costs.challenge_abandon_rate * 100)}% of good customers' sales. These rates are "
        "assumed: a file can't show them."
    )
    return [
        f"An approved fraud costs {loss}, and declining a good customer costs {insult}. "
        f"A review costs {price(costs.review_cost)} and stops "
        f"{exact(costs.review_catch_rate * 100)}% of the frauds that it sees.",
        *([challenge] if costs.challenge else []),
    ]


def _capacity(decided: PeriodDecisions) -> str:
    room = counted(decided.capacity, "transaction")
    others = describe_exceptions(decided.settings.weekday_capacity)
    sentence = f"Analysts can review {room} a day{others}, as they arrive"
    if decided.settings.review_capacity is None:
        return sentence + " (1% of a median day; set yours with --review-capacity)."
    return sentence + "."


def _days(evaluation: Evaluation) -> str:
    uncounted = 0 < len(evaluation.counted) < len(evaluation.day)
    rows = ", with the rows that other figures don't count" if uncounted else ""
    return f"Alerts, reviews and declines a day are means over {evaluation.period}{rows}."


def _part_days(decided: PeriodDecisions) -> list[str]:
    length = decided.dataset.transactions.time[decided.test][-1] - decided.dataset.timeline.cutoff
    if length >= _SHORT_PERIOD:
        return []
    return [
        f"The test period lasts only {describe_duration(length)}. Daily figures count a part "
        "of a day as a whole one, so they may run low."
    ]
