"""Finds rings without labels, and ranks them by their odds against chance."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from frauddesk.errors import InputError
from frauddesk.graph.rings.candidates import Ring
from frauddesk.graph.rings.clusters import cluster_rings, read_entity
from frauddesk.graph.rings.flows import flow_rings
from frauddesk.graph.transfers import FileRows, Transfers

_LINK = ["row", "id", "time", "sender", "receiver", "shared", "amount", "asset"]


@dataclass(frozen=True)
class Rings:
    """The rings in a file of transfers.

    Rings are numbered from 1, the riskiest first. A score is the base-10 log of the odds.
    """

    accounts: pl.DataFrame  # `ring`, `account`, `pattern`, `score`
    rings: pl.DataFrame  # a row for each
    transfers: pl.DataFrame  # the rows of the file that show each


def find_rings(
    rows: FileRows, transfers: Transfers | None, hub: int, counts: Counter[str]
) -> Rings:
    """The first entity, which is the sender if there is one, is the account of a cluster."""
    entities = list(rows.roles.entities)
    sharing = entities[2 if transfers else 1 :]
    if not (transfers or sharing):
        raise InputError(
            "Give --sender and --receiver, or the account and then what accounts share: "
            "--entity ACCOUNT --entity DEVICE."
        )
    parts = []
    if transfers:
        rings, moves = flow_rings(transfers, counts)
        parts.append(_links(rings, moves, rows, transfers.labels))
    if sharing:
        account, labels = read_entity(rows, entities[0])
        rings, links = cluster_rings(rows, account, sharing, hub, counts)
        parts.append(_links(rings, links, rows, labels))

    links = pl.concat(parts, how="diagonal").sort("score", descending=True, maintain_order=True)
    ring = pl.struct("pattern", "number").rle_id().cast(pl.Int64) + 1
    links = links.with_columns(ring=ring, score=(pl.col("score") / np.log(10)).round(3))
    ends = pl.concat_list("sender", "receiver").alias("account")
    accounts = links.select("ring", ends, "pattern", "score").explode("account").drop_nulls()
    accounts = accounts.unique(maintain_order=True)
    summary = links.group_by("ring", "pattern", "score", maintain_order=True).agg(
        transfers=pl.col("row").n_unique(),
        start=pl.col("time").min(),
        end=pl.col("time").max(),
    )
    sizes = accounts.group_by("ring").len("accounts").sort("ring")["accounts"]
    return Rings(accounts, summary.insert_column(3, sizes), links.select("ring", *_LINK))


def _links(
    rings: Sequence[Ring], table: pl.DataFrame, rows: FileRows, labels: pl.Series
) -> pl.DataFrame:
    schema = pl.Schema({"pattern": pl.String(), "score": pl.Float64(), "link": pl.List(pl.Int64)})
    found = pl.DataFrame(list(map(tuple, rings)), schema, orient="row").with_row_index("number")
    found = found.explode("link")
    own, blank = table[found["link"]], pl.lit(None, pl.String)
    described = found.hstack(rows.described(own["position"].to_numpy()))
    described = described.with_columns(sender=labels.gather(own["sender"]))
    if "shared" in own:
        return described.with_columns(receiver=blank, shared=own["shared"])
    return described.with_columns(
        receiver=labels.gather(own["receiver"]),
        shared=blank,
        amount=pl.when(pl.col("amount").is_not_null()).then(own["amount"]),
    ).sort("number", "time", maintain_order=True)
