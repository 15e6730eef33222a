"""`frauddesk serve`."""

from typing import Annotated

import typer

from frauddesk.cli.app import app, refusing
from frauddesk.cli.options import (
    BUNDLE,
    Added,
    CardKeyFile,
    ChainOnly,
    Confirmations,
    Db,
    Fork,
    History,
    Labels,
    MaxDepth,
    MaxGas,
    MaxReads,
    MaxSeconds,
    Node,
    Renamed,
)
from frauddesk.config.serving import (
    CHAT_WEBHOOK_VARIABLE,
    DEFAULT_CONFIRMATIONS,
    DEFAULT_DATABASE,
    DEFAULT_DEADLINE,
    DEFAULT_KEEP_ALIVE,
    DEFAULT_LAPSE,
    DEFAULT_LATENESS,
    DEFAULT_MAX_DEPTH,
    DEFAULT_MAX_GAS,
    DEFAULT_MAX_READS,
    DEFAULT_MAX_SECONDS,
    DEFAULT_REQUEST_TIMEOUT,
    NO_CUSTOMER,
    WEBHOOK_SECRET_VARIABLE,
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
        str | None,
        typer.Option(
            help=f"URL for verdicts and incidents, signed with {WEBHOOK_SECRET_VARIABLE}."
        ),
    ] = None,
    chat_webhook: Annotated[
        str | None,
        typer.Option(
            envvar=CHAT_WEBHOOK_VARIABLE, help="A chat's incoming webhook, to tell of incidents."
        ),
    ] = None,
    test_events: Annotated[
        bool, typer.Option("--test-events", help="Record events from a processor's test mode too.")
    ] = False,
    retention: Annotated[
        str | None, typer.Option(help="Delete what is older than this, such as 400d.")
    ] = None,
    node: Node = None,
    confirmations: Confirmations = DEFAULT_CONFIRMATIONS,
    chain_only: ChainOnly = False,
    fork: Fork = None,
    max_gas: MaxGas = DEFAULT_MAX_GAS,
    max_depth: MaxDepth = DEFAULT_MAX_DEPTH,
    max_reads: MaxReads = DEFAULT_MAX_READS,
    max_seconds: MaxSeconds = DEFAULT_MAX_SECONDS,
) -> None:
    """Decide on live transactions over HTTP, and serve the review desk."""
    from frauddesk.api import serve as serving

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
            chat_webhook=chat_webhook,
            test_events=test_events,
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
