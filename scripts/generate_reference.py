"""Writes the manual's generated tables from the code: `python scripts/generate_reference.py`.

A page marks the place of a table with `<!-- generated: NAME -->` and `<!-- end generated -->`.
"""

import dataclasses
import inspect
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

import frauddesk
from frauddesk.cli import app
from frauddesk.config import Settings
from frauddesk.data.simulator import simulate
from frauddesk.features.catalogue import KINDS
from frauddesk.serving.openapi import describe

REFERENCE = Path(__file__).parents[1] / "docs" / "reference"
_MARKED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end generated -->)", re.DOTALL)
_FLAG_OR_VARIABLE = re.compile(r"(?<![`\w-])(--[a-z][\w-]*|FRAUDDESK_\w+)")


def all_commands(command: Any = None, path: tuple[str, ...] = ()) -> dict[tuple[str, ...], Any]:
    """Each command and group of commands, by the words that follow `frauddesk`."""
    command = command or typer.main.get_command(app)
    found = {path: command}
    for name, below in getattr(command, "commands", {}).items():
        found |= all_commands(below, (*path, name))
    return found


def commands() -> Iterator[str]:
    """A flag that many commands take is explained once, above them."""
    leaves = {p: one for p, one in sorted(all_commands().items()) if not hasattr(one, "commands")}
    listed = {p: [one for one in c.params if not one.hidden] for p, c in leaves.items()}
    own = {
        path: [
            (_spelling(one), _flag_default(one), _prose(one.help))
            for one in parameters
            if not _is_setting(one)
        ]
        for path, parameters in listed.items()
    }
    uses = Counter(row for rows in own.values() for row in rows)
    shared = [row for row, count in uses.items() if count > 3 and row[0].startswith("`--")]
    header = ["Takes", "Default", "Meaning"]
    yield "### Shared flags"
    yield _table(header, shared)
    for path, command in leaves.items():
        also = [row[0] for row in own[path] if row in shared]
        if names := [one.name for one in listed[path] if _is_setting(one)]:
            also.append(_settings_taken(names))
        yield f"### `frauddesk {' '.join(path)}`"
        yield _prose(command.help) + (f" Also takes {', and '.join(also)}." if also else "")
        if rows := [row for row in own[path] if row not in shared]:
            yield _table(header, rows)


def settings() -> Iterator[str]:
    flags, fields = _setting_flags(), Settings.model_fields
    groups = _settings_by_group() | {"Without a flag": [n for n in fields if n not in flags]}
    for title, names in groups.items():
        rows = []
        for name in names:
            text = flags[name].help if name in flags else fields[name].description
            text = re.sub(r" \(default: .*\)$", "", text)
            rows.append([f"`{name}`", _field_default(fields[name]), _prose(text)])
        yield f"## {title}"
        yield _table(["Setting", "Default", "Meaning"], rows)


def functions() -> Iterator[str]:
    rows = []
    for name in filter(str.islower, dir(frauddesk)):
        function = getattr(frauddesk, name)
        rows.append([f"`{name}{_signature(function)}`", _summary(function)])
    yield _table(["Function", "Does"], rows)


def results() -> Iterator[str]:
    classes = [getattr(frauddesk, name) for name in dir(frauddesk) if not name.islower()]
    classes.remove(frauddesk.InputError)
    rows = ([f"`{one.__name__}`", ", ".join(_members(one))] for one in classes)
    yield _table(["Class", "Attributes and methods"], rows)


def endpoints() -> Iterator[str]:
    rows = []
    for path, methods in _openapi()["paths"].items():
        for method, operation in methods.items():
            body = _schema_names(operation.get("requestBody"))
            named = [one["name"] for one in operation.get("parameters", ()) if one["in"] != "path"]
            needs_key = operation.get("security") != []
            rows.append(
                [
                    f"`{method.upper()} {path}`",
                    operation["summary"] + ("" if needs_key else " (no key needed)"),
                    ", ".join(body + [f"`{name}`" for name in named]),
                    ", ".join(_schema_names(operation["responses"]["200"])),
                ]
            )
    yield _table(["Endpoint", "Does", "Takes", "Answers"], rows)


def bodies() -> Iterator[str]:
    """The body of a transaction is left to the prose, since its fields are the user's columns."""
    schemas = _openapi()["components"]["schemas"]
    fields = {name: one["properties"] for name, one in schemas.items() if "properties" in one}
    del fields["Transaction"]
    for name, own in fields.items():
        yield f"### {name}"
        for base, inherited in fields.items():
            if len(inherited) > 3 and inherited.items() < own.items():
                yield f"Has the fields of {_link(base)}, and these:"
                own = {field: one for field, one in own.items() if field not in inherited}
        required = schemas[name].get("required", ())
        lines = []
        for field, one in own.items():
            kind = _json_type(one, schemas) + ("" if field in required else "; optional")
            meaning = _prose(one.get("description"))
            lines.append(f"- `{field}` ({kind})" + (f": {meaning}" if meaning else ""))
        yield "\n".join(lines)


