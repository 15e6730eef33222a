"""Anomaly detectors fitted on a rolling window of recent ordinary traffic."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

# The detectors import these only to fit. Threads must not be the first to, for they import each
# other, and a limit on threads reaches only the libraries that are loaded.
import sklearn.neural_network
import sklearn.svm
import sklearn.tree  # noqa: F401

from frauddesk.arrays import Floats, Ints
from frauddesk.config.durations import DAY
from frauddesk.data.outcomes import FRAUD
from frauddesk.errors import InputError
from frauddesk.models.anomaly import fit_detectors
from frauddesk.models.scorer import AnomalyScorer
from frauddesk.parallel import in_parallel
from frauddesk.training.training_set import TrainingSet

WINDOW = 30 * DAY
_LEAST_ROWS = 10_000  # a quiet business looks further back
_MOST_ROWS = 30_000  # and a busy one less far
_FEWEST_ROWS = 60
_REFITS = (0.1, 0.45, 0.8)  # shares of the past after which the detectors are fitted anew


class RollingDetectors:
    """Anomaly detectors, each fitted on the ordinary traffic before some moment."""

    def __init__(self, past: TrainingSet, names: Sequence[str]) -> None:
        self.names = tuple(names)
        self._past = past
        self._fits: dict[int, AnomalyScorer] = {}
        self.name = "anomaly_score"  # as a feature
        while self.name in past.inputs.layout.names:
            self.name += "_"

    @property
    def latest(self) -> AnomalyScorer:
        return self._fitted([self._past.cutoff])[0]

    @cached_property
    def moments(self) -> list[int]:
        """When the earlier detectors are fitted."""
        past = self._past
        starts = {max(int(share * len(past)), _FEWEST_ROWS) for share in _REFITS}
        moments = sorted({int(past.time[start]) for start in starts})
        return [moment for moment in moments if len(self.window(moment)) >= _FEWEST_ROWS / 2]

    def out_of_time(self, rows: Ints) -> Floats:
        """Each row's score from the last detectors fitted before it; NaN before the first."""
        which = np.searchsorted(self.moments, self._past.time[rows], side="right") - 1
        needed = np.unique(which[which >= 0])
        fits = self._fitted([self.moments[index] for index in needed])
        scores = np.full(len(rows), np.nan)
        for index, fit in zip(needed, fits, strict=True):
            scores[which == index] = fit.score(self._past.inputs.rows(rows[which == index]))
        return scores

    def recent_scores(self) -> Floats:
        """Out-of-time scores of the latest rows, from which to set a threshold."""
        past = self._past
        # Rows that all share one time have no past, and set the threshold themselves.
        moment = self.moments[-1] if self.moments else past.cutoff
        rows = np.arange(past.count_before(moment) if self.moments else 0, len(past))
        return self._fitted([moment])[0].score(past.inputs.rows(rows[-3 * _MOST_ROWS :]))

    def window(self, moment: int) -> Ints:
        """The recent rows that were not known to be fraud."""
        past = self._past
        end = past.count_before(moment)
        start = min(past.count_before(int(past.time[end - 1]) - WINDOW), max(end - _LEAST_ROWS, 0))
        return start + np.flatnonzero(past.known(moment)[start:end] != FRAUD)[-_MOST_ROWS:]

    def _fitted(self, moments: list[int]) -> list[AnomalyScorer]:
        # Every run needs the latest ones, so fit them beside the first that are asked for.
        missing = sorted({*moments, self._past.cutoff} - self._fits.keys())
        self._fits.update(zip(missing, in_parallel(self._fit, missing), strict=True))
        return [self._fits[moment] for moment in moments]

    def _fit(self, moment: int) -> AnomalyScorer:
        rows = self.window(moment)
        if len(rows) < _FEWEST_ROWS / 2 or not self.names:
            raise InputError(
                f"There are only {len(rows)} recent ordinary transactions and {len(self.names)} "
                "features to model them by. Check the labels, or use a longer export."
            )
        inputs = self._past.inputs.rows(rows).columns(self.names)
        detectors = fit_detectors(inputs.x, inputs.layout, self._past.settings.seed)
        return AnomalyScorer(detectors=detectors, names=self.names, feature=self.name)
