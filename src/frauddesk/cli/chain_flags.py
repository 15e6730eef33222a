"""The flags that `chain simulate` and `serve` share."""

from functools import partial
from typing import Annotated

import typer

from frauddesk.config.onchain import FORKS, NODE_VARIABLE

_option = partial(typer.Option, rich_help_panel="Chain")

Node = Annotated[
    str | None, _option(help="URL of a JSON-RPC node to read state from.", envvar=NODE_VARIABLE)
]
Fork = Annotated[
    str | None, _option(help=f"The EVM's rules, {FORKS[0]} to {FORKS[-1]}; by default the block's.")
]
MaxGas = Annotated[int, _option(help="Refuse a transaction whose gas limit is higher.")]
MaxDepth = Annotated[int, _option(help="Give up when calls nest deeper.")]
MaxReads = Annotated[int, _option(help="Give up after this many requests to the node.")]
MaxSeconds = Annotated[float, _option(help="Give up when a simulation takes longer.")]
Confirmations = Annotated[int, _option(help="Blocks, with its own, that make a transaction final.")]
ChainOnly = Annotated[
    bool, _option("--chain-only", help="Run the desk for on-chain alerts, with no bundle.")
]
