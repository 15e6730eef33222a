"""From features to one score: a sum of models, anomaly detectors, or the one fed the other."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field

from frauddesk.arrays import Floats
from frauddesk.models.anomaly import Detectors
from frauddesk.models.boosters import CatBoost, XGBoost
from frauddesk.models.inputs import Inputs
from frauddesk.models.linear import Linear
from frauddesk.models.own_score import OwnScore
from frauddesk.models.trees import RandomForest, Trees

Learnt = Trees | Linear | RandomForest | XGBoost | CatBoost


@dataclass(frozen=True)
class Reason:
    """One cause of a score or a decision, with its words."""

    feature: str
    value: float | str | None
    contribution: float  # to the score
    text: str


class Shifted(BaseModel, frozen=True):
    """A model of rebalanced classes, moved back to the real odds of fraud."""

    kind: Literal["shifted"] = "shifted"
    model: Annotated[Learnt, Field(discriminator="kind")]
    shift: float

    @property
    def names(self) -> tuple[str, ...]:
        return self.model.names

    def margin(self, inputs: Inputs) -> Floats:
        return self.model.margin(inputs) + self.shift

    def contributions(self, inputs: Inputs) -> Floats:
        return self.model.contributions(inputs)


Model = Annotated[Learnt | Shifted | OwnScore, Field(discriminator="kind")]


class Ensemble(BaseModel, frozen=True):
    """A weighted sum of models' log-odds."""

    members: tuple[tuple[float, Model], ...]
    if_missing: dict[str, float] = {}  # what its models take some features' missing values for

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for _, model in self.members for name in model.names))

    def margin(self, inputs: Inputs) -> Floats:
        return inputs.in_chunks(self._margin)

    def contributions(self, inputs: Inputs) -> Floats:
        """A column for each column of the inputs."""
        return inputs.in_chunks(self._contributions, size=128)

    def _margin(self, inputs: Inputs) -> Floats:
        inputs, margin = inputs.filled(self.if_missing), np.zeros(len(inputs))
        for weight, model in self.members:
            margin += weight * model.margin(inputs)
        return margin

    def _contributions(self, inputs: Inputs) -> Floats:
        inputs, total = inputs.filled(self.if_missing), np.zeros(inputs.x.shape)
        for weight, model in self.members:
            total[:, inputs.positions(model.names)] += weight * model.contributions(inputs)
        return total


class AnomalyScorer(BaseModel, frozen=True):
    """Fitted detectors, and the features that they read."""

    detectors: Detectors
    names: tuple[str, ...]  # the features that they read
    feature: str  # the name under which a supervised model reads their blend

    def score(self, inputs: Inputs) -> Floats:
        return self.detectors.score(inputs.columns(self.names).x)

    def scores(self, inputs: Inputs) -> dict[str, Floats]:
        return self.detectors.scores(inputs.columns(self.names).x)

    def contributions(self, inputs: Inputs) -> Floats:
        result = np.zeros(inputs.x.shape)
        own = inputs.columns(self.names).x
        result[:, inputs.positions(self.names)] = self.detectors.contributions(own)
        return result


class Scorer(BaseModel, frozen=True):
    """From features to one score."""

    model: Ensemble | None
    anomalies: AnomalyScorer | None

    @property
    def names(self) -> set[str]:
        """The features that it needs."""
        names = set(self.model.names if self.model else ())
        return (
            names.union(self.anomalies.names) - {self.anomalies.feature}
            if self.anomalies
            else names
        )

    def score(self, inputs: Inputs) -> Floats:
        """Higher is riskier: log-odds from a supervised model, else the blend of the detectors."""
        if self.model is None:
            return self.unusualness(inputs)
        return self.model.margin(self.extended(inputs))

    def unusualness(self, inputs: Inputs) -> Floats:
        return self._anomalies.score(inputs)

    def what_is_unusual(self, inputs: Inputs) -> Floats:
        return self._anomalies.contributions(inputs)

    def contributions(self, inputs: Inputs) -> tuple[Inputs, Floats]:
        """The inputs as the score saw them, and each one's share of it."""
        if self.model is None:
            return inputs, self.what_is_unusual(inputs)
        inputs = self.extended(inputs)
        return inputs, self.model.contributions(inputs)

    def extended(self, inputs: Inputs) -> Inputs:
        """The inputs, with the anomaly score if the model reads it."""
        if self.model and self.anomalies and self.anomalies.feature in self.model.names:
            return inputs.with_number(self.anomalies.feature, self.unusualness(inputs))
        return inputs

    @property
    def _anomalies(self) -> AnomalyScorer:
        if self.anomalies is None:
            raise ValueError("this scorer has no anomaly detectors")
        return self.anomalies
