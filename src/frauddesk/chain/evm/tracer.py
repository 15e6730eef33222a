"""Records the calls that py-evm makes, in the form of geth's `callTracer`."""

from collections.abc import Callable
from copy import copy
from typing import Any

from eth import exceptions
from eth.constants import STACK_DEPTH_LIMIT

from frauddesk.chain.rpc import TAIL_CALL, Frame, in_hex
from frauddesk.errors import InputError

MOST_CALLS = 50_000
MOST_BYTES = 32 * 2**20  # of input and output, which cost a contract almost no gas to repeat

Opcode = Callable[..., None]

_CALLS = {0xF1: "CALL", 0xF2: "CALLCODE", 0xF4: "DELEGATECALL", 0xFA: "STATICCALL"}
_CREATES = {0xF0: "CREATE", 0xF5: "CREATE2"}
_SELFDESTRUCT = 0xFF
# Those that read or write storage, transient storage, a balance or another account's code.
_USING_STATE = {0x54, 0x55, 0x5C, 0x5D, 0x31, 0x47, 0x3B, 0x3C, 0x3F}
_ERRORS: dict[type[Exception], str] = {
    exceptions.Revert: "execution reverted",
    exceptions.OutOfGas: "out of gas",
    exceptions.InvalidJumpDestination: "invalid jump destination",
    exceptions.InvalidInstruction: "invalid opcode",
    exceptions.InsufficientStack: "stack underflow",
    exceptions.FullStack: "stack limit reached",
    exceptions.WriteProtection: "write protection",
    exceptions.OutOfBoundsRead: "return data out of bounds",
    exceptions.ContractCreationCollision: "contract address collision",
    exceptions.ReservedBytesInCode: "invalid code: must not begin with 0xef",
}


