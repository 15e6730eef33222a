"""The real command line, to hold the manual's text against."""

import shlex

import typer

from scripts.generate_reference import all_commands

_SEPARATORS = {";", "&&", "||", "|", ">", ">>", ">&", "&", "(", ")"}
COMMANDS = all_commands()


def flags_of(command):
    """Each option's spellings."""
    spellings = ([*one.opts, *one.secondary_opts] for one in command.params)
    return [names for names in spellings if names[0].startswith("--")]


def calls(line):
    """The arguments of each frauddesk command in a line of shell."""
    words = shlex.shlex(line.replace("\\\n", ""), posix=True, punctuation_chars=True)
    words.whitespace_split = True
    parts = [[]]
    for word in words:
        if word in _SEPARATORS:
            parts.append([])
        else:
            parts[-1].append(word)
    for part in parts:
        if part[:3] == ["docker", "compose", "exec"]:
            part = part[4:]
        if part and part[0].rpartition("/")[2] == "frauddesk":
            yield part[1:]


def parse(arguments, whole=True):
    """Raise what the command line would. A mention in passing need not be `whole`."""
    path = max((path for path in COMMANDS if tuple(arguments[: len(path)]) == path), key=len)
    command, rest = COMMANDS[path], arguments[len(path) :]
    if hasattr(command, "commands"):
        assert rest in ([], ["--help"], ["--version"]), f"No such command: {arguments}"
    elif whole:
        command.make_context(path[-1], rest)
    else:
        takes_value = {name for one in command.params if not _is_switch(one) for name in one.opts}
        rest += ["VALUE"] if rest and rest[-1].startswith("--") and rest[-1] in takes_value else []
        parser = command.make_parser(typer.Context(command))
        assert parser.parse_args(rest)[1] == [], f"Too many arguments: {arguments}"


def _is_switch(option):
    return getattr(option, "is_flag", False)
