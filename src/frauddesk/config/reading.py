"""Settings that say what the columns mean and how to read them."""

import io
import re
from typing import Annotated, Any, Literal
from zoneinfo import available_timezones

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat

from frauddesk.config.section import Names, Place, Section, as_list

TimeUnit = Literal["s", "ms", "us", "ns", "h", "d", "step", "excel"]
DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]

# A merchant is whoever is paid, and an address is a street address.
EntityKind = Literal["customer", "card", "device", "ip", "email", "merchant", "address", "other"]


def _known_zone(name: str) -> str:
    zones = {zone.lower(): zone for zone in available_timezones() - {"localtime", "Factory"}}
    if name.lower() not in zones:
        raise ValueError(f"{name!r} is not a time zone; write one such as Europe/London or UTC")
    return zones[name.lower()]


def _known_encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise ValueError(f"{name!r} is not an encoding; write one such as cp1252") from None
    return name


def _checked_conditions(conditions: tuple[str, ...]) -> tuple[str, ...]:
    for condition in conditions:
        if "=" not in condition:
            raise ValueError(f"write {condition!r} as COLUMN=VALUE or COLUMN!=VALUE")
    return conditions


def _as_texts(value: Any) -> list[str]:
    """TOML and Python may give a cell's value as a number or a truth value."""
    return [str(item) for item in as_list(value)]


Zone = Annotated[str, AfterValidator(_known_zone)]


Conditions = Annotated[Names, AfterValidator(_checked_conditions)]


Values = Annotated[tuple[str, ...], BeforeValidator(_as_texts)]


class Reading(Section):
    """Settings that say what the columns mean and how to read them."""

    file: Place | None = Field(None, description="The transactions: a file, folder or glob.")
    time: str | None = Field(None, description="Column of the event time; DATE+TIME joins columns.")
    time_unit: TimeUnit | None = Field(None, description="Unit of a time that is a number.")
    id: str | None = Field(None, description="Column of the transaction id.")
    amount: str | None = Field(None, description="Column of the amount; CREDIT-DEBIT joins two.")
    entity: Names = Field((), description="Column of a card, account or merchant; A+B joins two.")
    entity_kind: dict[str, EntityKind] = Field(
        {},
        description="What an entity is, as COLUMN=KIND: customer, card, device, ip, email, "
        "merchant, address or other. Inferred unless given.",
    )
    label: str | None = Field(None, description="Column of the outcome.")
    labels: Annotated[tuple[Place, ...], BeforeValidator(as_list)] = Field(
        (), description="File of outcomes, joined on the id."
    )
    label_time: str | None = Field(
        None, description="Column of when an outcome became known; A|B if the files differ."
    )
    ignore: Names = Field((), description="Column to leave out.")
    keep: Names = Field((), description="Column to keep although the audit would leave it out.")
    store: Names = Field(
        (), description="Column of free text or a protected trait for the service to store."
    )
    doubts: Names = Field((), description="What init could not settle. Each stops every run.")

    encoding: Annotated[str, AfterValidator(_known_encoding)] = Field(
        "utf-8", description="Encoding of text files, such as cp1252 or utf-16."
    )
    header: bool = Field(
        True, description="The transactions have a header; if not, name column1, column2 and so on."
    )
    sheet: str | None = Field(None, description="Sheet of the transactions in a workbook.")
    labels_sheet: str | None = Field(None, description="Sheet of the outcomes in a workbook.")
    decimal: DecimalMark | None = Field(None, description="Decimal mark, where 1,234 is unclear.")
    date_order: DateOrder | None = Field(
        None, description="Order of day, month and year, where 01/02/2024 is unclear."
    )
    timezone: Zone | None = Field(
        None, description="Time zone of the hour feature and the review day; UTC by default."
    )
    file_timezone: Zone | None = Field(
        None, description="Time zone of times without an offset, if it is not --timezone."
    )
    category: Names = Field((), description="Column to read as a category.")
    number: Names = Field((), description="Column to read as a number.")

    amount_unit: Literal["major", "minor"] | None = Field(
        None, description="Whether amounts are in major units (euros) or minor ones (cents)."
    )
    minor_units: Literal["iso", "stripe", "adyen"] | None = Field(
        None, description="Whose table of minor units applies; they differ for ISK and a few more."
    )
    currency: str | None = Field(
        None, description="Column of the amount's currency, or the code of the costs' one: EUR."
    )
    rate: dict[str, PositiveFloat] = Field(
        {}, description="Worth of one unit of a currency in the currency of the costs: EUR=1.08."
    )
    converted: bool = Field(False, description="The amounts are already in one currency.")
    refund: Conditions = Field((), description="COLUMN=VALUE of the rows that are refunds.")
    declined: Conditions = Field(
        (), description="COLUMN=VALUE of the rows that were declined; != names those that were not."
    )
    skip: Conditions = Field(
        (), description="COLUMN=VALUE of the rows that are not transactions; != names the others."
    )
    skip_shifted: bool = Field(
        False, description="Leave out rows whose cells don't line up with the header."
    )

    label_id: Names = Field((), description="Column of the transaction id in a labels file.")
    fraud_value: Values = Field((), description="Label that means fraud.")
    legitimate_value: Values = Field((), description="Label that means legitimate.")
    unknown_value: Values = Field((), description="Label that means that nobody knows.")
    reason: Names = Field((), description="Column of a dispute's reason.")
    fraud_reason: Values = Field((), description="Dispute reason that counts as fraud.")
    other_reason: Values = Field((), description="Dispute reason that does not count as fraud.")


def age_column(part: str) -> str | None:
    """The column inside `began(COL)`, a key part that means the event's day minus COL days."""
    match = re.fullmatch(r"began\((.+)\)", part)
    return match[1] if match else None
