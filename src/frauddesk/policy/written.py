"""A policy as people write it: its TOML, and what differs between two."""

import re
import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ValidationError
from sqlglot import exp

from frauddesk.config import CONFIG_VERSION, Settings
from frauddesk.config.policy import Capacity, Challenges, Costs, ListFile, RuleSetting
from frauddesk.config.section import refusal
from frauddesk.config.settings import BASED_ON
from frauddesk.config.writing import inline
from frauddesk.data.masking import quoted
from frauddesk.errors import InputError
from frauddesk.policy.challenges import CONDITION
from frauddesk.policy.compile import RuleError, read_lists
from frauddesk.policy.conditions import parse
from frauddesk.policy.vocabulary import ConditionError

LET_THROUGH = {
    "let_through": "share", "let_through_to": "to", "let_through_max": "most",
    "let_through_daily": "daily",
}  # fmt: skip
SETTINGS = (*Costs.model_fields, *Capacity.model_fields, *Challenges.model_fields, *LET_THROUGH)
_CHALLENGE_COSTS = {name for name in Costs.model_fields if name.startswith("challenge_")}
_KEYS = (*SETTINGS, "rules", "lists", "entries")
_BASE_LINE = re.compile(rf"^(\s*{BASED_ON}\s*=\s*)\d+", re.MULTILINE)
_RULE_LINE = re.compile(r"^[ \t]*\[\[\s*rules\s*\]\]", re.MULTILINE)
_VALUES_SHOWN = 20

# A "limit" has no value. It marks a published guard whose condition is still as it was learnt.
Part = tuple[Literal["setting", "rule", "list", "limit"], str]


class PolicyError(InputError):
    """A policy's text was refused. `line` and `column` count from 1."""

    def __init__(
        self, message: str, line: int | None = None, column: int | None = None, length: int = 0
    ) -> None:
        super().__init__(message)
        self.line, self.column, self.length = line, column, length


class WrittenPolicy(BaseModel, frozen=True):
    """A whole policy in the words of a config, and which parts of it are not the bundle's."""

    settings: dict[str, Any]  # without those that are turned off
    rules: tuple[RuleSetting, ...] = ()
    lists: dict[str, tuple[str, ...]] = {}
    # These outlive the model. One that the policy lacks was removed, and stays so.
    published: tuple[Part, ...] = ()

    @classmethod
    def of(cls, parts: Mapping[Part, Any], published: Collection[Part] = ()) -> Self:
        """A part whose value is None is left out."""
        found: dict[str, dict[str, Any]] = {"setting": {}, "rule": {}, "list": {}}
        for (kind, name), value in parts.items():
            if value is not None:
                found[kind][name] = value
        return cls(
            settings={
                name: found["setting"][name] for name in SETTINGS if name in found["setting"]
            },
            rules=tuple(found["rule"].values()),
            lists=found["list"],
            published=tuple(sorted(published)),
        )

    @property
    def parts(self) -> dict[Part, Any]:
        parts: dict[Part, Any] = {("setting", name): one for name, one in self.settings.items()}
        parts |= {("rule", rule.name): rule for rule in self.rules}
        return parts | {("list", name): values for name, values in self.lists.items()}

    def changes_from(self, other: Self) -> set[Part]:
        own, others = self.parts, other.parts
        return {part for part in own.keys() | others.keys() if own.get(part) != others.get(part)}

    def difference_from(self, earlier: Self) -> list[str]:
        """A line for each thing that has gone, which starts with -, and each new one, with +."""
        before, after, lines = earlier.parts, self.parts, []
        for part in dict.fromkeys([*before, *after]):
            old, new = before.get(part), after.get(part)
            if part[0] == "list" and old is not None and new is not None:
                was, now = set(old), set(new)
                old, new = sorted(was - now) or None, sorted(now - was) or None
            for sign, value in (("-", old), ("+", new)) if old != new else ():
                lines += [f"{sign} {_told(part, value)}"] if value is not None else []
        orders = [
            [name for kind, name in parts if kind == "rule" and (kind, name) in others]
            for parts, others in ((before, after), (after, before))
        ]
        if orders[0] != orders[1]:
            lines.append(f"+ order of the rules: {', '.join(orders[1])}")
        return lines

    def text(self, version: int) -> str:
        head = (
            "# Keep this line: it stops a publish from undoing what others have changed since.\n"
            f"{BASED_ON} = {version}"
        )
        blocks = [head, "\n".join(f"{name} = {inline(one)}" for name, one in self.settings.items())]
        if self.lists:
            lists = (
                "\n".join([f"{_key(name)} = [", *(f"    {inline(one)}," for one in values), "]"])
                for name, values in self.lists.items()
            )
            blocks.append("\n".join(["[lists]", *lists]))
        for rule in self.rules:
            fields = rule.model_dump(mode="json", exclude_defaults=True)
            lines = (f"{name} = {inline(value)}" for name, value in fields.items())
            blocks.append("\n".join(["[[rules]]", *lines]))
        return "\n\n".join(blocks) + "\n"


