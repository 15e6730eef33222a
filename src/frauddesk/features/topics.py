"""What each feature is about, so that features which tell of one thing make one reason."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from frauddesk.arrays import Bools, Ints, Matrix
from frauddesk.features import activity, amounts, frauds, refusals, rows
from frauddesk.features.declaration import Feature, HistoryFeature
from frauddesk.features.network.flows import FlowFeature
from frauddesk.features.source import Key

# These have a value whenever the transaction has their key.
_ALWAYS_DEFINED = (
    activity.Count | activity.GoodCount | activity.IsNew | activity.FirstUse | activity.Distinct
    | activity.SettledCount | frauds.KnownFrauds | frauds.FraudRate | refusals.Refusals
    | refusals.RefusalShare
)  # fmt: skip
_THIS_AMOUNT = rows.Amount | rows.Cents | amounts.AmountRatio | amounts.ZScore
_USUAL_AMOUNTS = amounts.Mean | amounts.Spread | amounts.Maximum | amounts.MeanRatio
_TIME = rows.Hour | rows.Weekday | activity.HourDistance

Topic = tuple[str, ...]


class Topics:
    """A model's features by what they are about. A feature is known by its place among them."""

    def __init__(self, features: Sequence[Feature], entities: Sequence[Key]) -> None:
        self.features, self.entities = features, entities
        self.customer: Key = entities[0] if entities else ()
        self.by_kind: dict[tuple[Key, type[Feature]], list[int]] = defaultdict(list)
        self._readers: dict[str, list[int]] = defaultdict(list)
        numbers: dict[Topic, int] = {}
        usual, if_missing = [], []
        for place, feature in enumerate(features):
            topic = blank = self._topic(feature)
            if isinstance(feature, HistoryFeature):
                # That a device is absent or has no past is about the device, whatever was asked.
                blank = self._about(self._subject(feature))
            self.by_kind[getattr(feature, "key", ()), type(feature)].append(place)
            for column in _needs(feature):
                self._readers[column].append(place)
            usual.append(numbers.setdefault(topic, len(numbers)))
            if_missing.append(numbers.setdefault(blank, len(numbers)))
        self._usual, self._if_missing = np.array(usual, int), np.array(if_missing, int)
        # A fraud rate that is no higher than its prior tells of a short past, and not of fraud.
        priors = [one.prior if isinstance(one, frauds.FraudRate) else np.nan for one in features]
        self._priors = np.array(priors, np.float32)
        # For each feature of the customer's use of a thing, such as a device: the key of the two.
        self.pairs: list[Key] = [
            self._pair(one) if usual[place] == if_missing[place] else ()
            for place, one in enumerate(features)
        ]
        self._of_customer = numbers.setdefault(self._about(self.customer), len(numbers))

    def of(self, values: Matrix) -> Ints:
        """The number of each feature's topic, for one transaction."""
        topics = np.where(self.blank(values), self._if_missing, self._usual)
        if self._is_newcomer(values):  # to whom every shop and country is new
            pairs = list(map(self._pair, self.features))
            given = {pair for pair, gap in zip(pairs, np.isnan(values), strict=True) if not gap}
            topics[[bool(pair) and pair in given for pair in pairs]] = self._of_customer
        return topics

    def _is_newcomer(self, values: Matrix) -> bool:
        """Whether the customer has no past at all, as far as the features look back."""
        new = self.by_kind.get((self.customer, activity.IsNew), ())
        counts = self.by_kind.get((self.customer, activity.Count), ())
        return bool(
            new and counts and all(values[p] == 1 for p in new) and not values[counts].any()
        )

    def about_a_newcomer(self, values: Matrix) -> set[int]:
        """The features that tell only that the customer is new."""
        if not self._is_newcomer(values):
            return set()
        return set(np.flatnonzero(self.of(values) == self._of_customer).tolist())

    def blank(self, values: Matrix) -> Bools:
        """The features that tell only of something that is lacking."""
        blank: Bools = np.isnan(values) | (values <= self._priors)
        return blank

    def has(self, column: str, missing: Bools) -> bool | None:
        """Whether the transaction had a value in a key's column, if its features tell."""
        if self._is_given(column, missing):
            return True
        for place in self._readers[column]:
            feature = self.features[place]
            if isinstance(feature, _ALWAYS_DEFINED) or type(feature) is rows.Category:
                others = (other for other in _needs(feature) if other != column)
                if all(self._is_given(other, missing) for other in others):
                    return False
        return None

    def _is_given(self, column: str, missing: Bools) -> bool:
        return not missing[self._readers[column]].all()

    def _topic(self, feature: Feature) -> Topic:
        if isinstance(feature, _THIS_AMOUNT):
            return ("amount",)
        if isinstance(feature, _TIME):
            return ("time",)
        if isinstance(feature, rows.OneColumn | rows.Mismatch):
            return self._about((feature.column,))
        if isinstance(feature, FlowFeature):
            return ("transfers", feature.account)
        if not isinstance(feature, HistoryFeature) or feature.group in ("places", "refusals"):
            return (feature.group,)
        if feature.reads_outcomes and feature.per in self.entities:
            return ("known fraud",)
        if isinstance(feature, _USUAL_AMOUNTS) and feature.per == self.customer:
            return ("amount",)
        return self._about(self._subject(feature))

    def _pair(self, feature: Feature) -> Key:
        key, size = getattr(feature, "key", ()), len(self.customer)
        return key if 0 < size < len(key) and key[:size] == self.customer else ()

    def _subject(self, feature: HistoryFeature) -> Key:
        """Both a card's use of a device and the cards on a device are about the device."""
        for key in (feature.per, getattr(feature, "of", ())):
            if beside := tuple(part for part in key if part not in self.customer):
                return beside
        return feature.per

    def _about(self, key: Key) -> Topic:
        if key in self.entities:
            return ("entity", *key)
        # Numbered columns, such as V1 to V28, are measures of one kind.
        return ("column", *(re.sub(r"[\W_]*\d+$", "", column) for column in key))


def _needs(feature: Feature) -> Key:
    """The columns without which it has no value."""
    if isinstance(feature, HistoryFeature):
        return feature.key
    return (feature.column,) if type(feature) is rows.Category else ()
