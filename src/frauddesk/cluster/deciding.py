"""Scores rows where they lie. Only the driver can give out a day's reviews, which span slabs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from frauddesk.arrays import Ints, Labels
from frauddesk.bundle.bundle import Assessment, Bundle
from frauddesk.bundle.letting import Granted
from frauddesk.cluster.slabs import Slab, stacked
from frauddesk.models.inputs import Inputs
from frauddesk.policy.decide import Wishes
from frauddesk.policy.prices import APPROVE


@dataclass(frozen=True)
class Claims:
    """The rows that are not simply approved, and what each asks for."""

    slab: Slab
    wishes: Wishes
    ruling: Labels


@dataclass(frozen=True)
class Grants:
    """The answer to all the claims."""

    position: Ints
    granted: Granted

    @classmethod
    def of(cls, bundle: Bundle, claims: Sequence[Claims]) -> Self:
        """`claims` are in order of arrival."""
        slab = stacked([own.slab for own in claims])
        wishes = Wishes.joined([own.wishes for own in claims])
        ruling = np.concatenate([own.ruling for own in claims])
        return cls(slab.position, bundle.grant(wishes, ruling, slab.transactions, slice(None)))

    def settle(self, assessed: Assessment, position: Ints) -> Assessment:
        """The assessment of the rows at some positions, with the decisions that were granted."""
        made, claimed = self.granted, np.isin(position, self.position, assume_unique=True)
        which = self.position.searchsorted(position[claimed])

        def spread(values: NDArray[Any], otherwise: float) -> NDArray[Any]:
            whole = np.full(len(position), otherwise, values.dtype)
            whole[claimed] = values[which]
            return whole

        return replace(
            assessed,
            decision=spread(made.decision, APPROVE),
            explored=spread(made.explored, False),
            let_through_chance=None if made.chance is None else spread(made.chance, np.nan),
        )


def assess(bundle: Bundle, slab: Slab, inputs: Inputs) -> tuple[Assessment, Claims]:
    """The assessment's decisions are void until they are settled."""
    own, alone = slab.transactions, bundle.model_copy(update={"let_through": None})
    assessed = alone.assess(inputs, own, slice(None))
    ruling = bundle.rules.ruling(assessed.hits)
    wishes = bundle.policy.wishes(assessed.probability, own.amount, assessed.unusualness, ruling)
    asks = wishes.alerts
    named = slab.narrowed((), outcomes=False)
    if bundle.let_through:  # the draw goes by the id
        named = replace(named, transactions=replace(named.transactions, id=own.id))
    return assessed, Claims(named.where(asks), wishes.rows(asks), ruling[asks])


def joined(parts: Sequence[Assessment]) -> Assessment:
    """One after another."""
    fields: dict[str, Any] = {
        name: None if first is None else np.concatenate([vars(part)[name] for part in parts])
        for name, first in vars(parts[0]).items()
    }
    return Assessment(**fields)
