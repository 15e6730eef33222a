"""The features that a data set gets by default, from its roles and columns before the cutoff."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import combinations, permutations

import numpy as np
import polars as pl

from frauddesk.config.durations import DAY, parse_duration
from frauddesk.data.dataset import Dataset
from frauddesk.data.masking import mask_card_numbers
from frauddesk.features import activity, amounts, frauds, places, refusals, rows
from frauddesk.features.declaration import Feature
from frauddesk.features.lookback import Place
from frauddesk.features.rows import Category
from frauddesk.features.source import FeatureSource, Key
from frauddesk.features.words import name_words

_SAMPLE_ROWS = 200_000
# A rarer value teaches little, and the bundle must not list single customers' details.
_FEWEST_PER_LEVEL = 20
_LATITUDE = {"lat", "latitude"}
_LONGITUDE = {"lon", "lng", "long", "longitude"}

WINDOWS = ("1h", "1d", "7d", "30d")
LOOK_BACK = "90d"

MOST_LEVELS = 40
_MOST_ID_LEVELS = 1000
# These keep the number of features linear in the number of columns.
_MOST_CATEGORIES = 8
_MOST_HABITS = 4
_MOST_LINKED_ENTITIES = 4
_MOST_COMPARED = 40
_MOST_MISMATCHES = 10
_MOST_PLACES = 3
# Rows that share a time don't see each other, so with fewer times a history only tells the date.
_FEWEST_MOMENTS = 5


class ColumnSurvey:
    """The latest rows before the cutoff, and the columns that the audit allows."""

    def __init__(self, dataset: Dataset, excluded: Collection[str]) -> None:
        transactions = dataset.transactions
        end = transactions.count_before(dataset.timeline.cutoff)
        rows = slice(max(end - _SAMPLE_ROWS, 0), end)
        self.span = int(transactions.time[end - 1] - transactions.time[0])
        self.moments = 1 + int(np.count_nonzero(np.diff(transactions.time[:end])))
        self.entities = dataset.schema.entities
        self.has_amount = transactions.amount is not None
        self.has_refusals = transactions.refused is not None and transactions.refused[:end].any()
        self.source = FeatureSource(
            replace(
                transactions,
                time=transactions.time[rows],
                amount=None if transactions.amount is None else transactions.amount[rows],
                columns=transactions.columns[rows],
                refused=None,
            )
        )
        self.kinds = {
            name: column.kind
            for name, column in dataset.schema.columns.items()
            if name not in excluded
        }

    def inputs(self, kind: str) -> list[str]:
        """Columns of a kind that vary and are not an entity's id."""
        return [
            name
            for name, its_kind in self.kinds.items()
            if its_kind == kind and (name,) not in self.entities and self.distinct(name) > 1
        ]

    def distinct(self, column: str) -> int:
        return self.source.column(column).n_unique()

    def is_short_number(self, column: str) -> bool:
        """Whether every value has few enough digits to be exact as a model's input."""
        return bool(self.source.column(column).drop_nulls().str.contains(r"^[0-9]{1,7}$").all())

    @cached_property
    def has_time_of_day(self) -> bool:
        return len(np.unique(self.source.clock.local(self.source.time) % DAY)) > 1

    def small_amount(self) -> float | None:
        """The amount that a tenth of the payments stay under, to one digit."""
        paid = self.source.amount[self.source.amount > 0]
        return float(f"{np.quantile(paid, 0.1):.1g}") if len(paid) else None

    def with_levels(self, feature: Category, most: int) -> Category:
        """The feature with its commonest values as the known ones."""
        counts = feature.texts(self.source).drop_nulls().rename("value").value_counts()
        common = counts.filter(pl.col("count") >= _FEWEST_PER_LEVEL)
        values = common.sort("count", "value", descending=[True, False])["value"].head(most)
        known = tuple(value for value in values if mask_card_numbers(value) == value)
        return feature.model_copy(update={"known": known})

    def varies_within(self, entity: Key, column: str) -> bool:
        """False for a fact about the entity itself, such as a cardholder's town."""
        rows, begins = self.source.grouped(entity)
        codes, repeats = self.source.codes(column)[rows], ~begins[1:]
        return bool(((codes[1:] != codes[:-1]) & repeats).sum() > 0.01 * repeats.sum())

    def places(self) -> list[Place]:
        """Latitude and longitude columns whose names are otherwise the same."""

        def by_rest(marks: set[str], limit: int) -> dict[tuple[str, ...], str]:
            return {
                tuple(word for word in name_words(name) if word not in marks): name
                for name in self.inputs("number")
                if marks & set(name_words(name))
                and not (np.abs(self.source.numbers(name)) > limit).any()
            }

        latitudes, longitudes = by_rest(_LATITUDE, 90), by_rest(_LONGITUDE, 360)
        return [(name, longitudes[rest]) for rest, name in latitudes.items() if rest in longitudes]

    def comparable(self, columns: list[str]) -> list[tuple[str, str]]:
        """Pairs that share a word of their names and usually, but not always, agree."""
        pairs = [
            (one, other)
            for one, other in combinations(columns, 2)
            if {word for word in name_words(one) if len(word) > 2} & set(name_words(other))
        ]
        texts = {
            name: self.source.column(name).tail(20_000).str.to_lowercase()
            for name in {name for pair in pairs for name in pair}
        }
        agreement = {pair: (texts[pair[0]] == texts[pair[1]]).drop_nulls() for pair in pairs}
        return [
            pair for pair, same in agreement.items() if 0.2 * len(same) < same.sum() < len(same)
        ]


