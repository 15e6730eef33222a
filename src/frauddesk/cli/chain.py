"""Commands that screen and simulate on-chain transactions."""

import json
from pathlib import Path
from typing import Annotated

import typer

from frauddesk.cli.app import app, say, say_list, working
from frauddesk.cli.options import Fork, MaxDepth, MaxGas, MaxReads, MaxSeconds, Node
from frauddesk.config.serving import (
    DEFAULT_MAX_DEPTH,
    DEFAULT_MAX_GAS,
    DEFAULT_MAX_READS,
    DEFAULT_MAX_SECONDS,
)

chain = typer.Typer(no_args_is_help=True, help="Screen on-chain transactions.")

_SHOWN = 10


app.add_typer(chain, name="chain")


@chain.command()
def screen(
    files: Annotated[
        list[Path],
        typer.Argument(help="Traces from geth's callTracer or Parity: files or folders."),
    ],
    out: Annotated[Path, typer.Option(help="File for a line of JSON per transaction.")],
    transfers: Annotated[
        Path | None, typer.Option(help="CSV or Parquet file of movements, for `frauddesk graph`.")
    ] = None,
) -> None:
    """Find re-entrancy and price manipulation in recorded call traces."""
    with working():
        from frauddesk.api.chain import screen_traces

        result = screen_traces(files, out=out, transfers=transfers)
    alerts = result.alerts
    say(repr(result))
    say_list(
        "Alerts" if len(alerts) <= _SHOWN else f"The first {_SHOWN} alerts",
        (f"{line['tx']}: {line['evidence'][0]['text']}" for line in alerts[:_SHOWN]),
    )
    say_list(
        "The node failed to trace these, so trace them again",
        (f"{line['tx']}: {line['error']}" for line in result.unscreened[:_SHOWN]),
    )
    say(f"\nWrote {out}" + (f" and {transfers}" if transfers else ""), "bold")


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
    node: Node = None,
    block: Annotated[
        str | None, typer.Option(help="With --node: run it after this block, not the latest.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="File for the result, a line of JSON.")] = None,
    trace: Annotated[
        Path | None, typer.Option(help="File for the call tree, in geth's form.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    fork: Fork = None,
    max_gas: MaxGas = DEFAULT_MAX_GAS,
    max_depth: MaxDepth = DEFAULT_MAX_DEPTH,
    max_reads: MaxReads = DEFAULT_MAX_READS,
    max_seconds: MaxSeconds = DEFAULT_MAX_SECONDS,
) -> None:
    """Simulate a pending transaction, and screen it. It never reaches the chain."""
    with working():
        from frauddesk.api.chain import simulate_transaction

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
    rules = result.fork or "the node's"
    say(f"Under {rules} rules{after}, it {ending} and uses {result.gas_used:,} gas.")
    say_list("Findings", (f"{one.kind}: {one.text}" for one in screening.findings))
    say_list("Notes", result.notes)
