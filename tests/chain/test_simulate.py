"""From a pending transaction on the test chain to its findings."""

# ruff: noqa: F811

import json
import sys

import pytest
from chain_kit import NODE_KEY, chain, made_up_hash  # noqa: F401
from trace_kit import screen, without
from typer.testing import CliRunner

from frauddesk.api.chain import simulate_transaction
from frauddesk.chain.node import READ_METHODS
from frauddesk.cli import app
from frauddesk.errors import InputError

KINDS = {
    "flawed vault": ["reentrancy"],
    "sound vault": [],
    "flawed lender": ["price_manipulation", "flash_loan"],
    "sound lender": ["flash_loan"],
    "arbitrage": ["flash_loan"],
    "flawed vault, deposited earlier": ["reentrancy"],
    "sound vault, deposited earlier": [],
    "half deposited again": [],
    "moved to another vault": [],
    "flawed lender, pledged earlier": ["price_manipulation"],
    "small purchase, then a loan": [],
    "small sale, then a loan": [],
    "leverage": ["flash_loan"],
    "two flash loans": ["flash_loan"],
}


@pytest.mark.parametrize("name", KINDS)
def test_only_flawed_contracts_raise_alerts_and_the_chain_then_agrees(chain, name):
    scene = chain.scene(name)
    result = simulate_transaction(scene["raw"], node=chain.url)
    assert (result.error, result.screening.tx) == (None, scene["hash"])
    assert (result.screening.kinds, result.alert) == (KINDS[name], name.startswith("flawed"))
    chain.mine(name)
    receipt = chain.ask("eth_getTransactionReceipt", scene["hash"])
    assert (receipt["status"], int(receipt["gasUsed"], 16)) == ("0x1", result.gas_used)


def test_a_block_starts_by_noting_its_parents_hash_and_beacon_root(chain):
    head = chain.mine()

    def entry(contract, key):
        call = {"from": head["miner"], "to": contract, "input": made_up_hash(key)}
        return json.loads(simulate_transaction(call, node=chain.url).trace).get("output")

    assert entry("0x0000f90827f1c53a10cb7a02335b175320002935", 1) == head["hash"]
    root = entry("0x000f3df6d732807ef1319fb7b8bb8522d0beac02", int(head["timestamp"], 16) + 12)
    assert root == head["parentBeaconBlockRoot"]


def test_it_only_reads_each_thing_once_and_from_one_block(chain):
    head = chain.mine()
    result = simulate_transaction(chain.scene("flawed lender")["raw"], node=chain.url)
    asked = chain.ask("toy_asked")
    assert {method for method, *_ in asked} <= READ_METHODS
    assert len(set(map(json.dumps, asked))) == len(asked) == result.reads
    of_state = [request for request in asked if request[0].startswith("eth_")]
    pinned = {request[-1]["blockHash"] for request in of_state if isinstance(request[-1], dict)}
    assert (pinned, result.state_block) == ({head["hash"]}, 1)
    assert "eth" not in sys.modules


def offer(chain, trace):
    """The node answers the next `debug_traceCall` with this trace, as geth would write it."""
    chain.ask("toy_reset")
    chain.ask("toy_fail", "debug_traceCall", [{"result": without(trace, "tailCall")}])


def test_a_node_that_offers_to_trace_a_call_runs_it_under_its_own_rules(chain):
    scene = chain.scene("flawed lender")
    offer(chain, chain.trace("flawed lender"))
    result = simulate_transaction(scene["raw"], node=chain.url)
    assert (result.fork, result.screening.kinds) == (None, KINDS["flawed lender"])
    asked = {method: params for method, *params in chain.ask("toy_asked")}
    assert "eth_getStorageAt" not in asked
    call, block, options = asked["debug_traceCall"]
    assert (call["data"], block) == (scene["call"]["input"], result.state_hash)
    assert not call.keys() & {"r", "s", "v"}
    assert options["blockOverrides"]["number"] == "0x1"


@pytest.mark.parametrize("name", ["flawed vault, deposited earlier", "half deposited again"])
def test_the_nodes_trace_gives_the_local_verdict(chain, name):
    offer(chain, chain.trace(name))
    assert (
        simulate_transaction(chain.scene(name)["raw"], node=chain.url).screening.kinds
        == KINDS[name]
    )


def test_a_reentry_in_the_nodes_trace_is_cleared_by_what_storage_shows(chain):
    name = "sound vault, deposited earlier"
    trace = without(chain.trace(name), "tailCall")
    assert screen(trace).alert
    offer(chain, trace)
    assert not simulate_transaction(chain.scene(name)["raw"], node=chain.url).alert


