"""`frauddesk serve`, and the same decisions inside a Python process."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from frauddesk.api.bundles import find_bundle
from frauddesk.api.loading import Sources
from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.live.decider import Decider
from frauddesk.config import onchain
from frauddesk.config.desk import DEFAULT_DEADLINE, DEFAULT_LAPSE
from frauddesk.config.durations import parse_duration
from frauddesk.config.section import as_list
from frauddesk.config.serving import DEFAULT_DATABASE, DEFAULT_LATENESS, Serving, serving_settings
from frauddesk.data.events.backlog import read_backlog
from frauddesk.data.files import Source
from frauddesk.errors import InputError
from frauddesk.features.catalogue import check_live

if TYPE_CHECKING:
    from frauddesk.service.runtime import Runtime

log = logging.getLogger(__name__)


def live(
    bundle: Bundle | str | Path,
    *,
    history: Source | None = None,
    labels: Sources | None = None,
    lateness: str = DEFAULT_LATENESS,
) -> Decider:
    """A scorer for one raw transaction at a time, which keeps its history in memory."""
    allowed = parse_duration(serving_settings(lateness=lateness).lateness)
    found, files = find_bundle(bundle), [] if labels is None else as_list(labels)
    check_live(found.features.values())
    backlog = read_backlog(
        found.reading, history, files, delay=found.label_delay, needed=found.columns
    )
    return Decider(found, backlog, allowed)


def serve(
    bundle: Bundle | str | Path | None = None,
    *,
    history: Source | None = None,
    labels: Sources | None = None,
    db: str | Path = DEFAULT_DATABASE,
    host: str = "127.0.0.1",
    port: int = 8000,
    shadow: bool = False,
    lateness: str = DEFAULT_LATENESS,
    card_key_file: str | Path | None = None,
    customer: str | None = None,
    review_deadline: str = DEFAULT_DEADLINE,
    claim_lapse: str = DEFAULT_LAPSE,
    webhook: str | None = None,
    retention: str | None = None,
    node: str | None = None,
    confirmations: int = onchain.DEFAULT_CONFIRMATIONS,
    chain_only: bool = False,
    fork: str | None = None,
    max_gas: int = onchain.DEFAULT_MAX_GAS,
    max_depth: int = onchain.DEFAULT_MAX_DEPTH,
    max_reads: int = onchain.DEFAULT_MAX_READS,
    max_seconds: float = onchain.DEFAULT_MAX_SECONDS,
    say: Callable[[str], None] = print,
) -> None:
    """Answer requests until the process is told to stop.

    `say` is given the address, and on the first start the API key and the admin's password.
    The log has neither.
    """
    settings = serving_settings(
        db=str(db),
        host=host,
        port=port,
        shadow=shadow,
        lateness=lateness,
        card_key_file=card_key_file,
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
    )
    run_service(bundle, history, [] if labels is None else as_list(labels), settings, say)


def run_service(
    bundle: Bundle | str | Path | None,
    history: Source | None,
    labels: Sequence[Source],
    settings: Serving,
    say: Callable[[str], None],
    prepare: Callable[["Runtime"], None] = lambda _: None,
) -> None:
    # The web and database libraries take a second to import, and batch jobs need none of them.
    from frauddesk.service import app, logs, no_model, server, startup, webhook

    if settings.chain_only and (bundle is not None or history is not None or labels):
        raise InputError("--chain-only takes no bundle, --history or --labels.")
    if bundle is None and not settings.chain_only:
        raise InputError("Name the bundle to serve, which frauddesk train writes.")
    if settings.webhook:
        webhook.Webhook(settings.webhook)  # refuses a missing secret before any long work
    with logs.json_logs(), server.bind(settings.host, settings.port) as listener:
        found = no_model.empty_bundle(settings) if bundle is None else find_bundle(bundle)
        check_live(found.features.values())
        runtime = startup.start(found, history, labels, settings)

        def announce(url: str) -> None:
            if key := startup.first_key(runtime):
                say(f"Your API key, which is shown only this once: {key}")
            if password := startup.first_admin(runtime):
                say(f"Sign in as admin with this password, shown only this once: {password}")
            say(f"The review desk is at {url}/")
            mode = " in shadow" if settings.shadow else ""
            doing = f"Serving the model {runtime.model}{mode}"
            if not no_model.has_model(runtime.bundle):
                doing = "Screening on-chain transactions"
            say(f"{doing} at {url} (try it at {url}/docs)")
            log.info("Serving", extra={"facts": {"url": url, "model": runtime.model}})

        try:
            prepare(runtime)
            server.run(app.create_app(runtime), listener, announce)
        finally:
            runtime.close()
        log.info("Stopped")
