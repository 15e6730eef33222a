# Swaps gold and cash at a constant product.
from ethereum.ercs import IERC20

gold: immutable(IERC20)
cash: immutable(IERC20)


@deploy
def __init__(gold_token: IERC20, cash_token: IERC20):
    gold = gold_token
    cash = cash_token


@external
@view
def price() -> uint256:
    return staticcall cash.balanceOf(self) * 10**18 // staticcall gold.balanceOf(self)


@external
def swap(given: IERC20, amount: uint256) -> uint256:
    taken: IERC20 = cash if given.address == gold.address else gold
    paid: uint256 = staticcall taken.balanceOf(self) * amount // (staticcall given.balanceOf(self) + amount)
    extcall given.transferFrom(msg.sender, self, amount)
    extcall taken.transfer(msg.sender, paid)
    return paid
