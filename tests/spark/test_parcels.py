"""Parcels and their rows, without Spark."""

import numpy as np
import pytest

from frauddesk.spark.parcels import gathered, packed, unpacked

pa = pytest.importorskip("pyarrow")


@pytest.fixture(scope="module")
def sent():
    parcels = [np.random.default_rng(size).bytes(size) for size in (0, 4096, 50_000, 9_000_000)]
    rows = (packed(own, n % 2, 0, n // 2, n % 2) for n, own in enumerate(parcels))
    return parcels, pa.Table.from_batches(batch for own in rows for batch in own)


@pytest.mark.parametrize("shuffled", [False, True])
def test_parcels_come_whole_in_whatever_order_and_batches(sent, shuffled):
    parcels, rows = sent
    if shuffled:
        rows = rows.take(np.random.default_rng(0).permutation(len(rows)))
    found = {task: sorted(own, key=len) for task, own in gathered(rows.to_batches(7))}
    assert found == {0: parcels[::2], 1: parcels[1::2]}


def test_part_of_a_parcel_is_never_passed_over(sent):
    with pytest.raises(RuntimeError, match="only part"):
        list(unpacked(sent[1][:-1].to_batches()))