def default_features(survey: ColumnSurvey, emails: list[str]) -> list[Feature]:
    """Every default feature. The caller drops those that need an amount or outcomes it lacks."""
    categories = survey.inputs("category")
    features = [*_of_the_row(survey, categories, emails)]
    if survey.moments < _FEWEST_MOMENTS:
        return features
    for entity in survey.entities:
        features += _of_an_entity(survey, entity)
    for entity, other in permutations(survey.entities[:_MOST_LINKED_ENTITIES], 2):
        if not set(other) <= set(entity):
            features += [activity.Distinct(per=entity, of=other, window=w) for w in ("1d", "30d")]
    if survey.entities:
        features += _of_the_customer(survey, categories)
    for column in sorted(categories, key=lambda name: -survey.distinct(name))[:_MOST_CATEGORIES]:
        features += _of_a_category(survey, (column,))
    return features


def raw_ids(survey: ColumnSurvey) -> list[Feature]:
    """Entities' ids as inputs, for one member of the model of plentiful fraud."""
    columns = [name for name, *rest in survey.entities if not rest]
    # Numbered ids are often issued in ranges, which a number can use and a category can't.
    return [
        rows.Number(column=name)
        if survey.is_short_number(name)
        else survey.with_levels(rows.Category(column=name), _MOST_ID_LEVELS)
        for name in columns
        if survey.kinds.get(name) == "category"
    ]


def is_fingerprint(feature: Feature) -> bool:
    """Whether it tells one entity or payment from another, more than it says what is going on."""
    levels = amounts.Sum | amounts.Mean | amounts.Spread | amounts.Maximum
    return isinstance(feature, rows.Cents) or (isinstance(feature, levels) and feature.length > DAY)


def _of_the_row(
    survey: ColumnSurvey, categories: list[str], emails: list[str]
) -> Iterator[Feature]:
    yield rows.Amount()
    yield rows.Cents()
    if survey.has_time_of_day:
        yield rows.Hour()
    if survey.span >= 14 * DAY:  # in less, the weekday only tells the date
        yield rows.Weekday()
    for column in survey.inputs("number"):
        yield rows.Number(column=column)
    for column in survey.inputs("date"):
        yield rows.Age(column=column)
    for column in categories:
        yield survey.with_levels(rows.Category(column=column), MOST_LEVELS)
    for column in emails:
        yield survey.with_levels(rows.EmailDomain(column=column), MOST_LEVELS)
    for column, other in survey.comparable(categories[:_MOST_COMPARED])[:_MOST_MISMATCHES]:
        yield rows.Mismatch(column=column, other=other)
    located = survey.places()[:_MOST_PLACES]
    for index, place in enumerate(located):
        for other_place in located[index + 1 :]:
            yield places.Distance(place=place, other=other_place)


