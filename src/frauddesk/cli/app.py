"""The command line's root, and progress, results and errors in the terminal."""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.status import Status
from rich.text import Text
from typer.core import TyperGroup

from frauddesk.config.section import SettingError
from frauddesk.errors import InputError

WRONG_INPUT = 2

_PANELS = {
    "Test a model": ("demo", "init", "backtest", "compare", "train", "score", "drill"),
    "Run it live": ("serve", "policy", "results", "keys", "users", "export", "erase", "purge"),
    "Keep it fresh": ("monitor", "challenger", "promote", "rollback"),
    "Investigate": ("graph", "chain"),
}


def _plain(text: str) -> Text:
    # An escape sequence in a column's name must not reach the terminal.
    return Text("".join(c if c.isprintable() or c == "\n" else " " for c in text))


def say(text: str = "", style: str | None = None) -> None:
    console = Console()
    console.print(_plain(text), style=style, soft_wrap=not console.is_terminal)


def remark(text: str) -> None:
    """Beside the progress, and so not among the results."""
    Console(stderr=True).print(_plain(text), style="dim", soft_wrap=True)


def say_table(rows: Sequence[Sequence[str]]) -> None:
    """The first row is the heading."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for number, row in enumerate(rows):
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        say(line.rstrip(), None if number else "bold")


def say_list(title: str, items: Iterable[str]) -> None:
    if lines := list(items):
        say(f"\n{title}", "bold")
        for line in lines:
            say(f"- {line}")


class _Steps(logging.Handler):
    """Shows each step beside a spinner or, in a log file, on a line of its own."""

    def __init__(self, status: Status) -> None:
        super().__init__()
        self._status = status
        self._started = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        line = _plain(f"{time.monotonic() - self._started:4.0f} s  {record.getMessage()}")
        if self._status.console.is_terminal:
            self._status.update(line)
        else:
            self._status.console.print(line, soft_wrap=True)


@contextmanager
def refusing() -> Iterator[None]:
    """Turn wrong input into a message and exit status 2."""
    try:
        yield
    except InputError as error:
        message = error.as_flag() if isinstance(error, SettingError) else str(error)
        Console(stderr=True).print(Text("Error: ", "bold red") + _plain(message), soft_wrap=True)
        raise typer.Exit(WRONG_INPUT) from None


@contextmanager
def working() -> Iterator[None]:
    """Show progress, and turn wrong input into a message and exit status 2."""
    console, logger = Console(stderr=True), logging.getLogger("frauddesk")
    logger.setLevel(logging.INFO)
    status = console.status("Starting")
    logger.addHandler(steps := _Steps(status))
    try:
        with refusing(), status:
            yield
    finally:
        logger.removeHandler(steps)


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
