"""What rules read beyond the row: the probability, the time and windows of their own."""

from datetime import timedelta

import polars as pl
import pytest

import frauddesk
from frauddesk.config import load_settings
from frauddesk.data.simulator import ROLES, simulate
from frauddesk.policy.compile import RuleError, compile_rules

ZONE = "Asia/Kolkata"
SETTINGS = ROLES | {
    "entity": ["card"],
    "label_delay": "10d",
    "test_from": "2025-02-25",
    "review_capacity": 1000,
    "model": "linear",
    "timezone": ZONE,
}
TIME = pl.col("time").dt.convert_time_zone(ZONE)
CONDITIONS = {
    "count": ("count(card + country, '5h') >= 1", pl.col("count") >= 1),
    "sum": ("SUM(amount, card, '11h') > 120", pl.col("sum") > 120),
    "distinct": ("count_distinct(card, merchant, '2d') > 2", pl.col("distinct") > 2),
    "by name": ('"card+country_count_5h" > 1', pl.col("count") > 1),
    "likely": ("probability > 0.02", pl.col("probability") > 0.02),
    "night": (
        "weekday IN ('Sat', 'sunday') AND hour < 9 AND minute >= 20",
        (TIME.dt.weekday() > 5) & (TIME.dt.hour() < 9) & (TIME.dt.minute() >= 20),
    ),
    "first": ("day_of_month = 1 AND month = 3", TIME.dt.strftime("%m-%d") == "03-01"),
}
RULES = [{"name": n, "when": when, "action": "review"} for n, (when, _) in CONDITIONS.items()]
RULES += [
    {"name": "watch", "when": "amount > 60", "action": "decline", "shadow": True},
    {"name": "brief", "when": "amount > 90", "action": "review", "expires": "2025-02-27"},
]


@pytest.fixture(scope="module")
def world():
    return simulate(cards=200, days=75)


@pytest.fixture(scope="module")
def plain(world):
    return frauddesk.backtest(world.transactions, labels=world.chargebacks, **SETTINGS)


@pytest.fixture(scope="module")
def ruled(world):
    return frauddesk.backtest(world.transactions, labels=world.chargebacks, rules=RULES, **SETTINGS)


@pytest.fixture(scope="module")
def rows(world, ruled):
    """The test period's rows, with their windows worked out by Polars."""
    raw = world.transactions.rename({"transaction_id": "id"}).sort("time")
    for name, key, length, value in [
        ("count", ["card", "country"], "5h", pl.len()),
        ("sum", ["card"], "11h", pl.col("amount").sum()),
        ("distinct", ["merchant"], "48h", pl.col("card").drop_nulls().n_unique()),
    ]:
        past = raw.rolling("time", period=length, closed="left", group_by=key).agg(**{name: value})
        raw = raw.join(past.unique([*key, "time"]), on=[*key, "time"], how="left").sort("time")
    return ruled.scores.join(raw.select("id", "count", "sum", "distinct"), on="id")


def hit(result, name):
    return set(result.alerts.filter(pl.col("reasons").str.contains(f"“{name}”"))["id"])


def compiled(bundle, *rules):
    return compile_rules(load_settings(rules=list(rules)).rules, {}, bundle.vocabulary())


@pytest.mark.parametrize("name", CONDITIONS)
def test_a_condition_hits_what_it_says(ruled, rows, name):
    expected = set(rows.filter(CONDITIONS[name][1])["id"])
    assert 0 < len(expected) < len(rows)
    assert hit(ruled, name) == expected


def test_a_rule_on_the_probability_is_priced_with_its_hits(ruled, rows):
    (rule,) = [one for one in ruled.summary["rules"]["each"] if one["name"] == "likely"]
    assert rule["hits"] == (rows["probability"] > 0.02).sum() > 0


def test_rules_leave_the_model_and_its_inputs_alone(ruled, plain):
    assert ruled.bundle.features == plain.bundle.features
    assert ruled.scores["probability"].equals(plain.scores["probability"])
    assert ruled.bundle.all_features.keys() - plain.bundle.all_features.keys() == {
        "card+country_count_5h", "card_amount_sum_11h", "merchant_distinct_card_2d",
    }  # fmt: skip


