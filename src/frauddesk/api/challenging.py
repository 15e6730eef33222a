"""`frauddesk challenger`, and promotion on its evidence."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from frauddesk.api.bundles import find_bundle
from frauddesk.api.managing import opened, switch_to, writing_to
from frauddesk.api.output import as_json, check_targets, write_text
from frauddesk.arrays import Labels
from frauddesk.bundle.bundle import Bundle
from frauddesk.config.serving import DEFAULT_DATABASE
from frauddesk.data.dataset import Dataset
from frauddesk.data.timeline import Timeline
from frauddesk.errors import InputError
from frauddesk.evaluation.duel import BETTER, Duel, judge
from frauddesk.policy.prices import DECISIONS
from frauddesk.service.challenger import catch_up
from frauddesk.store import challengers, models, retention
from frauddesk.store.compatibility import ColumnChanges
from frauddesk.store.database import Database
from frauddesk.store.log import Log
from frauddesk.store.traffic import present, read_traffic

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class ChallengeResult:
    summary: dict[str, Any]  # every figure of the comparison
    promoted: bool = False

    def __repr__(self) -> str:
        return "\n".join(self.summary["text"])


def start_challenger(
    bundle: Bundle | str | Path,
    *,
    db: str | Path = DEFAULT_DATABASE,
    renamed: Mapping[str, str] | None = None,
) -> str:
    """Make a bundle the challenger in place of any other, and return its model id."""
    found = find_bundle(bundle)
    found.policy.rules.check()
    with opened(db) as database:
        with database.reading() as connection:  # a long search, for which scoring must not wait
            first = challengers.first_new_entry(Log(connection), found)
        with database.writing() as connection:
            retention.check(connection, found)
            return challengers.start(Log(connection), found, first, renamed or {})


def stop_challenger(*, db: str | Path = DEFAULT_DATABASE) -> str | None:
    """Drop the challenger and its log. Returns its model id, if there was one."""
    with writing_to(db) as connection:
        return challengers.stop(Log(connection))


def compare_challenger(
    *, db: str | Path = DEFAULT_DATABASE, out: str | Path | None = None
) -> ChallengeResult:
    """Run the challenger on what the service has decided since its fit, and compare the two.

    `out` is a JSON file for the figures.
    """
    with opened(db) as database:
        if out is not None:
            check_targets([Path(out)], filter(None, [database.path]))
        result = _compare(database)
    if out is not None:
        write_text(out, as_json(result.summary))
    return result


def promote_if_better(
    bundle: Bundle | str | Path | None = None,
    *,
    db: str | Path = DEFAULT_DATABASE,
    renamed: Mapping[str, str] | None = None,
    added: Collection[str] = (),
) -> ChallengeResult | None:
    """Promote the challenger if it has clearly saved money; None if there is no challenger.

    A `bundle` becomes the challenger first.
    """
    if bundle is not None:
        start_challenger(bundle, db=db, renamed=renamed)
    with opened(db) as database:
        with database.reading() as connection:
            if challengers.current(connection) is None:
                return None
        result = _compare(database)
        if result.summary["verdict"] != BETTER:
            return result
        with database.writing() as connection:
            book = Log(connection)
            champion, challenger = _contenders(book)
            compared = [result.summary[side]["model"] for side in ("champion", "challenger")]
            if [champion.id, challenger.id] != compared:
                raise InputError("The models changed while they were compared. Run this again.")
            switch_to(book, challenger, ColumnChanges(renamed or {}, added))
    return replace(result, promoted=True)


def _contenders(book: Log) -> tuple[Bundle, Bundle]:
    champion, challenge = models.serving(book), challengers.current(book.connection)
    if challenge is None or challenge.model == champion.id:
        raise InputError("There is no challenger. Name one with: frauddesk challenger start BUNDLE")
    return champion, models.read_model(book.connection, challenge.model)


def _compare(database: Database) -> ChallengeResult:
    catch_up(database)
    log.info("Comparing")
    with database.reading() as connection:
        book = Log(connection)
        champion, challenger = _contenders(book)
        since = challengers.knows_until(challenger)
        # Of two label delays, the longer takes less silence for granted.
        delays = [one.label_delay for one in (champion, challenger) if one.label_delay is not None]
        delay = max(delays, default=None)
        reading = champion.model_copy(update={"label_delay": delay})
        traffic = read_traffic(book, reading, since=min(since, present(book)))
        shadowed = challengers.decisions(connection)

    transactions, as_of = traffic.transactions, traffic.as_of
    both = traffic.decisions.join(shadowed, on="seq", how="left", maintain_order="left")
    own = (pl.col("model") == champion.id) & pl.col("shadowed").is_not_null()
    # What somebody else declined would have been declined under either model.
    open_ = (transactions.time >= since) & ~traffic.for_features.log.unknowable
    rows = np.flatnonzero(both.select(own.fill_null(False)).to_series().to_numpy() & open_)
    # Where nobody acted on the champion's answers, nothing was hidden and a draw means nothing.
    idle = pl.col("shadow") & (pl.col("let_through_chance") > 0)
    both = both[rows].with_columns(
        decision=pl.when(idle).then(pl.lit("decline")).otherwise("decision"),
        let_through_chance=pl.when(idle).then(0).otherwise("let_through_chance"),
    )
    timeline = Timeline(as_of, as_of + 1, delay, delay_estimated=False)
    dataset = Dataset(
        "", transactions, traffic.outcomes, champion.reading, timeline, {}, {}, {}, ()
    )
    chance = both["let_through_chance"].fill_null(0).to_numpy()
    served, wanted = _codes(both["decision"]), _codes(both["shadowed"])
    summary = judge(Duel(dataset, rows, served, chance, wanted, challenger.policy.costs))
    for side, bundle in (("champion", champion), ("challenger", challenger)):
        own_figures = {"model": bundle.id, "capacity": bundle.policy.capacity}
        summary[side] = own_figures | summary[side]
    return ChallengeResult(summary)


def _codes(decisions: pl.Series) -> Labels:
    return decisions.cast(pl.Enum(DECISIONS)).to_physical().to_numpy().astype(np.int8)
