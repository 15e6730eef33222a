"""What a check of a model's health can say."""

from dataclasses import dataclass, field
from typing import Literal

from frauddesk.evaluation.evidence import Figures

Kind = Literal[
    "inputs", "features", "scores", "queue", "alerts", "unmatched", "reviews", "reports", "matured"
]
# `watch` is worth knowing, and `over` has ended. Only `attention` sets the exit status.
Level = Literal["attention", "watch", "over"]

CHECKS: dict[Kind, str] = {
    "inputs": "Broken inputs",
    "queue": "Reviews against capacity",
    "reports": "Fraud reported so far",
    "matured": "Matured periods",
    "alerts": "Alert and decline rates",
    "reviews": "Reviews judged legitimate",
    "unmatched": "Outcomes that match no transaction",
    "features": "Drift in features",
    "scores": "Drift in scores",
}
# That one check raises a false alarm in a month. It shares this among all that it tests.
CHANCE = 0.005
REFIT = "refit on recent data (frauddesk train --db URL, or --train-window with a file)"
NEW_FRAUD = (
    "Look for what the reported frauds share, and stop it with a rule now. "
    f"Then {REFIT}, which learns from reports before their period matures."
)


@dataclass(frozen=True)
class Finding:
    title: str
    moved: str
    action: str
    first: int | None = None  # day
    last: int | None = None
    level: Level = "attention"
    subject: str | None = None  # the column, feature or figure


@dataclass
class Result:
    """Of one check."""

    findings: list[Finding] = field(default_factory=list)
    checked: bool = True
    note: str = ""  # what it could not see, and how to change that
    figures: Figures = field(default_factory=dict)


def unchecked(why: str) -> Result:
    return Result(checked=False, note=why)


NO_REFERENCE = (
    "The bundle has no reference, because an earlier frauddesk made it. "
    "Run frauddesk train or frauddesk backtest again to get one."
)
