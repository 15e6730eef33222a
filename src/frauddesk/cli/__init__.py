"""Thin commands over `frauddesk.api`."""

import gc

from frauddesk.cli import (  # noqa: F401  (each adds its commands)
    batch,
    chain,
    comparing,
    desk,
    graph,
    keys,
    monitoring,
    refitting,
    serving,
    simulating,
)
from frauddesk.cli.app import app


def main() -> None:
    gc.freeze()  # the collector would otherwise search every imported module, again at exit
    app(prog_name="frauddesk")