def entries_text(entries: Sequence[Mapping[str, Any]]) -> str:
    """What follows a policy's text to give it the desk's entries."""
    head = "# The desk's allow and block lists. A backtest runs them; publishing ignores them."
    tables = (
        "\n".join(["[[entries]]", *(f"{name} = {inline(one)}" for name, one in entry.items())])
        for entry in entries
    )
    return f"\n{head}\n" + "\n\n".join(tables) + "\n" if entries else ""


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else inline(name)


def _told(part: Part, value: Any) -> str:
    kind, name = part
    if kind == "setting":
        return f"{name} = {inline(value)}"
    if kind == "list":
        more = f" and {len(value) - _VALUES_SHOWN:,} more" if len(value) > _VALUES_SHOWN else ""
        return f"list {name}: {', '.join(value[:_VALUES_SHOWN]) or '(empty)'}{more}"
    rest = value.model_dump(mode="json", exclude_defaults=True, exclude={"name", "when", "action"})
    terms = "".join(f", {field} = {inline(one)}" for field, one in rest.items())
    return f"rule “{name}”: {value.action} when {' '.join(value.when.split())}{terms}"


def lists_read(rule: RuleSetting) -> set[str]:
    with suppress(ConditionError, RecursionError):  # compiling says what is wrong
        fields = (test.args.get("field") for test in parse(rule.when).find_all(exp.In))
        return {field.name for field in fields if field}
    return set()


def read_text(path: Path) -> str:
    """With its line ends as they are, so that `rebased` changes nothing else."""
    try:
        return path.read_bytes().decode()
    except OSError as error:
        raise InputError(f"Can't open the policy {path}: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8. Save it as that.") from None


def rebased(text: str, version: int) -> str:
    """The text of a file that has just become this version."""
    return _BASE_LINE.sub(rf"\g<1>{version}", text, count=1)


