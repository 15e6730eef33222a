"""The rules and limits of a simulation, on prestates with a few instructions."""

import json
import sys

import pytest
from Crypto.Hash import SHA256
from Crypto.PublicKey import ECC
from Crypto.Signature import DSS

from frauddesk.api.chain import simulate_transaction
from frauddesk.chain.traces import parse_json
from frauddesk.errors import InputError

SENDER, CONTRACT = (f"0x{digit * 40}" for digit in "ab")
RETURN_TOP = "60005260206000f3"
# Signed with the key 0x0101...01: SIGNER pays 1 wei to CONTRACT, on chain 1, in each type.
SIGNER = "0x1a642f0e3c3af545e7acbd38b07251b3990914f1"
SIGNED = {
    "legacy": (
        "0xf8608009830186a094bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb018025a07438d2b34392f099b018"
        "81e3b6d3a4c72d0b4e423f6ff236dd261b72c5782a9aa01066f8d9889e60bee9dbdfff6c5df2b2108779ec23"
        "4c88d2a9db95b01e39b414"
    ),
    "access list": (
        "0x01f89b018009830186a094bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb0180f838f794bbbbbbbbbbbb"
        "bbbbbbbbbbbbbbbbbbbbbbbbbbbbe1a000000000000000000000000000000000000000000000000000000000"
        "0000000180a0f885a4032c0a3e792c0c74dbcb02340bf55b9c616a4ef945501992e46be41e2aa037bdae3ed5"
        "be224e6c90d4d868944a4d9da4b4088a12d6d28f11c794651c6e6b"
    ),
    "blobs": (
        "0x03f88601800109830186a094bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb0180c001e1a00101010101"
        "01010101010101010101010101010101010101010101010101010101a0d711026bc8eb8fedea7dcf7e59b830"
        "cc84382a7f85f91f3c0aacef0767f4d13aa03dfddea28df0d93bc32001eccbc7d4fcdfa4cbcd538b534ce647"
        "ca2bda0c80f6"
    ),
    "sets code": (
        "0x04f8c101800109830186a094bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb0180c0f85cf85a0194cccc"
        "cccccccccccccccccccccccccccccccccccc0101a0c5362594e590d2f2ab6c1814b059ce5c0ecbc205b9336d"
        "46ae4dd39385f151c3a0268df2170f75453a29abc1535ff40acf79c6d885992e73a1b887dc91fa097af601a0"
        "1c76258f9595f8c13185b82019d2dc7628e5fe02a886158532afabe5027e13dca07c7d59cc8868ee5261d957"
        "39ef31fa15689b23e79a082b70040be6959eb1e84c"
    ),
}


def prestate(code, **account):
    return {SENDER: {"balance": "0x1"}, CONTRACT: {"code": f"0x{code}"} | account}


def run(code, call=(), **options):
    options.setdefault("prestate", prestate(code))
    return simulate_transaction({"from": SENDER, "to": CONTRACT} | dict(call), **options)


def returned(result):
    return int(json.loads(result.trace).get("output", "0x0"), 16)


def test_a_prestate_is_read_bare_or_as_the_node_answered(tmp_path):
    state = prestate("600054" + RETURN_TOP, storage={f"0x{0:064x}": f"0x{42:064x}"}, nonce=1)
    (file := tmp_path / "prestate.json").write_text(json.dumps({"jsonrpc": "2.0", "result": state}))
    assert [returned(run("", prestate=one)) for one in (state, file, {"alloc": state})] == [42] * 3


def test_what_a_prestate_lacks_is_noted():
    assert "1 storage slot that the prestate lacks" in run("600054").notes[0]
    with pytest.raises(InputError, match="lacks the account"):
        run("", {"to": f"0x{'c' * 40}", "input": "0x12345678"})


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"pre": {}, "post": {}}, "diffMode"),
        ({"jsonrpc": "2.0", "error": {"code": -32000}}, "node's error"),
        ({CONTRACT: {"code": "0xzz"}}, "'code'"),
        ({CONTRACT: {"codeHash": f"0x{'1' * 64}"}}, "disableCode"),
        ({}, "not a prestate"),
    ],
)
def test_other_documents_are_no_prestate(state, message):
    with pytest.raises(InputError, match=message):
        run("", prestate=state)


