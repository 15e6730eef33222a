"""Numbers, bytes and addresses as JSON-RPC and geth's files write them."""

import re
from functools import partial
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from frauddesk.chain.frames import BadFrame, quantity
from frauddesk.data.masking import quoted
from frauddesk.errors import InputError

_HEX = re.compile(r"0x[0-9a-fA-F]*")


def read_number(given: Any, bits: int = 256) -> int:
    try:
        number = quantity({"number": given}, "number")
    except BadFrame:
        number = None
    if number is None or number >> bits:
        raise ValueError(f"must be a whole number of up to {bits} bits, such as 0x1a")
    return number


def read_bytes(given: Any, length: int | None = None) -> bytes:
    if not (isinstance(given, str) and _HEX.fullmatch(given)) or len(given) % 2:
        raise ValueError("must be 0x and pairs of hex digits")
    if length is not None and len(given) != 2 + 2 * length:
        raise ValueError(f"must be 0x and {2 * length} hex digits")
    return bytes.fromhex(given[2:])


def in_hex(data: bytes) -> str:
    return f"0x{data.hex()}"


Word = Annotated[int, BeforeValidator(read_number)]
Count = Annotated[int, BeforeValidator(partial(read_number, bits=63))]
Data = Annotated[bytes, BeforeValidator(read_bytes)]
Address = Annotated[bytes, BeforeValidator(partial(read_bytes, length=20))]
Hash = Annotated[bytes, BeforeValidator(partial(read_bytes, length=32))]


class Written(BaseModel):
    """An object whose keys are in camel case. Those that no field names are dropped."""

    model_config = ConfigDict(alias_generator=to_camel, frozen=True)


Model = TypeVar("Model", bound=BaseModel)


def read_as(kind: type[Model], given: Any, source: str) -> Model:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        problem = error.errors()[0]
        place = "".join(f", {quoted(step)}" for step in problem["loc"])
        known = {"model_type": "must be a JSON object", "missing": "is missing"}
        reason = known.get(problem["type"], problem["msg"].removeprefix("Value error, "))
        raise InputError(f"{source}{place}: {reason}.") from None
