"""Parcels as the rows of a Spark DataFrame, which tasks read and write as Arrow batches."""

import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from frauddesk.arrays import Ints

# Spark bounds its batches by their number of rows, so a parcel is cut into rows of this many bytes.
ROW_BYTES = 4096
_BATCH_BYTES = 2048 * ROW_BYTES

# A parcel is for a `task`, and Spark shuffles by `key`. It is the `number`th from its `sender`, and
# has `size` bytes, of which this row has those from `start` on.
_NUMBERS = ("task", "key", "sender", "number", "size", "start")
COLUMNS = ", ".join([*(f"{name} long" for name in _NUMBERS), "data binary"])

Batches = Iterator[Any]  # of Arrow
Numbered = Iterator[tuple[int, Any]]  # items, each after the number of its task


def shuffle_keys(tasks: int) -> Ints:
    """For each task, a key that Spark's hash sends to the partition of that number.

    With the numbers themselves as keys, a third of the partitions would be empty and others would
    hold several tasks. No result depends on this.
    """
    from sklearn.utils import murmurhash3_32

    tried = np.arange(32 * tasks, dtype=np.int32)
    partition, first = np.unique(murmurhash3_32(tried, seed=42) % tasks, return_index=True)
    keys = np.arange(tasks)
    keys[partition] = first
    return keys


def packed(parcel: Any, task: int, key: int, sender: int, number: int) -> Batches:
    import pyarrow as pa

    content = pa.py_buffer(pickle.dumps(parcel, pickle.HIGHEST_PROTOCOL))
    for first in range(0, len(content), _BATCH_BYTES):
        own = content[first : first + _BATCH_BYTES]
        starts = np.arange(0, len(own), ROW_BYTES)
        offsets = pa.py_buffer(np.append(starts, len(own)).astype(np.int32))
        data = pa.Array.from_buffers(pa.binary(), len(starts), [None, offsets, own])
        same = [np.full(len(starts), value) for value in (task, key, sender, number, len(content))]
        yield pa.RecordBatch.from_arrays([*same, first + starts, data], [*_NUMBERS, "data"])


def unpacked(batches: Iterable[Any]) -> Numbered:
    """Each parcel as soon as it is whole. Its rows may come in any order, and among others."""
    import pyarrow as pa

    begun: dict[tuple[int, int], tuple[Any, int]] = {}  # the content, and the bytes still to come
    for batch in filter(len, batches):
        task, _, sender, number, size, start = (batch[name].to_numpy() for name in _NUMBERS)
        data = batch["data"].cast(pa.large_binary())
        offsets = np.frombuffer(data.buffers()[1], np.int64, len(data) + 1, 8 * data.offset)
        values = np.frombuffer(data.buffers()[2], np.uint8)
        breaks = (np.diff(sender) != 0) | (np.diff(number) != 0) | (np.diff(start) != ROW_BYTES)
        for first, end in pairwise([0, *np.flatnonzero(breaks) + 1, len(batch)]):
            parcel, run = (sender[first], number[first]), values[offsets[first] : offsets[end]]
            content, due = begun.pop(parcel, None) or (np.empty(size[first], np.uint8), size[first])
            content[start[first] : start[first] + len(run)] = run
            if due > len(run):
                begun[parcel] = content, due - len(run)
            else:
                whole, content = pickle.loads(content.data), None
                yield int(task[first]), whole
    if begun:
        raise RuntimeError("Spark gave a task only part of a parcel")


def gathered(batches: Iterable[Any]) -> Numbered:
    """All the parcels of each task, as one item."""
    parcels = defaultdict(list)
    for task, parcel in unpacked(batches):
        parcels[task].append(parcel)
    while parcels:
        yield parcels.popitem()
