"""Features, model, calibrator, policy and rules: all that it takes to decide on a transaction."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import BaseModel

from frauddesk.arrays import Bools, Floats, Ints, Labels, Matrix
from frauddesk.bundle.letting import Granted, grant_in_turn
from frauddesk.bundle.lineage import Lineage
from frauddesk.bundle.live.capacity import Places, PlacesInMemory
from frauddesk.bundle.record import FitRecord
from frauddesk.bundle.reference import Reference
from frauddesk.data.outcomes import Outcomes
from frauddesk.data.schema import Schema
from frauddesk.data.transactions import Transactions
from frauddesk.features import compute
from frauddesk.features.catalogue import AnyFeature
from frauddesk.features.live.arrivals import Arrivals
from frauddesk.models.calibration import Calibrator
from frauddesk.models.inputs import Inputs
from frauddesk.models.layout import Layout
from frauddesk.models.scorer import Scorer
from frauddesk.policy.decide import Policy, Wishes
from frauddesk.policy.let_through import Draw, LetThrough
from frauddesk.policy.rules import RuleSet

_ID_LENGTH = 12


@dataclass(frozen=True)
class Assessment:
    """One value for each transaction that was decided."""

    score: Floats
    probability: Floats | None
    decision: Labels
    explored: Bools  # reviewed only for being unusual
    hits: Bools  # with a column for each of the bundle's rules
    unusualness: Floats | None  # where the policy reads it
    let_through_chance: Floats | None = None  # where the bundle lets declines through


class Bundle(BaseModel, frozen=True):
    reading: Schema
    label_delay: int | None
    features: dict[str, AnyFeature]  # those that the model or a rule reads
    typical: dict[str, float]  # the median of each plain number, to set a reason against
    scorer: Scorer
    calibrator: Calibrator | None  # None for an anomaly score
    policy: Policy
    record: FitRecord
    rules: RuleSet = RuleSet()
    required: tuple[str, ...] = ()  # columns without which a live transaction is refused
    let_through: LetThrough | None = None
    lineage: Lineage | None = None
    reference: Reference | None = None  # to monitor

    @classmethod
    def stored(cls, content: str | bytes, checksum: str) -> Self:
        """A saved bundle. It keeps its id, whatever fields later releases add."""
        bundle = cls.model_validate_json(content)
        vars(bundle)["id"] = checksum[:_ID_LENGTH]
        return bundle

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
        """One transaction's inputs, without the secret ones."""
        if not self.secret_inputs:
            return inputs
        secret = [name in self.secret_inputs for name in self.features]
        return np.where(secret, np.float32("nan"), inputs)

    def __repr__(self) -> str:
        """Pydantic's would fill a notebook with the trees."""
        return f"<Bundle: {self.record.model}>"

    @property
    def columns(self) -> set[str]:
        """The user's columns that the features and the rules read."""
        read = {column for feature in self.features.values() for column in feature.columns}
        return read | self.rules.reads("column")

    @property
    def reads_outcomes(self) -> bool:
        return any(feature.reads_outcomes for feature in self.features.values())

    @cached_property
    def layout(self) -> Layout:
        levels = tuple(feature.levels for feature in self.features.values())
        return Layout(names=tuple(self.features), levels=levels)

    def inputs(self, transactions: Transactions, outcomes: Outcomes | None) -> Inputs:
        return Inputs(compute(list(self.features.values()), transactions, outcomes), self.layout)

    def assess(
        self,
        inputs: Inputs,
        transactions: Transactions,
        rows: Ints | slice,
        places: Places | None = None,
    ) -> Assessment:
        """Decide on some of the transactions, in order of arrival. `inputs` has those rows only.

        `places` holds what earlier decisions took of the same days.
        """
        score = self.scorer.score(inputs)
        probability = None if self.calibrator is None else self.calibrator.probability(score)
        unusualness = score if self.calibrator is None else None
        if self.policy.reserved:
            unusualness = self.scorer.unusualness(inputs)
        amount = None if transactions.amount is None else transactions.amount[rows]
        hits = self.rules.hits(transactions, rows, inputs)
        ruling = self.rules.ruling(hits)
        wishes = self.policy.wishes(probability, amount, unusualness, ruling)
        decision, explored, chance = self.grant(wishes, ruling, transactions, rows, places)
        return Assessment(score, probability, decision, explored, hits, unusualness, chance)

    def grant(
        self,
        wishes: Wishes,
        ruling: Labels,
        transactions: Transactions,
        rows: Ints | slice,
        places: Places | None = None,
    ) -> Granted:
        """Give out the reviews, and let declines through, among rows in order of arrival."""
        if self.let_through is None and places is None:
            day = transactions.clock.day(transactions.time[rows])
            return Granted(*self.policy.grant(wishes, day), None)
        places = places or PlacesInMemory()
        return grant_in_turn(
            self.policy, self.let_through, wishes, ruling, transactions, rows, places
        )

    def draw(self, wishes: Wishes, ruling: Labels, arrivals: Arrivals) -> Draw | None:
        """Among live transactions, if this bundle lets declines through."""
        has = {"ids": self.reading.id is not None, "amounts": self.reading.amount is not None}
        terms = self.let_through
        return Draw(terms, self.policy, wishes, ruling, arrivals, **has) if terms else None
