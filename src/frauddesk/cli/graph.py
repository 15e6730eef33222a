"""Commands that investigate flows of money."""

from pathlib import Path
from typing import Annotated, Any

import typer

import frauddesk
from frauddesk.cli.app import app, refusing, say, say_list, say_table, working
from frauddesk.cli.options import (
    ALL_FLAGS,
    Config,
    OptionalFile,
    config_or_default,
    given,
    setting_flags,
)
from frauddesk.config import CONFIG_NAME, load_settings
from frauddesk.config.reading import Reading

graph = typer.Typer(no_args_is_help=True, help="Find rings, and follow money.")
app.add_typer(graph, name="graph")

_SHOWN = 10
_ABOUT_LABELS = ("label", "fraud_", "legitimate_", "unknown_", "reason", "other_reason")
# Only the settings that say how to read a file matter here.
_FLAGS = {"sender", "receiver", "hub"} | {
    name for name in ALL_FLAGS & Reading.model_fields.keys() if not name.startswith(_ABOUT_LABELS)
}

Out = Annotated[Path, typer.Option(help="CSV or Parquet file. Another and a page go beside it.")]
Asset = Annotated[
    str | None, typer.Option(help="Column of the token or currency; CHAIN+TOKEN joins two.")
]
Order = Annotated[
    str | None, typer.Option(help="Column of a transfer's place within one time; A+B joins two.")
]


@graph.command()
@setting_flags(_FLAGS)
def rings(
    file: OptionalFile = None,
    out: Out = Path("rings.csv"),
    asset: Asset = None,
    order: Order = None,
    config: Config = None,
    **flags: Any,
) -> None:
    """Rank cycles, accounts that gather or scatter a sum, and clusters that share devices."""
    config = config or _config_for(file)
    with working():
        from frauddesk.report.network import rings_table

        result = frauddesk.rings(
            file,
            asset=asset,
            order=order,
            config=config,
            out=out,
            **given(flags),
        )
    _show(repr(result), rings_table(result, _SHOWN), result.notes, result.written)


@graph.command()
@setting_flags(_FLAGS)
def trace(
    file: OptionalFile = None,
    account: Annotated[str | None, typer.Option(help="Start from this account.")] = None,
    transaction: Annotated[str | None, typer.Option(help="Start from this id.")] = None,
    back: Annotated[bool, typer.Option("--back", help="Find where the money came from.")] = False,
    names: Annotated[
        Path | None, typer.Option(help="List of named addresses: exchanges, mixers, bridges.")
    ] = None,
    since: Annotated[str | None, typer.Option(help="Leave out earlier transfers.")] = None,
    until: Annotated[str | None, typer.Option(help="Leave out later transfers.")] = None,
    hops: Annotated[
        int | None, typer.Option(help="Go no further than this from the start.")
    ] = None,
    smallest: Annotated[
        float, typer.Option(help="Share of the money under which a part is not followed.")
    ] = 1e-4,
    out: Out = Path("trace.csv"),
    asset: Asset = None,
    order: Order = None,
    config: Config = None,
    **flags: Any,
) -> None:
    """Follow money forward or back from an account or a transaction."""
    config = config or _config_for(file)
    with working():
        from frauddesk.report.network import ends_table
        from frauddesk.wording import counted

        result = frauddesk.trace(
            file,
            account=account,
            transaction=transaction,
            back=back,
            names=names,
            since=since,
            until=until,
            hops=hops,
            smallest=smallest,
            out=out,
            asset=asset,
            order=order,
            config=config,
            **given(flags),
        )
    rest = len(result.ends) - _SHOWN
    cut = [f"The table leaves out {counted(rest, 'smaller end')}. The files have all."] * (rest > 0)
    _show(repr(result), ends_table(result, _SHOWN), (*cut, *result.notes), result.written)


def _config_for(file: str | None) -> Path | None:
    """The folder's config, unless that is about another file, such as the payments."""
    if file and Path(CONFIG_NAME).is_file():
        with refusing():
            described = load_settings(CONFIG_NAME).file
        if described and Path(described).resolve() != Path(file).resolve():
            return None
    return config_or_default(None)


def _show(
    headline: str, rows: list[dict[str, str]], notes: tuple[str, ...], written: tuple[Path, ...]
) -> None:
    say(f"{headline}\n")
    if rows:
        say_table([list(rows[0]), *(list(row.values()) for row in rows)])
    say_list("Note", notes)
    say(f"\nWrote {written[0]} and {written[1]}")
    say(f"Open {written[2]}", "bold")
