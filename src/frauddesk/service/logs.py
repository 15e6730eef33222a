"""The service's log: a JSON object a line, without card numbers, secrets or keys."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import orjson

from frauddesk.config.serving import API_KEY_VARIABLE
from frauddesk.data.masking import mask_message
from frauddesk.store.keys import KEY_PATTERN


class JsonLines(logging.Formatter):
    """Further fields come from `extra={"facts": {...}}`."""

    def format(self, record: logging.LogRecord) -> str:
        fields = {"message": record.getMessage(), **getattr(record, "facts", {})}
        if record.exc_info:
            fields["error"] = self.formatException(record.exc_info)
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
        }
        line |= {name: _safe(v) if isinstance(v, str) else v for name, v in fields.items()}
        return orjson.dumps(line).decode()


def _safe(text: str) -> str:
    if given := os.environ.get(API_KEY_VARIABLE, "").strip():
        text = re.sub(rf"(?<!\w){re.escape(given)}(?!\w)", "[key]", text)
    return mask_message(re.sub(KEY_PATTERN, "[key]", text)).encode(errors="replace").decode()


@contextmanager
def json_logs() -> Iterator[None]:
    """Send our log and the web server's to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    loggers = [logging.getLogger(name) for name in ("frauddesk", "uvicorn", "asyncio")]
    loggers[0].setLevel(logging.INFO)
    for logger in loggers:
        logger.addHandler(handler)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