@dataclass(frozen=True)
class PolicyText:
    """The TOML of a policy, which knows where each of its parts stands."""

    text: str
    source: str = ""  # the file's name
    folder: Path | None = None  # where lists' files are; without one, none may be read

    def read(self, settings: Mapping[str, Any]) -> tuple[WrittenPolicy, int | None]:
        """The policy, with `settings` where it is silent, and the version that it is based on."""
        table = self._table()
        based_on = table.pop(BASED_ON, None)
        if based_on is not None and type(based_on) is not int:
            raise self.error(f"{BASED_ON} must be a version's number.", ("setting", BASED_ON))
        if table.pop("version", CONFIG_VERSION) != CONFIG_VERSION:
            raise self.error("This is for a newer frauddesk. Upgrade.", ("setting", "version"))
        table.pop("entries", None)  # the desk's, which only a backtest takes from a file
        given = self._validated(table)
        for rule in given.rules:
            if rule.policy != "new":
                message = (
                    f"The rule {quoted(rule.name)} has policy = {inline(rule.policy)}, which only "
                    "a backtest knows. Remove that line: every published rule is in force."
                )
                raise self.error(message, ("rule", rule.name))
        # A limit is lifted by deleting its line. Any other setting always has a value.
        kept = {name: one for name, one in settings.items() if not _is_optional(name)}
        own = given.model_dump(mode="json", include={*table} & {*SETTINGS})
        parts: dict[Part, Any] = {("setting", n): one for n, one in in_use(kept | own).items()}
        parts |= {("rule", rule.name): rule for rule in given.rules}
        parts |= {("list", name): values for name, values in self._lists(given)}
        return WrittenPolicy.of(parts), based_on

    def error(self, message: str, part: Part) -> PolicyError:
        kind, name = part
        found = self._rule(name) if kind == "rule" else self._find(name)
        return self._error(message, found)

    def blame(self, error: RuleError, policy: WrittenPolicy) -> PolicyError:
        if error.rule == CONDITION and str(error).startswith(CONDITION):
            return self.error(str(error), ("setting", CONDITION))
        start = self._rule(error.rule)
        when = next((rule.when for rule in policy.rules if rule.name == error.rule), "")
        line = None if start is None else self._find("when", start)
        # Escapes may keep the condition from standing in the text as it reads.
        at = -1 if line is None else self.text.find(when, line + len("when"))
        if at < 0 or self.text.count("\n", line, at) > 1:
            return self._error(str(error), start if line is None else line)
        return self._error(str(error), at + (error.offset or 0), error.length or len(when))

    def _table(self) -> dict[str, Any]:
        try:
            return tomllib.loads(self.text.removeprefix("\ufeff"))
        except tomllib.TOMLDecodeError as error:
            said, _, place = str(error).rpartition(" (at ")
            line, column = map(int, re.findall(r"\d+", place) or (self.text.count("\n") + 1, 1))
            raise self._at(f"This is not valid TOML: {said}.", line, column) from None

    def _validated(self, table: dict[str, Any]) -> Settings:
        for name in sorted(table.keys() & Settings.model_fields.keys() - {*_KEYS}):
            message = f"{name} is no part of a policy. Remove it here, and give it to train."
            raise self.error(message, ("setting", name))
        try:
            return Settings(**table)
        except ValidationError as error:
            problem = error.errors()[0]
        message = str(refusal(problem, _KEYS, "policy")).removeprefix("policy: ")
        place = self._find(str(problem["loc"][0])) if problem["loc"] else None
        starts = [found.start() for found in _RULE_LINE.finditer(self.text)]
        numbered = re.search(r"rules? (?:\d+ and )?(\d+)(?:, (\w+))?", message)
        if numbered and (number := int(numbered[1])) <= len(starts):
            start, end = [*starts, len(self.text)][number - 1 : number + 1]
            field = self._find(numbered[2], start) if numbered[2] else None
            place = start if field is None or field > end else field
        raise self._error(message, place)

    def _lists(self, given: Settings) -> Iterator[tuple[str, tuple[str, ...]]]:
        used = {name for rule in given.rules for name in lists_read(rule)}
        for name, one in given.lists.items():
            try:
                if isinstance(one, ListFile):
                    if self.folder is None:
                        raise InputError(f'Write the values of {name} here, as ["a", "b"].')
                    one = one.model_copy(update={"file": self.folder / one.file.expanduser()})
                values = read_lists(given.model_copy(update={"lists": {name: one}}))[name]
            except InputError as error:
                raise self.error(str(error), ("list", name)) from None
            if name in used or values:
                yield name, tuple(sorted({*values}))

    def _rule(self, name: str) -> int | None:
        """Where its table starts."""
        starts = [found.start() for found in _RULE_LINE.finditer(self.text)]
        names = [rule.get("name") for rule in self._table().get("rules", ())]
        if name in names and len(starts) == len(names):
            return starts[names.index(name)]
        return self._find("rules")

    def _find(self, key: str, start: int = 0) -> int | None:
        pattern = rf"""^[ \t\[]*(?:lists\.)?(["']?{re.escape(key)}["']?)\s*[=\].]"""
        found = re.compile(pattern, re.MULTILINE).search(self.text, start)
        return found.start(1) if found else None

    def _error(self, message: str, offset: int | None, length: int = 0) -> PolicyError:
        if offset is None:
            return PolicyError(f"{self.source}: {message}" if self.source else message)
        line, column = (
            self.text.count("\n", 0, offset) + 1,
            offset - self.text.rfind("\n", 0, offset),
        )
        return self._at(message, line, column, length)

    def _at(self, message: str, line: int, column: int, length: int = 0) -> PolicyError:
        place = f"{self.source}, line" if self.source else "Line"
        return PolicyError(f"{place} {line}, column {column}: {message}", line, column, length)


def _is_optional(name: str) -> bool:
    off = not Settings.model_fields[name].default and name != "review_capacity"
    return name in LET_THROUGH or (off and name not in Costs.model_fields)


def in_use(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Without the settings that are turned off, so that there is one way to write a policy."""
    defaults = Settings().model_dump(mode="json", include={*SETTINGS})
    every = defaults | dict(settings)

    def is_used(name: str) -> bool:
        differs = every[name] != defaults[name]
        if name in LET_THROUGH:
            return bool(every["let_through"])
        if name in _CHALLENGE_COSTS:
            return bool(every["challenge"] or differs)
        if name in Challenges.model_fields and not every["challenge"]:
            return False
        return differs or not _is_optional(name)

    return {name: value for name, value in every.items() if is_used(name)}
