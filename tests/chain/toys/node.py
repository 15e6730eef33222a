"""A test chain behind JSON-RPC on loopback. It prints its port, and ends with its standard input.

It runs py-evm's own state trie and transaction handling, and shares no code with the simulator.
The toy contracts beside it are fixtures for the detector. Methods named `toy_*` steer the chain.
"""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from eth.constants import BLANK_ROOT_HASH
from eth.db.atomic import AtomicDB
from eth.vm.execution_context import ExecutionContext
from eth.vm.forks.cancun.constants import BEACON_ROOTS_ADDRESS, BEACON_ROOTS_CONTRACT_CODE
from eth.vm.forks.prague.constants import HISTORY_STORAGE_ADDRESS, HISTORY_STORAGE_CONTRACT_CODE
from eth.vm.forks.prague.state import PragueState
from eth.vm.forks.prague.transactions import PragueTransactionBuilder as Builder
from eth_hash.auto import keccak
from eth_keys import keys
from scenes import ETHER, deploy, words

CHAIN_ID, BASE_FEE, GAS_LIMIT = 1337, 7, 30_000_000
OWNER, USER = (keys.PrivateKey(bytes([n]) * 32) for n in (1, 2))


def text(data):
    return f"0x{bytes(data).hex()}"


def raw(written):
    return bytes.fromhex(written[2:])


def signed(key, nonce, to, data, value=0):
    fees = {"max_priority_fee_per_gas": 1, "max_fee_per_gas": 100, "gas": 3_000_000}
    return Builder.new_unsigned_dynamic_fee_transaction(
        chain_id=CHAIN_ID, nonce=nonce, to=to, value=value, data=data, access_list=[], **fees
    ).as_signed_transaction(key)


class Chain:
    def __init__(self):
        self.db, self.known, self.blocks, self.made = AtomicDB(), {}, [], 0
        state = self.state_for(0, BLANK_ROOT_HASH)
        state.set_code(BEACON_ROOTS_ADDRESS, BEACON_ROOTS_CONTRACT_CODE)
        state.set_code(HISTORY_STORAGE_ADDRESS, HISTORY_STORAGE_CONTRACT_CODE)
        for key in (OWNER, USER):
            state.set_balance(key.public_key.to_canonical_address(), 1000 * ETHER)

        def send(to, data, value=0):
            nonce = state.get_nonce(OWNER.public_key.to_canonical_address())
            state.lock_changes()
            computation = state.apply_transaction(signed(OWNER, nonce, to, data, value))
            computation.raise_if_error()
            return computation.msg.storage_address

        self.scenes = {name: signed(USER, 0, *call) for name, call in deploy(send).items()}
        self.seal(state, {})
        self.toy_reset()

    def state_for(self, number, root):
        context = ExecutionContext(
            bytes(20), 1_800_000_000 + 12 * number, number, 0, bytes(32), GAS_LIMIT, (), CHAIN_ID,
            BASE_FEE, 0,
        )  # fmt: skip
        return PragueState(self.db, context, root)

    def seal(self, state, receipts):
        state.persist()
        self.made += 1
        header = {
            "number": hex(len(self.blocks)),
            "hash": text(keccak(self.made.to_bytes(8))),
            "parentHash": self.blocks[-1]["header"]["hash"] if self.blocks else text(bytes(32)),
            "parentBeaconBlockRoot": text(keccak(b"beacon")),
            "timestamp": hex(state.timestamp),
            "miner": text(bytes(20)),
            "gasLimit": hex(GAS_LIMIT),
            "baseFeePerGas": hex(BASE_FEE),
        }
        block = {"header": header, "root": state.state_root, "receipts": receipts}
        self.blocks.append(self.known.setdefault(header["hash"], block))
        return header

    def state_at(self, at):
        block = self.blocks[int(at, 16)] if isinstance(at, str) else self.known[at["blockHash"]]
        return self.state_for(0, block["root"])

    def toy_reset(self):
        self.blocks, self.pool, self.asked, self.faults = self.blocks[:1], {}, [], {}

    def toy_scene(self, name):
        tx = self.scenes[name]
        call = {"from": text(tx.sender), "to": text(tx.to), "input": text(tx.data)}
        return {
            "raw": text(tx.encode()),
            "hash": text(tx.hash),
            "call": call | {"value": hex(tx.value)},
        }

    def toy_announce(self, name):
        self.pool[text(self.scenes[name].hash)] = name

    def toy_mine(self, *names):
        state, receipts = self.state_for(len(self.blocks), self.blocks[-1]["root"]), {}
        for name in names:
            self.toy_announce(name)
            tx = self.scenes[name]
            before = state.get_balance(bytes(20))
            succeeded = state.apply_transaction(tx).is_success
            used = state.get_balance(bytes(20)) - before  # the tip is one wei for each unit
            receipts[text(tx.hash)] = {"status": hex(succeeded), "gasUsed": hex(used)}
        return self.seal(state, receipts)

    def toy_undo(self, blocks):
        del self.blocks[-blocks:]

    def toy_fail(self, method, answers):
        """The method's next answers are these, in place of a result."""
        self.faults[method] = answers

    def toy_asked(self):
        return self.asked

    def eth_chainId(self):
        return hex(CHAIN_ID)

    def eth_blockNumber(self):
        return hex(len(self.blocks) - 1)

    def eth_getBlockByNumber(self, name, _):
        number = len(self.blocks) - 1 if name == "latest" else int(name, 16)
        return self.blocks[number]["header"] if number < len(self.blocks) else None

    def eth_getBlockByHash(self, block_hash, _):
        return self.known.get(block_hash, {}).get("header")

    def eth_getBalance(self, address, at):
        return hex(self.state_at(at).get_balance(raw(address)))

    def eth_getTransactionCount(self, address, at):
        return hex(self.state_at(at).get_nonce(raw(address)))

    def eth_getCode(self, address, at):
        return text(self.state_at(at).get_code(raw(address)))

    def eth_getStorageAt(self, address, slot, at):
        return text(words(self.state_at(at).get_storage(raw(address), int(slot, 16))))

    def eth_getTransactionReceipt(self, tx_hash):
        for block in self.blocks:
            if receipt := block["receipts"].get(tx_hash):
                header = block["header"]
                return receipt | {"blockHash": header["hash"], "blockNumber": header["number"]}
        return None

    def eth_getTransactionByHash(self, tx_hash):
        if (name := self.pool.get(tx_hash)) is None:
            return None
        tx, receipt = self.scenes[name], self.eth_getTransactionReceipt(tx_hash) or {}
        fields = {"hash": tx_hash, "blockHash": receipt.get("blockHash"), "type": "0x2"}
        numbers = {"nonce": tx.nonce, "gas": tx.gas, "chainId": CHAIN_ID}
        numbers |= {"maxFeePerGas": tx.max_fee_per_gas, "maxPriorityFeePerGas": 1}
        return self.toy_scene(name)["call"] | fields | {k: hex(n) for k, n in numbers.items()}

    def answer(self, method, params):
        if not method.startswith("toy_"):
            self.asked.append([method, *params])
        if self.faults.get(method):
            return self.faults[method].pop(0)
        if not (method.startswith(("eth_", "toy_")) and hasattr(self, method)):
            return {"error": {"code": -32601, "message": f"the method {method} does not exist"}}
        return {"result": getattr(self, method)(*params)}


def main():
    chain, turn = Chain(), threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if "method" not in request:
                self.send_error(400)
                return
            with turn:
                answer = chain.answer(request["method"], request["params"])
                body = json.dumps({"jsonrpc": "2.0", "id": request["id"]} | answer).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
