"""A model and the policy that it was tested with, and how they were fitted."""

import hashlib
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, model_validator

from frauddesk.arrays import Matrix
from frauddesk.bundle.reference import Reference
from frauddesk.data.outcomes import Outcomes
from frauddesk.data.schema import Schema
from frauddesk.data.transactions import Transactions
from frauddesk.features import Feature, compute
from frauddesk.features.catalogue import AnyFeature
from frauddesk.features.topics import Topics
from frauddesk.models.calibration import Calibrator
from frauddesk.models.inputs import Inputs, Layout
from frauddesk.models.scorer import Ensemble, Scorer
from frauddesk.policy.policy import Policy
from frauddesk.policy.vocabulary import NO_PROBABILITY, Vocabulary

_ID_LENGTH = 12
_THRESHOLDS = {
    "bar": "review_threshold",
    "unusual_bar": "unusual_threshold",
    "threshold": "decline_threshold",
}


class Period(BaseModel, frozen=True):
    """A stretch of time that a fit used for one purpose."""

    name: Literal["train", "select", "calibrate"]
    start: int
    end: int  # exclusive
    rows: int
    frauds: int | None  # as known at the cutoff; None without labels


class Candidate(BaseModel, frozen=True):
    """One model's out-of-time result on the selection period."""

    name: str
    log_loss: float | None
    average_precision: float | None
    chosen: bool


class FitRecord(BaseModel, frozen=True):
    """How a bundle was fitted: on which periods, and against which alternatives."""

    regime: Literal["many labels", "few labels", "no labels"]
    model: str  # in words
    periods: tuple[Period, ...]
    rows: int  # that the final model was fitted on
    frauds: int | None
    calibration_fraud_rate: float | None
    candidates: tuple[Candidate, ...]
    features: tuple[str, ...]
    dropped_features: tuple[str, ...]
    notes: tuple[str, ...]  # sentences that the reader must see beside the assumptions
    own_score: str | None = None  # the column whose scores stand in for a model of ours

    @property
    def moments(self) -> list[int]:
        """Where its periods start and end."""
        return [time for period in self.periods for time in (period.start, period.end)]


class Lineage(BaseModel, frozen=True):
    """What a bundle remembers of its fit, so that a refit needs no config."""

    cutoff: int  # it knows nothing from this moment on
    settings: dict[str, Any]  # those that differ from the defaults
    left_out: tuple[str, ...]  # columns
    unreadable: tuple[str, ...] = ()  # those of them that no rule may read either


