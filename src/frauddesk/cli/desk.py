"""Commands for the service's keys, accounts and records."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import frauddesk
from frauddesk.cli.app import app, say, say_list, working
from frauddesk.cli.options import CardKeyFile, Db, Folder
from frauddesk.config.serving import DEFAULT_DATABASE

keys = typer.Typer(no_args_is_help=True, help="Add, list and revoke the service's API keys.")

KeyName = Annotated[str, typer.Argument(help="Who or what uses the key.")]

users = typer.Typer(no_args_is_help=True, help="Manage who can sign in to the review desk.")

Name = Annotated[str, typer.Argument(help="The name to sign in with.")]
Role = Literal["support", "analyst", "admin"]


app.add_typer(keys, name="keys")


@keys.command("add")
def add_key(name: KeyName, db: Db = DEFAULT_DATABASE) -> None:
    """Make a key and print it. It can't be shown again."""
    with working():
        key = frauddesk.add_key(name, db=db)
    typer.echo(key)


@keys.command("list")
def list_keys(db: Db = DEFAULT_DATABASE) -> None:
    """Show each key's name and dates."""
    with working():
        records = frauddesk.list_keys(db=db)
    for record in records:
        revoked = f", revoked {record.revoked_at:%Y-%m-%d}" if record.revoked_at else ""
        say(f"{record.name}: made {record.created_at:%Y-%m-%d}{revoked}")
    if not records:
        say("There are no keys. Make one with: frauddesk keys add NAME")


@keys.command("revoke")
def revoke_key(name: KeyName, db: Db = DEFAULT_DATABASE) -> None:
    """Stop a key from working, within a second."""
    with working():
        frauddesk.revoke_key(name, db=db)
    say(f"Revoked the key {name}.")


app.add_typer(users, name="users")


@users.command("add")
def add_user(
    name: Name,
    role: Annotated[
        Role, typer.Option(help="Support only looks things up. An admin has every page.")
    ] = "analyst",
    db: Db = DEFAULT_DATABASE,
) -> None:
    """Make an account and print its random password. It can't be shown again."""
    with working():
        from frauddesk.api import desk

        password = desk.add_user(name, role=role, db=db)
    typer.echo(password)


@users.command("list")
def list_users(db: Db = DEFAULT_DATABASE) -> None:
    """Show each account's role and last sign-in."""
    with working():
        from frauddesk.api import desk

        everyone = desk.list_users(db=db)
    for user in everyone:
        seen = f"signed in {user.signed_in_at:%Y-%m-%d}" if user.signed_in_at else "never signed in"
        say(f"{user.name}: {user.role}, {seen}{'' if user.active else ', disabled'}")
    if not everyone:
        say("There are no accounts. Make one with: frauddesk users add NAME --role admin")


@users.command("reset")
def reset_password(name: Name, db: Db = DEFAULT_DATABASE) -> None:
    """Print a new random password for an account, and sign it out everywhere."""
    with working():
        from frauddesk.api import desk

        password = desk.reset_password(name, db=db)
    typer.echo(password)


@users.command("role")
def change_role(
    name: Name,
    role: Annotated[Role, typer.Argument(help="The new role.")],
    db: Db = DEFAULT_DATABASE,
) -> None:
    """Give an account another role: support, analyst or admin."""
    _change(name, db, f"{name} now has the role {role}.", role=role)


@users.command("disable")
def disable_user(name: Name, db: Db = DEFAULT_DATABASE) -> None:
    """Sign an account out and keep it out. Its name stays in the record."""
    _change(name, db, f"{name} can no longer sign in.", active=False)


@users.command("enable")
def enable_user(name: Name, db: Db = DEFAULT_DATABASE) -> None:
    """Let a disabled account sign in again."""
    _change(name, db, f"{name} can sign in again.", active=True)


@app.command()
def erase(
    customer: Annotated[
        str | None, typer.Argument(help="The customer's value, as a transaction gives it.")
    ] = None,
    id_: Annotated[
        str | None, typer.Option("--id", help="One of their transactions, in place of the value.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Don't ask first.")] = False,
    db: Db = DEFAULT_DATABASE,
    card_key_file: CardKeyFile = None,
) -> None:
    """Delete one customer's transactions, cases and notes for good."""
    if not yes and (customer is None) != (id_ is None):
        typer.confirm("Erase all of this customer's data? It can't be undone.", abort=True)
    with working():
        from frauddesk.api import desk

        erased = desk.erase(customer, id=id_, db=db, card_key_file=card_key_file)
    say(f"Erased {erased}. A running service now builds its memory again without them.")


@app.command()
def purge(
    yes: Annotated[bool, typer.Option("--yes", help="Delete them, and don't only count.")] = False,
    db: Db = DEFAULT_DATABASE,
) -> None:
    """Count, and then delete, the secrets and private text that an earlier version stored."""
    with working():
        from frauddesk.api import desk

        found = desk.purge(delete=yes, db=db)
    if not found:
        say("The database holds no secrets, and no free text or traits that nothing asks for.")
    elif yes:
        say(f"Deleted {found}. Backups from before now still hold them.")
    else:
        say(f"The database holds {found}. Nothing was deleted. To delete them for good, add --yes.")


@app.command()
def export(
    table: Annotated[
        Literal["decisions", "cases", "audit", "transfers"], typer.Argument(help="What to export.")
    ],
    out: Annotated[Path, typer.Option(help="CSV or Parquet file to write.")],
    db: Db = DEFAULT_DATABASE,
) -> None:
    """Write the decisions, the cases, the log of who did what, or on-chain alerts' transfers."""
    with working():
        from frauddesk.api import desk

        rows = desk.export_to_file(table, out=out, db=db)
    say(f"Wrote {rows:,} rows to {out}")


@app.command()
def results(
    days: Annotated[int, typer.Option(help="How many of the latest days to count.")] = 90,
    by: Annotated[
        list[str] | None, typer.Option(help="Column to split by; by default, up to six.")
    ] = None,
    thresholds: Annotated[
        Path | None, typer.Option(help="TOML file of the schemes' thresholds, for this run.")
    ] = None,
    db: Db = DEFAULT_DATABASE,
    out: Folder = Path("frauddesk-out/results"),
) -> None:
    """Report what the service decided and saved, with fraud rates and the schemes' ratios."""
    with working():
        from frauddesk.api.results import REPORT, business_results

        found = business_results(db=db, days=days, by=by, thresholds=thresholds, out=out).summary
    say(found["headline"])
    say_list("Warning", found["warnings"])
    say_list("Note", found["notes"])
    say(f"\nOpen {out / REPORT}", "bold")


def _change(
    name: str, db: str, done: str, *, role: str | None = None, active: bool | None = None
) -> None:
    with working():
        from frauddesk.api import desk

        desk.change_user(name, role=role, active=active, db=db)
    say(done)
