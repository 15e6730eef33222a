from trace_kit import (
    BOT,
    CASH,
    GEM,
    LENDER,
    OTHER_POOL,
    POOL,
    by_bot,
    call,
    flash_loan,
    kinds,
    pull,
    screen,
    send,
    swap,
    trace,
)


def test_a_loan_for_arbitrage_is_context_and_no_alert():
    trades = swap(POOL, CASH, 100, GEM, 50), swap(OTHER_POOL, GEM, 50, CASH, 150)
    line = screen(by_bot(flash_loan(100, *trades, repaid=101))).as_json()
    assert (line["alert"], line["kinds"]) == (False, ["flash_loan"])
    (evidence,) = line["evidence"]
    assert evidence["contract"] == LENDER
    assert "borrowed 100 base units" in evidence["text"]
    assert {own["role"]: own["path"] for own in evidence["calls"]} == {
        "request": [0],
        "loan": [0, 0],
        "callback": [0, 1],
        "repayment": [0, 1, 2],
    }


def test_a_loan_of_the_coin_may_be_repaid_through_the_lender():
    root = by_bot(call(LENDER, "flash", call(BOT, "0x", call(LENDER, "repay", value=9), value=9)))
    assert kinds(root) == ["flash_loan"]


def test_the_sender_may_call_the_lender_itself():
    steps = send(CASH, BOT, 9), call(BOT, "use"), pull(CASH, BOT, LENDER, 9)
    assert kinds(trace(call(LENDER, "flash", *steps, args=(BOT,)))) == ["flash_loan"]


def test_what_is_not_repaid_in_kind_and_in_full_is_no_loan():
    assert kinds(by_bot(flash_loan(100, repaid=99))) == []
    callback = call(BOT, "pay", send(GEM, POOL, 200))
    assert kinds(by_bot(call(POOL, "swap", send(CASH, BOT, 100), callback))) == []


def test_a_trader_who_pays_first_lends_nothing():
    assert kinds(by_bot(send(CASH, POOL, 100), call(POOL, "swap", send(CASH, BOT, 101)))) == []
