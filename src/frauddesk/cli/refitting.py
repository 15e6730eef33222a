"""Commands that try a new model beside the one that serves, and switch between them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from frauddesk.cli.app import app
from frauddesk.cli.options import Added, BundlePlace, Db, Renamed
from frauddesk.cli.terminal import say, say_table, working
from frauddesk.config.serving import DEFAULT_DATABASE, read_renames
from frauddesk.errors import InputError

if TYPE_CHECKING:
    from frauddesk.api.challenging import ChallengeResult

challenger = typer.Typer(
    no_args_is_help=True, help="Try a bundle on the service's traffic, without letting it decide."
)
app.add_typer(challenger, name="challenger")

NOT_PROMOTED = 3
_SWITCHING = "A running service switches once it is ready, and /health then shows it."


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
        from frauddesk.api import managing

        model = managing.promote(bundle, db=db, renamed=read_renames(renamed), added=added or ())
    say(f"Promoted the model {model}. {_SWITCHING}")


@app.command()
def rollback(db: Db = DEFAULT_DATABASE, renamed: Renamed = None, added: Added = None) -> None:
    """Return to the model that served before this one."""
    with working():
        from frauddesk.api import managing

        model = managing.rollback(db=db, renamed=read_renames(renamed), added=added or ())
    say(f"Rolled back to the model {model}. {_SWITCHING}")


@challenger.command()
def start(bundle: BundlePlace, db: Db = DEFAULT_DATABASE, renamed: Renamed = None) -> None:
    """Make a bundle the challenger, in place of any other."""
    with working():
        from frauddesk.api import challenging

        model = challenging.start_challenger(bundle, db=db, renamed=read_renames(renamed))
    say(f"The challenger is the model {model}. See how it does with: frauddesk challenger compare")


@challenger.command()
def compare(
    db: Db = DEFAULT_DATABASE,
    out: Annotated[Path | None, typer.Option(help="JSON file for the figures.")] = None,
) -> None:
    """Log the challenger's decisions so far, and compare it with the model that serves."""
    with working():
        from frauddesk.api import challenging

        result = challenging.compare_challenger(db=db, out=out)
    _show(result)


@challenger.command()
def stop(db: Db = DEFAULT_DATABASE) -> None:
    """Drop the challenger and its log."""
    with working():
        from frauddesk.api import challenging

        model = challenging.stop_challenger(db=db)
    say(f"Dropped the challenger {model}." if model else "There is no challenger.")


def _promote_if_better(
    bundle: str | None, db: str, renamed: list[str] | None, added: list[str] | None
) -> None:
    with working():
        from frauddesk.api import challenging

        result = challenging.promote_if_better(
            bundle, db=db, renamed=read_renames(renamed), added=added or ()
        )
    if result is None:
        say("There is no challenger, so nothing was promoted.")
        raise typer.Exit(NOT_PROMOTED)
    _show(result)
    if not result.promoted:
        say("\nNothing was promoted.")
        raise typer.Exit(NOT_PROMOTED)
    say(f"\nPromoted the model {result.summary['challenger']['model']}. {_SWITCHING}")


def _show(result: "ChallengeResult") -> None:
    from frauddesk.evaluation.wording import number, percent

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
