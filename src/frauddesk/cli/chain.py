"""Commands that screen on-chain transactions."""

import typer

from frauddesk.cli.app import app

chain = typer.Typer(no_args_is_help=True, help="Screen on-chain transactions.")
app.add_typer(chain, name="chain")
