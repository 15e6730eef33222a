"""The ways in which the test rows are cut into slices: by amount, entity history and column."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Self

import numpy as np
import polars as pl

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.audit.evidence import values_of
from frauddesk.config import Settings
from frauddesk.config.durations import DAY, HOUR, MINUTE, SECOND, parse_duration
from frauddesk.data.dataset import Dataset
from frauddesk.data.masking import mask_card_numbers, quoted
from frauddesk.data.names import folded
from frauddesk.data.outcomes import FRAUD, UNKNOWN, Outcomes
from frauddesk.errors import InputError
from frauddesk.features import words
from frauddesk.features.defaults import LOOK_BACK
from frauddesk.features.source import FeatureSource, Key
from frauddesk.metrics.evaluation import Evaluation, PeriodDecisions
from frauddesk.metrics.figures import Figures
from frauddesk.parallel import in_parallel
from frauddesk.policy.actions import is_alert

_QUANTILES = (0.25, 0.5, 0.75, 0.9, 0.99)

MEMORY = parse_duration(LOOK_BACK)
MOST_ENTITIES = 3

_MOST_PERIODS = 10
_PERIOD_LENGTHS = (SECOND, MINUTE, 15 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR)
_PERIOD_DAYS = (1, 2, 7, 14, 28, 91)
_MOST_CATEGORIES, _MOST_LEVELS, _MOST_GAPS = 3, 8, 4
_LEAST_COVERED = 0.3
_LONGEST_NAME = 200


def amount_bands(evaluation: Evaluation) -> Figures | None:
    if evaluation.amount is None:
        return None
    bands = band_rows(evaluation.amount)
    table = [{"name": name} | _band(evaluation, rows) for name, rows in bands.items()]
    return {
        "bands": [band for band in table if band["rows"]],
        "top_tenth": _top_tenth(evaluation, np.maximum(evaluation.amount, 0)),
    }


def band_rows(amount: Floats) -> dict[str, Bools]:
    amount = np.maximum(amount, 0)  # keeps NaN, which falls in no band
    edges = [0.0, *_round_edges(amount[amount > 0]), np.inf]
    return {
        _name(low, high): (low <= amount) & (amount < high) for low, high in pairwise(edges)
    } | {"No amount": np.isnan(amount)}


def _top_tenth(evaluation: Evaluation, amount: Floats) -> Figures | None:
    frauds = amount[(evaluation.label == FRAUD) & ~np.isnan(amount)]
    if not len(frauds):
        return None
    least = np.quantile(frauds, 0.9, method="higher")
    return {"from": least} | _band(evaluation, amount >= least)


def _band(evaluation: Evaluation, rows: Bools) -> Figures:
    judged = len(evaluation.counted) > 0
    if judged:
        rows = rows & (evaluation.label != UNKNOWN)
    alert = rows & is_alert(evaluation.decided.decision)
    fraud = rows[evaluation.counted] & evaluation.fraud
    caught = fraud & alert[evaluation.counted]
    return {
        "rows": rows.sum(),
        "alerts": alert.sum(),
        "frauds": fraud.sum() if judged else None,
        "caught": caught.sum() if judged else None,
        "catch_rate": evaluation.bootstrap.share(caught, fraud),
    }


def _round_edges(amount: Floats) -> list[float]:
    if not len(amount):
        return []
    return sorted({float(f"{edge:.1g}") for edge in np.quantile(amount, _QUANTILES)})


def _name(low: float, high: float) -> str:
    if high == np.inf:
        return f"{low:,.12g} and over"
    return f"{low:,.12g} to under {high:,.12g}" if low else f"Under {high:,.12g}"


@dataclass(frozen=True)
class EntityHistory:
    """What had happened to each test row's entity before it arrived.

    Each array has a value per test row.
    """

    noun: str
    keyed: Bools
    new: Bools  # no strictly earlier transaction within the features' look-back
    unreported: Bools  # it had had a fraud that was not reported yet, and no recent known one

    @classmethod
    def of(cls, decided: PeriodDecisions, source: FeatureSource, key: Key) -> Self:
        rows, begins = source.grouped(key)
        entity = np.full(len(source.time), -1)
        entity[rows] = begins.cumsum() - 1
        new = np.zeros(len(entity), bool)
        new[rows] = _after_silence(source.time[rows], begins)
        if decided.census:
            new[decided.test] = decided.census.new[key]
        unreported = np.zeros(len(decided.score), bool)
        if decided.dataset.outcomes:
            end = decided.dataset.timeline.end
            unreported = _unreported(decided.dataset.outcomes, end, entity, decided.test)
        return cls(words.noun(key), entity[decided.test] >= 0, new[decided.test], unreported)


def entity_pasts(decided: PeriodDecisions) -> list[EntityHistory]:
    source = FeatureSource(decided.dataset.transactions)
    keys = decided.dataset.schema.entities[:MOST_ENTITIES]
    in_parallel(source.codes, {part for key in keys for part in key})
    return in_parallel(lambda key: EntityHistory.of(decided, source, key), keys)


def _after_silence(time: Ints, begins: Bools) -> Bools:
    """For rows in order of entity and time. Rows that share a time don't see each other."""
    pause = np.diff(time, prepend=time[:1])
    leads = begins | (pause > 0)
    silent: Bools = (begins | (pause > MEMORY))[leads][leads.cumsum() - 1]
    return silent