@pytest.mark.parametrize("change", [{"error": "out of gas", "calls": []}, {"type": None}])
def test_a_trace_that_the_node_cut_short_or_garbled_is_not_trusted(chain, change):
    offer(chain, chain.trace("flawed vault") | change)
    assert simulate_transaction(chain.scene("flawed vault")["raw"], node=chain.url).alert


def test_a_call_a_hash_and_bytes_give_what_the_signed_transaction_gives(chain):
    scene = chain.scene("flawed vault")
    chain.ask("toy_announce", "flawed vault")
    forms = (scene["raw"], scene["call"], scene["hash"], bytes.fromhex(scene["raw"][2:]))
    signed, *others = (simulate_transaction(one, node=chain.url).as_json() for one in forms)
    assert signed["gains"][scene["call"]["from"]] == {"native": str(3 * 10**18)}
    for other in others:
        assert (other["evidence"], other["gains"]) == (signed["evidence"], signed["gains"])


def test_an_included_transaction_runs_on_the_state_before_its_block(chain):
    chain.mine("flawed lender")
    chain.mine()
    result = simulate_transaction(chain.scene("flawed lender")["raw"], node=chain.url)
    assert (result.alert, result.state_block) == (True, 0)
    assert "is in block 1" in result.notes[0]
    with pytest.raises(InputError, match="included or replaced"):
        simulate_transaction(chain.scene("flawed vault")["raw"], node=chain.url)


def test_a_transaction_that_waits_for_others_is_still_screened(chain):
    result = simulate_transaction(
        chain.scene("flawed vault")["call"] | {"nonce": 2}, node=chain.url
    )
    assert result.alert
    assert "waits for 2 more" in result.notes[0]


@pytest.mark.parametrize(
    "answer",
    [
        {"error": {"code": -32000, "message": f"missing trie node, for the key {NODE_KEY}"}},
        {"result": None},
        {"result": "none"},
    ],
)
@pytest.mark.parametrize("method", ["eth_getStorageAt", "eth_getCode", "eth_getBalance"])
def test_a_failed_read_is_never_empty_state(chain, method, answer):
    chain.ask("toy_fail", method, [answer])
    with pytest.raises(InputError, match=method) as refusal:
        simulate_transaction(chain.scene("flawed vault")["raw"], node=chain.url)
    assert NODE_KEY not in str(refusal.value)


def test_a_failed_read_is_not_taken_for_a_bad_authorisation(chain):
    call = chain.scene("flawed vault")["call"]
    consent = {"chainId": 0, "address": call["to"], "nonce": 0, "yParity": 0, "r": 1, "s": 1}
    chain.ask("toy_fail", "eth_getCode", [{"error": {"code": -32603, "message": "internal"}}])
    with pytest.raises(InputError, match="eth_getCode"):
        simulate_transaction(call | {"authorizationList": [consent]}, node=chain.url)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"max_reads": 8}, "--max-reads"),
        ({}, {"max_depth": 3}, "--max-depth"),
        ({"gas": 10**8}, {}, "--max-gas"),
        ({"chainId": 1}, {}, "for chain 1,"),
        ({"value": 10**30}, {}, "sender holds"),
        ({"calldata": "0x"}, {}, "'calldata'"),
        ({"to": "0x12"}, {}, "'to': must be 0x and 40 hex digits"),
        ({}, {"block": 99}, "no block 0x63"),
        ({}, {"fork": "next"}, "fork is wrong"),
    ],
)
def test_what_is_not_run_is_refused_and_never_called_clean(chain, change, options, message):
    with pytest.raises(InputError, match=message):
        simulate_transaction(
            chain.scene("flawed vault")["call"] | change, node=chain.url, **options
        )


@pytest.mark.parametrize("given", ["0x", "0x02ff", "0x03c0", "0xabc", "0x7f00", made_up_hash(1)])
def test_other_bytes_are_no_transaction(chain, given):
    with pytest.raises(InputError, match="transaction"):
        simulate_transaction(given, node=chain.url)


def test_the_command_writes_a_result_and_a_trace_that_screen_reads(chain, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FRAUDDESK_NODE", raising=False)
    (tmp_path / "tx.txt").write_text(chain.scene("flawed vault")["raw"] + "\r\n", "utf-16")
    command, run = ["chain", "simulate", "tx.txt"], CliRunner().invoke
    refused = run(app, command)
    assert (refused.exit_code, "--prestate FILE or --node URL" in refused.output) == (2, True)
    done = run(
        app, [*command, "--out", "a.json", "--trace", "t.json"], env={"FRAUDDESK_NODE": chain.url}
    )
    assert (done.exit_code, "Alert on 0x" in done.output) == (0, True)
    assert run(app, ["chain", "screen", "t.json", "--out", "b.jsonl"]).exit_code == 0
    simulated, screened = (json.loads((tmp_path / f).read_text()) for f in ("a.json", "b.jsonl"))
    assert simulated["evidence"] == screened["evidence"] != []
