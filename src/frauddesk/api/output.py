"""Writes results so that a failed run leaves earlier output, and every input, as it was."""

import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from frauddesk.errors import InputError


def check_targets(targets: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse, before any long work, files that can't or mustn't be written."""
    read = [path.resolve() for path in inputs]
    for target in targets:
        if target.resolve() in read or target.resolve().parent in read:
            raise InputError(f"Writing {target} would change the input. Choose another --out.")
        if target.is_dir():
            raise InputError(f"Can't write {target}: it is a folder. Choose another --out.")
        folder = next(parent for parent in target.absolute().parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"Can't write {target}: {folder} is not a writable folder.")


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` once all of them are written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".frauddesk-", dir=folder) as scratch:
            yield Path(scratch)
            for path in sorted(Path(scratch).rglob("*")):
                target = folder / path.relative_to(scratch)
                if path.is_dir():
                    target.mkdir(exist_ok=True)
                else:
                    path.replace(target)
    except OSError as error:
        raise InputError(f"Can't write to {folder}: {error.strerror or error}.") from None


def write_text(path: str | Path, text: str) -> None:
    with staged(Path(path).parent) as folder:
        (folder / Path(path).name).write_text(text, encoding="utf-8")


def as_json(figures: dict[str, Any]) -> str:
    return json.dumps(figures, indent=1, allow_nan=False)
