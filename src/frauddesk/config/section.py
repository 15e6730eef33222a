"""What every group of settings has in common."""

from collections.abc import Set
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict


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


def shown(value: Any) -> str:
    """A setting's value as a sentence gives it."""
    if isinstance(value, dict):
        value = [f"{key}={item}" for key, item in value.items()]
    return ", ".join(map(str, as_list(value)))
