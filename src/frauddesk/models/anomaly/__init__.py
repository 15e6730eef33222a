"""Detectors that model ordinary traffic, put on one scale and blended into one score."""

from collections.abc import Callable, Collection
from typing import Self

import numpy as np
from pydantic import BaseModel, Field, model_validator

from frauddesk.arrays import Floats, Matrix
from frauddesk.errors import InputError
from frauddesk.models.anomaly.detector import Centroids, Detector, EncodedRows
from frauddesk.models.anomaly.encoding import Encoding
from frauddesk.models.anomaly.methods import (
    Autoencoder,
    CentreDistance,
    Density,
    IsolationForest,
    Svm,
)
from frauddesk.models.anomaly.numerics import log_length, require
from frauddesk.models.inputs import Layout
from frauddesk.parallel import in_parallel

KINDS: dict[str, type[Detector]] = {
    "distance": CentreDistance,
    "density": Density,
    "forest": IsolationForest,
    "svm": Svm,
    "autoencoder": Autoencoder,
}
NAMES = (*KINDS, "blend")
# Density ranks fraud best on most data. The others cover for it where clusters fit badly.
BLEND = {"density": 4, "distance": 1, "forest": 1}
FEWEST_ROWS = 20
TRIMMED = 0.01  # about the share of fraud in card traffic
CHUNK = 1_024  # rows scored at a time, few enough to stay in the processor's cache

__all__ = ["FEWEST_ROWS", "NAMES", "Detectors", "fit_detectors"]


class Scale(BaseModel, frozen=True, allow_inf_nan=False):
    """Puts the median of recent traffic at 0 and its 99th percentile at 1."""

    median: float
    unit: float = Field(gt=0)

    @classmethod
    def fit(cls, measures: Floats) -> Self:
        median, high = np.quantile(measures, [0.5, 0.99])
        return cls(median=median, unit=high - median if high - median > 1e-6 else 1)

    def apply(self, measures: Floats) -> Floats:
        return (measures - self.median) / self.unit


class Detectors(BaseModel, frozen=True):
    """A model of ordinary traffic. Higher scores are more unusual; none is a probability."""

    encoding: Encoding
    clusters: Centroids
    distance: CentreDistance
    density: Density
    forest: IsolationForest
    svm: Svm
    autoencoder: Autoencoder
    scales: dict[str, Scale]

    def scores(self, x: Matrix) -> dict[str, Floats]:
        """Each detector's score and the blend, all on the scale of `Scale`."""

        def score_all(rows: EncodedRows) -> Floats:
            scores = self._scaled(rows, KINDS)
            return np.column_stack([*scores.values(), self._blend(scores)])

        columns = self._in_chunks(x, len(NAMES), score_all).T
        return dict(zip(NAMES, np.ascontiguousarray(columns), strict=True))

    def score(self, x: Matrix) -> Floats:
        """The blend alone."""

        def blend(rows: EncodedRows) -> Floats:
            return self._blend(self._scaled(rows, BLEND))[:, np.newaxis]

        return self._in_chunks(x, 1, blend).ravel()

    def contributions(self, x: Matrix) -> Floats:
        """How far out each feature of each row is, in squared standard deviations.

        Half is measured from the centre of all traffic and half from the nearest cluster, which
        shows up a value that is common in itself but odd beside the row's other values.
        """

        def gaps(rows: EncodedRows) -> Floats:
            nearest = self.clusters.centres.array.T[rows.distances.argmin(axis=1)]
            values = rows.values.astype(np.float64)
            return np.asarray((np.square(values) + np.square(values - nearest)) / 2)

        return self._in_chunks(x, len(self.encoding.levels), gaps)

    def _scaled(self, rows: EncodedRows, names: Collection[str]) -> dict[str, Floats]:
        return {name: self.scales[name].apply(getattr(self, name).measure(rows)) for name in names}

    def _blend(self, scores: dict[str, Floats]) -> Floats:
        return self.scales["blend"].apply(_total(scores))

    def _in_chunks(self, x: Matrix, outputs: int, work: Callable[[EncodedRows], Floats]) -> Floats:
        _check_width(x, len(self.encoding.levels))
        result = np.empty((len(x), outputs))

        def fill(start: int) -> None:
            chunk = slice(start, start + CHUNK)
            result[chunk] = work(EncodedRows(self.encoding.encode(x[chunk]), self.clusters))

        if len(x) <= CHUNK:
            fill(0)
        else:
            in_parallel(fill, range(0, len(x), CHUNK))
        return result

    @model_validator(mode="after")
    def _check(self) -> Self:
        features, clusters = self.clusters.centres.shape
        require(features == len(self.encoding.levels) > 0, "the centres do not suit the features")
        require(set(self.scales) == set(NAMES), "wrong scales")
        for name in KINDS:
            require(getattr(self, name).suits(features, clusters), f"wrong arrays for {name}")
        return self


def fit_detectors(x: Matrix, layout: Layout, seed: int) -> Detectors:
    """Fit every detector to `x`, which is recent ordinary traffic."""
    _check_width(x, len(layout.levels))
    if len(x) < FEWEST_ROWS or not layout.levels:
        raise InputError(
            f"Learning what is ordinary takes at least {FEWEST_ROWS} rows and 1 feature, but there "
            f"are {len(x)} and {len(layout.levels)}. Give more history or leave fewer columns out."
        )
    random = np.random.default_rng(seed)
    # Rows that a detector has seen look too ordinary to it, so others set its scale.
    unseen = np.arange(len(x)) % 3 == 2
    ordinary = _trimmed(x[~unseen], layout)
    encoding = Encoding.fit(ordinary, layout)
    values = encoding.encode(ordinary)
    clusters = Centroids.fit(values, random)
    fitted = {name: kind.fit(EncodedRows(values, clusters), random) for name, kind in KINDS.items()}

    held_out = EncodedRows(encoding.encode(x[unseen]), clusters)
    measures = {name: detector.measure(held_out) for name, detector in fitted.items()}
    scales = {name: Scale.fit(measures[name]) for name in KINDS}
    scales["blend"] = Scale.fit(
        _total({name: scales[name].apply(measures[name]) for name in KINDS})
    )
    return Detectors.model_validate(
        {"encoding": encoding, "clusters": clusters, "scales": scales, **fitted}
    )


def _trimmed(x: Matrix, layout: Layout) -> Matrix:
    """Without its oddest rows: unlabelled traffic holds frauds, which must not become the norm."""
    distance = log_length(Encoding.fit(x, layout).encode(x))
    return x[distance <= np.quantile(distance, 1 - TRIMMED)]


def _total(scores: dict[str, Floats]) -> Floats:
    return np.asarray(sum(weight * scores[name] for name, weight in BLEND.items()))


def _check_width(x: Matrix, features: int) -> None:
    if x.ndim != 2 or x.shape[1] != features:
        raise ValueError(f"expected rows of {features} features, not an array of shape {x.shape}")
