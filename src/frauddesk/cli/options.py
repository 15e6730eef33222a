"""The arguments and options that commands share, and a flag for each setting."""

import inspect
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from frauddesk.cli.app import remark
from frauddesk.config import CONFIG_NAME, Settings
from frauddesk.config.model import Learning, Network, Periods, Refitting
from frauddesk.config.policy import Capacity, Challenges, Costs, Rules
from frauddesk.config.runs import Analysis, Comparing, Spark, Tracking
from frauddesk.config.section import Section
from frauddesk.config.serving import CARD_KEY_VARIABLE, DATABASE_VARIABLE, FORKS, NODE_VARIABLE
from frauddesk.errors import InputError

BUNDLE = typer.Argument(help="The folder that train or backtest wrote, or an MLflow URI.")

BundlePlace = Annotated[str, BUNDLE]
# These are text, since a `Path` would drop some of a URL's slashes.
File = Annotated[str, typer.Argument(help="The transactions: a file, a folder or a glob.")]
OptionalFile = Annotated[
    str | None, typer.Argument(help="The transactions, unless the config names them.")
]
Config = Annotated[
    Path | None, typer.Option(help=f"Settings; by default {CONFIG_NAME}, if there is one.")
]
Folder = Annotated[Path, typer.Option(help="Folder for the results.")]
History = Annotated[
    str | None,
    typer.Option(metavar="<path>", help="Earlier transactions, for features to look back on."),
]
Labels = Annotated[
    list[str] | None, typer.Option(metavar="<path>", help="File of outcomes. Repeatable.")
]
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

_NOT_FLAGS = {"file", "doubts", "features", "rules", "lists", "entries", "recorded"}
_SECTIONS: dict[type[Section], str] = {
    Periods: "Periods",
    Costs: "Money",
    Capacity: "Money",
    Challenges: "Challenges",
    Learning: "Model",
    Network: "Network",
    Refitting: "Refits",
    Spark: "Spark",
    Comparing: "Comparison",
    Tracking: "Tracking",
    Rules: "Today's policy",
    Analysis: "Report",
}
_PANELS = {name: title for section, title in _SECTIONS.items() for name in section.model_fields}
_PANELS["guards"] = "Model"
_PANELS |= {name: "Challenges" for name in _PANELS if name.startswith("challenge_")}
_ROLES = {
    "time",
    "id",
    "amount",
    "entity",
    "entity_kind",
    "label",
    "labels",
    "label_time",
    "ignore",
    "keep",
}
_DURATIONS = ("_delay", "_every", "_window")
_MOMENTS = {"train_from", "test_from", "as_of"}

Command = Callable[..., None]

ALL_FLAGS = Settings.model_fields.keys() - _NOT_FLAGS
BACKTEST_FLAGS = ALL_FLAGS - Comparing.model_fields.keys()
TEST_ONLY_FLAGS = {"test_from", "periods", "refit_every", "refit_promote", *Analysis.model_fields}

_option = partial(typer.Option, rich_help_panel="Chain")

Node = Annotated[
    str | None, _option(help="URL of a JSON-RPC node to read state from.", envvar=NODE_VARIABLE)
]
Fork = Annotated[
    str | None, _option(help=f"The EVM's rules, {FORKS[0]} to {FORKS[-1]}; by default the block's.")
]
MaxGas = Annotated[int, _option(help="Refuse a transaction whose gas limit is higher.")]
MaxDepth = Annotated[int, _option(help="Give up when calls nest deeper.")]
MaxReads = Annotated[int, _option(help="Give up after this many requests to the node.")]
MaxSeconds = Annotated[float, _option(help="Give up when a simulation takes longer.")]
Confirmations = Annotated[int, _option(help="Blocks, with its own, that make a transaction final.")]
ChainOnly = Annotated[
    bool, _option("--chain-only", help="Run the desk for on-chain alerts, with no bundle.")
]


def config_or_default(named: Path | None) -> Path | None:
    if named or not Path(CONFIG_NAME).is_file():
        return named
    # Or a message about a setting would puzzle someone who never gave it.
    remark(f"Using the settings in {CONFIG_NAME}")
    return Path(CONFIG_NAME)


def setting_flags(
    names: Collection[str], unlisted: Collection[str] = ()
) -> Callable[[Command], Command]:
    """Show Typer a parameter for each named setting in place of the command's `**flags`.

    `--help` leaves out the `unlisted` ones, which the command takes and has no use for.
    """

    def add(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        ordered = sorted(Settings.model_fields, key=lambda name: name not in _ROLES)
        flags = [_flag(name, hidden=name in unlisted) for name in ordered if name in names]
        command.__signature__ = signature.replace(parameters=own + flags)  # type: ignore[attr-defined]
        return command

    return add


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were used, as Python keywords."""
    return {
        name: _pairs(name, value) if _shape(Settings.model_fields[name]) is dict else value
        for name, value in flags.items()
        if value is not None
    }


def _pairs(name: str, texts: list[str]) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            raise InputError(f"--{name.replace('_', '-')} takes KEY=VALUE, not {text!r}.")
    return dict(text.rsplit("=", 1) for text in texts)


def _type(field: FieldInfo) -> Any:
    kind = field.annotation
    if get_origin(kind) in (Union, UnionType):
        kind = next(option for option in get_args(kind) if option is not NoneType)
    return kind


def _shape(field: FieldInfo) -> Any:
    return get_origin(_type(field)) or _type(field)


def _placeholder(name: str, field: FieldInfo) -> str:
    if name.endswith(_DURATIONS):
        return "duration"
    if name in _MOMENTS:
        return "time"
    shapes = {dict: "key=value", int: "int", float: "float", Literal: "choice"}
    subjects = {"Column": "column", "COLUMN=VALUE": "column=value", "File": "path"}
    subject = (field.description or "").partition(" ")[0]
    return shapes.get(_shape(field)) or subjects.get(subject, "str")


def _flag(name: str, *, hidden: bool) -> inspect.Parameter:
    """Values stay text, apart from switches: the schema checks them, as it does the config's."""
    field = Settings.model_fields[name]
    shape, text = _shape(field), field.description or ""
    kind: Any = bool if shape is bool else list[str] if shape in (tuple, dict) else str
    if shape is Literal:
        text += f" One of: {', '.join(get_args(_type(field)))}."
    if shape in (tuple, dict):
        text += " Repeatable."
    elif field.default and shape is not bool:
        text += f" (default: {field.default})"
    flag = name.replace("_", "-")
    option = typer.Option(
        f"--{flag}/--no-{flag}" if shape is bool else f"--{flag}",
        help=text,
        metavar=None if shape is bool else f"<{_placeholder(name, field)}>",
        hidden=hidden,
        show_default=False,
        rich_help_panel="Columns" if name in _ROLES else _PANELS.get(name, "Reading"),
    )
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