def test_the_blocks_time_is_never_guessed():
    with pytest.raises(InputError, match=r"timestamp.*--header"):
        run("42" + RETURN_TOP)
    assert returned(run("42" + RETURN_TOP, header={"timestamp": "0x99"})) == 0x99


@pytest.mark.parametrize(
    ("chain", "number", "time", "fork", "error"),
    [
        (1, 13_000_000, 1_628_000_000, "london", "invalid opcode"),
        (1, 22_500_000, 1_750_000_000, "prague", "invalid opcode"),
        (1, 24_000_000, 1_766_000_000, "osaka", None),
        (56, 1, 1, "osaka", None),
    ],
)
def test_the_rules_are_the_blocks_or_else_the_newest(chain, number, time, fork, error):
    header = {"number": number, "timestamp": time}
    result = run("60011e" + RETURN_TOP, {"chainId": chain}, header=header)
    assert (result.fork, result.error, returned(result)) == (fork, error, 0 if error else 255)


ARB_SYS = f"0x{0x64:040x}"
ASK_ARB_SYS = "6000600060046000606461fffffa00"  # a static call with four bytes, then stop
LATER = {"config": {"osakaTime": 5, "bpo1Time": 6, "amsterdamTime": 9}, "alloc": prestate("00")}


@pytest.mark.parametrize(
    ("code", "options", "cause"),
    [
        ("4b00", {}, "opcode 0x4b"),
        (ASK_ARB_SYS, {}, "precompile at 0x64"),
        ("", {"prestate": prestate(ASK_ARB_SYS) | {ARB_SYS: {"code": "0xfe"}}}, "precompile"),
        ("4300", {"header": {"number": 9, "l1BlockNumber": "0x5"}}, "Arbitrum's block number"),
        ("00", {"header": {"slotNumber": "0x1"}}, "a fork after Osaka"),
        ("", {"prestate": LATER, "header": {"number": 1, "timestamp": 9}}, "a fork after Osaka"),
    ],
)
def test_rules_that_are_not_modelled_give_no_verdict(code, options, cause):
    with pytest.raises(InputError, match=f"{cause}.* not screened.*debug_traceCall"):
        run(code, **options)


def test_a_known_failure_and_a_fork_that_is_still_to_come_give_a_verdict():
    assert run("fe").error == "invalid opcode"
    assert run("", prestate=LATER, header={"number": 1, "timestamp": 8}).error is None


def test_osaka_checks_p256_signatures():
    key, digest = ECC.construct(curve="P-256", d=7), SHA256.new(b"passkey")
    signature = DSS.new(key, "deterministic-rfc6979").sign(digest)
    point = b"".join(int(part).to_bytes(32) for part in key.pointQ.xy)

    def check(data):
        return returned(run("", {"to": f"0x{0x100:040x}", "input": data}))

    assert check(digest.digest() + signature + point) == 1
    assert (
        check(bytes(32) + signature + point) == check(digest.digest() + signature + bytes(64)) == 0
    )


def test_osaka_charges_more_for_modexp():
    data = b"".join(n.to_bytes(32) for n in (32, 32, 32, 3, 2**255, 1009))
    call = {"to": f"0x{5:040x}", "input": data}
    osaka, cancun = run("", call), run("", call, fork="cancun")
    assert returned(osaka) == pow(3, 2**255, 1009)
    assert osaka.gas_used - cancun.gas_used == 16 * 255 - 16 * 255 // 3


@pytest.mark.parametrize(("numbers", "power"), [("0007", 1), ("0107", 0), ("0001", 0), ("00", 0)])
def test_an_empty_base_is_zero_to_modexp(numbers, power):
    call = {"to": f"0x{5:040x}", "input": f"0x{0:064x}{1:064x}{1:064x}{numbers}"}
    assert json.loads(run("", call).trace)["output"] == f"0x{power:02x}"


@pytest.mark.parametrize(
    ("call", "least"),
    [({"input": b"\xff" * 1000}, 61_000), ({"to": None, "input": bytes(3200)}, 66_000)],
)
def test_gas_must_cover_the_floor_for_data_and_the_charge_for_code(call, least):
    assert run("", call | {"gas": least}).gas_used == least
    with pytest.raises(InputError, match=f"below the {least:,}"):
        run("", call | {"gas": least - 1})


