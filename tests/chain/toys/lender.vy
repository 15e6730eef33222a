# Lends cash against gold. The flawed version values it at the pool's spot price, and the sound one
# at the price that it noted in an earlier transaction.
from ethereum.ercs import IERC20

interface Pool:
    def price() -> uint256: view

gold: immutable(IERC20)
cash: immutable(IERC20)
pool: immutable(Pool)
sound: immutable(bool)
noted: uint256


@deploy
def __init__(gold_token: IERC20, cash_token: IERC20, market: Pool, is_sound: bool):
    gold = gold_token
    cash = cash_token
    pool = market
    sound = is_sound
    self.noted = staticcall market.price()


@external
def borrow(pledge: uint256):
    price: uint256 = self.noted
    if not sound:
        price = staticcall pool.price()
    extcall gold.transferFrom(msg.sender, self, pledge)
    extcall cash.transfer(msg.sender, pledge * price // 10**18 // 2)
