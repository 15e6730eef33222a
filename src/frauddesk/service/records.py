"""A stored decision, with all that has been heard of it since."""

from typing import Any

import numpy as np

from frauddesk.bundle.live.answer import explained, with_reasons
from frauddesk.data.masking import mask_card_numbers
from frauddesk.data.outcomes import UNDATED
from frauddesk.service.desk import NotFoundError
from frauddesk.service.messages import decision_fields
from frauddesk.service.runtime import Runtime
from frauddesk.store import cases, matching
from frauddesk.store.cards import shown
from frauddesk.store.decisions import read_answers
from frauddesk.store.log import Log, dossier_of, status_of


def record_of(runtime: Runtime, either_id: str, *, explain: bool = False) -> dict[str, Any]:
    """The fields of a `messages.Record`."""
    hidden, bundle = runtime.cards.hide(either_id), runtime.bundle
    with runtime.database.reading() as connection:
        entries = matching.find(book := Log(connection), hidden)
        if not entries or not (answers := read_answers(connection, [entries[0].seq])):
            raise NotFoundError
        aliases = matching.aliases_of(connection, entries[0].id)
        alert = next(iter(cases.find_alerts(connection, [entries[0].seq])), None)
        present = runtime.now_in(book)
    (answer,) = answers.values()
    answer.id = either_id if entries[0].id == hidden else shown(entries[0].id)
    if bundle.reading.id_holds_cards:
        answer.id = mask_card_numbers(answer.id)
    if explain:
        answer = explained(runtime.bundle_of(answer.model), answer)
    elif answer.lacks_reasons:
        answer = with_reasons(runtime.bundle_of(answer.model), answer)

    dossier, status = dossier_of(entries), status_of(entries)
    # Unlike features, a label does follow our own decline: such a payment has no chargeback.
    stopped = answer.decision == "decline" and not answer.shadow
    stopped |= alert is not None and alert.action == "decline"
    dossier.unknowable |= status == "declined" or (status is None and stopped)
    dossier.unknowable |= bundle.label_delay is None
    now = max(present or 0, dossier.event.time)
    # Reports made since the last transaction are dated microseconds after it, to keep their order.
    now += len(dossier.reports)
    known = [belief.fraud for belief in dossier.beliefs(bundle.label_delay) if belief.known_by(now)]
    review = cases.review_fields(alert) if alert else {"verdict": None, "review": None}
    return decision_fields(answer) | {
        **review,
        "status": status,
        "processor_ids": [shown(alias) for alias in aliases],
        "outcomes": [
            {"fraud": one.fraud, "known_at": _time(runtime, one.known_at), "source": one.source}
            for one in dossier.reports
        ],
        "label": ("fraud" if known[-1] else "legitimate") if known else None,
    }


def _time(runtime: Runtime, moment: int) -> str | float | None:
    if moment == UNDATED:
        return None
    value = runtime.bundle.reading.clock.series(np.array([moment]))[0]
    return value if isinstance(value, float) else str(value.isoformat())
