"""What the Osaka fork changed for contracts, and a mended `modexp`. py-evm ends at Prague."""

from collections.abc import Callable
from typing import Any

from Crypto.PublicKey import ECC
from eth._utils.calculations import fake_exponential
from eth.exceptions import VMError
from eth.precompiles.modexp import extract_lengths, modexp
from eth.vm.forks.prague.computation import PragueComputation
from eth.vm.forks.prague.state import PragueState
from eth.vm.opcode import as_opcode

MODEXP = (0x05).to_bytes(20)

_P256_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551
_P256_FIELD = 2**256 - 2**224 + 2**192 + 2**96 - 1
_BLOB_FEE_FRACTION = 11_684_671  # since the second rise in blob capacity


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


def _count_leading_zeros(computation: Any) -> None:
    """EIP-7939."""
    computation.stack_push_int(256 - computation.stack_pop1_int().bit_length())


def _modexp_gas(data: bytes) -> int:
    """EIP-7823 and EIP-7883."""
    base, exponent, modulus = extract_lengths(data)
    if max(base, exponent, modulus) > 1024:
        raise VMError("modexp takes numbers of up to 1,024 bytes")
    first = min(exponent, 32)
    head = int.from_bytes(data[96 + base : 96 + base + first].ljust(first, b"\0"))
    rounds = 16 * (exponent - first) + max(head.bit_length() - 1, 0)
    words = (max(base, modulus) + 7) // 8
    return max(500, (16 if words <= 4 else 2 * words**2) * max(rounds, 1))


def _verify_p256(computation: Any) -> Any:
    """EIP-7951. A bad signature gives no output, and is no error."""
    computation.consume_gas(6_900, reason="P256VERIFY")
    data = computation.msg.data_as_bytes
    if len(data) == 160 and _is_signed(
        *(int.from_bytes(data[at : at + 32]) for at in range(0, 160, 32))
    ):
        computation.output = (1).to_bytes(32)
    return computation


def _is_signed(digest: int, r: int, s: int, x: int, y: int) -> bool:
    if not (0 < r < _P256_ORDER and 0 < s < _P256_ORDER and 0 < max(x, y) < _P256_FIELD):
        return False
    try:
        key = ECC.EccPoint(x, y, "P-256")
    except ValueError:
        return False
    inverse, generator = pow(s, -1, _P256_ORDER), ECC.construct(curve="P-256", d=1).pointQ
    point = generator * (digest * inverse % _P256_ORDER) + key * (r * inverse % _P256_ORDER)
    return int(point.x) % _P256_ORDER == r


class OsakaComputation(PragueComputation):
    """The opcodes and precompiles of the Osaka fork."""

    opcodes = PragueComputation.opcodes | {0x1E: as_opcode(_count_leading_zeros, "CLZ", 5)}
    _precompiles = PragueComputation.get_precompiles() | {
        MODEXP: modexp(gas_calculator=_modexp_gas),
        (0x100).to_bytes(20): _verify_p256,
    }


class OsakaState(PragueState):
    """The state rules of the Osaka fork."""

    computation_class = OsakaComputation

    @property
    def blob_base_fee(self) -> int:
        return fake_exponential(1, self.execution_context.excess_blob_gas or 0, _BLOB_FEE_FRACTION)
