"""A feature matrix whose columns models pick by name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from pydantic import BaseModel

from frauddesk.arrays import Floats, Ints, Matrix
from frauddesk.parallel import in_parallel


class Layout(BaseModel, frozen=True):
    """The names and kinds of a feature matrix's columns.

    Numbers are NaN where missing. A category with n known levels holds 0 to n - 1 for those,
    commonest first, n for a rare or unseen value, and NaN where missing.
    """

    names: tuple[str, ...]
    levels: tuple[int, ...]  # 0 for a number
    # For learners. By name: 1 where more must never lower the risk, and -1 where less must not.
    directions: tuple[tuple[str, int], ...] = ()
    if_missing: tuple[tuple[str, float], ...] = ()  # what to take some missing values for

    @property
    def signs(self) -> list[int]:
        """Each column's direction, or 0."""
        directions = dict(self.directions)
        return [directions.get(name, 0) for name in self.names]

    def select(self, columns: Sequence[int]) -> Self:
        return type(self)(
            names=tuple(self.names[column] for column in columns),
            levels=tuple(self.levels[column] for column in columns),
            directions=self.directions,
            if_missing=self.if_missing,
        )


@lru_cache(64)  # each live alert asks for the same few
def _selection(layout: Layout, names: tuple[str, ...]) -> tuple[list[int], Layout]:
    position = {name: column for column, name in enumerate(layout.names)}
    positions = [position[name] for name in names]
    return positions, layout.select(positions)


@dataclass(frozen=True)
class Inputs:
    """A feature matrix whose columns are picked by name."""

    x: Matrix
    layout: Layout

    def __len__(self) -> int:
        return len(self.x)

    def positions(self, names: Sequence[str]) -> list[int]:
        return list(_selection(self.layout, tuple(names))[0])

    def columns(self, names: Sequence[str]) -> Self:
        positions, layout = _selection(self.layout, tuple(names))
        return type(self)(self.x.take(positions, axis=1), layout)

    def rows(self, rows: Ints | slice) -> Self:
        return type(self)(self.x[rows], self.layout)

    def with_number(self, name: str, values: Floats) -> Self:
        longer = {"names": (*self.layout.names, name), "levels": (*self.layout.levels, 0)}
        layout = self.layout.model_copy(update=longer)
        return type(self)(np.column_stack([self.x, values.astype(np.float32)]), layout)

    def filled(self, values: Mapping[str, float]) -> Self:
        """With these in place of some columns' missing values."""
        if not values:
            return self
        fills = np.array([values.get(name, np.nan) for name in self.layout.names], np.float32)
        return type(self)(np.where(np.isnan(self.x), fills, self.x), self.layout)

    def in_chunks(self, work: Callable[[Self], Floats], size: int = 16_384) -> Floats:
        """Apply row-wise work on every core, with bounded memory."""
        if len(self) <= size:
            return work(self)
        chunks = [self.rows(slice(start, start + size)) for start in range(0, len(self), size)]
        return np.concatenate(in_parallel(work, chunks))


@dataclass(frozen=True)
class Examples:
    """Labelled rows. A weight says how many rows of the real traffic each one stands for."""

    inputs: Inputs
    fraud: Floats  # 0 or 1
    weight: Floats

    def columns(self, names: Sequence[str]) -> Self:
        return type(self)(self.inputs.columns(names), self.fraud, self.weight)
