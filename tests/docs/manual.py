"""The manual's pages, and the examples in them."""

import re
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = {"README.md": ROOT / "README.md"} | {
    path.relative_to(DOCS).as_posix(): path for path in sorted(DOCS.rglob("*.md"))
}

_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
# A block without a language holds commands, unless it is a diagram or a query.
_COMMANDS = re.compile(r"^frauddesk ", re.MULTILINE)


@dataclass(frozen=True)
class Example:
    """One command of a shell block, or a whole block in another language."""

    language: str
    text: str


@cache
def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


@cache
def examples(page):
    found = []
    for language, text in _BLOCK.findall(text_of(page)):
        if language in ("sh", "bash") or (not language and _COMMANDS.search(text)):
            found += [Example("sh", command) for command in _commands(text)]
        else:
            found.append(Example(language, text))
    return found


def spans(page):
    """The code in tables and running text."""
    prose = _BLOCK.sub("", text_of(page))
    return [" ".join(span.split()).replace(r"\|", "|") for span in re.findall(r"`([^`]+)`", prose)]


def _commands(block):
    command = ""
    for line in block.splitlines(keepends=True):
        command += line
        if command.strip() and not line.endswith("\\\n") and _is_whole(command):
            yield command.strip()
            command = ""
    assert not command.strip(), f"Not a whole command: {command}"


def _is_whole(command):
    return not subprocess.run(["bash", "-n"], input=command.encode(), capture_output=True).stderr
