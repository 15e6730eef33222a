"""A chargeback file: its preview, and recording it."""

import re
import shutil
from collections import Counter
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

from starlette.datastructures import UploadFile
from starlette.responses import Response

from frauddesk.data.masking import mask_card_numbers
from frauddesk.errors import InputError
from frauddesk.review import chargebacks
from frauddesk.review.chargebacks import drop, encoded, held, hold
from frauddesk.review.pages.request import PageRequest
from frauddesk.store import audit
from frauddesk.store.log import Log, LogSession, count_unmatched

LARGEST_FILE = 10 * 2**20
KINDS = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".parquet", ".json", ".jsonl")
OPTIONS = {
    "label_id": "Column of transaction ids",
    "label_time": "Column of report dates",
    "label": "Column that says fraud or not",
    "ignore": "A column to ignore",
    "fraud_reason": "A reason that means fraud",
    "other_reason": "A reason that does not",
    "date_order": "Order of dates, such as dmy",
    "encoding": "Encoding, such as cp1252",
}
_EFFECTS = get_args(chargebacks.Effect)
_SHOWN = 100
_AT_ONCE = 20  # rows, so that scoring never waits long


def show(visit: PageRequest, problem: str | None = None) -> Response:
    done = None
    if visit.number("new") is not None:
        done = _summary(Counter({effect: visit.number(effect) or 0 for effect in _EFFECTS}))
    with visit.runtime.database.reading() as connection:
        waiting = count_unmatched(connection)
    return visit.page(
        "chargebacks.html",
        problem=problem,
        done=done and f"Recorded the file: {done}.",
        waiting=waiting,
        options=OPTIONS,
        kinds=KINDS,
        most_rows=chargebacks.MOST_ROWS,
        largest=LARGEST_FILE,
    )


def preview(visit: PageRequest) -> Response:
    runtime, sent = visit.runtime, visit.form.get("file")
    options = {name: value for name in OPTIONS if (value := visit.text(name))}
    try:
        if not isinstance(sent, UploadFile) or not sent.filename:
            raise InputError("Choose a file first.")
        name = re.sub(r"[^\w .()-]", "_", mask_card_numbers(sent.filename)[-60:])
        if Path(name).suffix.lower() not in KINDS:
            raise InputError(f"{name} is not a table that can be uploaded: {', '.join(KINDS)}.")
        with TemporaryDirectory() as folder, runtime.database.reading() as connection:
            with (path := Path(folder, name)).open("wb") as copy:
                shutil.copyfileobj(sent.file, copy)
            log = Log(connection)
            file = chargebacks.read_file(path, runtime.bundle.reading, options, log, runtime.cards)
            matches = list(chargebacks.match(log, file.reports, runtime.now))
    except InputError as error:
        return show(visit, str(error))
    reports = encoded(file.reports)
    return visit.page(
        "preview.html",
        name=name,
        file=file,
        upload=visit.write(lambda session: hold(session.log.connection, name, reports)),
        counts=Counter(match.effect for match in matches),
        matches=sorted(matches, key=lambda match: _EFFECTS.index(match.effect))[:_SHOWN],
    )


def record(visit: PageRequest) -> Response:
    upload, counts = visit.secret("upload"), Counter[chargebacks.Effect]()
    try:
        with visit.runtime.database.reading() as connection:
            name, reports = held(connection, upload)
    except InputError as error:
        return show(visit, str(error))

    def begin(session: LogSession) -> None:
        audit.record(session.log.connection, visit.name, "upload", f"{name}, {len(reports):,} rows")

    # The record comes first and the preview goes last, so an interrupted upload can be sent again.
    visit.write(begin)
    for first in range(0, len(reports), _AT_ONCE):
        part = reports[first : first + _AT_ONCE]
        counts += visit.write(partial(chargebacks.record, chargebacks=part))
    visit.write(lambda session: drop(session.log.connection, upload))
    return visit.go_to("/chargebacks", **{effect: counts[effect] for effect in _EFFECTS})


def _summary(counts: Counter[str]) -> str:
    return (
        f"{counts['new'] + counts['disagrees']:,} matched ({counts['disagrees']:,} against a "
        f"verdict), {counts['unmatched']:,} waiting, {counts['repeat']:,} known already"
    )
