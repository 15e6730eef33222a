import pytest
from trace_kit import (
    BANK,
    BOT,
    CASH,
    GEM,
    HELPER,
    OTHER_POOL,
    POOL,
    ROUTER,
    USER,
    by_bot,
    call,
    flash_loan,
    kinds,
    pull,
    read,
    screen,
    send,
    swap,
    without,
)


def buy(cash=1000, gems=500):
    return swap(POOL, CASH, cash, GEM, gems)


def sell(gems=500, cash=994):
    return swap(POOL, GEM, gems, CASH, cash)


def borrow(*asks, cash=300, function="borrow", **more):
    return call(BANK, function, *(asks or [read(POOL, "price")]), send(CASH, BOT, cash), **more)


def pledge(gems=500):
    return call(BANK, "pledge", pull(GEM, BOT, BANK, gems))


def routed(trade):
    return call(ROUTER, "route", read(POOL, "0x0902f1ac"), trade)


def sync():
    return call(POOL, "0xfff6cae9")


def buy_of(gems_held):
    """A purchase of 5 gems, from a pool that asks how many it has."""
    held = read(GEM, "0x70a08231", args=(POOL,)) | {"output": f"0x{gems_held:064x}"}
    return swap(POOL, CASH, 10, GEM, 5, held)


def for_coin():
    return by_bot(
        call(POOL, "buy", send(GEM, BOT, 500), value=1000),
        borrow(),
        call(POOL, "sell", pull(GEM, BOT, POOL, 500), call(BOT, value=994)),
    )


def through_front(move):
    return call(ROUTER, "join", call(POOL, "rebind", move))


def for_another():
    return pull(CASH, BOT, OTHER_POOL, 294), send(GEM, HELPER, 140)


def by_helper():
    return (
        swap(POOL, CASH, 1000, GEM, 500, trader=HELPER),
        call(BANK, "borrow", read(POOL, "price"), send(CASH, HELPER, 300)),
        swap(POOL, GEM, 500, CASH, 994, trader=HELPER),
    )


ATTACKS = {
    "push, borrow, undo": lambda: by_bot(flash_loan(1000, buy(), borrow(), sell())),
    "through a router": lambda: by_bot(routed(buy()), borrow(), routed(sell())),
    "through an oracle": lambda: by_bot(
        buy(), borrow(read(HELPER, "price", read(GEM, "0x70a08231", args=(POOL,)))), sell()
    ),
    "asked with a plain call": lambda: by_bot(buy(), borrow(call(POOL, "price")), sell()),
    "paid in the coin": for_coin,
    "behind a forwarder": lambda: by_bot(call(HELPER, "go", *by_helper())),
    "handed on within a loan": lambda: by_bot(
        flash_loan(9, call(HELPER, "go", *by_helper(), send(CASH, BOT, 294)))
    ),
    "a helper collects": lambda: by_bot(buy(), call(HELPER, "go", by_helper()[1]), sell()),
    "a vault made to trade at the pushed price": lambda: by_bot(
        buy(), call(BANK, "invest", swap(POOL, CASH, 900, GEM, 9, trader=BANK)), sell(cash=1500)
    ),
    "never undone": lambda: by_bot(buy(), pledge(), borrow(cash=1400)),
    "in many small steps": lambda: by_bot(*(buy_of(2000) for _ in range(3)), borrow()),
    "a gift": lambda: by_bot(send(CASH, POOL, 100), borrow(read(CASH, "0x70a08231", args=(POOL,)))),
    "a gift that another's call books": lambda: by_bot(
        send(CASH, POOL, 100),
        call(ROUTER, "deposit", call(POOL, "accrue", call(HELPER, "note"))),
        borrow(read(CASH, "0x70a08231", args=(POOL,))),
    ),
    "joined through the contract that issues its shares": lambda: by_bot(
        through_front(pull(CASH, BOT, POOL, 1000)),
        through_front(pull(GEM, BOT, POOL, 1000)),
        borrow(read(ROUTER, "0x18160ddd")),
        through_front(send(CASH, BOT, 1000)),
        through_front(send(GEM, BOT, 1000)),
    ),
    "profit paid straight to another account": lambda: by_bot(
        buy(),
        borrow(),
        sell(),
        call(OTHER_POOL, "swap", *for_another(), args=(HELPER,)),
    ),
    "burnt from the pool": lambda: by_bot(buy(), call(GEM, "burn", sync()), sell(cash=1500)),
    "recounted again and again": lambda: by_bot(
        *(send(GEM, BOT, 0, sync()) for _ in range(3)), sell()
    ),
    "pushed with others' money": lambda: by_bot(
        *(call(BANK, "trade", swap(POOL, CASH, 900, GEM, 9, trader=BANK)) for _ in range(3)), sell()
    ),
    "a pool that is its own token": lambda: by_bot(
        call(POOL, "buy", pull(CASH, BOT, POOL, 1000)),
        call(BANK, "buy", call(POOL, "destroy")),
        call(POOL, "sell", send(CASH, BOT, 1200)),
    ),
}
HARMLESS = {
    "arbitrage": lambda: by_bot(routed(buy()), swap(OTHER_POOL, GEM, 500, CASH, 1500)),
    "arbitrage with a pool built on the first": lambda: by_bot(
        buy(), swap(OTHER_POOL, GEM, 500, CASH, 1004, read(POOL, "price"))
    ),
    "arbitrage within one contract": lambda: by_bot(buy(), sell(cash=1010)),
    "there and back at a loss": lambda: by_bot(routed(buy()), routed(buy()), sell(1000, 1990)),
    "a lender with its own price": lambda: by_bot(buy(), borrow(read(HELPER, "price")), sell()),
    "a lender that refuses": lambda: by_bot(buy(), borrow(error="execution reverted"), sell()),
    "borrowed before the trade": lambda: by_bot(borrow(), buy(), sell()),
    "borrowed after the price is back": lambda: by_bot(buy(), sell(), borrow()),
    "buy, pledge and borrow less": lambda: by_bot(buy(), pledge(), borrow(cash=700)),
    "too small to move the price": lambda: by_bot(buy_of(2000), borrow()),
    "a stake is a cost": lambda: by_bot(
        buy(), call(HELPER, "stake", pull(GEM, BOT, HELPER, 500), call(ROUTER, "note")), borrow()
    ),
    "a liquidator sells more than it bought": lambda: by_bot(
        buy(), call(BANK, "seize", send(GEM, BOT, 50)), sell(550, 1090)
    ),
    "liquidation": lambda: by_bot(buy(), pledge(), borrow(cash=1080, function="0x00a718a9")),
}


@pytest.mark.parametrize("case", ATTACKS)
def test_attacks_alert_with_or_without_values(case):
    assert "price_manipulation" in kinds(ATTACKS[case]())
    assert "price_manipulation" in screen(without(ATTACKS[case](), "value")).kinds


@pytest.mark.parametrize("case", HARMLESS)
def test_ordinary_trading_does_not(case):
    assert kinds(HARMLESS[case]()) == []


def test_the_evidence_counts_profit_that_was_sent_on():
    root = by_bot(buy(), borrow(), sell(), send(CASH, HELPER, 200), send(CASH, USER, 94))
    (evidence,) = screen(root).as_json()["evidence"]
    assert evidence["contract"] == BANK
    assert "gained 294 base units" in evidence["text"]
    assert {own["role"]: own["path"] for own in evidence["calls"]} == {
        "push": [0],
        "use": [1],
        "price read": [1, 0],
        "undo": [2],
    }