def test_gas_over_ethereums_cap_is_noted():
    def notes(chain, gas):
        return "".join(run("", {"chainId": chain, "gas": gas}).notes)

    assert "cap of 16,777,216" in notes(1, 2**24 + 1)
    assert notes(1, 2**24) == notes(56, 2**24 + 1) == ""


@pytest.mark.parametrize(
    ("code", "gas", "used"),
    [("5f5f5f5ff55f5f5f5ff5", 0x2BC8BE, 0x2BC8BE), ("5f5f6009f0", 0x2C43D3, 0)],
    ids=["collision", "too poor"],
)
def test_a_creation_that_cannot_start_has_the_gas_that_a_node_records(code, gas, used):
    last = json.loads(run(code, {"gas": 3_000_000}).trace)["calls"][-1]
    assert (last["gas"], last["gasUsed"]) == (hex(gas), hex(used))


@pytest.mark.parametrize(
    ("after", "is_last"), [("5f5fa0", True), ("5f54", False), ("5f5f5d", False), ("47", False)]
)
def test_a_call_is_its_parents_last_unless_state_is_used_after_it(after, is_last):
    calls = json.loads(run("5f5f5f5f5f335af1" * 2 + after).trace)["calls"]
    assert ["tailCall" in call for call in calls] == [False, is_last]


@pytest.mark.parametrize("kind", SIGNED)
def test_every_type_of_signed_transaction_is_read(kind):
    state = prestate("") | {SIGNER: {"balance": hex(10**18)}}
    gains = simulate_transaction(SIGNED[kind], prestate=state).screening.gains
    assert gains == {SIGNER: {"native": -1}, CONTRACT: {"native": 1}}


def test_an_authorised_account_runs_the_code_that_it_names():
    signer_calls = f"6020600060006000600073{SIGNER[2:]}5af160206000f3"
    state = prestate(signer_calls) | {SIGNER: {"balance": hex(10**18)}}
    state[f"0x{'c' * 40}"] = {"code": "0x6007" + RETURN_TOP}
    assert returned(simulate_transaction(SIGNED["sets code"], prestate=state)) == 7


def test_a_prestate_that_lacks_a_delegates_code_is_refused():
    with pytest.raises(InputError, match=f"EIP-7702 authorisation names, 0x{'c' * 40}"):
        run(f"ef0100{'c' * 40}")
    state = prestate(f"5f5f5f5f5f73{SIGNER[2:]}5af1") | {SIGNER: {"balance": hex(10**18)}}
    with pytest.raises(InputError, match="EIP-7702"):
        simulate_transaction(SIGNED["sets code"], prestate=state)
    uncalled = prestate("") | {SENDER: {"code": f"0xef0100{'c' * 40}"}}
    assert run("", prestate=uncalled).error is None


def test_a_failed_call_leaves_no_change_behind():
    # Without data it calls itself with some, which writes a slot and reverts; then reads the slot.
    outer = "36602057" + "60006000600160006000305af1" + "600054" + RETURN_TOP
    result = run(outer.ljust(64, "0") + "5b6009600055600080fd")
    inner = json.loads(result.trace)["calls"][0]
    assert (result.error, inner["error"], returned(result)) == (None, "execution reverted", 0)


def test_calls_nest_to_the_evms_own_limit():
    limit = sys.getrecursionlimit()
    # Before Tangerine Whistle a call could pass on nearly all of its gas.
    result = run("60006000600060006000306101005a03f1", fork="homestead", max_seconds=60)
    assert sys.getrecursionlimit() == limit
    last = result.screening.transaction.calls[-1]
    assert (last.depth, last.error) == (1025, "max call depth exceeded")
    assert parse_json(result.trace.encode(), "the trace")["type"] == "CALL"


def test_data_that_costs_no_gas_to_repeat_is_bounded():
    with pytest.raises(InputError, match="more than 32 MB"):
        run(f"5b60006000620f00006000600073{'c' * 40}5af150600056", max_seconds=60)


def test_a_transaction_that_never_ends_is_stopped_and_the_next_one_runs():
    with pytest.raises(InputError, match="--max-seconds"):
        run("5b600056", max_seconds=0.3)
    assert run("5b600056", {"gas": 30_000}).error == "out of gas"