class Bundle(BaseModel, frozen=True):
    """A model and the policy that it was tested with."""

    reading: Schema
    label_delay: int | None
    features: dict[str, AnyFeature]  # the model's inputs; in an older bundle, its rules' too
    typical: dict[str, float]  # the median of each plain number, to set a reason against
    scorer: Scorer
    calibrator: Calibrator | None  # None for an anomaly score
    policy: Policy
    record: FitRecord
    required: tuple[str, ...] = ()  # columns without which a live transaction is refused
    # For a key's column, the other column and its value under which the key is never given.
    absent_where: dict[str, tuple[str, str]] = {}
    lineage: Lineage | None = None
    reference: Reference | None = None  # to monitor

    @model_validator(mode="before")
    @classmethod
    def _from_formats_1_and_2(cls, fields: Any) -> Any:
        """They had the rules beside the policy, and other names for its thresholds."""
        if not isinstance(policy := fields.get("policy"), dict) or "bar" not in policy:
            return fields
        moved = {name: fields[name] for name in ("rules", "let_through") if name in fields}
        renamed = {_THRESHOLDS.get(name, name): value for name, value in policy.items()}
        return fields | {"policy": renamed | moved}

    @classmethod
    def stored(cls, content: str | bytes, checksum: str) -> Self:
        """A saved bundle. It keeps its id, whatever fields later releases add."""
        bundle = cls.model_validate_json(content)
        vars(bundle)["id"] = checksum[:_ID_LENGTH]
        return bundle

    @classmethod
    def without_model(
        cls, reading: Schema, policy: Policy, rows: int = 0, notes: tuple[str, ...] = ()
    ) -> Self:
        """A policy that decides alone, on transactions that are written as some `rows` were."""
        record = FitRecord(
            regime="no labels",
            model="no model",
            periods=(),
            rows=rows,
            frauds=None,
            calibration_fraud_rate=None,
            candidates=(),
            features=(),
            dropped_features=(),
            notes=notes,
        )
        return cls(
            reading=reading,
            label_delay=None,
            features={},
            typical={},
            scorer=Scorer(model=Ensemble(members=()), anomalies=None),
            calibrator=None,
            policy=policy,
            record=record,
        )

    @property
    def has_model(self) -> bool:
        return bool(self.scorer.model is None or self.scorer.model.members)

    @property
    def takes_payments(self) -> bool:
        """A desk for on-chain traffic alone has never been shown one."""
        return self.record.rows > 0

    @cached_property
    def id(self) -> str:
        """The start of the checksum that the bundle was saved with, or would be."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:_ID_LENGTH]

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """A changed copy is another bundle, so it forgets what was cached."""
        copy = super().model_copy(update=update, deep=deep)
        for cached in vars(copy).keys() - type(self).model_fields if update else ():
            del vars(copy)[cached]
        return copy

    def revised(self, **changes: Any) -> Self:
        """A copy that is still the same model, and so keeps its id."""
        copy = self.model_copy(update=changes)
        vars(copy)["id"] = self.id
        return copy

    @cached_property
    def secret_inputs(self) -> frozenset[str]:
        """The features whose values are secrets. Only an old bundle has any."""
        secrets = self.reading.secrets
        return frozenset(name for name, one in self.features.items() if one.shows(secrets))

    def storable(self, inputs: Matrix) -> Matrix:
        """One transaction's inputs to the model, without the secret ones."""
        inputs = inputs[: len(self.features)]
        if not self.secret_inputs:
            return inputs
        secret = [name in self.secret_inputs for name in self.features]
        return np.where(secret, np.float32("nan"), inputs)

    def __repr__(self) -> str:
        """Pydantic's would fill a notebook with the trees."""
        return f"<Bundle: {self.record.model}>"

    @cached_property
    def all_features(self) -> dict[str, Feature]:
        """The model's, and then those that only the policy reads."""
        ruled = self.policy.features
        return {**self.features, **{n: one for n, one in ruled.items() if n not in self.features}}

    @property
    def columns(self) -> set[str]:
        """The user's columns that the features and the rules read."""
        read = {column for feature in self.features.values() for column in feature.columns}
        return read | self.policy.columns

    @property
    def reads_outcomes(self) -> bool:
        return any(feature.uses_outcomes for feature in self.all_features.values())

    @cached_property
    def layout(self) -> Layout:
        """Of the model's inputs, which are what a decision stores."""
        return layout_of(self.features)

    @cached_property
    def topics(self) -> Topics:
        """What the model's inputs are about."""
        return Topics(list(self.features.values()), self.reading.entities)

    @cached_property
    def all_layout(self) -> Layout:
        """Of all that a decision reads."""
        return layout_of(self.all_features)

    def inputs(self, transactions: Transactions, outcomes: Outcomes | None) -> Inputs:
        features = list(self.all_features.values())
        return Inputs(compute(features, transactions, outcomes), self.all_layout)

    def vocabulary(self) -> Vocabulary:
        """What a new rule may read under this model."""
        unreadable = self.lineage.unreadable if self.lineage else ()
        excluded = dict.fromkeys(unreadable, "was left out when the model was trained")
        excluded |= dict.fromkeys(self.reading.secrets, "holds secrets")
        lack = None if self.calibrator else NO_PROBABILITY
        return Vocabulary(self.reading, self.all_features, excluded, no_probability=lack)


def layout_of(features: Mapping[str, Feature]) -> Layout:
    named = features.items()
    return Layout(
        names=tuple(features),
        levels=tuple(one.levels for _, one in named),
        directions=tuple((name, one.direction) for name, one in named if one.direction),
        if_missing=tuple(
            (name, one.if_missing) for name, one in named if one.if_missing is not None
        ),
    )
