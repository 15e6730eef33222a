import pytest
from trace_kit import (
    BANK,
    BOT,
    CASH,
    GEM,
    HELPER,
    USER,
    WETH,
    as_parity,
    by_bot,
    call,
    pull,
    screen,
    send,
    without,
)

from frauddesk.chain.movements import NATIVE, NOBODY


def moved(root):
    return [(m.asset, m.sender, m.receiver, m.amount) for m in screen(root).movements]


CASES = {
    "payment": (call(BANK, "put", value=7), [(NATIVE, BOT, BANK, 7)]),
    "transfer": (send(CASH, BANK, 2**256 - 1), [(CASH, BOT, BANK, 2**256 - 1)]),
    "transferFrom": (pull(CASH, USER, BANK, 5), [(CASH, USER, BANK, 5)]),
    "refused transfer": (send(CASH, BANK, 5, output="0x" + "00" * 32), []),
    "short arguments": (call(CASH, "0xa9059cbb", args=(BANK,)), []),
    "reverted": (call(BANK, "go", send(CASH, BOT, 5), value=1, error="out of gas"), []),
    "proxy": (
        send(CASH, BANK, 5, send(HELPER, BANK, 5, type="DELEGATECALL")),
        [(CASH, BOT, BANK, 5)],
    ),
    "forwarding token": (send(CASH, BANK, 5, send(HELPER, BANK, 5)), [(CASH, BOT, BANK, 5)]),
    "delegated value": (call(HELPER, "go", type="DELEGATECALL", value=7), []),
    "callcode pays itself": (
        call(HELPER, "go", call(BANK, value=2), type="CALLCODE", value=7),
        [(NATIVE, BOT, BANK, 2)],
    ),
    "create and destroy": (
        call(HELPER, "0x60", call(USER, type="SELFDESTRUCT", value=7), type="CREATE", value=7),
        [(NATIVE, BOT, HELPER, 7), (NATIVE, HELPER, USER, 7)],
    ),
    "failed create": (call(HELPER, "0x60", type="CREATE", value=7, error="out of gas"), []),
    "wrap": (call(WETH, "0xd0e30db0", value=7), [(NATIVE, BOT, WETH, 7), (WETH, WETH, BOT, 7)]),
    "a bank is no wrapper": (call(BANK, "0xd0e30db0", value=7), [(NATIVE, BOT, BANK, 7)]),
    "mint": (call(CASH, "0x40c10f19", args=(USER, 5)), [(CASH, NOBODY, USER, 5)]),
    "nft": (call(GEM, "0x42842e0e", args=(BOT, USER, 99)), [(f"{GEM}#99", BOT, USER, 1)]),
    "nft mint": (
        call(GEM, "0x40c10f19", call(BOT, "0x150b7a02", args=(BOT, 0, 99)), args=(BOT, 99)),
        [(f"{GEM}#99", NOBODY, BOT, 1)],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_movements_in_both_forms(case):
    frame, expected = CASES[case]
    assert moved(by_bot(frame)) == moved(as_parity(by_bot(frame))) == expected


def test_an_unlisted_wrapper_is_known_by_its_use():
    root = by_bot(call(GEM, "0xd0e30db0", value=7), send(GEM, BANK, 7))
    assert screen(root).gains[BOT] == {NATIVE: -7}


def test_a_missing_value_is_unknown_unless_the_call_shows_it():
    root = by_bot(call(WETH, "0x2e1a7d4d", call(BOT, value=7), args=(7,)), call(USER, value=7))
    assert moved(without(root, "value")) == [
        (WETH, BOT, WETH, 7),
        (NATIVE, WETH, BOT, 7),
        (NATIVE, BOT, USER, None),
    ]


def test_gains_leave_out_whoever_only_passes_money_on():
    root = by_bot(pull(CASH, USER, BOT, 5), send(CASH, BANK, 5))
    assert screen(root).gains == {USER: {CASH: -5}, BANK: {CASH: 5}}
