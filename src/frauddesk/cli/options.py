"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from frauddesk.cli.terminal import remark
from frauddesk.config import CONFIG_NAME
from frauddesk.config.serving import CARD_KEY_VARIABLE, DATABASE_VARIABLE

BUNDLE = typer.Argument(help="The folder that train or backtest wrote, or an MLflow URI.")

BundlePlace = Annotated[str, BUNDLE]
File = Annotated[Path, typer.Argument(help="The transactions: a file, a folder or a glob.")]
OptionalFile = Annotated[
    Path | None, typer.Argument(help="The transactions, unless the config names them.")
]
Config = Annotated[
    Path | None, typer.Option(help=f"Settings; by default {CONFIG_NAME}, if there is one.")
]
Folder = Annotated[Path, typer.Option(help="Folder for the results.")]
History = Annotated[
    Path | None, typer.Option(help="Earlier transactions, for features to look back on.")
]
Labels = Annotated[list[Path] | None, typer.Option(help="File of outcomes. Repeatable.")]
Edges = Annotated[
    list[Path] | None, typer.Option(help="File of links between transactions. Repeatable.")
]
Db = Annotated[
    str, typer.Option(envvar=DATABASE_VARIABLE, help="A SQLite file, or a PostgreSQL URL.")
]
CardKeyFile = Annotated[
    Path | None,
    typer.Option(help=f"Secret for hashing card numbers, if not in {CARD_KEY_VARIABLE}."),
]
Renamed = Annotated[
    list[str] | None,
    typer.Option(metavar="OLD=NEW", help="A column that the bundle has under a new name."),
]
Added = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="A column that the bundle needs, and callers now send."),
]


def config_or_default(named: Path | None) -> Path | None:
    if named or not Path(CONFIG_NAME).is_file():
        return named
    # Or a message about a setting would puzzle someone who never gave it.
    remark(f"Using the settings in {CONFIG_NAME}")
    return Path(CONFIG_NAME)
