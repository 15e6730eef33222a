"""`frauddesk monitor`."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from frauddesk.cli.app import app
from frauddesk.cli.options import Edges, Folder, History, Labels
from frauddesk.cli.terminal import say, say_list, working
from frauddesk.config.serving import DATABASE_VARIABLE

NEEDS_ATTENTION = 3
_HEADINGS = {"attention": "Needs attention", "watch": "Worth watching", "over": "Over"}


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
        from frauddesk.api import monitoring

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
    say(f"\nOpen {out / monitoring.REPORT}", "bold")
    if result.needs_attention:
        raise typer.Exit(NEEDS_ATTENTION)


def _told(finding: dict[str, Any]) -> str:
    since = f", since {finding['since']}" if finding["since"] else ""
    until = f" and until {finding['until']}" if finding["until"] else ""
    return f"{finding['title']}{since}{until}. {finding['moved']} {finding['action']}"
