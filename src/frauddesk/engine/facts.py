"""One transaction's features in words: each by itself, and several as the one fact they tell."""

import math
from collections.abc import Sequence
from typing import TypeVar, cast

import numpy as np

from frauddesk.arrays import Floats, Matrix
from frauddesk.bundle.bundle import Bundle
from frauddesk.config.durations import DAY, SECOND, describe_duration
from frauddesk.data.masking import HIDDEN, mask_card_numbers
from frauddesk.features import activity, amounts, frauds, rows, words
from frauddesk.features.declaration import HistoryFeature, window_length
from frauddesk.features.source import Key
from frauddesk.models.scorer import Reason

Kind = TypeVar("Kind", bound=HistoryFeature)
_WORTH_SAYING = 0.5  # of the contribution of the feature that leads the group


class Facts:
    """The words for one transaction's features, which are known by their places in the bundle."""

    def __init__(self, bundle: Bundle, values: Matrix, shares: Floats) -> None:
        self._bundle, self._topics = bundle, bundle.topics
        self._names, self._features = bundle.layout.names, bundle.topics.features
        self._missing = np.isnan(values)
        self._blank: list[bool] = self._topics.blank(values).tolist()
        self._newcomer = self._topics.about_a_newcomer(values)
        self._values: list[float] = values.tolist()
        self._shares: list[float] = shares.tolist()

    def single(self, place: int) -> Reason:
        return Reason(self._names[place], self._shown(place), self._shares[place], self._say(place))

    def together(self, places: Sequence[int]) -> Reason:
        """Features of one topic, strongest first, under the one that the words are about."""
        # A figure says more than the lack of one.
        least = _WORTH_SAYING * abs(self._shares[places[0]])
        strong = [place for place in places if abs(self._shares[place]) >= least]
        lead = next((place for place in strong if not self._blank[place]), places[0])
        text = self._newness(places, strong) or self._amount(lead, places)
        total = sum(self._shares[place] for place in places)
        return Reason(self._names[lead], self._shown(lead), total, text or self._two(lead, strong))

    def _shown(self, place: int) -> float | str | None:
        if self._names[place] in self._bundle.secret_inputs:
            return None
        shown = self._features[place].shown(self._values[place])
        # An old bundle may list card numbers.
        return mask_card_numbers(shown) if isinstance(shown, str) else shown

    def _say(self, place: int) -> str:
        name, feature, value = self._names[place], self._features[place], self._values[place]
        if name in self._bundle.secret_inputs:
            return f"{feature.label} is {HIDDEN}"
        if math.isnan(value):
            return self._say_missing(place)
        if type(feature) is frauds.FraudRate and (clean := self._without_fraud(feature, value)):
            return clean
        text = feature.explain(value)
        if name in self._bundle.typical:
            usual = words.number(self._bundle.typical[name])
            return f"{text} (typically {usual} across all transactions)"
        return mask_card_numbers(text) if isinstance(feature, rows.Category) else text

    def _say_missing(self, place: int) -> str:
        """Nothing may be said of "this device" unless there is one."""
        feature = self._features[place]
        if isinstance(feature, HistoryFeature):
            has = {column: self._topics.has(column, self._missing) for column in feature.key}
            if absent := [column for column in has if has[column] is False]:
                key = words.spoken(absent[0])
                if where := self._bundle.absent_where.get(absent[0]):
                    return f"no {key}, as is usual where {words.spoken(where[0])} is {where[1]}"
                return f"{key} is missing"
            if unsure := [words.noun((column,)) for column in has if has[column] is None]:
                lack = "no known fraud" if feature.reads_outcomes else "too little history"
                return f"{' or '.join(unsure)} is missing, or has {lack}"
        return feature.explain(math.nan)

    def _without_fraud(self, rate: frauds.FraudRate, value: float) -> str | None:
        """With no fraud behind it, a rate is only its prior, thinned by the legitimate outcomes."""
        known = self._known(rate.key, frauds.KnownFrauds)
        if not value or not any(one.length >= rate.length and not count for one, count in known):
            return None
        outcomes = max(round(rate.prior * rate.weight / value - rate.weight), 0)
        said = f"no fraud and {words.counted(outcomes, 'legitimate outcome')}"
        scope = f"for this {words.noun(rate.per)} {words.within(rate.window)}"
        return f"{said if outcomes else 'no outcome'} became known {scope}"

    def _two(self, lead: int, strong: Sequence[int]) -> str:
        """The lead, and another strong feature if that is more than a change of window."""
        first = self._features[lead]
        for place in strong:
            other = self._features[place]
            differs = other.group != first.group or isinstance(other, rows.OneColumn)
            if place != lead and differs and not self._blank[place]:
                return f"{self._say(lead)}, and {self._say(place)}"
        return self._say(lead)

    def _amount(self, lead: int, places: Sequence[int]) -> str | None:
        """The amount beside the norm that it departs from."""
        norms = (amounts.AmountRatio, amounts.ZScore)
        if self._missing[lead] or type(self._features[lead]) not in (rows.Amount, *norms):
            return None
        # A ratio is plainer than standard deviations.
        found = (p for kind in norms for p in places if type(self._features[p]) is kind)
        amount = iter(self._topics.by_kind.get(((), rows.Amount), ()))
        if (norm := next(found, None)) is None or (own := next(amount, None)) is None:
            return None
        said = self._features[own].explain(self._values[own])
        return f"{said}, {self._say(norm).removeprefix('amount is ')}"

    def _newness(self, places: Sequence[int], strong: Sequence[int]) -> str | None:
        """That the customer has only just begun to use a device, a shop or a country."""
        customer = self._topics.customer
        if places[0] in self._newcomer and (longest := self._longest(customer, activity.Count)):
            return f"new {words.noun(customer)}: no transactions {words.within(longest[0].window)}"
        pair = next(filter(None, (self._topics.pairs[place] for place in places)), ())
        if not pair or self._shares[places[0]] <= 0:
            return None
        if (began := self._beginning(pair)) is None:
            return None
        text, uses = began
        if uses is not None and (longest := self._longest(customer, activity.Count)):
            count, every = longest
            if every > uses and count.length >= DAY:
                others = words.counted(every - uses, "transaction")
                text += f", which had {others} without it {words.within(count.window)}"
        for place in strong:
            if self._features[place].group in ("columns", "outcomes") and not self._blank[place]:
                text += f", and {self._say(place)}"
                break
        return f"new {words.noun(pair[len(customer) :])}: {text}"

    def _beginning(self, pair: Key) -> tuple[str, float | None] | None:
        """How new the pair is, and its earlier uses if it is known that all came within a day."""
        by = f"by this {words.noun(self._topics.customer)}"
        longest, first = self._longest(pair, activity.Count), self._longest(pair, activity.FirstUse)
        if longest and longest[0].length > DAY:
            count, uses = longest
            if not uses:
                return f"not used {words.within(count.window)} {by}", 0
            last = self._longest(pair, activity.SinceLast)
            if uses == 1 and last and last[1] * SECOND < DAY:
                return f"first used {describe_duration(last[1] * SECOND)} ago {by}", 1
            if self._all_within_a_day(pair, count.length, uses):
                return f"used {words.counted(uses, 'time')} before, all in the last day, {by}", uses
        if first and first[1]:
            within = words.within(first[0].window)
            if first[0].past == "all":
                return f"not used {within} {by}", 0
            return f"no good transaction with it {within} {by}", None
        return None

    def _all_within_a_day(self, pair: Key, length: int, uses: float) -> bool:
        counts, shares = self._known(pair, activity.Count), self._known(pair, activity.CountShare)
        return any(one.length <= DAY and count == uses for one, count in counts) or any(
            one.length == length and window_length(one.short) <= DAY and share == 1
            for one, share in shares
        )

    def _known(self, key: Key, kind: type[Kind]) -> list[tuple[Kind, float]]:
        return [
            (cast(Kind, self._features[place]), self._values[place])
            for place in self._topics.by_kind.get((key, kind), ())
            if not self._missing[place]
        ]

    def _longest(self, key: Key, kind: type[Kind]) -> tuple[Kind, float] | None:
        return max(self._known(key, kind), key=lambda known: known[0].length, default=None)
