"""`frauddesk keys`."""

from typing import Annotated

import typer

from frauddesk.cli.app import app
from frauddesk.cli.options import Db
from frauddesk.cli.terminal import say, working
from frauddesk.config.serving import DEFAULT_DATABASE

keys = typer.Typer(no_args_is_help=True, help="Add, list and revoke the service's API keys.")
app.add_typer(keys, name="keys")

KeyName = Annotated[str, typer.Argument(help="Who or what uses the key.")]


@keys.command("add")
def add_key(name: KeyName, db: Db = DEFAULT_DATABASE) -> None:
    """Make a key and print it. It can't be shown again."""
    with working():
        from frauddesk.api import managing

        key = managing.add_key(name, db=db)
    typer.echo(key)


@keys.command("list")
def list_keys(db: Db = DEFAULT_DATABASE) -> None:
    """Show each key's name and dates."""
    with working():
        from frauddesk.api import managing

        records = managing.list_keys(db=db)
    for record in records:
        revoked = f", revoked {record.revoked_at:%Y-%m-%d}" if record.revoked_at else ""
        say(f"{record.name}: made {record.created_at:%Y-%m-%d}{revoked}")
    if not records:
        say("There are no keys. Make one with: frauddesk keys add NAME")


@keys.command("revoke")
def revoke_key(name: KeyName, db: Db = DEFAULT_DATABASE) -> None:
    """Stop a key from working, within a second."""
    with working():
        from frauddesk.api import managing

        managing.revoke_key(name, db=db)
    say(f"Revoked the key {name}.")
