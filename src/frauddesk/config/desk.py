"""Settings of the review desk, which are part of the service's."""

from urllib.parse import urlsplit

from pydantic import Field, field_validator

from frauddesk.config.durations import Duration, parse_duration
from frauddesk.config.section import Section
from frauddesk.config.urls import is_web_address

DEFAULT_DEADLINE = "24h"
DEFAULT_LAPSE = "15m"
NO_CUSTOMER = "none"
WEBHOOK_SECRET_VARIABLE = "FRAUDDESK_WEBHOOK_SECRET"


class Reviewing(Section):
    customer: str | None = None
    review_deadline: Duration = DEFAULT_DEADLINE
    claim_lapse: Duration = DEFAULT_LAPSE
    webhook: str | None = Field(None, repr=False)  # a URL may hold a token
    retention: Duration | None = None

    @field_validator("review_deadline", "claim_lapse", "retention")
    @classmethod
    def _longer_than_zero(cls, duration: str | None) -> str | None:
        if duration is not None and not parse_duration(duration):
            raise ValueError("it must be longer than zero")
        return duration

    @field_validator("webhook")
    @classmethod
    def _web_address(cls, url: str | None) -> str | None:
        if url is None:
            return None
        if not is_web_address(url):
            raise ValueError("give a URL such as https://shop.example.com/frauddesk")
        if urlsplit(url).username is not None:
            raise ValueError("leave out the user and password, and check the signature instead")
        return url
