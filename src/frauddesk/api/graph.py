"""`frauddesk graph rings` and `frauddesk graph trace`."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from frauddesk.api.arguments import make_request
from frauddesk.config import Settings
from frauddesk.data.files import Source, read_table
from frauddesk.data.files.read import paths_of
from frauddesk.data.output import check_table_path, check_targets, staged, write_table
from frauddesk.data.rows.roles import assign
from frauddesk.errors import InputError
from frauddesk.graph.names import read_names
from frauddesk.graph.rings import Rings, find_rings
from frauddesk.graph.tracer import SMALLEST, Moment, Trace, TraceIndex
from frauddesk.graph.transfers import FileRows, Transfers, read_rows, read_transfers
from frauddesk.notebook import Card
from frauddesk.report.network import rings_headline, rings_page, trace_headline, trace_page
from frauddesk.roles.amounts import propose_amount
from frauddesk.roles.draft import Draft
from frauddesk.roles.ids import propose_id
from frauddesk.roles.times import propose_time

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class RingsResult(Rings):
    """The rings that were found, and the files that were written."""

    notes: tuple[str, ...]
    written: tuple[Path, ...]

    def __repr__(self) -> str:
        return rings_headline(self)

    def _repr_html_(self) -> str:
        return Card([repr(self)], table=self.rings, notes=self.notes).html()


@dataclass(frozen=True, repr=False)
class TraceResult(Trace):
    """Where the money went, and the files that were written."""

    notes: tuple[str, ...]
    written: tuple[Path, ...]

    def __repr__(self) -> str:
        return trace_headline(self)

    def _repr_html_(self) -> str:
        return Card([repr(self)], table=self.ends, notes=self.notes).html()


def rings(
    file: Source | None = None,
    *,
    asset: str | None = None,
    order: str | None = None,
    config: str | Path | None = None,
    out: str | Path | None = None,
    **settings: Any,
) -> RingsResult:
    """Rank cycles, fans and clusters by their odds against chance. Needs no labels.

    `asset` and `order` name the columns of a transfer's asset and of its place within one time.
    `out` is a CSV or Parquet file for the accounts. The transfers and a page go beside it.
    """
    request = make_request(file, None, config, settings)
    given = request.settings
    targets = _targets(out, "transfers", request.paths)
    loaded = _Loaded(request.source, given, asset, order, as_evidence=True)
    log.info("Looking for rings")
    found = find_rings(loaded.rows, loaded.transfers, given.hub, loaded.counts)
    notes = loaded.notes()
    if loaded.transfers and loaded.rows.amount is None:
        notes += ("Without --amount, cycles are judged by their timing, and fans can't be found.",)
    if targets:
        page = rings_page(found, loaded.rows.table.name, notes)
        _write(targets, found.accounts, found.transfers, page)
    return RingsResult(**vars(found), notes=notes, written=targets)


class Tracer:
    """Transfers that are loaded once, to be traced many times.

    `names` lists named addresses. The other arguments are those of `rings`.
    """

    def __init__(
        self,
        file: Source | None = None,
        *,
        names: Source | None = None,
        asset: str | None = None,
        order: str | None = None,
        config: str | Path | None = None,
        **settings: Any,
    ) -> None:
        request = make_request(file, None, config, settings)
        loaded = _Loaded(request.source, request.settings, asset, order)
        if loaded.transfers is None:
            raise InputError("Name the columns of the two accounts with --sender and --receiver.")
        named = read_names(names, loaded.transfers, request.settings.encoding)
        self._trails = TraceIndex(loaded.transfers, named)
        self._inputs = [*request.paths, *paths_of([names])]
        self._name, self._notes = loaded.rows.table.name, loaded.notes()
        if names is not None and named.is_empty():
            self._notes += ("No address in the list of names is in the transfers.",)

    def trace(
        self,
        account: str | int | None = None,
        *,
        transaction: str | int | None = None,
        back: bool = False,
        since: Moment | None = None,
        until: Moment | None = None,
        hops: int | None = None,
        smallest: float = SMALLEST,
        out: str | Path | None = None,
    ) -> TraceResult:
        """Follow what an account or a transaction sent or, going `back`, what it received.

        Parts under the `smallest` share of that money are not followed. `out` is a CSV or Parquet
        file for the transfers. The ends of the trail and a page go beside it.
        """
        _check_question(account, transaction, hops, smallest)
        targets = _targets(out, "ends", self._inputs)
        found = self._trails.trace(
            account, transaction, back=back, since=since, until=until, hops=hops, smallest=smallest
        )
        if targets:
            page = trace_page(found, self._trails.named(), self._name, self._notes)
            _write(targets, found.transfers, found.ends, page)
        return TraceResult(**vars(found), notes=self._notes, written=targets)


def trace(
    file: Source | None = None,
    *,
    account: str | int | None = None,
    transaction: str | int | None = None,
    back: bool = False,
    since: Moment | None = None,
    until: Moment | None = None,
    hops: int | None = None,
    smallest: float = SMALLEST,
    out: str | Path | None = None,
    **loading: Any,
) -> TraceResult:
    """Load a `Tracer` and ask it one question."""
    _check_question(account, transaction, hops, smallest)
    _targets(out, "ends", paths_of([file]))
    limits: dict[str, Any] = {"since": since, "until": until, "hops": hops, "smallest": smallest}
    tracer = Tracer(file, **loading)
    log.info("Following the money")
    return tracer.trace(account, transaction=transaction, back=back, out=out, **limits)


class _Loaded:
    def __init__(
        self,
        source: Source,
        settings: Settings,
        asset: str | None,
        order: str | None,
        *,
        as_evidence: bool = False,
    ) -> None:
        log.info("Reading the transactions")
        table, self._assumed = read_table(source, settings), list[str]()
        if settings.time is None and len(table):
            draft = Draft(table, [], settings)
            for propose in (propose_time, propose_amount, propose_id):
                with draft.errors_as_doubts():
                    propose(draft)
            proposal, settings = draft.finished(), draft.settings
            roles = "; ".join(f"{role} = {proposal.settings[role]}" for role in proposal.reasons)
            self._assumed = [f"Roles were taken from the columns' names and values: {roles}."]
        self.counts: Counter[str] = Counter()
        # A config may also ignore columns of its labels files, which are not read here.
        ignored = tuple(filter(table.find, settings.ignore))
        assigned = assign(table, [], settings.model_copy(update={"ignore": ignored}))
        self.rows: FileRows = read_rows(table, assigned, settings, asset, self.counts)
        self.transfers: Transfers | None = None
        if assigned.transfer:
            self.transfers = read_transfers(
                self.rows, assigned.transfer, order, settings, self.counts, as_evidence=as_evidence
            )

    def notes(self) -> tuple[str, ...]:
        counted = [f"{case}: {count:,}" for case, count in (+self.counts).items()]
        return (*self._assumed, *(text[0].upper() + text[1:] for text in counted))


def _check_question(account: object, transaction: object, hops: int | None, least: float) -> None:
    if (account is None) == (transaction is None):
        raise InputError("Where does the trail start? Give either --account or --transaction.")
    if hops is not None and not 1 <= hops <= 10**9:
        raise InputError(f"--hops is {hops}. Give 1 or more, or leave it out for no limit.")
    if not 0 <= least < 1:
        raise InputError(f"--smallest is {least}. Give a share from 0 to under 1, such as 0.001.")


def _targets(out: str | Path | None, second: str, inputs: list[Path]) -> tuple[Path, ...]:
    """The table, a second table and the page."""
    if out is None:
        return ()
    check_table_path(path := Path(out))
    targets = (path, path.with_stem(f"{path.stem}-{second}"), path.with_suffix(".html"))
    check_targets(targets, inputs)
    return targets


def _write(targets: Sequence[Path], table: pl.DataFrame, second: pl.DataFrame, page: str) -> None:
    with staged(targets[0].parent) as folder:
        write_table(table, folder / targets[0].name)
        write_table(second, folder / targets[1].name)
        (folder / targets[2].name).write_text(page, encoding="utf-8")
