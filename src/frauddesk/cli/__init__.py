"""Thin commands over `frauddesk.api`."""

import gc

from frauddesk.cli import (
    batch,  # noqa: F401  (each adds its commands)
    chain,  # noqa: F401  (each adds its commands)
    desk,  # noqa: F401  (each adds its commands)
    graph,  # noqa: F401  (each adds its commands)
    models,  # noqa: F401  (for commands)
    policy,  # noqa: F401  (for commands)
    serve,  # noqa: F401  (for commands)
)
from frauddesk.cli.app import app


def main() -> None:
    gc.freeze()  # the collector would otherwise search every imported module, again at exit
    app(prog_name="frauddesk")
