"""What an entity can be, and how its key is spelled: `card+zip+began(account_age)`."""

import re
from typing import Literal

# A merchant is whoever is paid, and an address is a street address.
EntityKind = Literal["customer", "card", "device", "ip", "email", "merchant", "address", "other"]


def age_column(part: str) -> str | None:
    """The column inside `began(COL)`, a key part that means the event's day minus COL days."""
    match = re.fullmatch(r"began\((.+)\)", part)
    return match[1] if match else None
