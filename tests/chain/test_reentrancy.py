import pytest
from trace_kit import (
    BANK,
    BOT,
    CASH,
    ETHER,
    GEM,
    HELPER,
    LENDER,
    POOL,
    ROUTER,
    USER,
    by_bot,
    call,
    kinds,
    pull,
    read,
    screen,
    send,
    trace,
    without,
)


def deposit():
    return call(BANK, "put", value=ETHER)


def withdraw(*hook, to=BOT, function="take", **more):
    return call(BANK, function, call(to, "0x", *hook, value=ETHER), **more)


def unwrap(*hook):
    return withdraw(*hook, function="0x2e1a7d4d", args=(ETHER,))


def notify(*hook, to=BOT, function="take"):
    return call(BANK, function, send(CASH, to, 5), call(to, "paid", *hook))


def pay_last(*hook, **more):
    """As the simulator records a payment after which the bank has nothing left to do."""
    return call(BANK, "take", call(BOT, "0x", *hook, value=ETHER, tailCall=True), **more)


def through_proxy(*hook):
    code = call(HELPER, "take", call(BOT, "0x", *hook, value=ETHER), type="DELEGATECALL")
    return call(BANK, "take", code)


def taxed_sale(*tax):
    pay = call(POOL, "swap", send(CASH, BOT, 90))
    return call(ROUTER, "sell", pull(GEM, BOT, POOL, 100, *tax), pay, args=(GEM,))


ATTACKS = {
    "same function": lambda: by_bot(deposit(), withdraw(withdraw(withdraw()))),
    "another function": lambda: by_bot(deposit(), withdraw(withdraw(function="claim"))),
    "balance moved, then taken": lambda: by_bot(
        deposit(), withdraw(call(BANK, "move")), call(HELPER, "go", withdraw(to=HELPER))
    ),
    "behind a proxy": lambda: by_bot(through_proxy(through_proxy())),
    "from a helper": lambda: by_bot(call(HELPER, "go", withdraw(withdraw(to=HELPER), to=HELPER))),
    "deposited and taken within the hook": lambda: by_bot(
        call(
            HELPER,
            "go",
            withdraw(deposit(), withdraw(to=HELPER), withdraw(to=HELPER), to=HELPER),
        )
    ),
    "balance moved with the bank's own transfer": lambda: by_bot(
        call(BANK, "0xd0e30db0", value=ETHER), withdraw(send(BANK, HELPER, ETHER))
    ),
    "a vault with a wrapped coin's functions": lambda: by_bot(
        call(BANK, "0x095ea7b3"), unwrap(unwrap())
    ),
    "told of its payment": lambda: trace(notify(notify())),
    "behind a forwarder": lambda: by_bot(
        call(HELPER, "go", notify(notify(to=HELPER, function="claim"), to=HELPER))
    ),
    "victim called directly": lambda: trace(withdraw(withdraw())),
    "token hook": lambda: by_bot(
        call(
            BANK,
            "take",
            send(CASH, BOT, 5, call(BOT, "got", call(BANK, "take", send(CASH, BOT, 5)))),
        )
    ),
    "posing as a token": lambda: by_bot(
        call(BANK, "put", pull(BOT, BOT, BANK, 5, call(BANK, "put", pull(CASH, BOT, BANK, 5)))),
        call(BANK, "take", send(CASH, BOT, 10)),
    ),
    "from a planted token in the middle of a swap": lambda: by_bot(
        call(BANK, "put", pull(HELPER, BOT, BANK, 1)),
        call(
            BANK,
            "swap",
            call(
                POOL,
                "swap",
                send(GEM, ROUTER, 7, call(BOT, "now", call(BANK, "put", pull(CASH, BOT, BANK, 5)))),
            ),
            args=(GEM, BOT),
        ),
        call(BANK, "take", send(CASH, BOT, 10)),
    ),
    "read while half updated": lambda: by_bot(
        withdraw(call(LENDER, "borrow", read(BANK, "price"), send(CASH, BOT, 5)))
    ),
    "loan repaid as a deposit": lambda: by_bot(
        call(
            BANK,
            "flash",
            send(CASH, BOT, 5),
            call(BOT, "use", call(BANK, "put", pull(CASH, BOT, BANK, 5))),
        ),
        call(BANK, "take", send(CASH, BOT, 5)),
    ),
}
HARMLESS = {
    "twice in a row": lambda: by_bot(withdraw(), withdraw()),
    "guarded": lambda: by_bot(withdraw(withdraw(error="execution reverted"))),
    "nothing left to take": lambda: by_bot(withdraw(call(BANK, "take", call(BOT)))),
    "partly put back": lambda: by_bot(withdraw(call(BANK, "put", value=ETHER // 2))),
    "only its own deposits": lambda: by_bot(deposit(), deposit(), withdraw(withdraw())),
    "no balance left to move": lambda: by_bot(withdraw(send(BANK, HELPER, 0))),
    "a move that changes nothing": lambda: by_bot(deposit(), withdraw(call(BANK, "move"))),
    "only looks": lambda: by_bot(withdraw(read(BANK, "balance"))),
    "reverted in the end": lambda: by_bot(withdraw(withdraw(), error="execution reverted")),
    "swap callback": lambda: by_bot(
        call(POOL, "swap", send(GEM, BOT, 5), call(BOT, "pay", send(CASH, POOL, 5)))
    ),
    "unlocked for its caller": lambda: by_bot(
        call(POOL, "unlock", call(BOT, "unlocked", call(POOL, "take", send(CASH, BOT, 5))))
    ),
    "token that sells its tax": lambda: by_bot(
        taxed_sale(
            call(ROUTER, "sell", pull(GEM, GEM, POOL, 9), call(POOL, "swap", send(CASH, GEM, 8)))
        )
    ),
    "vault and strategy": lambda: trace(
        call(
            BANK,
            "take",
            call(HELPER, "free", call(BANK, "report", send(CASH, HELPER, 1))),
            send(CASH, USER, 5),
        )
    ),
}


@pytest.mark.parametrize("case", ATTACKS)
def test_attacks_alert_with_or_without_values(case):
    assert "reentrancy" in kinds(ATTACKS[case]())
    assert "reentrancy" in screen(without(ATTACKS[case](), "value")).kinds


@pytest.mark.parametrize("case", HARMLESS)
def test_ordinary_callbacks_and_sound_contracts_do_not(case):
    assert kinds(HARMLESS[case]()) == []


def test_a_call_that_was_finished_is_not_entered_again():
    assert screen(by_bot(pay_last(pay_last()))).kinds == []
    assert screen(by_bot(call(ROUTER, "go", pay_last(pay_last(), tailCall=True)))).kinds == []


def test_the_contract_that_ordered_a_payment_must_have_finished_too():
    ordered = call(LENDER, "settle", pay_last(pay_last()), call(BANK, "debit"))
    assert screen(by_bot(ordered)).kinds == ["reentrancy"]
    assert screen(trace(ordered)).kinds == ["reentrancy"]


def test_the_evidence_names_the_calls_once():
    (evidence,) = screen(ATTACKS["same function"]()).as_json()["evidence"]
    assert evidence["contract"] == BANK
    assert "entered again in the same function; 1 of the native coin" in evidence["text"]
    assert {own["role"]: own["path"] for own in evidence["calls"]} == {
        "first entry": [1],
        "handover": [1, 0],
        "second entry": [1, 0, 0],
        "payout": [1, 0, 0, 0],
    }
