"""A setting that the schema refused, in words."""

import difflib
from collections.abc import Iterable

from pydantic_core import ErrorDetails

from frauddesk.errors import InputError

_LONGEST_QUOTED = 12  # characters, which is too few for a card number
_WANTED = {
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "int_type": "a whole number",
    "float_parsing": "a number",
    "float_type": "a number",
    "finite_number": "a number",
    "string_type": "text in quotes",
    "bool_parsing": "true or false",
    "dict_type": "a table, as { KEY = VALUE }",
}


class SettingError(InputError):
    """The message starts with a keyword, which the command line spells as its flag."""

    def as_flag(self) -> str:
        name, _, rest = str(self).partition(" ")
        return f"--{name.replace('_', '-')} {rest}"


def refusal(problem: ErrorDetails, names: Iterable[str], config: str = "") -> InputError:
    """`names` are the settings that exist, and `config` is the file that gave this one."""
    reason = _reason(problem)
    if not problem["loc"]:  # settings that don't go together
        return InputError(f"{reason[0].upper()}{reason[1:]}.")
    name, place = str(problem["loc"][0]), f"{config}: " if config else ""
    if problem["type"] == "extra_forbidden" and len(problem["loc"]) == 1:
        close = difflib.get_close_matches(name, names, n=1, cutoff=0.7)
        if close:
            hint = f"did you mean {close[0]}?"
        elif config and isinstance(problem["input"], dict):
            hint = f"settings have no sections, so remove the line [{name}]."
        else:
            hint = "see the command's --help."
        return InputError(f"{place}there is no setting called {name}; {hint}")
    return (InputError if config else SettingError)(f"{place}{name} is wrong: {reason}.")


def _reason(problem: ErrorDetails) -> str:
    said, value = problem["msg"].removeprefix("Value error, "), problem["input"]
    if not said.startswith("Input should be "):
        return said
    wanted = _WANTED.get(problem["type"], said.removeprefix("Input should be "))
    given = f", not {value!r}" if len(str(value)) <= _LONGEST_QUOTED else ""
    return f"it must be {wanted}{given}"
