"""Addresses and amounts as they appear in a finding's sentence."""

from frauddesk.chain.movements import NATIVE


def short(address: str) -> str:
    return f"{address[:6]}…{address[-4:]}"


def amount_of(amount: int | None, asset: str) -> str:
    if asset == NATIVE:
        coins = "an unrecorded amount" if amount is None else f"{amount / 10**18:,.6g}"
        return f"{coins} of the native coin"
    token, _, item = asset.partition("#")
    if item:
        return f"item {item} of {short(token)}"
    # A trace doesn't say how many decimals a token has.
    units = "an unrecorded amount" if amount is None else f"{amount:,.6g} base units"
    return f"{units} of token {short(token)}"
