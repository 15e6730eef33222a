"""`frauddesk policy check`: what a policy would have decided on the stored traffic."""

import logging
from itertools import chain
from pathlib import Path

from frauddesk.config.serving import DEFAULT_DATABASE
from frauddesk.data.output import as_json, check_targets, write_text
from frauddesk.policy.written import PolicyText, read_text
from frauddesk.preview.replay import reading_cards
from frauddesk.preview.run import DEFAULT_DAYS, Preview, cards_among, preview
from frauddesk.store import policies
from frauddesk.store.cards import CardKey
from frauddesk.store.database import Database
from frauddesk.store.lock import opened
from frauddesk.store.log import Log

log = logging.getLogger(__name__)


def check_policy(
    file: str | Path,
    *,
    db: str | Path = DEFAULT_DATABASE,
    days: int = DEFAULT_DAYS,
    out: str | Path | None = None,
    card_key_file: str | Path | None = None,
) -> Preview:
    """Preview the policy in a TOML file on the last `days` of stored traffic, and publish nothing.

    `out` is a file for its figures, as JSON. The card key is needed only to try new card numbers.
    """
    path = Path(file).expanduser()
    text = read_text(path)
    with opened(db) as database, database.reading() as connection:
        if out is not None:
            check_targets([Path(out)], filter(None, [path, database.path]))
        draft = policies.draft(book := Log(connection), text, source=str(file), folder=path.parent)
        cards = {}
        if reading_cards(draft.proposed.policy.rules, draft.proposed.reading):
            written, _ = PolicyText(text, folder=path.parent).read(draft.written.settings)
            listed = "\n".join(chain.from_iterable(written.lists.values()))
            cards = cards_among(listed, lambda: _card_key(database, card_key_file))
        log.info("Trying it on the stored traffic")
        result = preview(book, draft.current, draft.proposed, days=days, cards=cards)
    if out is not None:
        write_text(out, as_json(result.summary))
    return result


def _card_key(database: Database, file: str | Path | None) -> CardKey:
    with database.writing() as connection:
        return CardKey.of_database(connection, Path(file) if file else None)
