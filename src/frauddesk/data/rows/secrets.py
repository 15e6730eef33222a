"""Keeps the columns that hold secrets from being read at all."""

from collections.abc import Collection

import polars as pl

from frauddesk.config import Settings
from frauddesk.data.files import Table
from frauddesk.data.files.secrets import secret_beside, secret_in
from frauddesk.data.masking import quoted
from frauddesk.data.rows.roles import ColumnRoles
from frauddesk.data.values.keys import holds_cards
from frauddesk.data.values.text import as_text
from frauddesk.errors import InputError

_MOST_ROWS = 50_000


def secret_columns(
    table: Table, inputs: Collection[str], roles: ColumnRoles, settings: Settings
) -> dict[str, str]:
    """Those among the `inputs`, each with the reason. A setting can overrule only a suspicion."""
    uses = {table.find(name): "--keep" for name in settings.keep}
    uses |= {table.find(name): "--store" for name in settings.store}
    uses |= dict.fromkeys(roles.key_columns, "--entity") | {roles.id: "--id"}
    step = len(table) // _MOST_ROWS + 1
    names = [name for name in table.frame.columns if name in inputs or name == roles.id]
    columns = {name: table.cells(name).values for name in names}
    cards = next((own for own in columns.values() if _are_cards(own.gather_every(step))), None)
    every, found = {name: table.cells(name).values for name in table.frame.columns}, {}
    for name, values in columns.items():
        by_card = cards is not None and _one_each(cards[:_MOST_ROWS], values[:_MOST_ROWS])
        secret = secret_in(name, values, by_card=by_card) or secret_beside(name, every)
        if secret is None:
            continue
        if name not in uses:
            found[name] = secret.reason
        elif secret.certain:
            raise InputError(
                f"In {table.name}, {quoted(name)} {secret.reason}. Take it out of {uses[name]}. "
                "If it holds something else, rename the column."
            )
    return found


def _are_cards(values: pl.Series) -> bool:
    return (values.dtype == pl.String or values.dtype.is_integer()) and holds_cards(as_text(values))


def _one_each(cards: pl.Series, values: pl.Series) -> bool:
    """Whether nearly every card that recurs has one value."""
    pairs = pl.DataFrame({"card": cards, "value": values}).drop_nulls()
    distinct = pairs["card"].n_unique()
    return pairs.n_unique() - distinct < 0.1 * (len(pairs) - distinct)
