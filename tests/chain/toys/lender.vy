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
pledged: HashMap[address, uint256]


@deploy
def __init__(gold_token: IERC20, cash_token: IERC20, market: Pool, is_sound: bool):
    gold = gold_token
    cash = cash_token
    pool = market
    sound = is_sound
    self.noted = staticcall market.price()


@internal
@view
def credit(pledge: uint256) -> uint256:
    return pledge * (self.noted if sound else staticcall pool.price()) // 10**18 // 2


@external
def borrow(pledge: uint256):
    loan: uint256 = self.credit(pledge)
    extcall gold.transferFrom(msg.sender, self, pledge)
    extcall cash.transfer(msg.sender, loan)


@external
def pledge(amount: uint256):
    self.pledged[msg.sender] += amount
    extcall gold.transferFrom(msg.sender, self, amount)


@external
def draw():
    loan: uint256 = self.credit(self.pledged[msg.sender])
    self.pledged[msg.sender] = 0
    extcall cash.transfer(msg.sender, loan)
