"""A checkout that asks frauddesk before it charges. It needs only the standard library.

With `frauddesk serve` running: FRAUDDESK_API_KEY=... python examples/checkout.py [URL]
"""

import json
import logging
import os
import sys
from collections.abc import Callable
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

Payment = dict[str, Any]


class FraudDesk:
    def __init__(self, url: str, key: str, timeout: float = 0.5) -> None:
        self.url, self.key, self.timeout = url, key, timeout

    def call(self, method: str, path: str, body: Any = None) -> Any:
        """The answer, or None if the service is away. Sending a request twice is safe."""
        headers = {"Authorization": f"Bearer {self.key}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        for _ in range(2):
            try:
                request = Request(self.url + path, data, headers, method=method)
                with urlopen(request, timeout=self.timeout) as response:
                    return json.load(response)
            except OSError as error:
                if isinstance(error, HTTPError) and error.code < 500:
                    raise ValueError(json.load(error)["detail"]) from None
                logging.warning("frauddesk did not answer: %s", error)
        return None

    def report_fraud(self, either_id: str) -> None:
        """Call this when a chargeback comes in, with your id or the processor's."""
        if self.call("POST", "/v1/outcomes", {"id": either_id, "fraud": True}) is None:
            raise ConnectionError("The chargeback was not recorded. Send it again later.")


def checkout(
    desk: FraudDesk,
    payment: Payment,
    charge: Callable[[Payment], tuple[str, bool]],
    challenge: Callable[[Payment], str] | None = None,
) -> str:
    """`charge` gives the processor's id, and whether the payment went through. `challenge` asks
    the customer for 3-D Secure or a code, and gives "passed", "failed" or "abandoned"."""
    answer = desk.call("POST", "/v1/decisions", payment)
    # Here an outage lets payments through. Your business may prefer to hold large ones.
    decision = "approve" if answer is None or answer["shadow"] else answer["decision"]
    path = answer and f"/v1/decisions/{quote(answer['id'], safe='')}"
    if decision == "challenge" and challenge is not None:
        result = challenge(payment)
        desk.call("PATCH", path, {"challenge": result})
        if result != "passed":
            return f"challenge {result}"
    elif decision not in ("approve", "review"):
        return "declined"
    processor_id, paid = charge(payment)
    if answer is not None:
        happened = {"processor_id": processor_id, "status": "approved" if paid else "declined"}
        desk.call("PATCH", path, happened)
    if not paid:
        return "declined"
    return "held for review" if decision == "review" else "paid"


def pretend_to_charge(_: Payment) -> tuple[str, bool]:
    return f"ch_{os.urandom(6).hex()}", True


if __name__ == "__main__":
    url = sys.argv[1] if sys.argv[1:] else "http://127.0.0.1:8000"
    service = FraudDesk(url, os.environ["FRAUDDESK_API_KEY"])
    for example in service.call("GET", "/v1/examples") or ():
        print(checkout(service, example, pretend_to_charge, lambda _: "passed"), example)
