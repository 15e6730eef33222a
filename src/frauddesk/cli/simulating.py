"""`frauddesk chain simulate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from frauddesk.cli import chain_flags
from frauddesk.cli.chain import chain
from frauddesk.cli.terminal import say, say_list, working
from frauddesk.config import onchain


@chain.command()
def simulate(
    transaction: Annotated[
        str | None,
        typer.Argument(help="Signed and in hex, a call object, a hash, or a file that holds one."),
    ] = None,
    prestate: Annotated[
        Path | None, typer.Option(help="State from geth's prestateTracer, in place of a node's.")
    ] = None,
    header: Annotated[
        Path | None, typer.Option(help="With --prestate: the block that it runs in, as JSON.")
    ] = None,
    node: chain_flags.Node = None,
    block: Annotated[
        str | None, typer.Option(help="With --node: run it after this block, not the latest.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="File for the result, a line of JSON.")] = None,
    trace: Annotated[
        Path | None, typer.Option(help="File for the call tree, in geth's form.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    fork: chain_flags.Fork = None,
    max_gas: chain_flags.MaxGas = onchain.DEFAULT_MAX_GAS,
    max_depth: chain_flags.MaxDepth = onchain.DEFAULT_MAX_DEPTH,
    max_reads: chain_flags.MaxReads = onchain.DEFAULT_MAX_READS,
    max_seconds: chain_flags.MaxSeconds = onchain.DEFAULT_MAX_SECONDS,
) -> None:
    """Run a pending transaction on a local EVM, and screen it. It is never sent."""
    with working():
        from frauddesk.api.simulating import simulate_transaction

        result = simulate_transaction(
            transaction,
            prestate=prestate,
            header=header,
            node=node,
            block=block,
            fork=fork,
            max_gas=max_gas,
            max_depth=max_depth,
            max_reads=max_reads,
            max_seconds=max_seconds,
            out=out,
            trace=trace,
        )
    if as_json:
        typer.echo(json.dumps(result.as_json()))
        return
    screening = result.screening
    say(f"{'Alert' if result.alert else 'No alert'} on {screening.tx}", "bold")
    ending = f"fails ({result.error})" if result.error else "succeeds"
    after = "" if result.state_block is None else f" after block {result.state_block:,}"
    say(f"Under {result.fork} rules{after}, it {ending} and uses {result.gas_used:,} gas.")
    say_list("Findings", (f"{one.kind}: {one.text}" for one in screening.findings))
    say_list("Notes", result.notes)
