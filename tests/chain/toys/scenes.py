"""Sets up the toy contracts on a chain, and gives the transactions to try on them."""

from pathlib import Path

import vyper
from eth_hash.auto import keccak

ETHER = 10**18
TRANSFER, APPROVE = "transfer(address,uint256)", "approve(address,uint256)"
SWAP, LEND, TAKE = "swap(address,uint256)", "lend(address,uint256)", "take(uint256)"


def words(*values):
    return b"".join(v.rjust(32, b"\0") if isinstance(v, bytes) else v.to_bytes(32) for v in values)


def calling(signature, *values):
    return keccak(signature.encode())[:4] + words(*values)


def step(to, signature, first=0, second=0, value=0):
    return words(to, value, calling(signature).ljust(32, b"\0"), first, second)


def script(*turns):
    """For the agent: the steps to take at once, then those for each time that it is called back."""
    steps = [words(turn) + one for turn, own in enumerate(turns) for one in own]
    signature = "run((uint256,address,uint256,bytes4,uint256[2])[])"
    return calling(signature, 32, len(steps)) + b"".join(steps)


def deploy(send):
    """`send(to, data, value)` runs a transaction, and returns the address of what it creates."""
    toys = {
        path.stem: bytes.fromhex(vyper.compile_code(path.read_text())["bytecode"][2:])
        for path in Path(__file__).parent.glob("*.vy")
    }

    def make(name, *values, value=0, holds=()):
        address = send(b"", toys[name] + words(*values), value)
        for token, amount in holds:
            send(token, calling(TRANSFER, address, amount * ETHER))
        return address

    gold, cash, saver = make("token"), make("token"), make("saver")
    pool = make("pool", gold, cash, holds=[(gold, 1000), (cash, 1000)])
    dearer = make("pool", gold, cash, holds=[(gold, 1000), (cash, 1500)])
    bank = make("bank", holds=[(cash, 50_000), (gold, 100)])
    trader = make("trader", gold, cash, holds=[(cash, 100)])
    agent = make("agent", holds=[(gold, 1000), (cash, 1000)])
    trade = "trade(address,uint256,address,address,address)"
    calls = {"arbitrage": (trader, calling(trade, bank, 100 * ETHER, pool, dearer, 0))}
    vaults, lenders = {}, {}
    for version, sound in (("flawed", 0), ("sound", 1)):
        vaults[version] = vault = make("vault", sound, value=10 * ETHER)
        lenders[version] = lender = make("lender", gold, cash, pool, sound, holds=[(cash, 10_000)])
        calls[f"{version} vault"] = saver, calling("visit(address)", vault), ETHER
        calls[f"{version} lender"] = trader, calling(trade, bank, 9000 * ETHER, pool, pool, lender)

    # The agent's deposits and pledge are older than the transactions that are screened.
    flawed, sound, lender = vaults["flawed"], vaults["sound"], lenders["flawed"]
    earlier = [
        step(flawed, "deposit()", value=ETHER),
        step(sound, "deposit()", value=2 * ETHER),
        *(step(token, APPROVE, to, 2**255) for token in (gold, cash) for to in (pool, lender)),
        step(lender, "pledge(uint256)", 800 * ETHER),
    ]
    send(agent, script(earlier), 3 * ETHER)
    draw = step(lender, "draw()")
    scripts = {
        "flawed vault, deposited earlier": [[step(flawed, TAKE, ETHER)]] * 2,
        "sound vault, deposited earlier": [[step(sound, TAKE, ETHER)]] * 2,
        "half deposited again": [
            [step(sound, TAKE, 2 * ETHER)],
            [step(sound, "deposit()", value=ETHER)],
        ],
        "moved to another vault": [
            [step(sound, TAKE, 2 * ETHER)],
            [step(flawed, "deposit()", value=2 * ETHER)],
        ],
        "flawed lender, pledged earlier": [[step(pool, SWAP, cash, 200 * ETHER), draw]],
        "small purchase, then a loan": [[step(pool, SWAP, cash, 2 * ETHER), draw]],
        "small sale, then a loan": [[step(pool, SWAP, gold, 2 * ETHER), draw]],
        "leverage": [
            [step(bank, LEND, cash, 100 * ETHER)],
            [
                step(pool, SWAP, cash, 200 * ETHER),
                step(lender, "borrow(uint256)", 166 * ETHER),
                step(cash, TRANSFER, bank, 100 * ETHER),
            ],
        ],
        "two flash loans": [
            [step(bank, LEND, cash, ETHER)],
            [step(bank, LEND, gold, ETHER), step(cash, TRANSFER, bank, ETHER)],
            [step(sound, TAKE, ETHER), step(gold, TRANSFER, bank, ETHER)],
        ],
    }
    return calls | {name: (agent, script(*turns)) for name, turns in scripts.items()}
