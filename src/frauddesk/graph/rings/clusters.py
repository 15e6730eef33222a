"""Dense clusters of accounts that share devices, cards or other entities."""

from collections import Counter
from collections.abc import Sequence

import igraph
import numpy as np
import polars as pl

from frauddesk.arrays import Ints
from frauddesk.config.reading import age_column
from frauddesk.data.masking import quoted
from frauddesk.data.rows.columns import read_column, read_numbers
from frauddesk.graph.rings.candidates import CLUSTER, Ring
from frauddesk.graph.transfers import NOBODY, FileRows, distinct_labels, numbered, picked

FEWEST_ACCOUNTS = 3
_HOUSEHOLD = 4  # groups up to this size show how much sharing is ordinary
_RARE = 0.1  # sharing is evidence only where fewer of the column's values than this are as shared
_ENOUGH_VALUES = 20  # to tell that a column is public, as merchants and countries are


def read_entity(rows: FileRows, parts: Sequence[str]) -> tuple[Ints, pl.Series]:
    """Each row's entity as a number, and the entities' labels."""
    labels = {}
    for part in parts:
        if age := age_column(part):
            days = read_numbers(rows.table.cells(age), None, f"{part} needs a number of days.")
            opened = pl.Series(rows.clock.day(rows.time)) - days
            text, are_cards = opened.floor().cast(pl.String), False
        else:
            kind = rows.key(part)
            text = read_column(rows.table.cells(part), kind, is_key=True)
            are_cards = kind.kind == "card"
        codes, distinct = numbered(text)
        known = distinct_labels(distinct, are_cards=are_cards)
        if len(parts) == 1:
            return codes, known
        labels[part] = picked(known, codes)
    return numbered(pl.DataFrame(labels).select(pl.concat_str(pl.all(), separator=" + "))[:, 0])


def cluster_rings(
    rows: FileRows, account: Ints, entities: Sequence[Sequence[str]], hub: int, counts: Counter[str]
) -> tuple[list[Ring], pl.DataFrame]:
    """The clusters, and the table that they point into: for each account and shared entity, the
    first row that has both."""
    links = pl.concat(_links(rows, account, parts, hub, counts) for parts in entities)
    links = links.sort("shared", "sender").with_columns(value=pl.col("shared").rle_id())
    links = _grouped(links.with_row_index("link"), hub).sort("link").drop("link")
    accounts, values = pl.col("sender").n_unique(), pl.col("value").n_unique()
    groups = (
        links.with_row_index("link")
        .group_by("group")
        .agg(
            "link",
            accounts=accounts,
            # Each loop is a pair of accounts that would be joined without it.
            loops=pl.len().cast(pl.Int64) + 1 - accounts - values,
            rarity=pl.col("rarity").filter(pl.col("value").is_first_distinct()).sort().sum(),
        )
    )
    ordinary = groups.filter(pl.col("accounts") <= _HOUSEHOLD)
    loops, joins = float(ordinary["loops"].sum()), float((ordinary["accounts"] - 1).sum())
    per_loop = max(0.0, float(np.log(0.5 * (loops + joins + 10) / (loops + 1))))
    score = pl.col("rarity") + per_loop * pl.col("loops") - np.log(max(account.max(), 0) + 1)
    found = groups.filter(pl.col("accounts") >= FEWEST_ACCOUNTS).sort("group").select(score, "link")
    return [Ring(CLUSTER, odds, own) for odds, own in found.rows()], links


def _links(
    rows: FileRows, account: Ints, parts: Sequence[str], hub: int, counts: Counter[str]
) -> pl.DataFrame:
    name, (value, labels) = "+".join(parts), read_entity(rows, parts)
    frame = pl.DataFrame({"sender": account, "value": value, "time": rows.time})
    frame = frame.with_columns(position=pl.int_range(pl.len()))
    frame = frame.filter(pl.col("sender") != NOBODY, pl.col("value") != NOBODY)
    first = pl.col("position").min_by("time")
    links = frame.group_by("sender", "value").agg(first)
    users = np.bincount(links["value"].to_numpy())
    users, sharing = users[users > 0], users[links["value"].to_numpy()]
    as_shared = np.bincount(users, minlength=3)[::-1].cumsum()[::-1] / max(len(users), 1)
    if len(users) >= _ENOUGH_VALUES and as_shared[2] > 0.5:
        counts[f"values of {quoted(name)}, which join nobody since most are shared"] += len(users)
        hub = 1
    else:
        hubs = f"values of {quoted(name)} that join nobody, having over {hub} accounts (--hub)"
        counts[hubs] += int((users > hub).sum())
    links = links.with_columns(rarity=np.maximum(np.log(_RARE / as_shared[sharing]), 0))
    links = links.filter(pl.Series((sharing > 1) & (sharing <= hub)))
    shared = name + ": " + labels.gather(links["value"])
    return links.select("sender", "position", "rarity", shared=shared)


def _grouped(links: pl.DataFrame, hub: int) -> pl.DataFrame:
    """The links with their `group`. Where chains of sharing join more accounts than a hub has,
    only those who share two things stay together, and any other entity stands alone."""
    links = links.with_columns(group=_components(links))
    sprawls = pl.col("sender").n_unique().over("group") > hub
    compact, sprawling = links.filter(~sprawls), links.filter(sprawls)
    several = sprawling.filter(pl.len().over("sender") > 1).select("link", "sender", "value")
    pairs = several.join(several.select("value", other="sender"), on="value")
    close = pairs.filter(pl.col("sender") != pl.col("other"), pl.len().over("sender", "other") > 1)
    dense = sprawling.join(close, on="link", how="semi", maintain_order="left")
    alone = sprawling.join(dense, on="value", how="anti")
    size = 2 * len(links)
    return pl.concat(
        [
            compact,
            dense.with_columns(group=_components(dense) + size),
            alone.with_columns(group=pl.col("value").cast(pl.Int64) + 2 * size),
        ]
    )


def _components(links: pl.DataFrame) -> pl.Series:
    account, value = (
        np.unique(links[name].to_numpy(), return_inverse=True)[1] for name in ("sender", "value")
    )
    graph = igraph.Graph(edges=np.column_stack([account, value + account.max(initial=0) + 1]))
    return pl.Series(graph.connected_components().membership, dtype=pl.Int64).gather(account)
