"""Commands that show, check, publish and revert the policy, without touching the model."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from frauddesk.cli.app import app, refusing, remark, say
from frauddesk.cli.options import Db
from frauddesk.config.serving import DEFAULT_DATABASE

if TYPE_CHECKING:
    from frauddesk.api.policy import PublishResult

policy = typer.Typer(
    no_args_is_help=True, help="Change rules, lists, costs and capacity, and keep the model."
)
app.add_typer(policy, name="policy")
guards = typer.Typer(no_args_is_help=True, help="Add, pause and resume the guards.")
policy.add_typer(guards, name="guards")

Note = Annotated[str, typer.Option("--note", "-m", help="Why, for the history.")]
Author = Annotated[
    str | None, typer.Option(help="Who, for the history; by default your login name.")
]
Guards = Annotated[
    list[str] | None, typer.Argument(help="Guards' names, as policy show gives them; else all.")
]
Yes = Annotated[
    bool,
    typer.Option("--yes", "-y", help="Don't ask if the decline rate would rise by over 5 points."),
]


@policy.command()
def show(
    db: Db = DEFAULT_DATABASE,
    out: Annotated[Path | None, typer.Option(help="TOML file to write it to.")] = None,
    version: Annotated[int | None, typer.Option(help="An earlier version to show.")] = None,
) -> None:
    """Write the policy in force as TOML."""
    with refusing():
        from frauddesk.api.policy import show_policy

        text = show_policy(db=db, out=out, version=version)
    if out is None:
        typer.echo(text, nl=False)
    else:
        say(f"Wrote {out}. Edit it, then run: frauddesk policy check {out}")


@policy.command()
def check(
    file: Annotated[Path, typer.Argument(help="The whole policy, as policy show writes it.")],
    db: Db = DEFAULT_DATABASE,
    days: Annotated[int, typer.Option(help="How far back from the latest transactions.")] = 30,
    out: Annotated[Path | None, typer.Option(help="JSON file for every figure.")] = None,
    card_key_file: Annotated[
        Path | None, typer.Option(help="The service's card key, to try new card numbers.")
    ] = None,
) -> None:
    """Preview a policy on the stored traffic, and publish nothing."""
    with refusing():
        from frauddesk.api.policy_check import check_policy

        result = check_policy(file, db=db, days=days, out=out, card_key_file=card_key_file)
    for line in repr(result).splitlines():
        say(line)


@policy.command()
def publish(
    file: Annotated[Path, typer.Argument(help="The whole policy, as policy show writes it.")],
    db: Db = DEFAULT_DATABASE,
    note: Note = "",
    author: Author = None,
    yes: Yes = False,
) -> None:
    """Put a policy in force, on every replica."""
    with refusing():
        from frauddesk.api.policy import publish_policy

        _tell(publish_policy(file, db=db, note=note, author=author, yes=_consent(yes)))


@policy.command()
def history(
    db: Db = DEFAULT_DATABASE,
    last: Annotated[int | None, typer.Option(min=1, help="Only this many versions.")] = None,
) -> None:
    """List the versions, latest first, with what each changed."""
    with refusing():
        from frauddesk.api.policy import policy_history

        versions = policy_history(db=db, last=last)
    for version in versions:
        at = datetime.fromtimestamp(version.at / 1e6, UTC)
        state = " (in force)" if version is versions[0] else ""
        say(f"Version {version.number}{state}, {at:%Y-%m-%d %H:%M} UTC, {version.author}", "bold")
        for line in filter(None, [version.note, *version.difference]):
            say(f"  {line}")


@policy.command()
def revert(
    version: Annotated[
        int | None, typer.Argument(help="The version to go back to; else undo the latest publish.")
    ] = None,
    db: Db = DEFAULT_DATABASE,
    note: Note = "",
    author: Author = None,
    yes: Yes = False,
) -> None:
    """Go back to an earlier policy, as a new version."""
    with refusing():
        from frauddesk.api.policy import revert_policy

        _tell(revert_policy(version, db=db, note=note, author=author, yes=_consent(yes)))


@guards.command()
def add(
    db: Db = DEFAULT_DATABASE, note: Note = "", author: Author = None, yes: Yes = False
) -> None:
    """Add the guards that the policy lacks, with limits learnt from the stored traffic."""
    with refusing():
        from frauddesk.api.policy import add_guards

        _tell(add_guards(db=db, note=note, author=author, yes=_consent(yes)))


@guards.command()
def pause(
    names: Guards = None, db: Db = DEFAULT_DATABASE, note: Note = "", author: Author = None
) -> None:
    """Stop guards from declining, at once. They go on watching."""
    with refusing():
        from frauddesk.api.policy import pause_guards

        _tell(pause_guards(*names or (), db=db, note=note, author=author))


@guards.command()
def resume(
    names: Guards = None,
    db: Db = DEFAULT_DATABASE,
    note: Note = "",
    author: Author = None,
    yes: Yes = False,
) -> None:
    """Let guards decline that were paused, or that only watched."""
    with refusing():
        from frauddesk.api.policy import resume_guards

        _tell(resume_guards(*names or (), db=db, note=note, author=author, yes=_consent(yes)))


def _consent(yes: bool) -> bool | Callable[[str], bool]:
    def ask(warning: str) -> bool:
        remark(warning)
        try:
            return typer.confirm("Publish it?", err=True)
        except typer.Abort:  # nobody is there to answer
            return False

    return yes or ask


def _tell(result: "PublishResult") -> None:
    for line in result.difference:
        say(line)
    say(repr(result), "bold")
