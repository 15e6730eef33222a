"""What a backtest measured, kept beside its bundle.

It is not in the bundle's own JSON, which the test period must not change.
"""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.reference.model import Performance
from frauddesk.errors import InputError

TESTED = "tested.json"


class _Tested(BaseModel, frozen=True):
    model: str
    performance: Performance


def save_tested(performance: Performance | None, bundle: Bundle, folder: Path) -> None:
    if performance:
        tested = _Tested(model=bundle.id, performance=performance)
        (folder / TESTED).write_text(tested.model_dump_json() + "\n")


def load_tested(bundle: Bundle, folder: Path) -> Performance | None:
    """None unless the folder has the figures of this very model."""
    if not (path := folder / TESTED).is_file():
        return None
    try:
        tested = _Tested.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        raise InputError(f"{path} is damaged. Copy it again, or delete it.") from None
    return tested.performance if tested.model == bundle.id else None
