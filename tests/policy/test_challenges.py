"""The fourth decision: its price, who may get it, its limit, and rules that ask for it."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import frauddesk
from frauddesk import InputError
from frauddesk.api.serve import live
from frauddesk.bundle.published import under, written_in
from frauddesk.config import Costs, load_settings
from frauddesk.config.durations import DAY
from frauddesk.data.outcomes import UNDATED, OutcomeLog, Outcomes, after_challenges
from frauddesk.data.simulator.online import BUSINESSES
from frauddesk.engine.decide import replay
from frauddesk.models.calibration import Scores
from frauddesk.policy.actions import DECISIONS, NO_RULE
from frauddesk.policy.capacity import allocate
from frauddesk.policy.challenges import Challenging
from frauddesk.policy.policy import Policy
from frauddesk.policy.rows import PolicyRows
from frauddesk.policy.rules import Operand, Rule, RuleSet

SAFE, DOUBTFUL, SURE = 0.001, 0.1, 0.99
ONLINE = RuleSet(
    rules=(Rule(name="online", action="challenge", when="online = 1", sql="(v0 = 1)"),),
    operands=(Operand(source="column", name="online"),),
)


def rows_of(size, online=1, amount=200.0):
    time, column = np.arange(size), pl.Series(np.broadcast_to(online, size).copy())
    return PolicyRows(time, time // DAY, np.broadcast_to(amount, size), lambda _: column, None)


def decided(probability, rows=None, asks=(), terms=None, **fields):
    """Every row hits all the rules in `asks`."""
    rules = RuleSet(rules=tuple(Rule(name="r", when="x", sql="v0", **one) for one in asks))
    fields = {"capacity": 0, "challenging": Challenging(condition=ONLINE, **terms or {})} | fields
    policy, probability = Policy(costs=Costs(), rules=rules, **fields), np.array(probability)
    ruling = rules.ruling(np.ones((len(probability), len(asks)), bool))
    rows = rows or rows_of(len(probability))
    return [
        DECISIONS[one] for one in replay(policy, Scores(probability, probability), rows, ruling)
    ]


@given(st.floats(0, 1), st.floats(0, 5_000), st.booleans())
def test_the_cheapest_action_is_taken_of_those_that_can_be(p, amount, online):
    loss, sale = p * (amount + 15), (1 - p) * (20 + 0.1 * amount)
    cost = {"approve": loss, "review": 5 + 0.1 * loss, "decline": sale}
    cost |= {"challenge": 0.1 + 0.15 * loss + 0.1 * sale} if online else {}
    (made,) = decided([p], rows_of(1, int(online), amount), capacity=1)
    assert cost[made] == pytest.approx(min(cost.values()))


def test_nothing_is_challenged_unless_that_is_turned_on():
    assert decided([SAFE, DOUBTFUL, SURE]) == ["approve", "challenge", "decline"]
    assert decided([SAFE, DOUBTFUL, SURE], challenging=None) == ["approve", "approve", "decline"]


ASK, STRICT = {"action": "challenge"}, {"action": "challenge", "when_full": "decline"}


@pytest.mark.parametrize(
    ("asks", "online", "wanted"),
    [
        ([ASK], 1, ["challenge", "challenge"]),
        ([ASK], 0, ["approve", "decline"]),
        ([STRICT], 1, ["challenge", "decline"]),
        ([STRICT], 0, ["decline", "decline"]),
        ([ASK, STRICT], 1, ["challenge", "decline"]),
        ([STRICT, {"action": "approve"}], 1, ["approve", "approve"]),
        ([ASK, {"action": "decline"}], 1, ["decline", "decline"]),
        ([ASK, {"action": "exclude"}], 1, ["challenge", "challenge"]),
        ([ASK, {"action": "review"}], 1, ["review", "challenge"]),
        ([ASK, {"action": "review", "when_full": "decline"}], 1, ["review", "decline"]),
        ([STRICT, {"action": "review"}], 0, ["review", "decline"]),
    ],
)
def test_a_rule_asks_for_a_challenge(asks, online, wanted):
    room = int(any(one["action"] == "review" for one in asks))
    assert decided([SAFE, SURE], rows_of(2, online), asks, capacity=room) == wanted


def test_a_rule_needs_challenges_turned_on():
    rule = {"name": "new", "when": "amount > 5"} | ASK
    with pytest.raises(InputError, match="Set challenge = true"):
        load_settings(rules=[rule])
    assert load_settings(rules=[rule], challenge=True).rules[0].action == "challenge"


@given(
    st.lists(st.sampled_from([SAFE, DOUBTFUL, 0.4, SURE]), min_size=1, max_size=60),
    st.sampled_from([0, 0.1, 0.3]),
    st.sampled_from([0, 0.1, 1]),
)
def test_both_limits_hold_at_every_moment_and_on_spark(probability, challenges, declines):
    terms = Challenging(max_rate=challenges)
    policy = Policy(costs=Costs(), capacity=0, challenging=terms, max_decline_rate=declines)
    size, scores = len(probability), Scores(np.array(probability), np.array(probability))
    proposal = policy.propose(scores, rows_of(size), np.full(size, NO_RULE, np.int8))
    made = allocate(policy, proposal).decision
    for word, rate in (("challenge", challenges), ("decline", declines)):
        so_far = (made == DECISIONS.index(word)).cumsum()
        assert (so_far <= rate * np.arange(1, size + 1) + 1e-9).all()
    assert (allocate(policy, proposal.claiming()).decision == made[proposal.claims]).all()


def test_over_a_limit_comes_the_next_cheapest_action():
    full = {"max_rate": 0}
    assert decided([DOUBTFUL, 0.4], terms=full) == ["approve", "decline"]
    assert decided([SURE], max_decline_rate=0) == ["challenge"]
    assert decided([SURE], terms=full, max_decline_rate=0) == ["approve"]
    assert decided([SAFE], asks=[ASK], terms=full) == ["challenge"]


def test_failures_never_soften_a_decision_and_end_in_a_decline():
    rows = replace(rows_of(5, [1, 1, 1, 1, 0]), failures=np.array([0, 1, 2, 3, 3]))
    made = decided([SAFE, SAFE, SURE, SAFE, SAFE], rows, terms={"max_rate": 0}, max_decline_rate=0)
    assert made == ["approve", "challenge", "decline", "decline", "approve"]


def test_passed_challenges_stand_for_the_rest():
    """Of 200 frauds and 1,000 good payments, 30 and 900 pass."""
    frauds, passed = np.arange(30), np.arange(1_200) < 930
    log = OutcomeLog(frauds, frauds >= 0, np.full(30, UNDATED), frauds * 0, ("",), ~passed)
    outcomes = Outcomes(log, np.arange(1_200), DAY)
    rates = {"stops": 0.85, "loses": 0.1, "now": 9 * DAY}
    weight = after_challenges(outcomes, passed, ~passed, **rates).log.weight
    assert (weight[:30].sum(), weight[30:930].sum()) == pytest.approx((200, 1_000))
    few = ~passed & (np.arange(1_200) < 940)
    weight = after_challenges(outcomes, passed, few, **rates).log.weight
    assert weight[passed].sum() == pytest.approx(940)


@pytest.mark.parametrize(
    ("when", "wanted"), [("amount > 1", "challenge"), ("amount > 2", "decline")]
)
def test_guards_challenge_what_they_can_and_decline_the_rest(shop, when, wanted):
    given = {"challenge": True, "challenge_when": when}
    written = written_in(shop.bundle)
    softer = tuple(rule.model_copy(update=STRICT) for rule in written.rules)
    written = written.model_copy(update={"rules": softer, "settings": written.settings | given})
    decider = live(under(shop.bundle, written))
    made = [decider.decide(payment).decision for payment in shop.card_testing(30)]
    assert set(made[-10:]) == {wanted}


def test_the_flag_for_guards_needs_challenges_turned_on(shop):
    roles = {k: v for k, v in BUSINESSES["shop"].settings.items() if not k.startswith("label")}
    for challenge, action in ((True, "challenge"), (False, "decline")):
        settings = {"model": "none", "challenge": challenge, "challenge_guards": True}
        policy = frauddesk.train(shop.history[:20], **roles | settings).bundle.policy
        assert {rule.action for rule in policy.rules.rules} == {action}
