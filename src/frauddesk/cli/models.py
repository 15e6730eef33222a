"""Commands that check the serving model, try a new one beside it, and switch between them."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from frauddesk.cli.app import app, say, say_list, say_table, working
from frauddesk.cli.options import Added, BundlePlace, Db, Edges, Folder, History, Labels, Renamed
from frauddesk.config.serving import DATABASE_VARIABLE, DEFAULT_DATABASE, read_renames
from frauddesk.errors import InputError

if TYPE_CHECKING:
    from frauddesk.serving.challenger import ChallengeResult

NEEDS_ATTENTION = 3
_HEADINGS = {"attention": "Needs attention", "watch": "Worth watching", "over": "Over"}

challenger = typer.Typer(
    no_args_is_help=True, help="Try a bundle on the service's traffic, without letting it decide."
)

NOT_PROMOTED = 3
_SWITCHING = "A running service switches once it is ready, and /health then shows it."


@app.command()
def monitor(
    bundle: Annotated[
        str,
        typer.Argument(
            help="The folder that train or backtest wrote, or 'serving' for the service's model."
        ),
    ],
    file: Annotated[
        Path | None, typer.Argument(help="New transactions; without it, the service's.")
    ] = None,
    history: History = None,
    labels: Labels = None,
    edges: Edges = None,
    db: Annotated[
        str | None,
        typer.Option(
            help="The service's SQLite file or PostgreSQL URL, which also gets the result. "
            f"Without a file, it defaults as for serve, to {DATABASE_VARIABLE} first."
        ),
    ] = None,
    out: Folder = Path("frauddesk-out/monitor"),
) -> None:
    """Check a model's health. The exit status is 3 if something needs attention."""
    # A look at a file must not replace the service's health page merely because of a variable.
    db = db or (None if file else os.environ.get(DATABASE_VARIABLE))
    with working():
        from frauddesk.api import monitor as monitoring
        from frauddesk.api.monitor import REPORT

        result = monitoring.monitor(
            bundle, file, history=history, labels=labels, edges=edges, db=db, out=out
        )
    say(result.summary["headline"])
    for level, heading in _HEADINGS.items():
        say_list(heading, (_told(one) for one in result.findings if one["level"] == level))
    limits: dict[str, list[str]] = {}
    for check in result.summary["checks"]:
        if check["note"]:
            limits.setdefault(check["note"], []).append(check["name"])
    say_list("Not checked in full", (f"{'; '.join(names)}: {why}" for why, names in limits.items()))
    say_list("Note", result.summary["notes"])
    say(f"\nOpen {out / REPORT}", "bold")
    if result.needs_attention:
        raise typer.Exit(NEEDS_ATTENTION)


def _told(finding: dict[str, Any]) -> str:
    since = f", since {finding['since']}" if finding["since"] else ""
    until = f" and until {finding['until']}" if finding["until"] else ""
    return f"{finding['title']}{since}{until}. {finding['moved']} {finding['action']}"


app.add_typer(challenger, name="challenger")


@app.command()
def promote(
    bundle: Annotated[
        str | None,
        typer.Argument(help="A folder or an MLflow URI; with --if-better, the challenger if none."),
    ] = None,
    db: Db = DEFAULT_DATABASE,
    if_better: Annotated[
        bool,
        typer.Option(
            "--if-better",
            help=f"Only if it clearly saved money as challenger; else exit with {NOT_PROMOTED}.",
        ),
    ] = False,
    renamed: Renamed = None,
    added: Added = None,
) -> None:
    """Make a bundle the one that serves, without dropping a request."""
    if if_better:
        _promote_if_better(bundle, db, renamed, added)
        return
    with working():
        if bundle is None:
            raise InputError("Name the bundle to promote, or give --if-better for the challenger.")
        from frauddesk.api import promote as managing

        model = managing.promote(bundle, db=db, renamed=read_renames(renamed), added=added or ())
    say(f"Promoted the model {model}. {_SWITCHING}")


@app.command()
def rollback(db: Db = DEFAULT_DATABASE, renamed: Renamed = None, added: Added = None) -> None:
    """Return to the model that served before this one."""
    with working():
        from frauddesk.api import promote as managing

        model = managing.rollback(db=db, renamed=read_renames(renamed), added=added or ())
    say(f"Rolled back to the model {model}. {_SWITCHING}")


@challenger.command()
def start(bundle: BundlePlace, db: Db = DEFAULT_DATABASE, renamed: Renamed = None) -> None:
    """Make a bundle the challenger, in place of any other."""
    with working():
        from frauddesk.api.promote import start_challenger

        model = start_challenger(bundle, db=db, renamed=read_renames(renamed))
    say(f"The challenger is the model {model}. See how it does with: frauddesk challenger compare")


@challenger.command()
def compare(
    db: Db = DEFAULT_DATABASE,
    out: Annotated[Path | None, typer.Option(help="JSON file for the figures.")] = None,
) -> None:
    """Log the challenger's decisions so far, and compare it with the model that serves."""
    with working():
        from frauddesk.api.promote import compare_challenger

        result = compare_challenger(db=db, out=out)
    _show(result)


@challenger.command()
def stop(db: Db = DEFAULT_DATABASE) -> None:
    """Drop the challenger and its log."""
    with working():
        from frauddesk.api.promote import stop_challenger

        model = stop_challenger(db=db)
    say(f"Dropped the challenger {model}." if model else "There is no challenger.")


def _promote_if_better(
    bundle: str | None, db: str, renamed: list[str] | None, added: list[str] | None
) -> None:
    with working():
        from frauddesk.api.promote import promote_if_better

        result = promote_if_better(bundle, db=db, renamed=read_renames(renamed), added=added or ())
    if result is None:
        say("There is no challenger, so nothing was promoted.")
        raise typer.Exit(NOT_PROMOTED)
    _show(result)
    if not result.promoted:
        say("\nNothing was promoted.")
        raise typer.Exit(NOT_PROMOTED)
    say(f"\nPromoted the model {result.summary['challenger']['model']}. {_SWITCHING}")


def _show(result: "ChallengeResult") -> None:
    from frauddesk.wording import number, percent

    def share(figure: dict[str, Any]) -> str:
        if figure["value"] is None:
            return "-"
        return f"{percent(figure['value'])} ({percent(figure['low'])} to {percent(figure['high'])})"

    say(repr(result))
    if not result.summary["rows"]:
        return
    say()
    columns = [["", "Model", "Reviews a day", "Declines a day", "Recall", "Precision"]]
    for name in ("champion", "challenger"):
        side = result.summary[name]
        reviews = f"{number(side['reviews_per_day'])} of {side['capacity']:,}"
        cells = [side["model"], reviews, number(side["declines_per_day"])]
        columns.append([name.title(), *cells, share(side["recall"]), share(side["precision"])])
    say_table(list(zip(*columns, strict=True)))
