import json

import numpy as np
import polars as pl
import pytest

import frauddesk
from frauddesk.data.scoring_data import load_for_scoring
from frauddesk.data.simulator import ROLES, simulate
from frauddesk.engine.decide import decide
from frauddesk.errors import InputError
from frauddesk.policy.actions import DECISIONS
from frauddesk.policy.capacity import MemoryLedger
from frauddesk.policy.rows import PolicyRows

SETTINGS = ROLES | {
    "entity": ["card"],
    "label_delay": "10d",
    "test_from": "2025-03-10",
    "review_capacity": 3,
    "model": "linear",
}
RULES = [
    {"name": "busy card", "when": "card_count_1d >= 2", "action": "review"},
    {"name": "large", "when": "amount > 150", "action": "decline"},
    {"name": "trusted", "when": "card IN trusted", "action": "approve"},
    {"name": "small", "when": "amount < 5", "action": "exclude"},
]
TRUSTED = [f"card_{n:05}" for n in range(30)]
ABROAD = {"name": "abroad", "when": "country <> card_country", "action": "decline"}
IS_ABROAD = pl.col("country") != pl.col("card_country")


@pytest.fixture(scope="module")
def world():
    return simulate(cards=300, days=100)


@pytest.fixture(scope="module")
def ruled(world, tmp_path_factory):
    """A backtest with rules from a config, whose list is a file beside it."""
    folder = tmp_path_factory.mktemp("ruled")
    (folder / "trusted.txt").write_text("\n".join(TRUSTED))
    tables = "".join(
        "[[rules]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in rule.items())
        for rule in RULES
    )
    (folder / "my.toml").write_text('lists.trusted = { file = "trusted.txt" }\n' + tables)
    return run(world, config=folder / "my.toml", out=folder / "out", anomaly_share=0.3)


def run(world, transactions=None, labels=None, **settings):
    return frauddesk.backtest(
        world.transactions if transactions is None else transactions,
        labels=world.chargebacks if labels is None else labels,
        **SETTINGS | settings,
    )


def joined(result, world):
    raw = world.transactions.drop("time", "amount").rename({"transaction_id": "id"})
    return result.scores.join(raw, on="id").sort("time", "id")


def rule_named(result, name):
    return next(rule for rule in result.summary["rules"]["each"] if rule["name"] == name)


def cost(rows, decision):
    fraud, loss = pl.col("label") == 1, pl.col("amount").clip(0) + 15
    each = (
        pl.when(decision == "review").then(5 + fraud * 0.1 * loss)
        .when(decision == "decline").then(~fraud * (20 + 0.1 * pl.col("amount").clip(0)))
        .otherwise(fraud * loss)
    )  # fmt: skip
    return rows.select(each.sum()).item()


def counted_rows(result, world):
    return joined(result, world).drop_nulls("label").head(result.summary["test"]["rows"])


def test_rules_overrule_the_model_within_capacity(ruled, world):
    rows, trusted = joined(ruled, world), pl.col("card").is_in(TRUSTED)
    assert set(rows.filter(trusted)["decision"]) == {"approve"}
    assert set(rows.filter(~trusted, pl.col("amount") > 150)["decision"]) == {"decline"}
    assert "review" not in set(rows.filter(pl.col("amount") < 5)["decision"])
    assert rows.filter(decision="review")["time"].dt.date().unique_counts().max() == 3


def test_rules_come_first_among_the_reasons(ruled):
    reasons = ruled.alerts.filter(pl.col("amount") > 150)["reasons"]
    assert len(reasons)
    assert reasons.str.starts_with("rule “large” says decline: amount > 150; ").all()


def test_score_gives_the_decisions_of_the_backtest(ruled, world):
    tested = pl.col("transaction_id").is_in(ruled.scores["id"].implode())
    new, history = world.transactions.filter(tested), world.transactions.filter(~tested)
    scored = frauddesk.score(
        ruled.out / "model", new, history=history, labels=world.chargebacks, reasons=True
    ).scores
    assert scored["decision"].to_list() == ruled.scores["decision"].to_list()
    assert sorted(scored["reasons"].drop_nulls()) == sorted(ruled.alerts["reasons"])


def test_rows_one_at_a_time_give_the_decisions_of_the_backtest(ruled, world):
    bundle = frauddesk.load_bundle(ruled.out / "model")
    batch = load_for_scoring(
        bundle.reading,
        world.transactions,
        None,
        [world.chargebacks],
        delay=bundle.label_delay,
        needed=bundle.columns,
    )
    transactions, expected = batch.transactions, ruled.scores.sort("time", "id")
    inputs = bundle.inputs(transactions, batch.outcomes)
    ledger, decisions = MemoryLedger(), []
    for row in range(len(inputs) - len(expected), len(inputs)):
        one = np.array([row])
        decided = decide(bundle, inputs.rows(one), PolicyRows.of(transactions, one), ledger)
        decisions.append(DECISIONS[decided.decision.item()])
    np.testing.assert_array_equal(decisions, expected["decision"].to_list())
    assert {pool for (_, pool), taken in ledger.taken.items() if taken} >= {"main", "reserved"}


