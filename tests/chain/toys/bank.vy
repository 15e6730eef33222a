# Lends for the length of one call.
from ethereum.ercs import IERC20

interface Borrower:
    def use(amount: uint256): nonpayable


@external
def lend(token: IERC20, amount: uint256):
    before: uint256 = staticcall token.balanceOf(self)
    extcall token.transfer(msg.sender, amount)
    extcall Borrower(msg.sender).use(amount)
    assert staticcall token.balanceOf(self) >= before
