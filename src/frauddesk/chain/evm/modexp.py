"""Mends py-evm's `modexp` precompile, in which an empty base to the power of 0 gives 0."""

from collections.abc import Callable
from typing import Any

from eth.precompiles.modexp import extract_lengths

MODEXP = (0x05).to_bytes(20)


def mended(modexp: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def run(computation: Any) -> Any:
        modexp(computation)  # charges first, which bounds the lengths
        data = computation.msg.data_as_bytes
        base, exponent, modulus = extract_lengths(data)
        if modulus and not base and not any(data[96 : 96 + exponent]):
            divisor = data[96 + exponent :][:modulus].ljust(modulus, b"\0")
            computation.output = int(int.from_bytes(divisor) > 1).to_bytes(modulus)
        return computation

    return run
