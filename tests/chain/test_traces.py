import gzip
import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from trace_kit import BANK, BOT, CASH, HELPER, USER, as_parity, by_bot, call, frames, screen, send

from frauddesk.chain.attacks import screen_transaction
from frauddesk.chain.traces import (
    MOST_BYTES,
    MOST_CONTAINERS,
    parse_json,
    read_file,
    read_transactions,
)
from frauddesk.errors import InputError

HASH, OTHER_HASH = "0x" + "a1" * 32, "0x" + "b2" * 32


def sample():
    return by_bot(
        call(HELPER, "0x60", call(USER, type="SELFDESTRUCT", value=3), type="CREATE2", value=3),
        call(BANK, "take", call(BOT, value=9), error="execution reverted"),
        send(CASH, USER, 5, send(HELPER, USER, 5, type="DELEGATECALL")),
    )


def shape(tx):
    return [(tx.path(own), own.type, own.sender, own.to, own.reverted) for own in tx.calls]


def rpc(result):
    return {"jsonrpc": "2.0", "id": 1, "result": result}


FORMS = {
    "geth block": lambda root: [{"txHash": HASH, "result": root}],
    "flat tracer block": lambda root: [{"txHash": HASH, "result": as_parity(root)}],
    "parity": lambda root: as_parity(root, HASH),
    "parity in any order": lambda root: as_parity(root, HASH)[::-1],
    "parity replay": lambda root: [{"transactionHash": HASH, "trace": as_parity(root)}],
    "parity block": lambda root: [*as_parity(root, HASH), {"type": "reward", "action": {}}],
}


@pytest.mark.parametrize("wrap", [lambda same: same, rpc, lambda result: [rpc(result)]])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_one_tree(form, wrap):
    (tx,) = read_transactions(wrap(FORMS[form](sample())), "file")
    assert tx.id == HASH
    assert shape(tx) == shape(screen(sample()).transaction)
    assert [tx.path(own) for own in tx.calls] == [path for _, path in frames(sample())]
    assert [own.index for own in tx.calls if own.reverted] == [3, 4]


def test_blocks_keep_their_order_and_name_what_has_no_hash():
    def ids(document):
        return [tx.id for tx in read_transactions(document, "file", "block")]

    assert ids(as_parity(sample(), OTHER_HASH) + as_parity(sample(), HASH)) == [OTHER_HASH, HASH]
    assert ids(as_parity(sample()) * 2) == ids([{"result": sample()}] * 2) == ["block#0", "block#1"]
    assert ids(rpc([])) == []


@pytest.mark.parametrize("is_parity", [False, True])
def test_one_odd_frame_does_not_hide_the_rest_of_its_block(is_parity):
    roots = [by_bot(call(BANK, value=5, type=kind)) for kind in ("INVALID", "NEWCALL", "CALL")]
    named = [(root, f"0x{number}") for number, root in enumerate(roots)]
    geth = [{"txHash": tx, "result": root} for root, tx in named]
    parity = [entry for root, tx in named for entry in as_parity(root, tx)]
    block = read_transactions(parity if is_parity else geth, "block")
    moved, unknown, plain = (screen_transaction(tx).as_json() for tx in block)
    assert moved["gains"] == plain["gains"] != {}
    assert (unknown["tx"], unknown["alert"]) == ("0x1", None)


def test_precompiles_are_left_out_as_parity_leaves_them_out():
    recover = call(f"0x{1:040x}", "0x1234", type="STATICCALL")
    with_it, without_it = (screen(by_bot(*own, call(BANK))).transaction for own in ([recover], []))
    assert shape(with_it) == shape(without_it)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_files_are_read_by_content_and_give_their_name(tmp_path, pack, encoding):
    (path := tmp_path / f"{HASH}.json.gz").write_bytes(pack(json.dumps(sample()).encode(encoding)))
    assert [(tx.id, len(tx.calls)) for tx in read_file(path)] == [(HASH, 7)]


