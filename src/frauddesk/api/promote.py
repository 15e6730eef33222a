"""`frauddesk promote`, `rollback` and `challenger`. They work whether the service runs or not."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from frauddesk.api.bundles import find_bundle
from frauddesk.bundle.bundle import Bundle
from frauddesk.config.serving import DEFAULT_DATABASE
from frauddesk.data.output import as_json, check_targets, write_text
from frauddesk.errors import InputError
from frauddesk.metrics.challenger import BETTER
from frauddesk.serving.challenger import (
    ChallengeResult,
    champion_and_challenger,
    compare_with_champion,
)
from frauddesk.store import models, policies, retention
from frauddesk.store.compatibility import ColumnChanges
from frauddesk.store.lock import opened, writing_to
from frauddesk.store.log import Log
from frauddesk.store.models import current, first_new_entry, start, stop, switch_to


def promote(
    bundle: Bundle | str | Path,
    *,
    db: str | Path = DEFAULT_DATABASE,
    renamed: Mapping[str, str] | None = None,
    added: Collection[str] = (),
) -> str:
    """Make a bundle the one that serves, and return its model id.

    `renamed` maps columns' old names to the bundle's. `added` are columns that callers now send.
    """
    found = find_bundle(bundle)
    found.policy.rules.check()
    with writing_to(db) as connection:
        model = switch_to(book := Log(connection), found, ColumnChanges(renamed or {}, added))
        policies.follow_model(book)
        return model


def rollback(
    *,
    db: str | Path = DEFAULT_DATABASE,
    renamed: Mapping[str, str] | None = None,
    added: Collection[str] = (),
) -> str:
    """Return to the model that served before this one, and return its id."""
    with writing_to(db) as connection:
        model = models.roll_back(book := Log(connection), ColumnChanges(renamed or {}, added))
        policies.follow_model(book)
        return model


def start_challenger(
    bundle: Bundle | str | Path,
    *,
    db: str | Path = DEFAULT_DATABASE,
    renamed: Mapping[str, str] | None = None,
) -> str:
    """Make a bundle the challenger in place of any other, and return its model id."""
    found = find_bundle(bundle)
    found.policy.rules.check()
    with opened(db) as database:
        with database.reading() as connection:  # a long search, for which scoring must not wait
            first = first_new_entry(Log(connection), found)
        with database.writing() as connection:
            retention.check(connection, found)
            model = start(book := Log(connection), found, first, renamed or {})
            policies.applied(models.read_model(connection, model), policies.latest(book))
            return model


def stop_challenger(*, db: str | Path = DEFAULT_DATABASE) -> str | None:
    """Drop the challenger and its log. Returns its model id, if there was one."""
    with writing_to(db) as connection:
        return stop(Log(connection))


def compare_challenger(
    *, db: str | Path = DEFAULT_DATABASE, out: str | Path | None = None
) -> ChallengeResult:
    """Run the challenger on what the service has decided since its fit, and compare the two.

    `out` is a JSON file for the figures.
    """
    with opened(db) as database:
        if out is not None:
            check_targets([Path(out)], filter(None, [database.path]))
        result = compare_with_champion(database)
    if out is not None:
        write_text(out, as_json(result.summary))
    return result


def promote_if_better(
    bundle: Bundle | str | Path | None = None,
    *,
    db: str | Path = DEFAULT_DATABASE,
    renamed: Mapping[str, str] | None = None,
    added: Collection[str] = (),
) -> ChallengeResult | None:
    """Promote the challenger if it has clearly saved money; None if there is no challenger.

    A `bundle` becomes the challenger first.
    """
    if bundle is not None:
        start_challenger(bundle, db=db, renamed=renamed)
    with opened(db) as database:
        with database.reading() as connection:
            if current(connection) is None:
                return None
        result = compare_with_champion(database)
        if result.summary["verdict"] != BETTER:
            return result
        with database.writing() as connection:
            book = Log(connection)
            champion, challenger = champion_and_challenger(book)
            compared = [result.summary[side]["model"] for side in ("champion", "challenger")]
            if [champion.id, challenger.id] != compared:
                raise InputError("The models changed while they were compared. Run this again.")
            switch_to(book, challenger, ColumnChanges(renamed or {}, added))
            policies.follow_model(book)
    return replace(result, promoted=True)
