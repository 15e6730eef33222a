"""py-evm's account database, as changes over a source that is read one field at a time."""

from collections.abc import Callable
from typing import Any

from eth.db.journal import get_next_checkpoint
from eth_hash.auto import keccak

from frauddesk.chain.state import AccountSource
from frauddesk.errors import InputError

_ABSENT = object()


class Stopped(BaseException):
    """Carries an error out of py-evm, which in places takes any `Exception` for a bad signature."""

    def __init__(self, error: InputError) -> None:
        self.error = error


class Accounts:
    """py-evm's account database, as changes over a source of state.

    It lasts for one transaction. The methods are those that py-evm's state calls.
    """

    state_root = b""  # no trie is built

    def __init__(self, source: AccountSource) -> None:
        self._source = source
        self._read: dict[tuple[Any, ...], Any] = {}
        self._changed: dict[tuple[Any, ...], Any] = {}
        self._undo: list[tuple[tuple[Any, ...], Any]] = []
        self._checkpoints: dict[int, int] = {}

    def get_balance(self, address: bytes) -> int:
        return int(self._get(self._source.balance, address))

    def set_balance(self, address: bytes, balance: int) -> None:
        self._set((self._source.balance, address), balance)

    def get_nonce(self, address: bytes) -> int:
        return int(self._get(self._source.nonce, address))

    def set_nonce(self, address: bytes, nonce: int) -> None:
        self._set((self._source.nonce, address), nonce)

    def increment_nonce(self, address: bytes) -> None:
        self.set_nonce(address, self.get_nonce(address) + 1)

    def get_code(self, address: bytes) -> bytes:
        return bytes(self._get(self._source.code, address))

    def set_code(self, address: bytes, code: bytes) -> None:
        self._set((self._source.code, address), code)

    def delete_code(self, address: bytes) -> None:
        self.set_code(address, b"")

    def get_code_hash(self, address: bytes) -> bytes:
        return keccak(self.get_code(address))

    def get_storage(self, address: bytes, slot: int, from_journal: bool = True) -> int:
        key = (self._source.storage, address, slot)
        if from_journal and key in self._changed:
            return int(self._changed[key])
        return 0 if ("new", address) in self._changed else int(self.before(*key))

    def set_storage(self, address: bytes, slot: int, value: int) -> None:
        self._set((self._source.storage, address, slot), value)

    def delete_storage(self, address: bytes) -> None:
        """For a contract about to be made, which saves asking the source for its empty slots."""
        self._set(("new", address), True)

    def account_has_code_or_nonce(self, address: bytes) -> bool:
        return bool(self.get_code(address) or self.get_nonce(address))

    def account_is_empty(self, address: bytes) -> bool:
        return not (self.account_has_code_or_nonce(address) or self.get_balance(address))

    def account_exists(self, address: bytes) -> bool:
        touched = ("touched", address) in self._changed
        return touched or self._source.lists(address) or not self.account_is_empty(address)

    def touch_account(self, address: bytes) -> None:
        self._set(("touched", address), True)

    def is_address_warm(self, address: bytes) -> bool:
        return ("warm", address) in self._changed

    def mark_address_warm(self, address: bytes) -> None:
        self._set(("warm", address), True)

    def is_storage_warm(self, address: bytes, slot: int) -> bool:
        return ("warm", address, slot) in self._changed

    def mark_storage_warm(self, address: bytes, slot: int) -> None:
        self._set(("warm", address, slot), True)

    def record(self) -> int:
        checkpoint: int = get_next_checkpoint()  # transient storage goes by the same numbers
        self._checkpoints[checkpoint] = len(self._undo)
        return checkpoint

    def commit(self, checkpoint: int) -> None:
        """The changes stay undoable, since a call further up may yet fail."""

    def discard(self, checkpoint: int) -> None:
        while len(self._undo) > self._checkpoints[checkpoint]:
            key, value = self._undo.pop()
            if value is _ABSENT:
                del self._changed[key]
            else:
                self._changed[key] = value

    def before(self, read: Callable[..., Any], *place: Any) -> Any:
        """What one of the source's methods gives. It is asked once."""
        if (key := (read, *place)) not in self._read:
            try:
                self._read[key] = read(*place)
            except InputError as error:
                raise Stopped(error) from None
        return self._read[key]

    def _get(self, read: Callable[[bytes], Any], address: bytes) -> Any:
        value = self._changed.get((read, address), _ABSENT)
        return self.before(read, address) if value is _ABSENT else value

    def _set(self, key: tuple[Any, ...], value: Any) -> None:
        self._undo.append((key, self._changed.get(key, _ABSENT)))
        self._changed[key] = value
