# A wallet that makes the calls that it is given: some at once, and some each time it is called back.
struct Step:
    turn: uint256
    to: address
    amount: uint256
    function: bytes4
    arguments: uint256[2]

steps: transient(DynArray[Step, 8])
turn: transient(uint256)


@internal
def play():
    turn: uint256 = self.turn
    self.turn += 1
    for step: Step in self.steps:
        if step.turn == turn:
            raw_call(step.to, concat(step.function, abi_encode(step.arguments)), value=step.amount)


@external
@payable
def run(steps: DynArray[Step, 8]):
    self.steps = steps
    self.play()


@external
@payable
def __default__():
    self.play()
