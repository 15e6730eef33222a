"""Thin commands over `frauddesk.api`."""

from frauddesk.cli import (  # noqa: F401  (each adds its commands)
    batch,
    chain,
    comparing,
    desk,
    graph,
    monitoring,
    refitting,
    serving,
    simulating,
)
from frauddesk.cli.app import app


def main() -> None:
    app(prog_name="frauddesk")
