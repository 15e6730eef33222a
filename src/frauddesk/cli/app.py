"""The command line's root."""

from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from frauddesk.cli.terminal import say

_PANELS = {
    "Test a model": ("demo", "init", "backtest", "compare", "train", "score"),
    "Run it live": ("serve", "keys", "users", "export", "erase"),
    "Keep it fresh": ("monitor", "challenger", "promote", "rollback"),
    "Investigate": ("graph", "chain"),
}


class _ByTask(TyperGroup):
    """Lists the commands in the order in which a team comes to need them."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        for title, names in _PANELS.items():
            for name in names:
                self.commands[name] = command = self.commands.pop(name)
                command.rich_help_panel = title  # type: ignore[attr-defined]


# Typer's own tracebacks can print local variables, which here are payments.
app = typer.Typer(
    cls=_ByTask, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"frauddesk {version('frauddesk')}")
        raise typer.Exit


@app.callback()
def frauddesk(
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Fraud detection with an honest backtest, priced in money and analyst time."""
