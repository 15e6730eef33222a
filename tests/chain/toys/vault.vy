# Keeps ether. The flawed version pays before it clears the balance.
sound: immutable(bool)
held: public(HashMap[address, uint256])


@deploy
@payable
def __init__(is_sound: bool):
    sound = is_sound


@external
@payable
def deposit():
    self.held[msg.sender] += msg.value


@external
def withdraw():
    amount: uint256 = self.held[msg.sender]
    if amount == 0:
        return
    if sound:
        self.held[msg.sender] = 0
    raw_call(msg.sender, b"", value=amount)
    self.held[msg.sender] = 0


@external
def take(amount: uint256):
    left: uint256 = self.held[msg.sender] - amount
    if sound:
        self.held[msg.sender] = left
    raw_call(msg.sender, b"", value=amount)
    if not sound:
        self.held[msg.sender] = left
