"""What a bundle remembers of its fit, so that a refit needs no config."""

import hashlib
from collections.abc import Collection
from typing import Any

from pydantic import BaseModel

from frauddesk.config import Settings
from frauddesk.config.learning import Learning
from frauddesk.data.dataset import Dataset
from frauddesk.data.files.names import folded
from frauddesk.data.masking import mask_card_numbers
from frauddesk.models.scorer import Scorer
from frauddesk.policy.policy import LetThrough

# The costs, the capacity, the rules and the roles are in other parts of the bundle.
_REMEMBERED = {
    *Learning.model_fields, "anomaly_share", "train_window", "graph", "graph_every",
    "graph_window", "hub",
}  # fmt: skip


class Lineage(BaseModel, frozen=True):
    cutoff: int  # it knows nothing from this moment on
    settings: dict[str, Any]  # those that differ from the defaults
    left_out: tuple[str, ...]  # columns


def lineage_of(dataset: Dataset, excluded: Collection[str], settings: Settings) -> Lineage:
    given = settings.model_dump(mode="json", include=_REMEMBERED, exclude_defaults=True)
    for setting in ("keep", "store"):
        wanted = set(map(folded, getattr(settings, setting)))
        if named := sorted(name for name in dataset.schema.columns if folded(name) in wanted):
            given[setting] = named
    left_out = tuple(sorted(map(mask_card_numbers, excluded)))
    return Lineage(cutoff=dataset.timeline.cutoff, settings=given, left_out=left_out)


def let_through_of(settings: Settings, scorer: Scorer) -> LetThrough | None:
    """The key comes from the fitted model: no customer has that, and the same fit repeats it."""
    if not settings.let_through or scorer.model is None:  # an anomaly score declines nothing
        return None
    return LetThrough(
        share=settings.let_through,
        to=settings.let_through_to,
        most=settings.let_through_max,
        daily=settings.let_through_daily,
        key=hashlib.sha256(f"{settings.seed} {scorer.model_dump_json()}".encode()).hexdigest(),
    )
