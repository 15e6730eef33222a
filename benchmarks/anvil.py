"""`python -m benchmarks.anvil`: simulates transactions on Foundry's node, then mines them there.

It needs `anvil` on the path, and starts one of its own on loopback.
"""

import json
import runpy
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx2

from benchmarks import evm_cases
from benchmarks.evm_cases import AUTHORITY, CALLED, CHAIN_ID, SENDER
from benchmarks.tables import print_table
from frauddesk.api.chain import simulate_transaction
from frauddesk.chain.rpc import in_hex
from frauddesk.errors import InputError

_TOYS = Path(__file__).parents[1] / "tests/chain/toys/scenes.py"
_FIELDS = ("type", "from", "to", "value", "gas", "gasUsed", "input")
_USUAL = {"from": SENDER, "to": CALLED, "gas": hex(3_000_000), "chainId": hex(CHAIN_ID)}
_USUAL |= {"maxFeePerGas": "0x64", "maxPriorityFeePerGas": "0x1"}


class Anvil:
    def __init__(self, url: str) -> None:
        self.url, self._client = url, httpx2.Client(trust_env=False)

    def ask(self, method: str, *params: Any) -> Any:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return self._client.post(self.url, json=request).json()["result"]

    def mine(self, call: dict[str, Any]) -> Any:
        """The receipt, or None if no block would hold it."""
        tx = self.ask("eth_sendTransaction", call)
        self.ask("evm_mine")
        return self.ask("eth_getTransactionReceipt", tx)

    def agrees(self, code: dict[str, str], fields: dict[str, Any]) -> bool:
        """Whether both refuse it, or every call matches. The chain is left as it was."""
        before, call = self.ask("evm_snapshot"), _USUAL | fields
        for address, own in code.items():
            self.ask("anvil_setCode", address, f"0x{own}")
        self.ask("evm_mine")
        try:
            ours = json.loads(simulate_transaction(call, node=self.url).trace)
        except InputError:
            ours = None
        if theirs := (receipt := self.mine(call)):
            tracer = {"tracer": "callTracer"}
            theirs = self.ask("debug_traceTransaction", receipt["transactionHash"], tracer)
            # Unlike geth, it leaves the transaction's own charges out of the first call.
            theirs |= {"gas": call["gas"], "gasUsed": receipt["gasUsed"]}
        self.ask("anvil_dropAllTransactions")
        self.ask("evm_revert", before)
        return bool((ours and _comparable(ours)) == (theirs and _comparable(theirs)))


def _comparable(frame: dict[str, Any]) -> list[Any]:
    """Nodes word their errors differently."""
    own = [*map(frame.get, _FIELDS), frame.get("output", "0x"), "error" in frame]
    return own + list(map(_comparable, frame.get("calls", [])))


@contextmanager
def started() -> Iterator[Anvil]:
    flags = f"--host 127.0.0.1 --port 0 --hardfork osaka --chain-id {CHAIN_ID} --base-fee 7"
    command = ["anvil", *flags.split(), "--no-mining", "--auto-impersonate", "--cache-path"]
    with (
        TemporaryDirectory() as cache,
        subprocess.Popen([*command, cache], stdout=subprocess.PIPE, text=True) as process,
    ):
        try:
            log = process.stdout or []
            address = next(line for line in log if line.startswith("Listening on")).split()[-1]
            threading.Thread(target=list, args=(log,), daemon=True).start()
            yield Anvil(f"http://{address}")
        finally:
            process.terminate()


def toys(node: Anvil) -> Iterator[evm_cases.Case]:
    def fields(to: bytes, data: bytes, value: int = 0) -> dict[str, Any]:
        return {"to": in_hex(to) if to else None, "input": in_hex(data), "value": hex(value)}

    def send(*call: Any) -> bytes:
        return bytes.fromhex((node.mine(_USUAL | fields(*call))["contractAddress"] or "")[2:])

    for call in runpy.run_path(str(_TOYS))["deploy"](send).values():
        yield {}, fields(*call)


def main() -> None:
    with started() as node:
        # It refunds an authorisation even by an account that does not exist, which geth does not.
        for address in (SENDER, AUTHORITY):
            node.ask("anvil_setBalance", address, hex(10**21))
        rows = []
        for name, cases in (
            ("`CLZ`", evm_cases.leading_zeros()),
            ("`modexp`", evm_cases.modexp()),
            ("P-256", evm_cases.p256()),
            ("EIP-7702", evm_cases.delegation()),
            ("other precompiles, creations, the block, least gas", evm_cases.others()),
            ("toy contracts", toys(node)),
        ):
            agreed = [node.agrees(*case) for case in cases]
            differing = [str(number) for number, agrees in enumerate(agreed) if not agrees]
            rows.append([name, f"{sum(agreed)} of {len(agreed)}", ", ".join(differing)])
        print_table(node.ask("web3_clientVersion"), ["Cases", "Match", "Differing"], rows)


if __name__ == "__main__":
    main()
