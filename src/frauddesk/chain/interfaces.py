"""Selectors of the standard functions whose meaning screening relies on."""

# The arguments that hold a token function's sender, receiver, amount and item number.
CALLER, NO_ONE, ONE = -1, -2, -3
TRANSFERS: dict[str, tuple[int, int, int, int | None]] = {
    "a9059cbb": (CALLER, 0, 1, None),  # ERC-20 transfer
    "23b872dd": (0, 1, 2, None),  # ERC-20 transferFrom
    "4000aea0": (CALLER, 0, 1, None),  # ERC-677 transferAndCall
    "9bd9bbc6": (CALLER, 0, 1, None),  # ERC-777 send
    "62ad1b83": (0, 1, 2, None),  # ERC-777 operatorSend
    "42842e0e": (0, 1, ONE, 2),  # ERC-721 safeTransferFrom
    "b88d4fde": (0, 1, ONE, 2),  # the same, with data
    "f242432a": (0, 1, 3, 2),  # ERC-1155 safeTransferFrom
}
SUPPLY: dict[str, tuple[int, int, int, int | None]] = {
    "40c10f19": (NO_ONE, 0, 1, None),  # mint(address,uint256)
    "9dc29fac": (0, NO_ONE, 1, None),  # burn(address,uint256)
    "79cc6790": (0, NO_ONE, 1, None),  # burnFrom(address,uint256)
}
APPROVE, BALANCE_OF = "095ea7b3", "70a08231"
ERC20 = frozenset({"a9059cbb", "23b872dd", APPROVE})
DEPOSIT, WITHDRAW = "d0e30db0", "2e1a7d4d"
ON_ERC721, ON_ERC1155 = "150b7a02", "f23a6e61"
HOOKS = frozenset(
    {
        ON_ERC721,
        ON_ERC1155,
        "bc197c81",  # onERC1155BatchReceived
        "0023de29",  # ERC-777 tokensReceived
        "75ab9782",  # ERC-777 tokensToSend
        "a4c0ed36",  # ERC-677 onTokenTransfer
        "c0ee0b8a",  # ERC-223 tokenFallback
        "88a7ca5c",  # ERC-1363 onTransferReceived
    }
)
# Contracts built before STATICCALL existed read these with an ordinary call.
VIEWS = frozenset(
    {
        BALANCE_OF,
        "18160ddd",  # totalSupply
        "dd62ed3e",  # allowance
        "313ce567",  # decimals
        "0902f1ac",  # getReserves
        "bb7b8b80",  # get_virtual_price
        "cd7724c3",  # getEthToTokenInputPrice
        "95b68fe7",  # getTokenToEthInputPrice
    }
)
RESYNCS = frozenset({"fff6cae9", "bc25cf77", "8c28cbe8"})  # a pool's sync, skim and gulp
LIQUIDATIONS = frozenset({"f5e3c462", "aae40a2a", "00a718a9"})  # Compound's two, and Aave's
TOKEN_FUNCTIONS = ERC20 | TRANSFERS.keys()
