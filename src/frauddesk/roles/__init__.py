"""Proposes what the columns of an export mean."""

from collections.abc import Sequence

from frauddesk.config import Settings
from frauddesk.data.files import Source, read_table
from frauddesk.data.files.shifted import ShiftedRowsError
from frauddesk.data.joining.sources import read_labels_files
from frauddesk.errors import InputError
from frauddesk.roles.amounts import propose_amount
from frauddesk.roles.draft import Draft, ProposedRoles
from frauddesk.roles.entities import propose_entities
from frauddesk.roles.ids import propose_id
from frauddesk.roles.labels import propose_label, propose_label_time
from frauddesk.roles.statuses import propose_declined, propose_refund, propose_skip
from frauddesk.roles.times import propose_time

__all__ = ["ProposedRoles", "propose"]


def propose(source: Source, labels: Sequence[Source], settings: Settings) -> ProposedRoles:
    """The roles that `settings` leaves open, judged from the columns' names and values."""
    try:
        draft = Draft(read_table(source, settings), read_labels_files(labels, settings), settings)
    except ShiftedRowsError as error:
        # The rows that are in place say what the columns mean.
        lenient = settings.model_copy(update={"skip_shifted": True})
        draft = Draft(read_table(source, lenient), read_labels_files(labels, lenient), settings)
        draft.doubt(str(error))
    if not len(draft.table):
        raise InputError(f"{draft.table.name} has no transactions. Check the export.")
    steps = (
        propose_skip,
        propose_time,
        propose_id,
        propose_amount,
        propose_refund,
        propose_label,
        propose_label_time,
        propose_declined,
        propose_entities,
    )
    for step in steps:
        draft.propose(step)
    return draft.finished()
