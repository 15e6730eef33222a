"""A chargeback file: the questions that it raises, its preview, and recording it."""

import base64
import re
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
from frauddesk.review.chargeback_file import MOST_ROWS, Choice, questions, read_file
from frauddesk.review.chargebacks import by_transaction, drop, encoded, held, hold
from frauddesk.review.pages.request import PAGE_LENGTH, PageRequest
from frauddesk.review.processors import ProcessorOverview
from frauddesk.store import audit, disputes
from frauddesk.store.log import Log, LogSession, count_unmatched
from frauddesk.store.sql import in_parts
from frauddesk.wording import counted

LARGEST_FILE = 10 * 2**20
LARGEST_ANSWERS = 14 * 2**20  # they bring the file again, as text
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
_AT_ONCE = 20  # transactions, so that scoring never waits long


def show(visit: PageRequest, problem: str | None = None) -> Response:
    done = None
    if visit.number("new") is not None:
        counts = Counter({effect: visit.number(effect) or 0 for effect in _EFFECTS})
        done = f"Recorded the file: {_summary(counts)}."
        if stored := visit.number("disputes"):
            done += f" Disputes and warnings stored: {stored:,}."
    elif (removed := visit.number("removed")) is not None:
        done = f"Removed {counted(removed, 'waiting outcome')}."
    with visit.runtime.database.reading() as connection:
        waiting = count_unmatched(connection)
        rows = chargebacks.list_waiting(connection, visit.start, PAGE_LENGTH)
        labelling = visit.runtime.bundle.reading.labelling
        processors = ProcessorOverview.read(connection, labelling, PAGE_LENGTH)
    return visit.page(
        "chargebacks.html",
        problem=problem,
        done=done,
        waiting=waiting,
        rows=rows,
        processors=processors,
        options=OPTIONS,
        kinds=KINDS,
        most_rows=MOST_ROWS,
        largest=LARGEST_FILE,
    )


def preview(visit: PageRequest) -> Response:
    sent = visit.form.get("file")
    if not isinstance(sent, UploadFile) or not sent.filename:
        return show(visit, "Choose a file first.")
    chosen = [Choice(name, value) for name in OPTIONS if (value := visit.text(name))]
    return _preview(visit, sent.filename, sent.file.read(), chosen)


def answer(visit: PageRequest) -> Response:
    """The file comes back with the answers. It may hold card numbers, so the desk keeps no copy."""
    try:
        content = base64.b64decode(visit.secret("content"))
    except ValueError:
        return show(visit, "The form was damaged. Choose the file again.")
    given = [str(value) for name, value in visit.form.multi_items() if name.startswith("answer")]
    chosen = [Choice(*one.partition("=")[::2]) for one in given]
    return _preview(visit, visit.secret("name"), content, chosen)


def _preview(visit: PageRequest, name: str, content: bytes, chosen: list[Choice]) -> Response:
    runtime, name = visit.runtime, re.sub(r"[^\w .()-]", "_", mask_card_numbers(name)[-60:])
    try:
        if Path(name).suffix.lower() not in KINDS:
            raise InputError(f"{name} is not a table that can be uploaded: {', '.join(KINDS)}.")
        with TemporaryDirectory() as folder, runtime.database.reading() as connection:
            (path := Path(folder, name)).write_bytes(content)
            log = Log(connection)
            file = read_file(path, runtime.bundle.reading, chosen, log, runtime.cards)
            matches = list(chargebacks.match(log, by_transaction(file.reports), runtime.now))
            heard = chargebacks.as_of_now(log, file.disputes, runtime.now)
            new_disputes = len(disputes.counted(disputes.changes(connection, heard)))
    except InputError as error:
        if not (error.doubt and (asked := questions(error.doubt))):
            return show(visit, str(error))
        return visit.page(
            "questions.html",
            422,
            name=name,
            content=base64.b64encode(content).decode(),
            chosen=chosen,
            questions=asked,
            ignorable=error.doubt.column if error.doubt.setting == "fraud_reason" else None,
        )
    reports = encoded(file.reports, file.disputes)
    return visit.page(
        "preview.html",
        name=name,
        file=file,
        upload=visit.write(lambda session: hold(session.log.connection, name, reports)),
        counts=Counter(match.effect for match in matches),
        new_disputes=new_disputes,
        total=len(matches),
        matches=sorted(matches, key=lambda match: _EFFECTS.index(match.effect))[:_SHOWN],
    )


def record(visit: PageRequest) -> Response:
    upload, counts = visit.secret("upload"), Counter[chargebacks.Effect]()
    try:
        with visit.runtime.database.reading() as connection:
            name, reports, disputed = held(connection, upload)
    except InputError as error:
        return show(visit, str(error))

    def begin(session: LogSession) -> None:
        audit.record(session.log.connection, visit.name, "upload", f"{name}, {len(reports):,} rows")

    # The record comes first and the preview goes last, so an interrupted upload can be sent again.
    visit.write(begin)
    groups, overrule = by_transaction(reports), bool(visit.secret("overrule"))
    for first in range(0, len(groups), _AT_ONCE):
        part = groups[first : first + _AT_ONCE]
        counts += visit.write(partial(chargebacks.record, groups=part, overrule=overrule))
    stored = sum(
        visit.write(partial(chargebacks.record_disputes, disputed=some))
        for some in in_parts(disputed)
    )
    visit.write(lambda session: drop(session.log.connection, upload))
    effects = {effect: counts[effect] for effect in _EFFECTS}
    return visit.go_to("/chargebacks", **effects, disputes=stored or None)


def remove_waiting(visit: PageRequest) -> Response:
    try:  # an id comes as hex, since a form would change some characters
        id_ = None if visit.secret("uploaded") else bytes.fromhex(visit.secret("id")).decode()
    except ValueError:
        id_ = ""
    if id_ is not None and (not id_ or "\0" in id_):
        return show(visit, "Choose the row to remove.")
    removed = visit.write(
        lambda session: chargebacks.remove_waiting(session.log.connection, id_, visit.name)
    )
    return visit.go_to("/chargebacks", removed=removed)


def _summary(counts: Counter[str]) -> str:
    return (
        f"{counts['new'] + counts['disagrees']:,} matched ({counts['disagrees']:,} against a "
        f"verdict), {counts['unmatched']:,} waiting, "
        f"{counts['repeat'] + counts['corrected']:,} known already"
    )