def _unreported(outcomes: Outcomes, end: int, entity: Ints, test: slice) -> Bools:
    label_spans, time = outcomes.label_spans, outcomes.time
    upheld = label_spans.fraud & (label_spans.start < end) & (end <= label_spans.end)
    upheld &= entity[label_spans.position] >= 0
    frauds, reported = label_spans.position[upheld], label_spans.start[upheld]
    rows = np.arange(test.start, test.stop)
    rows = rows[np.isin(entity[rows], entity[frauds])]
    # One sorted number for entity and place in the file lets one search count every row's events.
    stride = len(time) + 1
    places = entity[rows] * stride + rows

    def passed(moments: Ints) -> Ints:
        events = entity[frauds] * stride + time.searchsorted(moments, side="right")
        return np.sort(events).searchsorted(places, side="right")

    known = passed(reported)
    result = np.zeros(len(time), bool)
    result[rows] = (passed(time[frauds]) > known) & (known == passed(reported + MEMORY))
    return result[test]


@dataclass(frozen=True)
class Grouping:
    """One way to cut the test rows into slices."""

    kind: str
    title: str
    # Each slice's name, the words that identify it outside its table, and its test rows.
    slices: list[tuple[str, str, Bools]]


def groupings(evaluation: Evaluation, entities: list[EntityHistory]) -> Iterator[Grouping]:
    decided = evaluation.decided
    yield _periods(evaluation)
    if entities:
        own = [part for entity in entities for part in _new_and_returning(entity)]
        yield Grouping("entities", "New and returning entities", own)
    yield _missing(evaluation)
    if evaluation.amount is not None:
        bands = band_rows(evaluation.amount).items()
        named = [(name, f"amount: {name.lower()}", rows) for name, rows in bands]
        yield Grouping("amount", "Amount", named)
    for column in chosen_columns(decided.dataset, decided.settings) or _main_categories(decided):
        yield _category(decided, column)


def chosen_columns(dataset: Dataset, settings: Settings) -> list[str]:
    """The columns that `slice_by` names."""
    columns = dataset.schema.columns
    usable = [name for name, column in columns.items() if column.kind in ("category", "number")]
    by_fold = {folded(name): name for name in usable}
    chosen = []
    for name in settings.slice_by:
        found = name if name in usable else by_fold.get(folded(name))
        if found is None:
            options = f"Use one of: {', '.join(usable[:30])}." if usable else "Leave it out."
            raise InputError(
                f"--slice-by {quoted(name)} is not a category or a number that was read from "
                f"{dataset.name}. {options}"
            )
        chosen.append(found)
    return list(dict.fromkeys(chosen))


