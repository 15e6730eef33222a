"""`frauddesk serve`."""

from typing import Annotated

import typer

from frauddesk.cli import chain_flags
from frauddesk.cli.app import app
from frauddesk.cli.options import BUNDLE, Added, CardKeyFile, Db, History, Labels, Renamed
from frauddesk.cli.terminal import refusing
from frauddesk.config import onchain
from frauddesk.config.desk import (
    DEFAULT_DEADLINE,
    DEFAULT_LAPSE,
    NO_CUSTOMER,
    WEBHOOK_SECRET_VARIABLE,
)
from frauddesk.config.serving import (
    DEFAULT_DATABASE,
    DEFAULT_KEEP_ALIVE,
    DEFAULT_LATENESS,
    DEFAULT_REQUEST_TIMEOUT,
    read_renames,
)


@app.command()
def serve(
    bundle: Annotated[str | None, BUNDLE] = None,
    history: History = None,
    labels: Labels = None,
    db: Db = DEFAULT_DATABASE,
    host: Annotated[str, typer.Option(help="Address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="Port to listen on; 0 takes a free one.")] = 8000,
    path_prefix: Annotated[
        str | None, typer.Option(help="Path under which a proxy offers the service, as /fraud.")
    ] = None,
    keep_alive: Annotated[
        str, typer.Option(help="How long an idle connection is kept; outlast the load balancer's.")
    ] = DEFAULT_KEEP_ALIVE,
    request_timeout: Annotated[
        str, typer.Option(help="How long a caller may stall in a request before it is cut off.")
    ] = DEFAULT_REQUEST_TIMEOUT,
    shadow: Annotated[
        bool, typer.Option("--shadow", help="Record decisions that nobody acts on.")
    ] = False,
    lateness: Annotated[
        str, typer.Option(help="How late a transaction can be and find its past in memory.")
    ] = DEFAULT_LATENESS,
    card_key_file: CardKeyFile = None,
    renamed: Renamed = None,
    added: Added = None,
    customer: Annotated[
        str | None,
        typer.Option(
            help=f"Entity whose alerts share a case, or {NO_CUSTOMER}; by default the first."
        ),
    ] = None,
    review_deadline: Annotated[
        str, typer.Option(help="Time after which a review takes the cheaper action.")
    ] = DEFAULT_DEADLINE,
    claim_lapse: Annotated[
        str, typer.Option(help="Idle time after which an analyst's case is free again.")
    ] = DEFAULT_LAPSE,
    webhook: Annotated[
        str | None, typer.Option(help=f"URL for verdicts, signed with {WEBHOOK_SECRET_VARIABLE}.")
    ] = None,
    retention: Annotated[
        str | None, typer.Option(help="Delete what is older than this, such as 400d.")
    ] = None,
    node: chain_flags.Node = None,
    confirmations: chain_flags.Confirmations = onchain.DEFAULT_CONFIRMATIONS,
    chain_only: chain_flags.ChainOnly = False,
    fork: chain_flags.Fork = None,
    max_gas: chain_flags.MaxGas = onchain.DEFAULT_MAX_GAS,
    max_depth: chain_flags.MaxDepth = onchain.DEFAULT_MAX_DEPTH,
    max_reads: chain_flags.MaxReads = onchain.DEFAULT_MAX_READS,
    max_seconds: chain_flags.MaxSeconds = onchain.DEFAULT_MAX_SECONDS,
) -> None:
    """Decide on live transactions over HTTP, and serve the review desk."""
    from frauddesk.api import serving

    with refusing():  # a spinner would garble the log
        serving.serve(
            bundle,
            history=history,
            labels=labels,
            db=db,
            host=host,
            port=port,
            path_prefix=path_prefix,
            keep_alive=keep_alive,
            request_timeout=request_timeout,
            shadow=shadow,
            lateness=lateness,
            card_key_file=card_key_file,
            renamed=read_renames(renamed),
            added=added,
            customer=customer,
            review_deadline=review_deadline,
            claim_lapse=claim_lapse,
            webhook=webhook,
            retention=retention,
            node=node,
            confirmations=confirmations,
            chain_only=chain_only,
            fork=fork,
            max_gas=max_gas,
            max_depth=max_depth,
            max_reads=max_reads,
            max_seconds=max_seconds,
            say=typer.echo,
        )
