"""How much each row counts in fitting, where a few customers or large sums would rule."""

import numpy as np

from frauddesk.arrays import Bools, Floats
from frauddesk.data.dataset import Dataset
from frauddesk.features import Count, compute
from frauddesk.features.source import Source

_FEW_BUNCHES = 30


def is_bunched(dataset: Dataset, rows: slice, fraud: Bools) -> bool:
    """Whether the frauds among the rows weigh as much as only a few equal, independent bunches."""
    if not (entities := dataset.schema.entities):
        return False
    keyed, begins = Source(dataset.transactions).grouped(entities[0])
    every, frauds = np.zeros(len(dataset.transactions)), int(fraud.sum())
    every[rows] = fraud
    bunches = np.bincount(begins.cumsum(), every[keyed])
    alone = frauds - bunches.sum()  # frauds with no customer
    return bool(frauds**2 < _FEW_BUNCHES * (bunches @ bunches + alone))


def restraint(dataset: Dataset, rows: slice) -> Floats:
    """Weights that keep one customer's burst from being most of what a model of scarce fraud
    learns. They follow the customer's last week, never the label."""
    entities = dataset.schema.entities
    # A sample keeps every fraud, so counts within it would follow the label.
    if not entities or dataset.stands_for is not None:
        return np.ones_like(dataset.transactions.time[rows], float)
    week = compute([Count(per=entities[0], window="7d")], dataset.transactions)
    count = np.nan_to_num(week[rows, 0]).astype(float)
    weights: Floats = np.sqrt(2 / (1 + (count + 1) / np.median(count + 1)))
    return weights


def stakes(loss: Floats, fraud: Bools) -> Floats:
    """Weights in proportion to the money at risk. They apply to both classes, so the model tries
    harder on large payments while its probabilities keep their meaning."""
    loss = loss + 1e-9
    loss = loss.clip(max=np.quantile(loss, 0.999))
    weights: Floats = loss / loss[fraud].mean()
    return weights
