"""The NumPy arrays that pass between packages, tables of them, and the compiler for hot loops."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Labels = NDArray[np.int8]
Matrix = NDArray[np.float32]

Table = TypeVar("Table")
Loop = TypeVar("Loop", bound=Callable[..., Any])


def compiled(loop: Loop) -> Loop:
    """Compile a loop once per installation; it releases the GIL, so threads can share the work."""
    return cast(Loop, numba.njit(cache=True, nogil=True, error_model="numpy")(loop))


def take(table: Table, rows: Ints | Bools | slice) -> Table:
    """Some rows of a dataclass whose fields are arrays, None, or such dataclasses."""
    if table is None:
        return table
    if isinstance(table, np.ndarray):
        return cast(Table, table[rows])
    return type(table)(**{name: take(field, rows) for name, field in vars(table).items()})


def concatenated(parts: Sequence[Table]) -> Table:
    """Such dataclasses, one after another."""
    first = parts[0]
    if first is None:
        return first
    if isinstance(first, np.ndarray):
        return cast(Table, np.concatenate(cast(Sequence[Any], parts)))
    fields = {name: concatenated([vars(part)[name] for part in parts]) for name in vars(first)}
    return type(first)(**fields)
