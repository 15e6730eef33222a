"""What screening reports about a transaction."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from frauddesk.chain.calls import Call, Transaction
from frauddesk.chain.movements import Movement


class FindingKind(StrEnum):
    """The patterns that screening looks for."""

    REENTRANCY = "reentrancy"
    PRICE_MANIPULATION = "price_manipulation"
    FLASH_LOAN = "flash_loan"


@dataclass(frozen=True, slots=True)
class ChainFinding:
    """One pattern that was found in a transaction."""

    kind: FindingKind
    contract: str  # the one entered again, the one that acted on the price, or the lender
    text: str
    calls: dict[str, Call]  # the calls that show it, each under the part that it plays


@dataclass(frozen=True, slots=True)
class Screening:
    """All that screening found in one transaction."""

    transaction: Transaction
    findings: list[ChainFinding]
    movements: list[Movement]
    gains: dict[str, dict[str, int]]  # party, then asset, then amount

    @property
    def tx(self) -> str:
        return self.transaction.id

    @property
    def alert(self) -> bool:
        """A flash loan alone is context, and no alert."""
        return any(finding.kind is not FindingKind.FLASH_LOAN for finding in self.findings)

    @property
    def kinds(self) -> list[str]:
        return [
            kind.value for kind in FindingKind if any(own.kind is kind for own in self.findings)
        ]

    def as_json(self) -> dict[str, Any]:
        """The transaction's line in the output of `frauddesk chain screen`."""
        line: dict[str, Any] = {
            "tx": self.tx,
            "alert": self.alert,
            "kinds": self.kinds,
            "evidence": [self._evidence(finding) for finding in self.findings],
            "gains": {
                party: {asset: str(amount) for asset, amount in assets.items()}
                for party, assets in self.gains.items()
            },
        }
        untraced = self.transaction.untraced
        return line if untraced is None else line | {"alert": None, "error": untraced}

    def _evidence(self, finding: ChainFinding) -> dict[str, Any]:
        return {
            "kind": finding.kind.value,
            "contract": finding.contract,
            "text": finding.text,
            "calls": [
                {"role": role, **self.transaction.describe(call)}
                for role, call in finding.calls.items()
            ],
        }
