"""Features of coordinates, in degrees."""

from typing import Literal

import numpy as np

from frauddesk.arrays import Floats
from frauddesk.config.durations import HOUR, MINUTE
from frauddesk.features import words
from frauddesk.features.declaration import HistoryFeature, RowFeature, Values
from frauddesk.features.lookback import Lookback, Place
from frauddesk.features.source import Fields

EARTH_RADIUS_KM = 6371.0


def _kilometres(lat: Floats, lon: Floats, other_lat: Floats, other_lon: Floats) -> Floats:
    north = np.sin(np.radians(lat - other_lat) / 2) ** 2
    east = np.sin(np.radians(lon - other_lon) / 2) ** 2
    haversine = north + np.cos(np.radians(lat)) * np.cos(np.radians(other_lat)) * east
    distance: Floats = 2 * EARTH_RADIUS_KM * np.arcsin(np.sqrt(haversine.clip(0, 1)))
    return distance


class Distance(RowFeature):
    """Kilometres between two places, each a `[latitude, longitude]` pair of columns."""

    kind: Literal["distance"] = "distance"
    place: Place
    other: Place
    group = "places"
    direction = 1

    def compute(self, source: Fields) -> Values:
        return _kilometres(*(source.numbers(column) for column in self.columns))

    @property
    def columns(self) -> tuple[str, ...]:
        return self.place + self.other

    @property
    def name(self) -> str:
        return f"{'+'.join(self.place)}_km_to_{'+'.join(self.other)}"

    @property
    def label(self) -> str:
        return f"distance in km from {'/'.join(self.place)} to {'/'.join(self.other)}"


class _Travel(HistoryFeature):
    place: Place
    group = "places"
    direction = 1

    @property
    def columns(self) -> tuple[str, ...]:
        return super().columns + self.place

    def _journey(self, history: Lookback) -> tuple[Floats, Floats]:
        """Kilometres and hours from the entity's last transaction that had coordinates."""
        lat, lon, age = history.last_place(self.place, self.length)
        distance = _kilometres(
            history.numbers(self.place[0]), history.numbers(self.place[1]), lat, lon
        )
        return distance, np.maximum(age, MINUTE) / HOUR


class DistanceFromLast(_Travel):
    """Kilometres from the entity's last position."""

    kind: Literal["distance_from_last"] = "distance_from_last"
    statistic = "km_from_last_{place}"

    def compute(self, history: Lookback) -> Values:
        return self._journey(history)[0]

    @property
    def label(self) -> str:
        return f"distance from this {self._entity}'s last transaction"

    def _say(self, value: float) -> str:
        return f"{words.number(value)} km from this {self._entity}'s last transaction"


class Speed(_Travel):
    """Kilometres an hour from the entity's last position. Gaps under a minute count as one."""

    kind: Literal["speed"] = "speed"
    statistic = "km_per_hour_{place}"

    def compute(self, history: Lookback) -> Values:
        distance, hours = self._journey(history)
        return distance / hours

    @property
    def label(self) -> str:
        return f"speed since this {self._entity}'s last transaction"

    def _say(self, value: float) -> str:
        return f"this {self._entity} would have travelled at {words.number(value)} km/h"
