"""`frauddesk policy show`, `publish`, `history`, `revert` and `guards`, even with no service."""

import getpass
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from frauddesk.config.policy import RuleSetting
from frauddesk.config.serving import DEFAULT_DATABASE
from frauddesk.data.masking import quoted
from frauddesk.data.output import check_targets, write_text
from frauddesk.errors import InputError
from frauddesk.policy.rules import GUARD
from frauddesk.policy.written import entries_text, read_text, rebased
from frauddesk.preview.run import preview
from frauddesk.store import lists, policies
from frauddesk.store.audit import COMMAND_LINE
from frauddesk.store.lock import opened
from frauddesk.store.log import Log
from frauddesk.store.policies import Draft, Version
from frauddesk.training.guards import WATCHING, with_guards

log = logging.getLogger(__name__)

# Whether to publish despite a steep rise in declines, or a function that is told of it and answers.
Consent = bool | Callable[[str], bool]
Rules = tuple[RuleSetting, ...]


@dataclass(frozen=True, repr=False)
class PublishResult:
    """The version that is now in force, and what it changed."""

    version: int
    difference: tuple[str, ...]  # empty if the policy was this already
    new_features: tuple[str, ...]  # whose state a service must build before it switches

    def __repr__(self) -> str:
        if not self.difference:
            return f"Nothing differs from version {self.version}, which stays in force."
        said = f"Published version {self.version} of the policy."
        if not self.new_features:
            return said
        names = ", ".join(self.new_features)
        return f"{said} A running service switches once it has built {names} from its history."


def show_policy(
    *, db: str | Path = DEFAULT_DATABASE, out: str | Path | None = None, version: int | None = None
) -> str:
    """The policy in force, or an earlier `version`, as TOML. `out` is a file for it."""
    with opened(db) as database, database.reading() as connection:
        if out is not None:
            check_targets([Path(out)], filter(None, [database.path]))
        shown = policies.latest(Log(connection))
        if version not in (None, shown.number):
            text = policies.read(connection, version or 0).text
        else:
            text = shown.text + entries_text(lists.written(connection))
    if out is not None:
        write_text(out, text)
    return text


def publish_policy(
    file: str | Path,
    *,
    db: str | Path = DEFAULT_DATABASE,
    note: str = "",
    author: str | None = None,
    yes: Consent = False,
) -> PublishResult:
    """Put the policy in a TOML file in force, and set the file's `based_on` to the new version.

    One that would raise the decline rate by over 5 percentage points needs `yes`.
    """
    path, author = Path(file).expanduser(), author or _user()
    text = read_text(path)

    def drafted(book: Log) -> Draft:
        return policies.draft(book, text, author=author, source=str(file), folder=path.parent)

    result = _publish(db, drafted, author, note, yes)
    try:
        if (based := rebased(text, result.version)) != text and read_text(path) == text:
            path.write_text(based, encoding="utf-8", newline="")
    except (OSError, InputError):
        log.warning("Can't update %s. Write based_on = %d in it.", file, result.version)
    return result


def policy_history(*, db: str | Path = DEFAULT_DATABASE, last: int | None = None) -> list[Version]:
    """The policy's versions, or the `last` few, from the one in force backwards."""
    with opened(db) as database, database.reading() as connection:
        return policies.history(Log(connection), last)


def revert_policy(
    version: int | None = None,
    *,
    db: str | Path = DEFAULT_DATABASE,
    note: str = "",
    author: str | None = None,
    yes: Consent = False,
) -> PublishResult:
    """Publish an earlier version again. Without one, undo the latest publish that still holds."""
    return _publish(
        db, lambda book: policies.draft_of_version(book, version), author or _user(), note, yes
    )


def add_guards(
    *,
    db: str | Path = DEFAULT_DATABASE,
    note: str = "",
    author: str | None = None,
    yes: Consent = False,
) -> PublishResult:
    """Publish the guards that the policy lacks, with limits learnt from the stored traffic."""
    result = _with_rules(db, with_guards, author, note or "Added guards", yes)
    if any(line.endswith("shadow = true") for line in result.difference):
        log.warning(WATCHING)
    return result


def pause_guards(
    *names: str, db: str | Path = DEFAULT_DATABASE, note: str = "", author: str | None = None
) -> PublishResult:
    """Stop the named guards, or all, from declining at once. They go on watching."""
    paused = partial(_in_shadow, names, shadow=True)
    return _with_rules(db, lambda _, rules: paused(rules), author, note or "Paused guards", True)


def resume_guards(
    *names: str,
    db: str | Path = DEFAULT_DATABASE,
    note: str = "",
    author: str | None = None,
    yes: Consent = False,
) -> PublishResult:
    """Let the named guards, or all, decline after a pause or after only watching."""
    resumed = partial(_in_shadow, names, shadow=False)
    return _with_rules(db, lambda _, rules: resumed(rules), author, note or "Resumed guards", yes)


def _in_shadow(names: Sequence[str], rules: Rules, *, shadow: bool) -> Rules:
    guards = [rule.name.removeprefix(GUARD) for rule in rules if rule.name.startswith(GUARD)]
    if not guards:
        raise InputError("The policy has no guards. Add them with: frauddesk policy guards add")
    wanted = [name.removeprefix(GUARD) for name in names] or guards
    for name in sorted({*wanted} - {*guards}):
        raise InputError(f"There is no guard {quoted(name)}. There are: {'; '.join(guards)}.")
    chosen = {GUARD + name for name in wanted}
    return tuple(r.model_copy(update={"shadow": shadow}) if r.name in chosen else r for r in rules)


def _with_rules(
    db: str | Path,
    changed: Callable[[Log, Rules], Rules],
    author: str | None,
    note: str,
    yes: Consent,
) -> PublishResult:
    by = author or _user()

    def drafted(book: Log) -> Draft:
        now = policies.latest(book)
        written = now.written.model_copy(update={"rules": changed(book, now.written.rules)})
        return policies.draft(
            book, written.text(now.number), author=by, adds_guards=changed is with_guards
        )

    return _publish(db, drafted, by, note, yes)


def _publish(
    db: str | Path, drafted: Callable[[Log], Draft], author: str, note: str, yes: Consent
) -> PublishResult:
    with opened(db) as database:
        with database.reading() as connection:  # so that scoring does not wait
            draft, warning = drafted(book := Log(connection)), None
            if draft.difference and yes is not True:
                log.info("Trying it on the stored traffic")
                tried = preview(book, draft.current, draft.proposed)
                warning = tried.warning if tried.needs_confirming else None
        if warning and not (callable(yes) and yes(warning)):
            raise InputError(f"Nothing was published. {warning} To go ahead, give --yes.")
        with database.writing() as connection:
            version = policies.publish(Log(connection), draft, author, note)
    new = sorted(draft.proposed.all_features.keys() - draft.current.all_features.keys())
    return PublishResult(version.number, version.difference, tuple(new))


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return COMMAND_LINE