class CallTracer:
    """Records the calls that py-evm makes.

    Wraps the opcodes that call, since py-evm keeps no trace of a call that could not start.
    """

    def __init__(self, most_depth: int) -> None:
        self._most_depth = most_depth
        self._running: list[Frame] = []
        self._calls = self._bytes = self._passed_on = 0

    def traced(self, computation_class: Any, opcodes: dict[int, Opcode]) -> Any:
        """A class like this one, with these opcodes in place of its own."""
        opcodes, tracer = computation_class.opcodes | opcodes, self
        for code in opcodes.keys() & _CALLS:
            opcodes[code] = self._calling(opcodes[code], _CALLS[code])
        for code in opcodes.keys() & _CREATES:
            opcodes[code] = self._creating(opcodes[code], _CREATES[code])
        for code in opcodes.keys() & _USING_STATE:
            opcodes[code] = self._using_state(opcodes[code])
        opcodes[_SELFDESTRUCT] = self._destructing(opcodes[_SELFDESTRUCT])

        class Traced(computation_class):  # type: ignore[misc]
            returned, first_output = 0, b""

            @classmethod
            def apply_computation(cls, *args: Any, **kwargs: Any) -> Any:
                computation = super().apply_computation(*args, **kwargs)
                computation.first_output = computation.output  # Frontier drops code it can't store
                return computation

            @property
            def is_origin_computation(self) -> bool:
                # py-evm compares senders, which is wrong once an account can run code (EIP-7702).
                return bool(self.msg.depth == 0)

            def return_gas(self, amount: int) -> None:
                self.returned = amount
                super().return_gas(amount)

            def generate_child_computation(self, message: Any) -> Any:
                if message.depth > tracer._most_depth:
                    raise InputError(
                        f"The transaction's calls nest deeper than {tracer._most_depth:,}, so it "
                        "was not screened. Raise --max-depth."
                    )
                if message.is_create:
                    self.state.delete_storage(message.storage_address)
                return super().generate_child_computation(message)

        Traced.opcodes = opcodes
        return Traced

    def enter(self, kind: str, sender: bytes, to: bytes | None, value: int | None) -> Frame:
        frame: Frame = {"type": kind, "from": in_hex(sender)}
        frame |= {} if to is None else {"to": in_hex(to)}
        frame |= {} if value is None else {"value": hex(value)}
        if self._running:
            self._carry_on()
        self._running.append(frame)
        return frame

    def leave(self, computation: Any) -> None:
        """End the innermost call with what it did."""
        message, error = computation.msg, computation.error if computation.is_error else None
        frame = self._running[-1]
        if message.is_create and error is None:
            self._carry_on()  # by storing the code
            frame["to"] = in_hex(message.storage_address)
        given = message.code if message.is_create else message.data_as_bytes
        output = computation.output if error else computation.first_output
        self._end(message.gas, computation.get_gas_used(), given, output, _said(error))

    def _end(
        self, gas: int, used: int, given: bytes, output: bytes = b"", error: str | None = None
    ) -> None:
        frame = self._running.pop()
        self._calls += 1
        self._bytes += len(given) + len(output)
        if self._calls > MOST_CALLS or self._bytes > MOST_BYTES:
            raise InputError(
                f"The transaction makes more than {MOST_CALLS:,} calls, or passes more than "
                f"{MOST_BYTES >> 20} MB between them, so it was not screened."
            )
        frame |= {"gas": hex(gas), "gasUsed": hex(used), "input": in_hex(given)}
        frame |= {"output": in_hex(output)} if output else {}
        frame |= {"error": error} if error else {}
        if self._running:
            self._running[-1].setdefault("calls", []).append(frame | {TAIL_CALL: True})

    def _carry_on(self) -> None:
        """The innermost call does more, so the last call that it made did not end its work."""
        if made := self._running[-1].get("calls"):
            made[-1].pop(TAIL_CALL, None)

    def _using_state(self, opcode: Opcode) -> Opcode:
        def use(computation: Any) -> None:
            self._carry_on()
            opcode(computation=computation)

        return use

    def _calling(self, opcode: Opcode, kind: str) -> Opcode:
        pays = kind in ("CALL", "CALLCODE")

        def call(computation: Any) -> None:
            _, to, *rest = _peek(computation, 5 if pays else 4)
            inherited = computation.msg.value if kind == "DELEGATECALL" else None
            value = rest.pop(0) if pays else inherited
            self.enter(kind, computation.msg.storage_address, _address(to), value)
            if not self._ran(opcode, computation):
                given = computation.memory_read_bytes(*rest)
                self._end(computation.returned, 0, given, error=_obstacle(computation, value))

        return call

    def _creating(self, opcode: Any, kind: str) -> Opcode:
        noting = copy(opcode)

        def pass_on(gas: int) -> int:
            self._passed_on = int(opcode.max_child_gas_modifier(gas))
            return self._passed_on

        def create(computation: Any) -> None:
            value, *place = _peek(computation, 3)
            self.enter(kind, computation.msg.storage_address, None, value)
            self._passed_on = 0
            if not self._ran(noting, computation):
                # Only a collision gets as far as passing gas on, and it burns all of that.
                burnt, given = self._passed_on, computation.memory_read_bytes(*place)
                gas = burnt or pass_on(computation.get_gas_remaining())
                self._end(gas, burnt, given, error=_obstacle(computation, value))

        noting.max_child_gas_modifier = pass_on
        return create

    def _destructing(self, opcode: Opcode) -> Opcode:
        def destruct(computation: Any) -> None:
            (heir,), own = _peek(computation, 1), computation.msg.storage_address
            balance = computation.state.get_balance(own)
            try:
                opcode(computation=computation)
            except exceptions.Halt:
                self.enter("SELFDESTRUCT", own, _address(heir), balance)
                self._end(0, 0, b"")
                raise

        return destruct

    def _ran(self, opcode: Opcode, computation: Any) -> bool:
        """Run the opcode of the call that was entered. Returns whether that call started."""
        before = len(computation.children)
        try:
            opcode(computation=computation)
        except exceptions.VMError:  # the caller itself has failed
            self._running.pop()
            raise
        if started := len(computation.children) > before:
            self.leave(computation.children[-1])
        return started


def _peek(computation: Any, count: int) -> tuple[int, ...]:
    values: tuple[int, ...] = computation.stack_pop_ints(count)
    for value in reversed(values):
        computation.stack_push_int(value)
    return values


def _address(word: int) -> bytes:
    return word.to_bytes(32)[12:]


def _obstacle(computation: Any, value: int | None) -> str:
    if computation.msg.depth >= STACK_DEPTH_LIMIT:
        return "max call depth exceeded"
    if computation.state.get_balance(computation.msg.storage_address) < (value or 0):
        return "insufficient balance for transfer"
    return _ERRORS[exceptions.ContractCreationCollision]


def _said(error: Exception | None) -> str | None:
    """In geth's words."""
    if error is None:
        return None
    if isinstance(error, exceptions.OutOfGas) and "Write contract code" in str(error):
        return "contract creation code storage out of gas"
    return _ERRORS.get(type(error), "execution failed")
