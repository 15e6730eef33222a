"""The default model's members: one fixed list for scarce fraud, and one for plentiful fraud.

`docs/reference/models.md` has the same lists as tables.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from frauddesk.models.trees import TreeShape, usefulness
from frauddesk.training.trainer import Recipe, Trainer

_RANKER = TreeShape(leaves=15, rounds=100, learning_rate=0.1, ridge=30)
# Shares of the ranker's usefulness. What earns less only blurs a model, and slows serving.
_USEFUL, _STRONGEST = 0.95, 0.8


@dataclass(frozen=True)
class FeatureSets:
    """The names of the features that a fit may use."""

    offered: tuple[str, ...]  # all but the raw ids
    of_the_row: tuple[str, ...]  # those that need no history, with the raw ids
    requested: frozenset[str]  # the user's own, which are never dropped
    fingerprints: frozenset[str]  # by which a model could learn a few victims by heart

    def general(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """Without the fingerprints, unless there is nothing else."""
        left_out = self.fingerprints - self.requested
        return tuple(name for name in names if name not in left_out) or names


def default_recipes(trainer: Trainer, features: FeatureSets) -> tuple[list[Recipe], Recipe]:
    """The members to blend, and the logistic regression that the report sets beside them."""
    past = trainer.past
    recipe = partial(Recipe, young=trainer.can_weigh_young_rows)
    examples = trainer.training(recipe(features.offered), past.folds[-1].moment)
    earned = usefulness(examples, _RANKER, past.settings.seed)

    def leading(share: float) -> tuple[str, ...]:
        order = np.argsort(-earned, kind="stable")
        kept = {
            features.offered[i] for i in order[: earned[order].cumsum().searchsorted(share) + 1]
        }
        return tuple(name for name in features.offered if name in kept | features.requested)

    useful, strongest = leading(_USEFUL), leading(_STRONGEST)
    # Where the file's own columns say most of it, features of the history distract the trees.
    plain = {*features.of_the_row, *features.requested}
    if past.fraud_is_scarce:
        trees = TreeShape(max(past.frauds // 32, 15), rounds=150, learning_rate=0.06, ridge=3)
        randomised = TreeShape(leaves=8, rounds=200, learning_rate=0.07, randomised=True)
        members = [
            recipe(useful, TreeShape(leaves=2, rounds=200, learning_rate=0.12)),
            recipe(strongest, trees),
            recipe(features.general(useful), randomised),
        ]
        if own := tuple(name for name in features.offered if name in plain):
            members.append(recipe(own, trees, fading=True))
        if past.settings.model == "auto":
            members.append(recipe(features.general(features.offered), balanced=True))
        return members, recipe(useful)

    large = TreeShape(
        leaves=min(max(past.frauds // 128, 31), 127),
        rounds=min(max(past.frauds // 64, 100), 300),
        ridge=2,
        bins=511,
        least_feature_share=0.4,
    )
    members = [
        recipe(strongest, TreeShape(leaves=15, rounds=240, ridge=30)),
        recipe(useful, large, fading=True),
    ]
    if features.of_the_row and plain != set(features.offered):
        names = tuple(name for name in past.inputs.layout.names if name in plain)
        members.append(recipe(names, large, fading=True))
    return members, recipe(useful)