def test_a_rule_adds_what_a_backtest_without_it_loses(ruled, world):
    others = [rule for rule in RULES if rule["name"] != "large"]
    without = run(world, rules=others, lists={"trusted": TRUSTED}, anomaly_share=0.3)
    large, hit = rule_named(ruled, "large"), pl.col("amount") > 150
    gap = without.summary["test"]["cost"]["policy"] - ruled.summary["test"]["cost"]["policy"]
    assert large["adds"]["value"] == pytest.approx(gap, abs=0.01)
    assert large["hits"] == len(ruled.scores.filter(hit))
    precision = counted_rows(ruled, world).filter(hit)["label"].mean()
    assert large["precision"]["value"] == pytest.approx(precision)
    assert "amount &gt; 150" in ruled.report()


def test_an_unsupervised_bundle_takes_rules(world):
    roles = {name: SETTINGS[name] for name in ("time", "id", "amount", "entity", "review_capacity")}
    result = frauddesk.backtest(world.transactions, rules=RULES[:2], **roles)
    declined = result.scores["decision"] == "decline"
    assert declined.any()
    assert (declined == (result.scores["amount"] > 150)).all()
    assert rule_named(result, "large")["precision"]["value"] is None
    assert "busy card" in result.report()


def test_todays_rules_are_the_baseline_and_stay_out_of_the_bundle(world):
    result = run(world, rules=[ABROAD | {"policy": "today"}])
    today = result.summary["today"]
    decision = pl.when(IS_ABROAD).then(pl.lit("decline")).otherwise(pl.lit("approve"))
    assert today["cost"] == pytest.approx(cost(counted_rows(result, world), decision))
    gap = today["cost"] - result.summary["test"]["cost"]["policy"]
    assert today["saving"]["value"] == pytest.approx(gap, abs=0.01)
    assert today["verdict"] == "better"
    assert "better than today's policy" in result.summary["headline"][1]
    assert all(rule.is_guard for rule in result.bundle.policy.rules.rules)


def test_a_rule_that_blocked_is_unmeasurable_and_stays_on(world):
    since = "2025-02-10"
    blocked = IS_ABROAD & (pl.col("time").dt.date() >= pl.lit(since).str.to_date())
    ids = world.transactions.filter(blocked)
    labels = world.chargebacks.join(ids, on="transaction_id", how="anti")
    result = run(world, labels=labels, rules=[ABROAD | {"policy": "today", "blocked_since": since}])
    hits = joined(result, world).filter(IS_ABROAD)
    assert set(hits["decision"]) == {"decline"}
    assert hits["label"].is_null().all()
    assert result.summary["data"]["counts"]["blocked by today's policy, taken as unknown"] == len(
        ids
    )
    assert rule_named(result, "abroad")["verdict"] == "unmeasurable"
    assert result.summary["today"]["good_declined"] == 0
    assert "savings come on top of it" in result.report()

    scored = frauddesk.score(result.bundle, world.transactions, labels=labels).scores
    same = scored.join(result.scores, on="id")
    for column in ("probability", "label"):
        assert same[column].equals(same[f"{column}_right"])


def test_todays_score_is_no_model_input_and_a_sharp_one_wins(world):
    fraud = world.transactions["transaction_id"].is_in(
        world.chargebacks["transaction_id"].implode()
    )
    sharp = np.random.default_rng(0).normal(fraud.to_numpy() * -4.5)  # low is risky
    result = run(world, world.transactions.with_columns(risk=sharp), today_score="risk")
    assert "risk" in result.summary["data"]["excluded"]
    assert "risk" not in result.bundle.columns
    assert result.summary["today"]["saving"]["value"] < 0


def test_todays_decisions_are_priced_at_the_same_capacity_without_their_declines(world):
    decision = (
        pl.when(IS_ABROAD).then(pl.lit("Declined"))
        .when(pl.col("amount") > 40).then(pl.lit("Manual_Review"))
        .otherwise(pl.lit("approved"))
    )  # fmt: skip
    blocked = world.transactions.filter(IS_ABROAD)
    labels = world.chargebacks.join(blocked, on="transaction_id", how="anti")
    shuffled = world.transactions.with_columns(decision=decision).sample(
        fraction=1, shuffle=True, seed=1
    )
    result = run(world, shuffled, labels, today_decision="decision")
    today = result.summary["today"]
    assert today["blocked"] == len(joined(result, world).filter(IS_ABROAD))
    assert today["reviews_per_day"] <= 3 < today["unlimited"]["reviews_per_day"]
    made = decision.replace("Manual_Review", "review")
    assert today["unlimited"]["cost"] == pytest.approx(cost(counted_rows(result, world), made))
    assert "on top of what is blocked today" in result.summary["headline"][1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rules": [ABROAD | {"when": "seen = 1"}]}, "gives the label away"),
        ({"rules": [ABROAD | {"when": "card_cont_1h > 1"}]}, "Did you mean card_count_1h"),
        ({"lists": {"spare": ["a"]}}, "No rule looks in the list spare"),
        ({"today_score": "chanel"}, "Did you mean 'channel'"),
        ({"today_score": "channel"}, "needs numbers"),
        ({"today_decision": "channel"}, "--today-review"),
        ({"today_decision": "channel", "today_review": "phone"}, "never holds"),
    ],
)
def test_mistakes_are_refused_before_any_feature_is_computed(world, settings, message, caplog):
    fraud = pl.col("transaction_id").is_in(world.chargebacks["transaction_id"].implode())
    caplog.set_level("INFO", "frauddesk")
    with pytest.raises(InputError, match=message):
        run(world, world.transactions.with_columns(seen=fraud.cast(pl.Int8)), **settings)
    assert "Auditing" in caplog.text
    assert "Computing" not in caplog.text