def _periods(evaluation: Evaluation) -> Grouping:
    transactions = evaluation.decided.dataset.transactions
    clock, time = transactions.clock, transactions.time[evaluation.decided.test]
    shown = evaluation.counted if len(evaluation.counted) else np.arange(len(time))
    local = clock.local(time)
    span = int(local[shown].max() - local[shown].min())
    lengths = (*_PERIOD_LENGTHS, *(days * DAY for days in _PERIOD_DAYS))
    longest = (span // (_MOST_PERIODS * DAY) + 1) * DAY
    length = next((size for size in lengths if span // size < _MOST_PERIODS), longest)
    first = local[shown[0]] - local[shown[0]] % min(length, DAY)
    period = (local - first) // length

    def name(rows: Ints) -> str:
        ends = [clock.show(time[row]) for row in (rows[0], rows[-1])]
        if length >= MINUTE and not clock.counts:
            ends = [f"{end} 00:00"[: 10 if length >= DAY else 16] for end in ends]
        return " to ".join(dict.fromkeys(ends))

    names = {number: name(shown[period[shown] == number]) for number in np.unique(period[shown])}
    slices = [(text, f"period {text}", period == number) for number, text in names.items()]
    return Grouping("period", "Period", slices)


def _new_and_returning(entity: EntityHistory) -> list[tuple[str, str, Bools]]:
    parts = {"New": entity.new, "Returning": entity.keyed & ~entity.new}
    return [
        (f"{word} {entity.noun}", f"{word.lower()} {entity.noun}", rows)
        for word, rows in parts.items()
    ]


def _missing(evaluation: Evaluation) -> Grouping:
    """The gaps in the columns that matter most to the model. Columns often go missing together."""
    decided = evaluation.decided
    gaps: dict[str, Bools] = {}
    if evaluation.amount is not None and np.isnan(evaluation.amount).any():
        gaps[decided.dataset.schema.amount or "amount"] = np.isnan(evaluation.amount)
    for column in decided.columns:
        if len(gaps) < _MOST_GAPS and (values := _values(decided, column)).has_nulls():
            rows = values.is_null().to_numpy()
            if not any(np.array_equal(rows, other) for other in gaps.values()):
                gaps[column] = rows
    slices = [(f"{name} is missing", f"{name} is missing", rows) for name, rows in gaps.items()]
    if gaps:
        whole = ~np.any(list(gaps.values()), axis=0)
        rest = "None of these is missing" if len(gaps) > 1 else f"{next(iter(gaps))} is present"
        slices.append((rest, f"with {', '.join(gaps)} present", whole))
    return Grouping("missing", "Missing data", slices)


def _main_categories(decided: PeriodDecisions) -> list[str]:
    schema = decided.dataset.schema
    keys = decided.audit.keys_only | {part for key in schema.entities for part in key}
    categories = [name for name in decided.columns if schema.columns[name].kind == "category"]
    telling = (
        name for name in categories if name not in keys and _has_common_values(decided, name)
    )
    return list(islice(telling, _MOST_CATEGORIES))


def _has_common_values(decided: PeriodDecisions, column: str) -> bool:
    """The commonest values of a column of references would make slices of next to nothing."""
    counts = _values(decided, column).drop_nulls().unique_counts()
    covered = float(counts.top_k(_MOST_LEVELS).sum())
    return len(counts) > 1 and covered >= _LEAST_COVERED * float(counts.sum())


def _category(decided: PeriodDecisions, column: str) -> Grouping:
    values = _values(decided, column)
    missing = values.is_null().to_numpy()
    counts = values.drop_nulls().value_counts().sort(["count", "value"], descending=[True, False])
    if values.dtype.is_numeric() and len(counts) > _MOST_LEVELS:
        parts = _quartiles(values)
    else:
        parts = [
            (_level(value), values.eq_missing(value).to_numpy())
            for value in counts["value"][:_MOST_LEVELS]
        ]
        others = ~np.any([missing, *(rows for _, rows in parts)], axis=0)
        parts.append(("(any other)", others))
    parts.append(("(missing)", missing))
    return Grouping("category", column, [(name, f"{column}: {name}", rows) for name, rows in parts])


def _quartiles(values: pl.Series) -> list[tuple[str, Bools]]:
    numbers = values.to_numpy()
    cuts = np.unique(np.nanquantile(numbers, [0, 0.25, 0.5, 0.75], method="higher"))
    return [
        (
            f"{low:,.6g} and over" if high == np.inf else f"{low:,.6g} to under {high:,.6g}",
            (low <= numbers) & (numbers < high),
        )
        for low, high in pairwise([*cuts, np.inf])
    ]


def _level(value: str | float) -> str:
    if not isinstance(value, str):
        return f"{value:.12g}"
    # Masking comes first: a card number that was cut short would no longer be recognised.
    return mask_card_numbers(value)[:_LONGEST_NAME]


def _values(decided: PeriodDecisions, column: str) -> pl.Series:
    return values_of(decided.dataset, column)[decided.test]