def feature_kinds() -> Iterator[str]:
    groups = defaultdict(list)
    for kind in KINDS:
        fields = [
            f"`{name}`" + (f" ({shown})" if (shown := _field_default(field)) else "")
            for name, field in kind.model_fields.items()
            if name != "kind"
        ]
        name = kind.model_fields["kind"].default
        groups[kind.group].append((f"`{name}`", fields, _summary(kind)))
    for group, kinds in groups.items():
        shared = [one for one in kinds[0][1] if all(one in fields for _, fields, _ in kinds)]
        rows = (
            [name, ", ".join(one for one in fields if one not in shared), value]
            for name, fields, value in kinds
        )
        yield f"### Group `{group}`"
        if shared:
            yield f"Every kind takes {', '.join(shared)}."
        yield _table(["Kind", "Own fields (default)", "Value"], rows)


TABLES: dict[str, Callable[[], Iterator[str]]] = {
    table.__name__: table
    for table in (commands, settings, functions, results, endpoints, bodies, feature_kinds)
}


def regenerated(page: str) -> str:
    """The page's text with each marked table as the code has it now."""
    return _MARKED.sub(lambda m: "\n".join([m[1], "\n\n".join(TABLES[m[2]]()), "", m[3]]), page)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _prose(text: str | None) -> str:
    """Help text as one line of Markdown, with its flags and variables set as code."""
    parts = " ".join((text or "").split()).split("`")
    parts[::2] = [_FLAG_OR_VARIABLE.sub(r"`\1`", part) for part in parts[::2]]
    return "`".join(parts)


def _summary(documented: Any) -> str:
    if not documented.__doc__:
        raise ValueError(f"Give {documented.__name__} a docstring: the manual shows it.")
    return _prose(documented.__doc__.split("\n\n")[0])


def _is_setting(parameter: Any) -> bool:
    """Only the flags made from the settings' schema are put in a panel of `--help`."""
    return parameter.name in Settings.model_fields and bool(parameter.rich_help_panel)


@cache
def _setting_flags() -> dict[str, Any]:
    parameters = (one for command in all_commands().values() for one in command.params)
    return {one.name: one for one in parameters if _is_setting(one)}


def _settings_by_group() -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name, flag in _setting_flags().items():
        groups[flag.rich_help_panel].append(name)
    return groups


def _settings_taken(names: Sequence[str]) -> str:
    """Names the settings that a command takes or those that it doesn't, whichever are fewer."""
    left = [name for name in _setting_flags() if name not in names]
    if len(names) < len(left):
        return f"the [settings](settings.md) {', '.join(f'`{name}`' for name in names)}"
    but = f" except {', '.join(f'`{name}`' for name in left)}" if left else ""
    return f"every [setting](settings.md){but}"


def _link(heading: str) -> str:
    return f"[{heading}](#{heading.lower()})"


def _spelling(parameter: Any) -> str:
    name = parameter.opts[0]
    kind = parameter.type_descriptor.annotation
    choices = get_args(kind) if get_origin(kind) is Literal else ()
    shown = f"`{name if name.startswith('--') else name.upper()}`"
    return shown + (f" ({', '.join(f'`{one}`' for one in choices)})" if choices else "")


def _flag_default(parameter: Any) -> str:
    if parameter.required:
        return "required"
    default = getattr(parameter.default, "value", parameter.default)
    default = None if default is False else default
    return ", else ".join(f"`{one}`" for one in (parameter.envvar, default) if one is not None)


def _field_default(field: FieldInfo) -> str:
    if field.is_required():
        return ""
    default = field.get_default(call_default_factory=True)
    if default in (None, (), [], {}):
        return ""
    return f"`{json.dumps(default) if isinstance(default, bool | tuple) else default}`"


def _signature(function: Any) -> str:
    parameters = inspect.signature(function).parameters.values()
    plain = [one.replace(annotation=one.empty) for one in parameters]
    text = re.sub(r"\w+Path\(('.*?')\)", r"\1", str(inspect.Signature(plain)))
    return text.replace(repr(print), "print")


def _members(kind: type) -> list[str]:
    fields = (
        [one.name for one in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    )
    names = [name for name in dict.fromkeys([*fields, *vars(kind)]) if not name.startswith("_")]
    return [f"`{n}()`" if inspect.isfunction(vars(kind).get(n)) else f"`{n}`" for n in names]


@cache
def _openapi() -> dict[str, Any]:
    """The service describes itself for a bundle, so this fits the smallest one that it can."""
    payments = simulate(cards=20, days=30).transactions.select("transaction_id", "time", "amount")
    bundle = frauddesk.train(payments, id="transaction_id", time="time", amount="amount").bundle
    return describe(bundle, None)


def _schema_names(part: Any) -> list[str]:
    return [_link(name) for name in re.findall(r'schemas/(\w+)"', json.dumps(part))]


def _json_type(schema: dict[str, Any], schemas: dict[str, Any]) -> str:
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return _link(name) if "properties" in schemas[name] else _json_type(schemas[name], schemas)
    if "anyOf" in schema:
        return " or ".join(dict.fromkeys(_json_type(one, schemas) for one in schema["anyOf"]))
    if "enum" in schema:
        return " or ".join(f"`{value}`" for value in sorted(schema["enum"]))
    if schema.get("items"):
        return f"list of {_json_type(schema['items'], schemas)}"
    return schema.get("type", "any")


if __name__ == "__main__":
    for path in sorted(REFERENCE.glob("*.md")):
        path.write_text(regenerated(path.read_text(encoding="utf-8")), encoding="utf-8")
