"""A bundle on disk: a folder of JSON files, with no pickle and no code.

It is not in the bundle's own JSON, which the test period must not change.
"""

import hashlib
import json
from importlib.metadata import version
from pathlib import Path

from pydantic import BaseModel, ValidationError

from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.reference import Performance
from frauddesk.bundle.secrets import with_secrets_marked, without_secrets
from frauddesk.errors import InputError

FORMAT = "frauddesk-bundle"
FORMAT_VERSION = 3
MANIFEST = "manifest.json"
CONTENT = "bundle.json"

TESTED = "tested.json"


def save_bundle(bundle: Bundle, folder: Path) -> None:
    content = without_secrets(bundle).model_dump_json().encode()
    manifest = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "frauddesk": version("frauddesk"),
        "policy": bundle.policy.version,
        "sha256": hashlib.sha256(content).hexdigest(),
    }
    folder.mkdir(exist_ok=True)
    (folder / CONTENT).write_bytes(content)
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")


def load_bundle(folder: str | Path) -> Bundle:
    """Open a saved bundle once, for use in several calls."""
    folder = Path(folder)
    if not (folder / MANIFEST).is_file():
        raise InputError(
            f"{folder} is not a bundle: it has no {MANIFEST}. Name the folder that frauddesk "
            "train wrote, or the model folder of a backtest."
        )
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["version"] <= FORMAT_VERSION:
            content = (folder / CONTENT).read_bytes()
            if hashlib.sha256(content).hexdigest() != manifest["sha256"]:
                raise ValueError("checksum")
            return with_secrets_marked(Bundle.stored(content, manifest["sha256"]))
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"The bundle {folder} is damaged or was edited. Copy it again, or train a new one."
        ) from None
    raise InputError(
        f"The bundle {folder} has format version {manifest['version']}, and this frauddesk reads "
        f"up to {FORMAT_VERSION}. Upgrade frauddesk."
    )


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
