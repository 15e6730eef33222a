"""Tells from a stored decision's reasons what made it."""

from collections.abc import Sequence

from frauddesk.engine.reasons import FAILED_CHALLENGES
from frauddesk.models.scorer import Reason
from frauddesk.policy.actions import Action
from frauddesk.policy.memory import REMEMBERED
from frauddesk.policy.rules import GUARD

DECIDERS = ("model", "rule", "guard", "list")

_LISTS = ("rule:allow list", "rule:block list")
_QUEUE_FULL = "rule:queue full"
# These only tell why the model's first choice was not taken.
_LIMITS = (_QUEUE_FULL, "rule:decline limit", "rule:challenge limit", "rule:no challenge")
_MEMORIES = (REMEMBERED.feature, FAILED_CHALLENGES)


def decided_by(decision: str, rules: Sequence[Reason]) -> str:
    """Of all that asked for the decision, a list goes before a rule, and a rule before a guard."""
    asked = decision
    if any(one.feature == _QUEUE_FULL and "the rule says" in one.text for one in rules):
        asked = Action.REVIEW.word  # and its `when_full` decided
    names = [one.feature for one in rules if one.value == asked and one.feature not in _LIMITS]
    if decision not in (Action.DECLINE.word, Action.CHALLENGE.word):
        names = [name for name in names if name not in _MEMORIES]
    if any(name in _LISTS for name in names):
        return "list"
    guards = [name in _MEMORIES or name.startswith(f"rule:{GUARD}") for name in names]
    return "model" if not names else "guard" if all(guards) else "rule"
