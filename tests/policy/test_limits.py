"""The limit on the model's declines, and the place of a rule's review in a full queue."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from serving_kit import decide, serving

import frauddesk
from frauddesk.arrays import concatenated, take
from frauddesk.config import Costs
from frauddesk.config.durations import DAY, HOUR
from frauddesk.data.simulator import ROLES, simulate
from frauddesk.engine.decide import replay
from frauddesk.models.calibration import Scores
from frauddesk.policy.actions import APPROVE, DECLINE, MUST_DECLINE, NO_RULE, REVIEW
from frauddesk.policy.capacity import allocate
from frauddesk.policy.policy import Policy
from frauddesk.policy.rows import PolicyRows
from frauddesk.policy.rules import Rule, RuleSet
from frauddesk.policy.thresholds import places_for_rules

RULE = Rule(name="r", action="review", when="x", sql="v0", comes_first=True)
SAFE, DOUBTFUL, SURE = 0.001, 0.1, 0.99


def rows_at(time):
    time = np.asarray(time, np.int64)
    return PolicyRows(time, time // DAY, np.full(len(time), 200.0), column=None, ids=None)


def decided(probability, time, hits=(), rules=(), **fields):
    policy = Policy(costs=Costs(), rules=RuleSet(rules=rules), **fields)
    ruling = policy.rules.ruling(np.array(hits, bool).reshape(len(time), len(rules)))
    scores = Scores(np.array(probability), np.array(probability))
    return replay(policy, scores, rows_at(time), ruling).tolist()


def flooded(rule, **fields):
    """The model wants six reviews in the morning, and the rule two at noon."""
    time, hits = [9 * HOUR] * 6 + [12 * HOUR] * 2, [0] * 6 + [1] * 2
    made = decided([DOUBTFUL] * 6 + [SAFE] * 2, time, hits, (rule,), capacity=4, **fields)
    return made[:6].count(REVIEW), made[6:].count(REVIEW)


def test_the_model_leaves_places_for_the_reviews_that_rules_will_ask_for():
    day, hour = np.repeat(np.arange(10), 2), np.full(20, 12)
    held = places_for_rules(np.ones(20, bool), day, hour)
    assert held == (2,) * 13 + (0,) * 11
    assert flooded(RULE, held_places=held, held_for=(RULE.checksum,)) == (2, 2)
    assert flooded(RULE) == (2, 2)  # published after the fit


def test_no_place_is_held_for_a_rule_that_is_old_expired_or_in_shadow():
    for change in ({"comes_first": False}, {"expires_at": 0}, {"shadow": True}):
        assert flooded(RULE.model_copy(update=change)) == (4, 0)


def test_places_that_rules_did_not_need_go_to_the_model_as_the_day_ends():
    made = decided([DOUBTFUL] * 5, [23 * HOUR] * 5, [0] * 5, (RULE,), capacity=4)
    assert made.count(REVIEW) == 4


@pytest.mark.parametrize(
    ("when_full", "expected"),
    [
        (["model"], [APPROVE, DECLINE]),
        (["approve"], [APPROVE, APPROVE]),
        (["decline"], [DECLINE, DECLINE]),
        (["approve", "decline", "model"], [DECLINE, DECLINE]),
    ],
)
def test_a_rule_says_what_happens_when_the_queue_is_full(when_full, expected):
    rules = tuple(RULE.model_copy(update={"when_full": one}) for one in when_full)
    made = decided([SAFE, SAFE, SURE], [0, 1, 2], [1] * 3 * len(rules), rules, capacity=1)
    assert made == [REVIEW, *expected]


@given(
    st.lists(st.tuples(st.integers(0, 9), st.sampled_from("ssmr")), min_size=1, max_size=60),
    st.sampled_from([0, 0.1, 0.3]),
    st.integers(0, 60),
)
def test_the_models_declines_never_pass_their_share_however_the_rows_are_split(rows, rate, cut):
    kind = np.array([kind for _, kind in rows])
    time = np.cumsum([max(gap - 6, 0) * 4 * DAY for gap, _ in rows])
    probability = np.where(kind == "m", SURE, SAFE)
    ruling = np.where(kind == "r", MUST_DECLINE, NO_RULE).astype(np.int8)
    policy = Policy(costs=Costs(), capacity=0, max_decline_rate=rate)
    proposal = policy.propose(Scores(probability, probability), rows_at(time), ruling)
    made = allocate(policy, proposal).decision
    assert (made[kind == "r"] == DECLINE).all()
    own = (made == DECLINE) & (kind == "m")
    for row in np.flatnonzero(kind == "m"):
        recent = time[: row + 1] > time[row] - 30 * DAY
        assert own[row] == (own[:row][recent[:row]].sum() + 1 <= rate * recent.sum() + 1e-9)

    # As on Spark, whose driver sees only each partition's claims.
    parts = [take(proposal, part) for part in (slice(cut), slice(cut, None))]
    granted = allocate(policy, concatenated([part.claiming() for part in parts])).decision
    assert granted.tolist() == made[np.concatenate([part.claims for part in parts])].tolist()


def test_a_new_limit_starts_with_a_usual_days_declines_and_no_more():
    probability = [SURE] * 4 + [SAFE] * 294 + [SURE] * 3
    made = decided(probability, range(301), capacity=0, max_decline_rate=0.01, usual_day=200)
    assert np.flatnonzero(np.array(made) == DECLINE).tolist() == [0, 1, 299]


def test_what_the_model_may_not_decline_is_reviewed_if_there_is_room():
    assert decided([SURE] * 2, [0, 1], capacity=1, max_decline_rate=0) == [REVIEW, APPROVE]


RATE = 0.01
SETTINGS = ROLES | {
    "entity": ["card"],
    "label_delay": "10d",
    "test_from": "2025-02-25",
    "review_capacity": 1,
    "model": "linear",
    "decline_cost": 1,
    "margin": 0,
}
LARGE = {"name": "large", "when": "amount > 150", "action": "review", "when_full": "approve"}


@pytest.fixture(scope="module")
def shop():
    return simulate(cards=200, days=75)


@pytest.fixture(scope="module")
def limited(shop, tmp_path_factory):
    out = tmp_path_factory.mktemp("limited")
    given = {"rules": [LARGE], "max_decline_rate": RATE, "out": out}
    return frauddesk.backtest(shop.transactions, labels=shop.chargebacks, **SETTINGS, **given), out


def test_a_backtest_keeps_the_limit_and_prices_it(limited):
    result, out = limited
    figures, scores = result.summary["decline_limit"], result.scores
    assert 0 < (scores["decision"] == "decline").mean() <= RATE < figures["declined_share_without"]
    assert figures["good_spared"] > 0
    assert figures["cost"]["low"] < figures["cost"]["value"] < figures["cost"]["high"]
    assert result.bundle.policy.decline_floor > 0
    days = scores["time"].dt.date().value_counts()["count"]
    assert result.bundle.policy.usual_day == pytest.approx(days.median(), rel=0.2)
    assert "The limit on declines" in (out / "report.html").read_text()
    unseen = scores.filter(pl.col("amount") > 150, pl.col("decision") != "review")
    assert result.summary["rules"]["each"][0]["queue_full"] == len(unseen) > 0


def test_the_service_keeps_the_limit_across_a_restart_and_says_so(shop, limited, db):
    policy = limited[0].bundle.policy.changed(
        max_decline_rate=0.02, decline_floors=(), usual_day=100
    )
    costs = policy.costs.model_copy(update={"decline_cost": 0.01})
    bundle = limited[0].bundle.model_copy(update={"policy": policy.changed(costs=costs)})
    sent = shop.transactions.sort("time").head(240)
    answers = []
    for part in (sent[:130], sent[130:]):
        with serving(bundle, db) as client:
            rows = part.with_columns(pl.selectors.temporal().cast(pl.String))
            answers += [decide(client, row) for row in rows.to_dicts()]
    batch = frauddesk.score(bundle, sent, reasons=True).scores
    assert [answer["decision"] for answer in answers] == batch["decision"].to_list()
    assert (batch["decision"] == "decline").sum() == 4
    for words in ("has reached its limit", "queue was full, so the rule says approve"):
        said = [any(words in one["text"] for one in answer["reasons"]) for answer in answers]
        assert said == batch["reasons"].str.contains(words).fill_null(False).to_list()
        assert any(said)
