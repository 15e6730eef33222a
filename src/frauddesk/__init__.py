"""Fraud detection with an honest backtest, priced in money and analyst time."""

from importlib import metadata
from typing import TYPE_CHECKING, Any

from frauddesk import api
from frauddesk.errors import InputError as InputError

if TYPE_CHECKING:
    from frauddesk.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    return metadata.version("frauddesk") if name == "__version__" else api.__getattr__(name)


def __dir__() -> list[str]:
    return ["InputError", *api.HOMES]