def test_a_rule_expires_at_the_end_of_its_day(ruled, rows):
    large = rows.filter(pl.col("amount") > 90)
    early = set(large.filter(TIME.dt.strftime("%m-%d") <= "02-27")["id"])
    assert hit(ruled, "brief") == early
    assert 0 < len(early) < len(large)


def test_a_rule_in_shadow_is_priced_and_decides_nothing(ruled, plain):
    assert not hit(ruled, "watch")
    declined = [set(one.scores.filter(decision="decline")["id"]) for one in (ruled, plain)]
    assert declined[0] <= declined[1]
    (rule,) = [one for one in ruled.summary["rules"]["each"] if one["name"] == "watch"]
    assert rule["hits"] > 100
    assert (rule["in_force"], rule["verdict"]) == (False, "worse")


def test_a_policy_swapped_under_a_model_decides_live_as_in_a_backtest(world, plain, ruled, rows):
    policy = ruled.bundle.policy.changed(rules=compiled(plain.bundle, *RULES))
    bundle = plain.bundle.revised(policy=policy)
    wanted = rows.filter(pl.col("time") < pl.col("time").min() + timedelta(days=5)).sort("time")
    sent = world.transactions.join(
        wanted.select(transaction_id="id"), on="transaction_id", maintain_order="right"
    )
    history = world.transactions.filter(pl.col("time") < sent["time"].min())
    decider = frauddesk.live(bundle, history=history, labels=world.chargebacks)
    answers = [decider.decide(row) for row in sent.to_dicts()]
    for name in ("count", "sum", "distinct", "night", "brief"):
        said = {a.id for a in answers if f"rule:{name}" in [r.feature for r in a.reasons]}
        assert said == hit(ruled, name) & set(wanted["id"]), name
    assert [bool(a.shadow_hits) for a in answers] == (wanted["amount"] > 60).to_list()
    assert not any("watch" in reason.text for a in answers for reason in a.reasons)
    assert {len(a.features) for a in answers} == {len(plain.bundle.features)}
    assert {a.model for a in answers} == {plain.bundle.id}


@pytest.mark.parametrize(
    ("when", "place", "message"),
    [
        ("amount > 5 AND contry = 'GB'", "contry", "Did you mean country"),
        ("amount > 5 AND\n  amount = = 3 OR hour = 1", "=", "not a SQL condition"),
        ("amount > 5 AND country = 'GB", "'GB", "not a SQL condition"),
        ("amount > 5 OR country IN risky", "risky", "not a list"),
        ("hour > 1 AND amount > 'lots'", "'lots'", "needs a number"),
        ("hour > 1 AND weekday = 6", "6", "'mon' to 'sun'"),
        ("hour > 1 AND probability > 80", "80", "from 0 to 1"),
        ("hour > 1 AND count(crad, '1h') > 1", "count(crad, '1h'", "Did you mean card"),
        ("hour > 1 AND count(card, 'soon') > 1", "count(card, 'soon'", "not a duration"),
        ("hour > 1 AND count(card) > 1", "count(card", r"Write it as count\(card, '1h'\)"),
        ("hour > 1 AND sum(country, card, '1h') > 1", "sum(country, card, '1h'", "--amount"),
    ],
)  # fmt: skip
def test_an_error_says_where_it_is(plain, when, place, message):
    with pytest.raises(RuleError, match=message) as refusal:
        compiled(plain.bundle, {"name": "new", "when": when, "action": "review"})
    error = refusal.value
    assert (error.rule, when[error.offset : error.offset + error.length]) == ("new", place)
    assert error.offset > 10


def test_without_outcomes_there_is_no_probability_to_read(world):
    settings = {name: SETTINGS[name] for name in ("id", "time", "amount", "entity")}
    with pytest.raises(RuleError, match="reads the probability"):
        frauddesk.train(world.transactions, rules=RULES, **settings)
