"""A test chain with toy contracts, and a desk that has no model for payments."""

import atexit
import json
import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import httpx2
import pytest
from desk_kit import Desk, add_accounts
from serving_kit import serving

from frauddesk.api.chain import simulate_transaction
from frauddesk.config.serving import Serving
from frauddesk.serving.startup import chain_only

NODE_KEY = "0123secret4567"


class ToyChain:
    """In a process of its own, since importing py-evm would change this one's recursion limit."""

    def __init__(self):
        command = [sys.executable, Path(__file__).parent / "chain" / "toys" / "node.py"]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        atexit.register(self._process.communicate)
        self.url = f"http://127.0.0.1:{int(self._process.stdout.readline())}/v3/{NODE_KEY}"
        self._client = httpx2.Client(trust_env=False, timeout=60)
        self._traces = {}

    def ask(self, method, *params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return self._client.post(self.url, json=request).json()["result"]

    def scene(self, name):
        """A user's first transaction: its `raw` bytes, its `hash`, and the same as a `call`."""
        return self.ask("toy_scene", name)

    def mine(self, *scenes):
        return self.ask("toy_mine", *scenes)

    def trace(self, name):
        """As `debug_traceTransaction` would give it."""
        if name not in self._traces:
            result = simulate_transaction(self.scene(name)["raw"], node=self.url, block=0)
            self._traces[name] = result.trace
        return json.loads(self._traces[name])


_toy_chain = cache(ToyChain)


@pytest.fixture
def chain():
    _toy_chain().ask("toy_reset")
    return _toy_chain()


class ChainDesk(Desk):
    def send(self, path, body, **query):
        response = self.client.post(f"/v1/chain/{path}", json=body, params=query)
        assert response.status_code == 200, response.text
        return response.json()

    def trace(self, trace, tx, block=None):
        """The `review` of a transaction, given the number and hash of its block if it has one."""
        place = {"block_number": block[0], "block_hash": block[1]} if block else {}
        return self.send("traces", trace, tx=tx, **place)["transactions"][0]["review"]

    def review(self, tx):
        return self.client.get(f"/v1/chain/alerts/{tx}").json()["review"]


@contextmanager
def chain_desk(db, world=None, **settings):
    """With a `world`, it decides on payments too."""
    bundle = world.bundle() if world else chain_only(Serving(db=db))
    with serving(bundle, db, **settings) as client:
        add_accounts(db)
        yield ChainDesk(world, client)


def made_up_hash(number):
    return f"0x{number:064x}"
