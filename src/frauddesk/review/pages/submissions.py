"""Makes every form safe to send twice: the second sending gets the answer to the first.

Each page puts a random token in its forms. A sending is known by that token, the browser's session
and all that the form holds. It is noted in the same commit as its first write, so of two that race,
on one replica or two, only one writes. A form that writes nothing, or is refused, leaves no note.
"""

import hashlib
import secrets
from collections.abc import Callable
from typing import Any

import orjson
import sqlalchemy as sa
from starlette.datastructures import FormData
from starlette.responses import Response

from frauddesk.review.people import LONGEST
from frauddesk.store.cards import CardKey
from frauddesk.store.database import Database, wall_clock
from frauddesk.store.desk_tables import submissions
from frauddesk.store.keys import digest
from frauddesk.store.log import LogSession, Result, Write

TOKEN = "once"
_SALT = 16  # bytes


class SentBeforeError(Exception):
    """Another sending of the same form has written first."""


class Submission:
    """One sending of a form."""

    def __init__(
        self, database: Database, write: Write, cards: CardKey, sender: str, form: FormData
    ) -> None:
        self._database, self._write, self._cards = database, write, cards
        fields = [(name, _content(value)) for name, value in form.multi_items()]
        # Never stored. An answer may hold a password, and only the form itself can unseal that.
        self._secret = digest(orjson.dumps([sender, fields]))
        self._id = digest(self._secret.encode())
        self._own = submissions.c.id == self._id
        self.is_first = False

    def write(self, work: Callable[[LogSession], Result]) -> Result:
        def if_first(session: LogSession) -> list[Result]:
            connection = session.log.connection
            if self._find(connection):
                return []
            result = work(session)
            row = {"id": self._id, "expires_at": wall_clock() + LONGEST}
            connection.execute(submissions.insert(), row)
            return [result]

        if self.is_first:
            return self._write(work)
        if not (results := self._write(if_first)):
            raise SentBeforeError
        self.is_first = True
        return results[0]

    def finish(self, response: Response | None) -> None:
        """Keep the answer. After a failure or a download, sending the form again does it anew."""
        change: sa.Executable = submissions.delete().where(self._own)
        if response is not None and response.status_code < 400 and hasattr(response, "body"):
            headers = response.headers.items()
            answer = orjson.dumps([response.status_code, headers, bytes(response.body).decode()])
            sealed = (salt := secrets.token_bytes(_SALT)) + self._seal(answer, salt)
            change = submissions.update().where(self._own).values(answer=sealed)
        self._write(lambda session: session.log.connection.execute(change).close())

    def earlier(self) -> Response | None:
        """The answer to an earlier sending. Raises `SentBeforeError` while that is under way."""
        with self._database.reading() as connection:
            if (row := self._find(connection)) is None:
                return None
        if row.answer is None:
            raise SentBeforeError
        status, headers, body = orjson.loads(self._seal(row.answer[_SALT:], row.answer[:_SALT]))
        response = Response(body, status)
        response.raw_headers = [tuple(part.encode("latin-1") for part in one) for one in headers]
        return response

    def _find(self, connection: sa.Connection) -> Any:
        return connection.execute(submissions.select().where(self._own)).first()

    def _seal(self, data: bytes, salt: bytes) -> bytes:
        return self._cards.seal(data, self._secret + salt.hex())


def drop_expired_submissions(connection: sa.Connection) -> None:
    connection.execute(submissions.delete().where(submissions.c.expires_at <= wall_clock()))


def _content(value: Any) -> str:
    if isinstance(value, str):
        return digest(value.encode(errors="replace"))
    content = hashlib.file_digest(value.file, "sha256").hexdigest()
    value.file.seek(0)
    return content
