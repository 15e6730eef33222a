"""The versions of the policy. The latest is in force, and the first is a bundle's."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import sqlalchemy as sa

from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.published import (
    cannot_follow,
    carried,
    published_in,
    under,
    with_cards_hidden,
    written_in,
)
from frauddesk.config.settings import BASED_ON
from frauddesk.data.masking import mask_card_numbers, quoted
from frauddesk.errors import InputError
from frauddesk.features.catalogue import check_live
from frauddesk.policy.compile import RuleError
from frauddesk.policy.policy import Policy
from frauddesk.policy.written import Part, PolicyText, WrittenPolicy, lists_read
from frauddesk.store import audit, models, retention, tables
from frauddesk.store.database import wall_clock
from frauddesk.store.log import TRANSACTION, Log
from frauddesk.store.replicas import set_policy
from frauddesk.store.tables import decisions, policies

Cause = Literal["model", "publish", "revert"]

_LONGEST_NOTE = 1_000


class StaleError(InputError):
    """Publishing this would undo what somebody has changed since it was written."""


@dataclass(frozen=True, repr=False)
class Version:
    """One version of the policy: who made it, when and why."""

    number: int
    cause: Cause
    author: str
    at: int  # microseconds since 1970, by the wall clock
    note: str
    model: str  # that served then
    restores: int | None
    written: WrittenPolicy
    difference: tuple[str, ...] = ()  # from the version before; only in a history

    @property
    def text(self) -> str:
        return self.written.text(self.number)

    def __repr__(self) -> str:
        return f"<Version {self.number} of the policy, by {self.author}>"


@dataclass(frozen=True)
class Draft:
    """A checked policy that is ready to preview and to publish."""

    current: Bundle  # the serving model under the policy in force
    proposed: Bundle
    written: WrittenPolicy
    follows: Version
    restores: int | None = None

    @property
    def difference(self) -> list[str]:
        return self.written.difference_from(self.follows.written)


def latest(log: Log) -> Version:
    """A database that an earlier release served from has none stored yet."""
    number = count(log.connection)
    return read(log.connection, number) if number else _first(models.serving(log))


def count(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.max(policies.c.number))) or 0


def read(connection: sa.Connection, number: int) -> Version:
    query = policies.select().where(policies.c.number == number)
    if not 0 < number < 2**31 or (row := connection.execute(query).first()) is None:
        raise InputError(f"The policy has no version {number}. See: frauddesk policy history")
    fields = row._asdict()
    return Version(written=WrittenPolicy.model_validate_json(fields.pop("content")), **fields)


def history(log: Log, most: int | None = None) -> list[Version]:
    """The latest first, each with its difference."""
    versions, version = list[Version](), latest(log)
    while version.number > 1 and len(versions) != most:
        before = read(log.connection, version.number - 1)
        difference = tuple(version.written.difference_from(before.written))
        versions.append(replace(version, difference=difference))
        version = before
    return [*versions, version][:most]


def in_use(connection: sa.Connection, after: int, until: int) -> list[int]:
    """The versions that made the decisions between two entries of the log."""
    made = decisions.c
    query = sa.select(made.policy).where(made.seq.between(after + 1, until)).distinct()
    return sorted(filter(None, connection.scalars(query)))


def in_use_by(log: Log, model: str, since: int) -> dict[int, Policy]:
    """The policies under which a model decided the transactions from `since` on, by version."""
    made, entry = decisions.c, tables.log.c
    recent = sa.select(sa.func.min(entry.seq)).where(entry.kind == TRANSACTION, entry.time >= since)
    own = (made.model == model) & (made.seq >= recent.scalar_subquery())
    query = sa.select(policies.c.number).where(
        policies.c.number.in_(sa.select(made.policy).where(own))
    )
    if not (numbers := log.connection.scalars(query).all()):
        return {}
    trained = models.read_model(log.connection, model)
    return {number: applied(trained, read(log.connection, number)).policy for number in numbers}


def serving(log: Log) -> Bundle:
    """The model that serves, under the policy in force."""
    return applied(models.serving(log), latest(log))


def applied(bundle: Bundle, version: Version) -> Bundle:
    """Any model, with what had been published by a version."""
    if not version.written.published:
        return bundle
    try:
        return under(bundle, carried(version.written, bundle))
    except RuleError as error:
        raise InputError(
            f"The published policy can't run under the model {bundle.id}. {error} "
            "Publish a policy without that rule first."
        ) from None


def version_for(log: Log, model: str) -> Version:
    """A model that is being replaced keeps its own rules for as long as it still decides."""
    version, replaced = latest(log), models.succession(log)[-1] != model
    while replaced and version.cause == "model" and version.model != model and version.number > 1:
        version = read(log.connection, version.number - 1)
    return version


def draft(
    log: Log,
    text: str,
    *,
    author: str = "",
    source: str = "",
    folder: Path | None = None,
    adds_guards: bool = False,
) -> Draft:
    """Check a policy's TOML. It only reads, and may take a moment.

    `source` names the file in errors, and `folder` is where its lists' files are. With
    `adds_guards`, its new rules are frauddesk's own, and later models learn their limits again.
    """
    trained, now, page = models.serving(log), latest(log), PolicyText(text, source, folder)
    written, based_on = page.read(now.written.settings)
    if based_on is not None and not 0 < based_on <= now.number:
        message = f"This database's policy has no version {based_on}. Check --db."
        raise page.error(message, ("setting", BASED_ON))
    try:
        written = with_cards_hidden(written, under(trained, written).policy.rules)
        read_lists = {name for rule in written.rules for name in lists_read(rule)}
        for name in sorted(written.lists.keys() - read_lists):
            message = f'No rule looks in the list {name}. Remove it, or add "COLUMN IN {name}".'
            raise page.error(message, ("list", name))
        written = _without_undoing(log, written, now, based_on, author)
        changed = written.changes_from(now.written)
        if (lack := cannot_follow(trained, written)) and ("setting", lack[0]) in changed:
            raise page.error(f"{lack[0]} {lack[1]}.", ("setting", lack[0]))
        learnt = [name for kind, name in changed if kind == "rule"] if adds_guards else []
        published = published_in(written, now.written, trained, learnt)
        return _drafted(log, trained, WrittenPolicy.of(written.parts, published), now)
    except RuleError as error:
        raise page.blame(error, written) from None


def draft_of_version(log: Log, number: int | None = None) -> Draft:
    """What had been published by a version, under the model that serves now.

    Without a number it undoes the latest publish that has not been undone.
    """
    trained, now = models.serving(log), latest(log)
    if number is None:
        version = now
        while version.cause != "publish" and version.number > 1:
            version = read(log.connection, version.restores or version.number - 1)
        if version.number == 1:
            raise InputError("Nothing that was published is in force, so there is nothing to undo.")
        number = version.number - 1
    then = now.written if number == now.number else read(log.connection, number).written
    # A refit takes over published costs, capacity and guards, so the bundle's may be the ones to
    # undo.
    taken_over = then.changes_from(written_in(trained)) & {*now.written.published}
    published = {*then.published, *(part for part in taken_over if part[0] == "setting")}
    for kind, name in taken_over - published:
        if kind == "rule" and ("limit", name) in now.written.published:
            published |= {("rule", name), ("limit", name)}
    parts, learnt = then.parts, {*now.written.published} & published
    for rule in now.written.rules:  # a limit that has been learnt again is not what is undone
        if ("limit", rule.name) in learnt and (old := parts.get(("rule", rule.name))):
            parts["rule", rule.name] = old.model_copy(update={"when": rule.when})
    written = carried(WrittenPolicy.of(parts, published), trained)
    return replace(_drafted(log, trained, written, now), restores=number)


def publish(log: Log, draft: Draft, author: str, note: str = "") -> Version:
    """Put a draft in force, within a write. One that changes nothing makes no version."""
    if len(note) > _LONGEST_NOTE:
        raise InputError(f"The note is over {_LONGEST_NOTE:,} characters. Shorten it.")
    now = latest(log)
    if (now.number, now.written) != (draft.follows.number, draft.follows.written):
        raise StaleError(f"{now.author} changed the policy just now. Try again.")
    if models.succession(log)[-1] != draft.proposed.id:
        raise StaleError("The model changed just now. Try again.")
    if not (difference := draft.difference):
        return now
    if not count(log.connection):
        _save(log.connection, now)
    cause: Cause = "revert" if draft.restores else "publish"
    note = _plain(note) or (f"Back to version {draft.restores}" if draft.restores else "")
    version = Version(
        now.number + 1, cause, _plain(author), wall_clock(), note, draft.proposed.id,
        draft.restores, draft.written, tuple(difference),
    )  # fmt: skip
    _save(log.connection, version)
    detail = f"version {version.number}{f': {note}' if note else ''}"
    audit.record(log.connection, version.author, f"{cause} policy", detail)
    return version


def follow_model(log: Log) -> None:
    """After a change of model, within the same write: refuse one that can't run what was
    published, and make a version if it came with other rules or settings."""
    trained, now = models.serving(log), latest(log)
    if not count(log.connection):
        _save(log.connection, now)
        return
    retention.check(log.connection, applied(trained, now))
    written = carried(now.written, trained)
    if written.changes_from(now.written):
        note = f"Came with the model {trained.id}"
        _save(
            log.connection,
            replace(_first(trained), number=now.number + 1, note=note, written=written),
        )


def rewrite_parts_of(connection: sa.Connection, bundle: Bundle) -> None:
    """In every version, put the rules and lists that came with a bundle as it has them now."""
    own = {part: value for part, value in written_in(bundle).parts.items() if part[0] != "setting"}
    for row in connection.execute(policies.select().where(policies.c.model == bundle.id)).all():
        was = WrittenPolicy.model_validate_json(row.content)
        bundled = (was.parts.keys() & own.keys()) - {*was.published}
        now = WrittenPolicy.of(was.parts | {part: own[part] for part in bundled}, was.published)
        this = policies.update().where(policies.c.number == row.number)
        connection.execute(this, {"content": now.model_dump_json()})


def _first(bundle: Bundle) -> Version:
    note = f"Came with the model {bundle.id}"
    return Version(
        1, "model", audit.SERVICE, wall_clock(), note, bundle.id, None, written_in(bundle)
    )


def _drafted(log: Log, trained: Bundle, written: WrittenPolicy, now: Version) -> Draft:
    proposed = under(trained, written)
    proposed.policy.rules.check()
    check_live(proposed.all_features.values())
    for name, feature in proposed.policy.rules.features.items():
        if feature.length and name not in trained.all_features:
            for column in sorted({*feature.columns} & {*(trained.reading.unstored or ())}):
                raise InputError(
                    f"A rule reads {name}, and the service keeps no history of {quoted(column)}. "
                    f"Train with --store {column} first."
                )
    retention.check(log.connection, proposed)
    return Draft(applied(trained, now), proposed, written, now)


def _without_undoing(
    log: Log, written: WrittenPolicy, now: Version, based_on: int | None, author: str
) -> WrittenPolicy:
    """Refuse a policy that lacks somebody's later change, and take in what later models brought.

    One that does not say what it is based on may replace only its own author's changes.
    """
    if (based_on or 1) == now.number:
        return written
    before = base = read(log.connection, based_on or 1)
    edits: dict[Part, Version] = {}
    for number in range(base.number + 1, now.number + 1):
        version = read(log.connection, number)
        if version.cause != "model":
            edits |= dict.fromkeys(version.written.changes_from(before.written), version)
        before = version
    differing = written.changes_from(now.written)
    undone = {
        part: version
        for part, version in edits.items()
        if part in differing and (based_on or version.author != author)
    }
    if undone:
        (kind, name), version = max(undone.items(), key=lambda item: (item[1].number, item[0]))
        raise StaleError(
            f"{version.author} changed the {kind} {quoted(name)} in version {version.number}, and "
            "this would undo that. Start again from the policy in force (frauddesk policy show), "
            f"or take the later changes in and write {BASED_ON} = {now.number}."
        )
    untouched = differing - edits.keys() - written.changes_from(base.written)
    brought: dict[Part, Any] = now.written.parts
    parts = written.parts | {part: brought.get(part) for part in sorted(untouched)}
    return WrittenPolicy.of(parts)


def _plain(text: str) -> str:
    return mask_card_numbers(" ".join(text.replace("\0", " ").split()))


def _save(connection: sa.Connection, version: Version) -> None:
    row = {name: value for name, value in vars(version).items() if name in policies.c}
    connection.execute(policies.insert(), row | {"content": version.written.model_dump_json()})
    set_policy(connection, version.number)
