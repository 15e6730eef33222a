"""A flag for each setting, made from the settings' schema so that the two can't drift apart."""

import inspect
from collections.abc import Callable, Collection
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from frauddesk.config import Settings
from frauddesk.config.analysis import Analysis
from frauddesk.config.cluster import Cluster
from frauddesk.config.comparing import Comparing, Tracking
from frauddesk.config.learning import Learning
from frauddesk.config.money import Capacity, Costs
from frauddesk.config.network import Network
from frauddesk.config.periods import Periods
from frauddesk.config.refitting import Refitting
from frauddesk.config.rules import Rules
from frauddesk.config.section import Section
from frauddesk.errors import InputError

_NOT_FLAGS = {"file", "doubts", "features", "rules", "lists", "recorded"}
_SECTIONS: dict[type[Section], str] = {
    Periods: "Periods",
    Costs: "Money",
    Capacity: "Money",
    Learning: "Model",
    Network: "Network",
    Refitting: "Refits",
    Cluster: "Spark",
    Comparing: "Comparison",
    Tracking: "Tracking",
    Rules: "Today's policy",
    Analysis: "Report",
}
_PANELS = {name: title for section, title in _SECTIONS.items() for name in section.model_fields}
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
TEST_ONLY_FLAGS = {"test_from", "refit_every", "refit_promote", *Analysis.model_fields}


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