def _of_an_entity(survey: ColumnSurvey, per: Key) -> Iterator[Feature]:
    # Over a window much longer than the data, counts and sums only tell the date.
    counted = [w for w in WINDOWS if parse_duration(w) <= survey.span / 2 or w == WINDOWS[0]]
    for window in WINDOWS:
        if window in counted:
            yield activity.Count(per=per, window=window)
            yield amounts.Sum(per=per, window=window)
        yield amounts.Mean(per=per, window=window)
    # More attempts never lower the risk, so it takes this to say that an entity is established.
    yield activity.GoodCount(per=per, window=counted[-1])
    if survey.has_refusals:
        yield from (refusals.Refusals(per=per, window=window) for window in counted)
        yield from (refusals.RefusalShare(per=per, window=window) for window in ("1d", "30d"))
    for window in ("1d", "7d", "30d"):
        yield amounts.Maximum(per=per, window=window)
    for window in ("7d", "30d", LOOK_BACK):
        yield amounts.AmountRatio(per=per, window=window)
    yield amounts.Spread(per=per, window="30d")
    yield amounts.ZScore(per=per, window=LOOK_BACK)
    for short in ("1d", "7d"):
        yield amounts.MeanRatio(per=per, short=short, window=LOOK_BACK)
    for short in ("1h", "1d"):
        yield activity.CountShare(per=per, short=short, window="30d")
    yield activity.SinceLast(per=per, window=LOOK_BACK)
    yield activity.IsNew(per=per, window=LOOK_BACK)
    if small := survey.small_amount():
        yield amounts.SmallRun(per=per, below=small, window="1d")
    for window in ("7d", "14d", "30d", LOOK_BACK):
        yield frauds.KnownFrauds(per=per, window=window)
    for window in ("7d", "30d"):
        yield frauds.FraudRate(per=per, window=window)
    yield frauds.SinceFraud(per=per, window=LOOK_BACK)
    yield frauds.SinceFirstFraud(per=per, window="30d")
    yield frauds.LastOutcome(per=per, window="30d")
    yield frauds.FraudRun(per=per, window=LOOK_BACK)
    yield frauds.FraudRunAge(per=per, window=LOOK_BACK)


def _of_the_customer(survey: ColumnSurvey, categories: list[str]) -> Iterator[Feature]:
    """The first entity is the one that pays, and so the one with habits."""
    per, *others = survey.entities
    if survey.has_time_of_day:
        yield activity.HourDistance(per=per, window=LOOK_BACK)
    for place in survey.places()[:_MOST_PLACES]:
        if survey.varies_within(per, place[0]):
            yield places.DistanceFromLast(per=per, place=place, window="30d")
            yield places.Speed(per=per, place=place, window="30d")

    choices = [(c,) for c in categories[:_MOST_COMPARED] if survey.varies_within(per, c)]
    for of in [*others[: _MOST_LINKED_ENTITIES - 1], *choices[:_MOST_HABITS]]:
        if of := tuple(part for part in of if part not in per):
            yield activity.FirstUse(per=per, of=of, window=LOOK_BACK)
            yield activity.DistinctShare(per=per, of=of, short="1d", window=LOOK_BACK)
            yield activity.Count(per=per + of, window="1d")
            yield activity.Count(per=per + of, window=LOOK_BACK)
            yield activity.GoodCount(per=per + of, window=LOOK_BACK)
            # A lapsed habit is a risk, which a shorter time since its last use may not lower.
            yield activity.SettledCount(per=per + of, short="1d", window="7d")
            yield activity.CountShare(per=per + of, short="1d", window=LOOK_BACK)
            yield activity.SinceLast(per=per + of, window=LOOK_BACK)
    for of in choices[:_MOST_HABITS]:
        yield activity.Distinct(per=per, of=of, window="1d")
        yield amounts.ZScore(per=per + of, window=LOOK_BACK)
        yield amounts.Spread(per=per + of, window=LOOK_BACK)
        yield amounts.Maximum(per=per + of, window=LOOK_BACK)


def _of_a_category(survey: ColumnSurvey, per: Key) -> Iterator[Feature]:
    yield activity.Frequency(per=per, window="30d")
    yield amounts.ZScore(per=per, window="30d")
    yield frauds.FraudRate(per=per, window=LOOK_BACK, weight=50)
    if survey.has_refusals:
        yield refusals.RefusalShare(per=per, window="1d")
