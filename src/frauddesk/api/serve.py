"""`frauddesk serve`, and the same decisions inside a Python process."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from frauddesk.api.bundles import find_bundle
from frauddesk.bundle.bundle import Bundle
from frauddesk.config.durations import parse_duration
from frauddesk.config.serving import DEFAULT_DATABASE, DEFAULT_LATENESS, Serving, serving_settings
from frauddesk.data.events.history import read_history
from frauddesk.data.files import Source
from frauddesk.data.files.read import Sources, listed
from frauddesk.engine.in_process import Decider
from frauddesk.errors import InputError
from frauddesk.features.catalogue import check_live

if TYPE_CHECKING:
    from frauddesk.serving.runtime import Runtime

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
    found = find_bundle(bundle)
    check_live(found.all_features.values())
    loaded = read_history(
        found.reading,
        history,
        listed(labels),
        delay=found.label_delay,
        needed=found.columns,
        trained=found.record.moments,
    )
    return Decider(found, loaded, allowed)


def serve(
    bundle: Bundle | str | Path | None = None,
    *,
    history: Source | None = None,
    labels: Sources | None = None,
    db: str | Path = DEFAULT_DATABASE,
    say: Callable[[str], None] = print,
    **settings: Any,
) -> None:
    """Answer requests until the process is told to stop.

    Any other flag of `frauddesk serve`, such as `port`, is a keyword. `say` is given the address,
    and on the first start the API key and the admin's password. The log has neither.
    """
    run_service(bundle, history, listed(labels), serving_settings(db=str(db), **settings), say)


def run_service(
    bundle: Bundle | str | Path | None,
    history: Source | None,
    labels: Sequence[Source],
    settings: Serving,
    say: Callable[[str], None],
    prepare: Callable[["Runtime"], None] = lambda _: None,
) -> None:
    # The web and database libraries take a second to import, and batch jobs need none of them.
    from frauddesk.review.webhooks import Webhook
    from frauddesk.serving import app, metrics, server, startup
    from frauddesk.serving.processors.routes import read_secrets

    if settings.chain_only and (bundle is not None or history is not None or labels):
        raise InputError("--chain-only takes no bundle, --history or --labels.")
    if bundle is None and not settings.chain_only:
        raise InputError("Name the bundle to serve, which frauddesk train writes.")
    if settings.webhook:
        Webhook(settings.webhook)  # refuses a missing secret before any long work
    read_secrets()  # and so does this, for one of the wrong kind
    with metrics.json_logs(), server.bind(settings.host, settings.port) as listener:
        found = startup.chain_only(settings) if bundle is None else find_bundle(bundle)
        check_live(found.all_features.values())
        runtime = startup.start(found, history, labels, settings)

        def announce(url: str) -> None:
            if key := startup.first_key(runtime):
                say(f"Your API key, which is shown only this once: {key}")
            if password := startup.first_admin(runtime):
                say(f"Sign in as admin with this password, shown only this once: {password}")
            say(f"The review desk is at {url}/")
            mode = " in shadow" if settings.shadow else ""
            doing = f"Serving the model {runtime.model}{mode}"
            if not runtime.bundle.has_model:
                doing = f"Serving rules and lists, with no model yet{mode},"
            if not runtime.bundle.takes_payments:
                doing = "Screening on-chain transactions"
            say(f"{doing} at {url} (try it at {url}/docs)")
            log.info("Serving", extra={"facts": {"url": url, "model": runtime.model}})

        try:
            prepare(runtime)
            server.run(app.create_app(runtime), listener, settings, announce)
        finally:
            runtime.close()
        log.info("Stopped")
