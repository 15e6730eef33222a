"""What every group of settings has in common, and how a refused one is worded."""

import difflib
import os
import re
from collections.abc import Iterable, Set
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict
from pydantic_core import ErrorDetails

from frauddesk.errors import InputError

_LONGEST_QUOTED = 12  # characters, which is too few for a card number
_WANTED = {
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "int_type": "a whole number",
    "float_parsing": "a number",
    "float_type": "a number",
    "finite_number": "a number",
    "string_type": "text in quotes",
    "bool_parsing": "true or false",
    "dict_type": "a table, as { KEY = VALUE }",
}


class Section(BaseModel):
    """A group of settings. Each field is a TOML key, a flag and a Python keyword of one name."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def as_list(value: Any) -> Any:
    """Let a repeatable setting be given as one value."""
    return value if isinstance(value, list | tuple) else [value]


def _as_names(value: Any) -> Any:
    """Python callers also hold names in a set, or in a frame's `columns`."""
    if isinstance(value, Set):
        return sorted(value, key=str)
    return as_list(value.tolist() if hasattr(value, "tolist") else value)


Names = Annotated[tuple[str, ...], BeforeValidator(_as_names)]


def is_url(place: Any) -> bool:
    """As `s3a://bucket/x` and `dbfs:/mnt/x` are, and `C:/x` is not."""
    return isinstance(place, str) and bool(re.match(r"[a-z][a-z0-9+-]+:/", place))


def as_place(value: Any) -> str | Path:
    """A URL stays text, since a `Path` would drop some of its slashes."""
    if not isinstance(value, str | os.PathLike):
        raise ValueError("it must be a path or a URL, in quotes")
    return str(value) if is_url(value) else Path(value)


Place = Annotated[str | Path, BeforeValidator(as_place)]


def shown(value: Any) -> str:
    """A setting's value as a sentence gives it."""
    if isinstance(value, dict):
        value = [f"{key}={item}" for key, item in value.items()]
    return ", ".join(map(str, as_list(value)))


class SettingError(InputError):
    """A setting was refused.

    The message starts with a keyword, which the command line spells as its flag.
    """

    def as_flag(self) -> str:
        name, _, rest = str(self).partition(" ")
        return f"--{name.replace('_', '-')} {rest}"


def refusal(problem: ErrorDetails, names: Iterable[str], config: str = "") -> InputError:
    """`names` are the settings that exist, and `config` is the file that gave this one."""
    reason = _reason(problem)
    if not problem["loc"]:  # settings that don't go together
        return InputError(f"{reason[0].upper()}{reason[1:]}.")
    name, place = str(problem["loc"][0]), f"{config}: " if config else ""
    if problem["type"] == "extra_forbidden" and len(problem["loc"]) == 1:
        close = difflib.get_close_matches(name, names, n=1, cutoff=0.7)
        if close:
            hint = f"did you mean {close[0]}?"
        elif config and isinstance(problem["input"], dict):
            hint = f"settings have no sections, so remove the line [{name}]."
        else:
            hint = "see the command's --help."
        return InputError(f"{place}there is no setting called {name}; {hint}")
    return (InputError if config else SettingError)(f"{place}{name} is wrong: {reason}.")


def _reason(problem: ErrorDetails) -> str:
    said, value = problem["msg"].removeprefix("Value error, "), problem["input"]
    if not said.startswith("Input should be "):
        return said
    wanted = _WANTED.get(problem["type"], said.removeprefix("Input should be "))
    given = f", not {value!r}" if len(str(value)) <= _LONGEST_QUOTED else ""
    return f"it must be {wanted}{given}"
