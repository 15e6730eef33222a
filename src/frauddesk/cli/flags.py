"""A flag for each setting, made from the settings' schema so that the two can't drift apart."""

import inspect
from collections.abc import Callable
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

_NOT_FLAGS = {"file", "features", "rules", "lists", "recorded"}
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
_ROLES = {"time", "id", "amount", "entity", "label", "labels", "label_time", "ignore", "keep"}

Command = Callable[..., None]


def with_setting_flags(command: Command) -> Command:
    """Show Typer a parameter for each setting in place of the command's `**flags`."""
    signature = inspect.signature(command)
    own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
    names = sorted(Settings.model_fields, key=lambda name: name not in _ROLES)
    hidden = _NOT_FLAGS.union(() if command.__name__ == "compare" else Comparing.model_fields)
    flags = [_flag(name, Settings.model_fields[name]) for name in names if name not in hidden]
    command.__signature__ = signature.replace(parameters=own + flags)  # type: ignore[attr-defined]
    return command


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


def _flag(name: str, field: FieldInfo) -> inspect.Parameter:
    """Values stay text, apart from switches: the schema checks them, as it does the config's."""
    shape, text = _shape(field), field.description or ""
    kind: Any = bool if shape is bool else list[str] if shape in (tuple, dict) else str
    metavar = {dict: "KEY=VALUE", int: "N", float: "N"}.get(shape, "TEXT")
    if shape is Literal:
        text += f" One of: {' '.join(map(str, get_args(_type(field))))}"
    if shape in (tuple, dict):
        text += " Repeatable."
    elif field.default and shape is not bool:
        text += f" (default: {field.default})"
    flag = name.replace("_", "-")
    option = typer.Option(
        f"--{flag}/--no-{flag}" if shape is bool else f"--{flag}",
        help=text,
        metavar=None if shape is bool else metavar,
        show_default=False,
        rich_help_panel="Columns" if name in _ROLES else _PANELS.get(name, "Reading"),
    )
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
