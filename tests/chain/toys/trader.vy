# Buys gold with a flash loan and sells it again. Given a lender, it pledges a little in between.
from ethereum.ercs import IERC20

interface Bank:
    def lend(token: IERC20, amount: uint256): nonpayable

interface Pool:
    def swap(given: IERC20, amount: uint256) -> uint256: nonpayable

interface Lender:
    def borrow(pledge: uint256): nonpayable

gold: immutable(IERC20)
cash: immutable(IERC20)
buy_at: transient(Pool)
sell_at: transient(Pool)
lender: transient(Lender)


@deploy
def __init__(gold_token: IERC20, cash_token: IERC20):
    gold = gold_token
    cash = cash_token


@external
def trade(bank: Bank, amount: uint256, buy_at: Pool, sell_at: Pool, lender: Lender):
    self.buy_at = buy_at
    self.sell_at = sell_at
    self.lender = lender
    before: uint256 = staticcall cash.balanceOf(self)
    extcall bank.lend(cash, amount)
    after: uint256 = staticcall cash.balanceOf(self)
    if after > before:
        extcall cash.transfer(msg.sender, after - before)


@external
def use(amount: uint256):
    extcall cash.approve(self.buy_at.address, amount)
    held: uint256 = extcall self.buy_at.swap(cash, amount)
    if self.lender.address != empty(address):
        pledge: uint256 = held // 18
        extcall gold.approve(self.lender.address, pledge)
        extcall self.lender.borrow(pledge)
        held -= pledge
    extcall gold.approve(self.sell_at.address, held)
    extcall self.sell_at.swap(gold, held)
    extcall cash.transfer(msg.sender, amount)
