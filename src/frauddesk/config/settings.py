"""One schema behind `frauddesk.toml`, the flags and the Python keywords."""

import tomllib
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError, model_validator

from frauddesk.config.model import Learning, Network, Periods, Refitting
from frauddesk.config.policy import Capacity, Challenges, Costs, Rules
from frauddesk.config.reading import Reading
from frauddesk.config.runs import Analysis, Comparing, Spark, Tracking
from frauddesk.config.section import is_url, refusal
from frauddesk.errors import InputError

CONFIG_NAME = "frauddesk.toml"
CONFIG_VERSION = 1
BASED_ON = "based_on"  # in a policy's file, the version that it was written from


class Settings(
    Spark,
    Tracking,
    Comparing,
    Analysis,
    Refitting,
    Rules,
    Network,
    Learning,
    Challenges,
    Capacity,
    Costs,
    Periods,
    Reading,
):
    """Every setting of a run."""

    @model_validator(mode="after")
    def _challenges_are_on(self) -> Self:
        for rule in () if self.challenge else self.rules:
            if rule.action == "challenge" and not rule.shadow:
                raise ValueError(
                    f"the rule {rule.name!r} asks for a challenge, and those are turned off. "
                    "Set challenge = true once your callers know that answer"
                )
        return self

    @property
    def costs(self) -> Costs:
        return Costs(**{name: getattr(self, name) for name in Costs.model_fields})


def load_settings(config: str | Path | None = None, **overrides: Any) -> Settings:
    """The settings in a TOML file, if one is named, with `overrides` on top."""
    given = {name: value for name, value in overrides.items() if value is not None}
    stored = _read_config(Path(config)) if config else {}
    try:
        return Settings(**stored | given)
    except ValidationError as error:
        problem = error.errors()[0]
        from_file = problem["loc"] and problem["loc"][0] not in given
        raise refusal(problem, Settings.model_fields, str(config) if from_file else "") from None


def _read_config(path: Path) -> dict[str, Any]:
    try:
        stored = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Can't open the config {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    stored.pop(BASED_ON, None)
    version = stored.pop("version", CONFIG_VERSION)
    if version != CONFIG_VERSION:
        raise InputError(
            f"{path} has version {version!r}, and this frauddesk reads version {CONFIG_VERSION}. "
            "Upgrade frauddesk."
        )
    # Paths start at the config's folder, so that it works from any directory.
    for name in stored.keys() & {"file", "labels", "edges"}:
        value = stored[name]
        if isinstance(value, str):
            stored[name] = _seen_from(path, value)
        elif isinstance(value, list):
            stored[name] = [_seen_from(path, str(item)) for item in value]
    lists = stored.get("lists")
    for given in lists.values() if isinstance(lists, dict) else ():
        if isinstance(given, dict) and isinstance(given.get("file"), str):
            given["file"] = path.parent / Path(given["file"]).expanduser()
    return stored


def _seen_from(config: Path, place: str) -> str | Path:
    return place if is_url(place) else config.parent / Path(place).expanduser()
