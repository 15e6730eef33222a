"""What every detector does, and the cluster centres that they share."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from pydantic import BaseModel, model_validator

from frauddesk.arrays import Floats, Matrix
from frauddesk.models.anomaly.numerics import StoredArray, require, squared_distances

FEWEST_MEMBERS = 5
MOST_CLUSTERS = 256
MOST_NUMBERS = 100_000  # in all centres together, which keeps wide data small and quick
ROUNDS = 5  # the centres need to cover the traffic, not to converge


class Centroids(BaseModel, frozen=True):
    """Ordinary traffic summed up as cluster centres."""

    centres: StoredArray  # features by clusters
    members: StoredArray

    @classmethod
    def fit(cls, rows: Matrix, random: Generator) -> Self:
        """K-means from random rows. Spread-out starts would give outliers clusters of their own."""
        count = min(MOST_CLUSTERS, MOST_NUMBERS // rows.shape[1], len(rows) // (2 * FEWEST_MEMBERS))
        centres = StoredArray.of(random.choice(rows, max(count, 1), replace=False).T)
        for _ in range(ROUNDS):
            nearest = squared_distances(rows, centres.array).argmin(axis=1)
            members = np.bincount(nearest)
            kept = members >= FEWEST_MEMBERS
            sums = np.array([np.bincount(nearest, column) for column in rows.T])
            centres = StoredArray.of(sums[:, kept] / members[kept])
        return cls(centres=centres, members=StoredArray.of(members[kept]))

    def distances(self, rows: Matrix) -> Matrix:
        """Squared, from each row to each centre."""
        return squared_distances(rows, self.centres.array)

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(len(self.centres.shape) == 2 and self.centres.shape[1] > 0, "no cluster centres")
        require(self.members.shape == self.centres.shape[1:], "wrong number of cluster sizes")
        require((self.members.array >= FEWEST_MEMBERS).all(), "a cluster is too small")
        return self


@dataclass
class EncodedRows:
    """Encoded rows, with the work that several detectors share."""

    values: Matrix
    clusters: Centroids
    _distances: Matrix | None = None

    @property
    def distances(self) -> Matrix:
        """Squared, to each cluster centre."""
        # Not `cached_property`, which before Python 3.12 makes all threads share one lock.
        if self._distances is None:
            self._distances = self.clusters.distances(self.values)
        return self._distances


class Detector(BaseModel, frozen=True):
    """One way to score how unusual a row is."""

    @classmethod
    @abstractmethod
    def fit(cls, rows: EncodedRows, random: Generator) -> Self:
        """Learn what ordinary rows look like."""

    @abstractmethod
    def measure(self, rows: EncodedRows) -> Floats:
        """How unusual each row is, on a scale of the detector's own that has no ceiling."""

    @abstractmethod
    def suits(self, features: int, clusters: int) -> bool:
        """Whether the stored arrays have the shapes that `measure` relies on."""
