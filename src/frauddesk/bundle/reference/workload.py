"""The usual traffic, and the reviews and declines that the model makes of it."""

from collections.abc import Iterator

import numpy as np

from frauddesk.arrays import Floats, Ints
from frauddesk.bundle.reference.model import LargePayments
from frauddesk.bundle.reference.recent import Recent, usual_of
from frauddesk.bundle.reference.usual import Calendar, Usual, rounded
from frauddesk.bundle.supervised import Supervised
from frauddesk.models.calibration import Scores
from frauddesk.policy.policy import Proposal
from frauddesk.policy.prices import DECLINE

_LARGE = 0.9  # the quantile of amounts


def traffic(recent: Recent) -> tuple[Usual, LargePayments | None]:
    """The daily counts of all transactions and of large ones."""
    past, rows = recent.past, recent.every
    calendar = Calendar(past.day[rows], past.stands_for[rows])
    volume = usual_of(calendar.count(np.ones(len(rows), bool)))
    if past.amount is None:
        return volume, None
    amount = np.fmax(past.amount[rows], 0)
    found = np.quantile(amount, _LARGE, weights=past.stands_for[rows], method="inverted_cdf")
    least = rounded(float(found), 2)
    return volume, LargePayments(least=least, count=usual_of(calendar.count(amount >= least)))


def workloads(
    recent: Recent, fit: Supervised | None, importance: dict[str, float]
) -> Iterator[tuple[Usual, Usual, Usual]]:
    """Reviews asked for, alerts and declines: by the final model, and then out of time."""
    past = recent.past
    scored = [(recent.calendar, recent.sample, recent.score)]
    if fit and len(rows := fit.scored_rows):
        calendar = Calendar(past.day[rows], past.stands_for[rows])
        scored.append((calendar, rows, fit.scores))
    for calendar, rows, score in scored:
        proposal, warm = (
            proposal_of(recent, rows, score),
            calendar.sum(recent.warm(rows, importance)) > 0,
        )
        declined = ~proposal.review & (proposal.fallback == DECLINE)
        yield (
            usual_of(calendar.count(proposal.review).only(warm)),
            usual_of(calendar.share(proposal.review | declined).only(warm)),
            usual_of(calendar.share(declined).only(warm)),
        )


def proposal_of(recent: Recent, rows: Ints, score: Floats) -> Proposal:
    """Without the reviews that are kept for unusual rows, and with no decline let through."""
    bundle, past = recent.bundle, recent.past
    policy, scores = bundle.policy.changed(let_through=None), Scores.of(score, bundle.calibrator)
    return policy.propose(scores, past.policy_rows(rows), past.ruling[rows])