@pytest.mark.parametrize(
    "lines", [[rpc(sample()), [rpc([{"result": sample()}])]], as_parity(sample()) * 2]
)
def test_a_file_may_hold_json_lines(tmp_path, lines):
    (path := tmp_path / "day.jsonl").write_text("".join(f"{json.dumps(own)}\r\n" for own in lines))
    assert [(tx.id, len(tx.calls)) for tx in read_file(path)] == [("day#0", 7), ("day#1", 7)]


def nested(depth):
    frame = json.dumps(call(BANK, value=1, **{"from": BOT})).replace('"calls": [], ', "")[:-1]
    return (frame + ', "calls": [') * (depth + 1) + "]}" * (depth + 1)


def test_the_deepest_tree_is_read_in_a_fresh_interpreter(tmp_path):
    # Another test's imports may have raised this interpreter's recursion limit.
    (path := tmp_path / "deep.json").write_text(nested(1024))
    command = [sys.executable, "-m", "frauddesk", "chain", "screen", path, "--out", tmp_path / "o"]
    subprocess.run(command, check=True, capture_output=True)
    assert json.loads((tmp_path / "o").read_text())["gains"][BANK] == {"native": "1025"}
    assert screen(as_parity(parse_json(path.read_bytes(), "deep"))).gains[BANK] == {"native": 1025}


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (lambda: b"", "line 1, column 1"),
        (lambda: b'{\n"from": ', "line 2, column 9"),
        (lambda: b'"\xff"', "can't be read as JSON"),
        (lambda: gzip.compress(b"[]" * 99)[:-9], "damaged gzip"),
        (lambda: gzip.compress(bytes(2**20)) * (100 * MOST_BYTES >> 20), "limit of 128 MB"),
        (lambda: b"[" + b"{}," * MOST_CONTAINERS, "objects and lists"),
        (lambda: b'["]",' * 200_000, "nests deeper"),
        (lambda: nested(1026).encode(), "deeper than the EVM's limit"),
    ],
)
def test_unreadable_files_are_refused(tmp_path, raw, message):
    (path := tmp_path / "bad.json").write_bytes(raw())
    with pytest.raises(InputError, match=rf"bad\.json.*{message}"):
        read_file(path)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (rpc(None), "not a call trace"),
        (rpc({"gas": 1, "structLogs": []}), "callTracer"),
        ({"error": {"code": -32000, "message": "missing trie node"}}, "missing trie node"),
        ([rpc(sample()), {"id": 2, "error": {"message": "timeout"}}], "item 1.*timeout"),
        ([{"txHash": HASH, "error": "timeout"}], "timeout"),
        (by_bot(call(BANK), call("0x12")), r"call \[1\]: `to` must be an address"),
        (by_bot(call(BANK) | {"value": "-0x1"}), r"call \[0\]: `value`"),
        (by_bot(call(BANK, "0xzz")), r"call \[0\]: `input`"),
        (by_bot(call(BANK, type="JUMP")), "type must be one of"),
        (as_parity(sample(), HASH)[1:], "trace 0: the call above it is missing"),
        (as_parity(sample(), HASH)[:-1], "trace 5: a call below it is missing"),
        (as_parity(sample(), HASH) * 2, "trace 7: this call is listed twice"),
    ],
)
def test_wrong_traces_are_refused_with_their_place(document, message):
    with pytest.raises(InputError, match=f"file.*{message}"):
        read_transactions(document, "file")


VALUES = st.sampled_from(
    [None, True, -1, 1.5, 2**300, "", "0x", "x", [], [None], [7], {}, {"a": 1}]
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.data(), st.booleans(), VALUES)
def test_any_damaged_field_is_screened_or_refused(data, is_parity, value):
    document = as_parity(sample(), HASH) if is_parity else sample()
    if is_parity:
        parts = [*document, *(entry["action"] for entry in document)]
    else:
        parts = [frame for frame, _ in frames(document)]
    part = parts[data.draw(st.integers(0, len(parts) - 1))]
    part[data.draw(st.sampled_from(sorted(part)))] = value
    try:
        lines = [screen_transaction(tx).as_json() for tx in read_transactions(document, "file")]
    except InputError as error:
        lines = [{"alert": not str(error).startswith("file")}]
    assert not any(line["alert"] for line in lines)
