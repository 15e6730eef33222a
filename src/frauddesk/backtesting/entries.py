"""The desk's allow and block entries in a backtest, each counting from its own time."""

import secrets
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import polars as pl

from frauddesk.config.policy import EntrySetting
from frauddesk.data.dataset import Dataset
from frauddesk.data.masking import quoted
from frauddesk.data.rows.timing import read_moment
from frauddesk.data.schema import Schema
from frauddesk.data.transactions import Transactions
from frauddesk.errors import InputError
from frauddesk.features.declaration import key_columns
from frauddesk.store import lists
from frauddesk.store.cards import CardKey
from frauddesk.store.entities import EntityKeys
from frauddesk.store.list_matching import DeskLists, Entry, Listed, reasons_of

_ALWAYS = -(2**63)


class WrittenEntries:
    """A config's `entries`, checked against the data's columns."""

    def __init__(self, settings: Sequence[EntrySetting], schema: Schema) -> None:
        fingerprints = {one.key.partition(":")[0] for one in settings if one.key}
        # Values that are written out can be hashed under any key.
        cards = CardKey.known_by(fingerprints) if fingerprints else CardKey(secrets.token_hex())
        self._naming, self._entries = EntityKeys(cards, schema), list[Entry]()
        batches = defaultdict(list)
        for number, one in enumerate(settings, 1):
            batches[one.action, one.entity, one.since, one.until].append((number, one))
        for batch in batches.values():
            try:
                self._entries += self._read(batch[0][0], [one for _, one in batch])
            except InputError as error:
                raise InputError(f"Can't use entry {batch[0][0]} of entries. {error}") from None

    def _read(self, number: int, batch: list[EntrySetting]) -> list[Entry]:
        naming, schema, first = self._naming, self._naming.schema, batch[0]
        whole = first.entity in schema.columns
        entity = (first.entity,) if whole else tuple(first.entity.split("+"))
        for name in sorted({*key_columns(entity)} - schema.columns.keys()):
            raise InputError(f"The data has no column {quoted(name)}. Add it, or remove the entry.")
        since, until = (
            None if text is None else read_moment(name, text, schema.time_format, schema.clock)
            for name, text in (("since", first.since), ("until", first.until))
        )
        texts = lists.read(naming, entity, [one.value for one in batch if not one.key])
        labels = {naming.key(entity, text): lists.label_of(text) for text in texts}
        labels |= {int(one.key.partition(":")[2], 16): one.value for one in batch if one.key}
        start = _ALWAYS if since is None else since
        return [
            Entry(number + place, first.action, entity, key, label, start, until)
            for place, (key, label) in enumerate(labels.items())
        ]

    def listed(self, dataset: Dataset, rows: slice, case_sensitive: Collection[str]) -> Listed:
        """The reasons of those of the rows that an entry matched while it was in force."""
        naming, every = self._naming, dataset.transactions
        names = sorted({name for entry in self._entries for name in key_columns(entry.entity)})
        columns = every.columns.select(names)[rows]
        as_sent = Transactions(every.row[rows], None, every.time[rows], None, columns, every.clock)
        stored = pl.DataFrame([naming.cards.hide_column(one, naming.schema) for one in columns])
        matches = list[tuple[int, Entry]]()
        # A value may have had several entries in turn, and the desk holds one at a time.
        turns, seen = defaultdict(list), defaultdict[int, int](int)
        for entry in self._entries:
            turns[seen[entry.key]].append(entry)
            seen[entry.key] += 1
        for entries in turns.values():
            held = DeskLists(entries, case_sensitive)
            for entry, own in held.rows_matched(naming, replace(as_sent, columns=stored), as_sent):
                during = as_sent.time[own] >= entry.added_at
                if entry.expires_at is not None:
                    during &= as_sent.time[own] < entry.expires_at
                matches += [(row, entry) for row in own[during].tolist()]
        return reasons_of(matches, naming.schema)
