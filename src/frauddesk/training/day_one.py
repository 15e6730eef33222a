"""A bundle of rules alone, for a business that has nothing to learn from yet."""

import numpy as np

from frauddesk.audit import Audit
from frauddesk.audit.exclusions import decide_exclusions
from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.secrets import schema_to_save
from frauddesk.config import Settings
from frauddesk.data.dataset import Dataset
from frauddesk.policy.policy import Policy
from frauddesk.policy.thresholds import default_capacity
from frauddesk.training.guards import WATCHING
from frauddesk.training.prepare import PreparedData
from frauddesk.training.record import lineage_of
from frauddesk.wording import counted


def audit_of_example(dataset: Dataset, settings: Settings) -> Audit:
    """Which columns a rule may read. Nothing is learnt, so nothing else about the rows matters."""
    verdicts = decide_exclusions(dataset, settings)
    return Audit(
        excluded=verdicts.excluded,
        keys_only=frozenset(verdicts.keys_only),
        findings=(),
        delay_curve=None,
        unmatured_share=None,
        readable=frozenset(verdicts.readable),
    )


def rules_alone(prepared: PreparedData, settings: Settings) -> Bundle:
    """The rows only show how transactions are written, so one is enough."""
    dataset, rules = prepared.dataset, prepared.rules
    transactions, capacity = dataset.transactions, settings.review_capacity
    notes = [
        "There is no model, so whatever no rule or list stops is approved. Once the service has "
        "traffic and outcomes, frauddesk train --db adds one."
    ]
    notes += [WATCHING] if WATCHING in prepared.notes else []
    if capacity is None:  # an example says nothing of the traffic to come
        usual = default_capacity(transactions.clock.day(transactions.time))
        capacity = max(usual, settings.reviews_per_analyst)
        notes.append(f"No --review-capacity was given, so it is {counted(capacity, 'review')}.")
    policy = Policy(
        costs=settings.costs,
        capacity=capacity,
        weekdays=settings.weekday_capacity,
        rules=rules,
        guarding=prepared.guarding,
        max_decline_rate=settings.max_decline_rate,
        challenging=prepared.challenging if settings.challenge else None,
    )
    reading = schema_to_save(dataset, prepared.audit.excluded, policy.columns, settings)
    # What the audit made of a few rows must not bind the first model.
    lineage = lineage_of(dataset, dataset.excluded, settings)
    amount, money = transactions.amount, reading.money
    priced = money and amount is not None and not np.isnan(amount).any()
    return Bundle.without_model(reading, policy, len(transactions), tuple(notes)).model_copy(
        update={
            "label_delay": dataset.timeline.delay,
            "lineage": lineage.model_copy(update={"unreadable": prepared.unreadable}),
            "required": (next(iter(money.signs)),) if money and priced else (),
        }
    )
