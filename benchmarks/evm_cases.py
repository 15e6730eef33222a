"""Small transactions at the edges of Osaka's rules and EIP-7702, to run on two EVMs."""

import random
from collections.abc import Iterator
from typing import Any

import rlp
from Crypto.PublicKey import ECC
from eth_keys import keys

from frauddesk.chain.rpc import in_hex

CHAIN_ID = 1337
_KEYS = [keys.PrivateKey(bytes([n]) * 32) for n in (1, 2)]
SENDER, AUTHORITY = (key.public_key.to_address() for key in _KEYS)
CALLED, RELAY, DELEGATE = (f"0x{digit * 40}" for digit in "abc")
_RETURN_TOP = "5f5260205ff3"
_REPORT = "305f52336020524760405260605ff3"  # returns its address, its caller and its balance
_P256_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551
_K256_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141

Case = tuple[dict[str, str], dict[str, Any]]  # the code of accounts, and fields of the transaction


def leading_zeros() -> Iterator[Case]:
    for value in (0, 1, 255, 2**128, 2**255, 2**256 - 1):
        yield {CALLED: f"7f{value:064x}1e{_RETURN_TOP}"}, {}
    yield {CALLED: "1e"}, {}


def modexp() -> Iterator[Case]:
    draw = random.Random(1)
    inputs = [_words(0, 0, 1) + b"\7", _words(0, 2**255, 0)]
    for number in range(150):
        lengths = draw.choices([0, 1, 8, 31, 32, 33, 65, *[1024, 1025] * (number % 5 == 0)], k=3)
        numbers = (draw.choice([bytes(n), draw.randbytes(n), draw.randbytes(n)]) for n in lengths)
        data = _words(*lengths) + b"".join(numbers)
        inputs.append(data if number % 7 else data[: draw.randrange(len(data))])
    for data in inputs:
        yield {CALLED: _relay(_address(5))}, {"input": in_hex(data)}


def p256() -> Iterator[Case]:
    x, y = map(int, ECC.construct(curve="P-256", d=7).pointQ.xy)
    r = int(ECC.construct(curve="P-256", d=5).pointQ.x)

    def signed(digest: int) -> tuple[int, ...]:
        return digest, r, pow(5, -1, _P256_ORDER) * (digest + 7 * r) % _P256_ORDER, x, y

    s = signed(9)[2]
    valid = [*map(signed, (9, 0, _P256_ORDER, 7 * r % _P256_ORDER)), (9, r, _P256_ORDER - s, x, y)]
    wrong = [(8, r, s, x, y), (9, 0, s, x, y), (9, r, _P256_ORDER, x, y), (9, r, s, 0, 0)]
    wrong += [(9, r, s, x, y + 1), (9, r, s, x), (*signed(9), 0)]
    for words in (*valid, *wrong, (-7 * r % _P256_ORDER, r, s, x, y)):
        yield {CALLED: _relay(_address(0x100))}, {"input": in_hex(_words(*words))}


def delegation() -> Iterator[Case]:
    for to, *consents in (
        (AUTHORITY, _consent(DELEGATE)),
        (AUTHORITY, _consent(DELEGATE, chain=0)),
        (AUTHORITY, _consent(DELEGATE, chain=5)),
        (AUTHORITY, _consent(DELEGATE, nonce=1)),
        (AUTHORITY, _consent(DELEGATE, high=True)),
        (AUTHORITY, _consent(RELAY), _consent(DELEGATE, nonce=1)),
        (AUTHORITY, _consent(DELEGATE), _consent(_address(0), nonce=1)),
        (AUTHORITY, _consent(_address(4))),
        (AUTHORITY, _consent(AUTHORITY)),
        (SENDER, _consent(DELEGATE, nonce=1, signer=0)),
        (SENDER, _consent(DELEGATE, signer=0)),
        (SENDER, _consent(RELAY, nonce=1, signer=0)),
    ):
        code = {DELEGATE: _REPORT, RELAY: _relay(DELEGATE)}
        fields = {"authorizationList": consents, "input": "0x1234"}
        yield code, fields | {"to": to}
        yield code | {DELEGATE: "5f5ffd"}, fields | {"to": to}
        inspect = f"73{to[2:]}803b5f52803f60205260205f6040833c60605ff3"
        for called in (*(_relay(to, opcode) for opcode in ("f1", "f2", "f4", "fa")), inspect):
            yield code | {CALLED: called}, fields
    for body in (f"60015f55{_REPORT}", "60015f555f5f55", "33ff"):
        yield {CALLED: f"ef0100{DELEGATE[2:]}", DELEGATE: body}, {"value": "0x5"}
        yield {SENDER: f"ef0100{DELEGATE[2:]}", DELEGATE: body, CALLED: _relay(SENDER)}, {}


def others() -> Iterator[Case]:
    for number in (*range(1, 0x13), 0x100, 0x101):
        yield {CALLED: f"61{number:04x}31{_RETURN_TOP}"}, {}
        yield {CALLED: _relay(_address(number))}, {}
    creations = ("5f5f5f5ff55f5f5f5ff5", "5f5f6009f0", "6133ff5f526002601e34f0")
    for code in (*creations, "60075f5d5f5c", "6001430340", "32", "3a", "43", "46", "48", "4a"):
        yield {CALLED: code + _RETURN_TOP}, {"value": "0x5"}
    history = "600143035f5260205f60205f730000f90827f1c53a10cb7a02335b1753200029355afa60205ff3"
    yield {CALLED: history}, {}
    yield (
        {CALLED: "5f54"},
        {"accessList": [{"address": CALLED, "storageKeys": [in_hex(bytes(32))]}]},
    )
    for gas in (60_999, 61_000, 2**24):
        yield {}, {"input": "0x" + "ff" * 1000, "gas": hex(gas)}
    for gas in (65_999, 66_000):
        yield {}, {"to": None, "input": in_hex(bytes(3200)), "gas": hex(gas)}
    for code in ("60015ff3", "60ef5f5360015ff3", "6160015ff3"):
        yield {}, {"to": None, "input": f"0x{code}", "gas": hex(9_000_000)}


def _address(number: int) -> str:
    return f"0x{number:040x}"


def _words(*numbers: int) -> bytes:
    return b"".join(number.to_bytes(32) for number in numbers)


def _relay(to: str, opcode: str = "f1") -> str:
    """Code that passes its input on, and returns what comes back."""
    value = "5f" if opcode in ("f1", "f2") else ""
    return f"365f5f375f5f365f{value}73{to[2:]}620f4240{opcode}3d5f5f3e3d5ff3"


def _consent(
    to: str, *, nonce: int = 0, chain: int = CHAIN_ID, signer: int = 1, high: bool = False
) -> dict[str, str]:
    v, r, s = _KEYS[signer].sign_msg(b"\5" + rlp.encode([chain, bytes.fromhex(to[2:]), nonce])).vrs
    v, s = (1 - v, _K256_ORDER - s) if high else (v, s)
    numbers = {"chainId": chain, "nonce": nonce, "yParity": v, "r": r, "s": s}
    return {"address": to} | {key: hex(number) for key, number in numbers.items()}
