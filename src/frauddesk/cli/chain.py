"""Commands that screen on-chain transactions."""

from pathlib import Path
from typing import Annotated

import typer

from frauddesk.cli.app import app
from frauddesk.cli.terminal import say, say_list, working

chain = typer.Typer(no_args_is_help=True, help="Screen on-chain transactions.")
app.add_typer(chain, name="chain")

_SHOWN = 10


@chain.command()
def screen(
    files: Annotated[
        list[Path],
        typer.Argument(help="Traces from geth's callTracer or Parity: files or folders."),
    ],
    out: Annotated[Path, typer.Option(help="File for a line of JSON per transaction.")],
    transfers: Annotated[
        Path | None, typer.Option(help="CSV or Parquet file of movements, for `frauddesk graph`.")
    ] = None,
) -> None:
    """Find re-entrancy and price manipulation in recorded call traces."""
    with working():
        from frauddesk.api.screening import screen_traces

        result = screen_traces(files, out=out, transfers=transfers)
    alerts = result.alerts
    say(repr(result))
    say_list(
        "Alerts" if len(alerts) <= _SHOWN else f"The first {_SHOWN} alerts",
        (f"{line['tx']}: {line['evidence'][0]['text']}" for line in alerts[:_SHOWN]),
    )
    say_list(
        "The node failed to trace these, so trace them again",
        (f"{line['tx']}: {line['error']}" for line in result.unscreened[:_SHOWN]),
    )
    say(f"\nWrote {out}" + (f" and {transfers}" if transfers else ""), "bold")
