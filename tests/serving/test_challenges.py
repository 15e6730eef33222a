"""Challenges from the backtest to the service, and what their reported results change."""

import json
import runpy
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from desk_kit import field, open_desk
from serving_kit import card_number, decide, eventually, serving

import frauddesk
from frauddesk.api.serve import live
from frauddesk.data.outcomes import FRAUD, LEGITIMATE, UNKNOWN
from frauddesk.policy.actions import DECISIONS
from frauddesk.preview.run import replay_both
from frauddesk.serving.challenger import catch_up
from frauddesk.store import models, tables
from frauddesk.store.log import Log
from frauddesk.store.traffic import read_traffic
from frauddesk.training.refit import inherited

ASKED = 77.77  # the amount for which the bundle's rule asks for a challenge


def summary_of(world, name="challenging"):
    return json.loads((world.backtested(name) / "summary.json").read_text())


def cost_of(scores):
    """Of the matured rows: a young fraud has its label already, and is not counted."""
    rows = scores.filter(pl.col("time") <= pl.col("time").filter(label=0).max())
    loss = (pl.col("amount") + 15) * pl.col("label")
    sale = (20 + 0.1 * pl.col("amount")) * (1 - pl.col("label"))
    prices = {"approve": loss, "review": 5 + 0.1 * loss, "decline": sale}
    prices["challenge"] = 0.1 + 0.15 * loss + 0.1 * sale
    return sum(rows.filter(decision=word).select(own.sum()).item() for word, own in prices.items())


def test_the_reported_cost_is_that_of_the_decisions(world):
    summary = summary_of(world)
    scores = pl.read_parquet(world.backtested("challenging") / "scores.parquet")
    step, (policy, *_) = summary["challenge"], summary["test"]["policies"]
    assert summary["test"]["cost"]["policy"] == pytest.approx(cost_of(scores))
    parts = ("fraud_losses", "review_costs", "decline_costs", "challenge_costs")
    assert sum(policy[part] for part in parts) == pytest.approx(cost_of(scores))
    assert step["cost_with"] == pytest.approx(cost_of(scores))

    channel = {row["transaction_id"]: row["channel"] for row in world.new}
    assert {channel[id_] for id_ in scores.filter(decision="challenge")["id"]} == {"online"}
    assert step["eligible_share"] == pytest.approx(
        np.mean([c == "online" for c in channel.values()])
    )


def test_a_backtest_without_challenges_shows_what_they_would_add_and_makes_none(world):
    summary = summary_of(world, "labelled")
    step = summary["challenge"]
    assert not step["on"]
    assert step["challenged_share"] > 0
    assert step["cost_without"] == pytest.approx(summary["test"]["cost"]["policy"])
    assert list(summary["test"]["confusion"]) == ["approve", "review", "decline"]
    assert "challenge" not in {row["decision"] for row in world.scores().values()}


def test_the_service_gives_the_backtests_four_decisions(world, sqlite_db):
    scores, answers = world.scores("challenging"), []
    made = [scores[row["transaction_id"]]["decision"] for row in world.new]
    end = max(200, *(made.index(word) + 1 for word in ("review", "decline", "challenge")))
    for rows in (world.new[: end // 2], world.new[end // 2 : end]):
        with serving(
            world.bundle("challenging"), sqlite_db, world.history, [world.labels]
        ) as client:
            answers += [decide(client, row) for row in rows]
    assert [answer["decision"] for answer in answers] == made[:end]
    assert all(answer["reasons"] for answer in answers if answer["decision"] == "challenge")


def test_a_refit_goes_on_challenging(world):
    settings = inherited(world.bundle("challenging"))
    assert (settings["challenge"], settings["challenge_when"]) == (True, "channel = 'online'")
    assert "challenge" not in inherited(world.bundle())


class Caller:
    """One card's payments, an hour apart."""

    def __init__(self, world, client):
        self.world, self.client, self.hours = world, client, 0

    def payment(self, id_, amount=ASKED, card=901, device="phone", hours=1, **changes):
        self.hours += hours
        time = f"{datetime(2025, 4, 20) + timedelta(hours=self.hours):%Y-%m-%d %H:%M:%S}"
        own = {"amount": amount, "card": card_number(card), "device": device, "channel": "online"}
        return self.world.payment(id_, time, **own | changes)

    def pay(self, id_, amount=ASKED, result=None, **changes):
        decision = decide(self.client, self.payment(id_, amount, **changes))["decision"]
        if result:
            assert self.tell(id_, challenge=result).json()["challenge"] == result
        return decision

    def tell(self, id_, **said):
        return self.client.patch(f"/v1/decisions/{id_}", json=said)


def steady(world, **guarding):
    """The bundle with a model that never objects, so that only its memory does."""
    bundle = world.bundle("challenging")
    costs = bundle.policy.costs.model_copy(update={"challenge_cost": 1e6, "decline_cost": 1e6})
    guarding = bundle.policy.guarding.model_copy(update={"confidence": 2} | guarding)
    policy = bundle.policy.changed(costs=costs, capacity=0, guarding=guarding)
    return bundle.model_copy(update={"policy": policy})


def test_only_a_passed_payment_can_become_legitimate(world, db):
    with serving(bundle := steady(world), db) as client:
        caller = Caller(world, client)
        results = {"a": "passed", "b": "failed", "c": "abandoned", "d": None, "e": "passed"}
        for card, (id_, result) in enumerate(results.items()):
            assert caller.pay(id_, result=result, card=card) == "challenge"
        assert caller.tell("a", challenge="skipped").status_code == 422
        assert caller.tell("nobody", challenge="passed").status_code == 404
        caller.tell("b", status="approved")
        client.post("/v1/outcomes", json={"id": "e", "fraud": True})
        for day in range(20):
            caller.pay(f"later {day}", 5, card=100 + day, hours=24)
        labels = [client.get(f"/v1/decisions/{id_}").json()["label"] for id_ in results]
        assert labels == ["legitimate", None, None, None, "fraud"]
        assert "challenge" not in client.get("/v1/decisions/later 0").json()
        with client.runtime.database.reading() as connection:
            traffic = read_traffic(Log(connection), bundle)
        known = traffic.outcomes.known_before(traffic.as_of + 1)[:5].tolist()
        assert known == [LEGITIMATE, UNKNOWN, UNKNOWN, UNKNOWN, FRAUD]
        assert traffic.outcomes.log.weight[[0, 4]].sum() == pytest.approx(5)
    exported = frauddesk.export("decisions", db=db).sort("time").head(5)
    assert exported["challenge"].to_list() == list(results.values())
    assert exported["label"].to_list() == labels


def test_repeated_failures_end_in_a_decline_but_lock_nobody_out(world, db):
    with serving(steady(world), db) as client:
        caller = Caller(world, client)
        for day in range(9):
            assert caller.pay(f"usual {day}", 5, hours=24) == "approve"
        assert caller.pay("first", result="failed", device="stolen 1") == "challenge"
        caller.tell("first", challenge="abandoned")  # still one
        assert caller.pay("smaller", 5, "abandoned", device="stolen 2") == "challenge"
        assert caller.pay("third", 5, "failed", device="stolen 3") == "challenge"
        last = decide(client, caller.payment("fourth", 5, device="stolen 4"))
        assert last["decision"] == "decline"
        assert "failed or abandoned 3 challenges" in last["reasons"][0]["text"]
        assert caller.pay("at home", 5) == "approve"
        assert caller.pay("at a counter", 5, device=None, channel="in_store") == "approve"
        assert caller.pay("next day", 5, device="stolen 5", hours=25) == "approve"


def test_a_passed_challenge_lifts_a_remembered_decline(world, sqlite_db):
    bundle, blocked = steady(world, confidence=0), {"amount": 66.66}
    with serving(bundle, sqlite_db) as client:
        caller = Caller(world, client)
        assert caller.pay("declined", **blocked) == "decline"
        assert caller.pay("no way out", 5, channel="in_store") == "decline"
        assert caller.pay("unanswered", 5) == "challenge"
        assert caller.pay("proved", 5, "passed") == "challenge"
        assert caller.pay("free", 5) == "approve"

    decider, caller = live(bundle), Caller(world, None)
    assert decider.decide(caller.payment("declined", **blocked)).decision == "decline"
    for result, then in (("failed", "challenge"), ("passed", "approve")):
        assert decider.decide(caller.payment(result, 5)).decision == "challenge"
        assert decider.amend(result, challenge=result)
        assert decider.decide(caller.payment(f"after {result}", 5)).decision == then


def test_erase_leaves_what_is_remembered_of_others_at_the_same_time(world, db):
    def kept():
        with client.runtime.database.reading() as connection:
            return [len(connection.execute(table.select()).all()) for table in memory]

    memory = tables.remembered_declines, tables.guarded_customers, tables.failed_challenges
    bundle = steady(world, confidence=0)
    rules = bundle.policy.rules
    (guard,) = (rule for rule in rules.rules if "66.66" in rule.when)
    guard = guard.model_copy(update={"name": "guard: dear"})
    others = tuple(rule for rule in rules.rules if "77.77" in rule.when)
    policy = bundle.policy.changed(rules=rules.model_copy(update={"rules": (guard, *others)}))
    with serving(bundle.model_copy(update={"policy": policy}), db) as client:
        caller = Caller(world, client)
        for day in range(9):
            for card in (1, 2):
                caller.pay(f"usual {day} {card}", 5, card=card, hours=24 * (card == 1))
        for card in (1, 2):
            own = {"card": card, "device": f"stolen {card}", "hours": 0}
            assert caller.pay(f"failed {card}", result="failed", **own) == "challenge"
            assert caller.pay(f"declined {card}", 66.66, **own) == "decline"
        assert kept() == [2, 2, 4]
        frauddesk.erase(id="declined 1", db=db)
        assert kept() == [1, 1, 2]
        assert caller.pay("again", 5, card=2, device="stolen 2", channel="in_store") == "decline"
        frauddesk.erase(id="declined 2", db=db)
        assert kept() == [0, 0, 0]


def test_only_after_a_pass_is_a_refusal_the_issuers(world, sqlite_db):
    with serving(steady(world), sqlite_db) as client:
        caller = Caller(world, client)
        for card, result in enumerate(("passed", "failed")):
            caller.pay(result, card=card)
            caller.tell(result, status="declined")
            caller.tell(result, challenge=result)
        with client.runtime.database.reading() as connection:
            traffic = read_traffic(Log(connection), client.runtime.bundle)
    assert traffic.transactions.refused.tolist() == [True, False]


def test_the_checkout_example_charges_only_after_a_pass(world, sqlite_db):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/checkout.py"))
    with serving(steady(world), sqlite_db) as client:
        desk, caller = example["FraudDesk"]("", ""), Caller(world, client)
        desk.call = lambda method, path, body: client.request(method, path, json=body).json()
        for result, wanted in (("abandoned", "challenge abandoned"), ("passed", "paid")):
            said = example["checkout"](
                desk, caller.payment(result), lambda _: ("ch_1", True), lambda _, own=result: own
            )
            record = client.get(f"/v1/decisions/{result}").json()
            assert (said, record["challenge"]) == (wanted, result)
            assert record["status"] == ("approved" if result == "passed" else None)


def test_the_desk_measures_abandonment_and_publishes_it(world, sqlite_db):
    with open_desk(world, sqlite_db) as desk:
        lead, caller = desk.person("lead"), Caller(world, desk.client)
        assert "Abandonment" not in lead.read("/policy")
        rule = '[[rules]]\nname = "ask"\nwhen = "amount = 77.77"\naction = "challenge"\n'
        text = f'based_on = 1\nchallenge = true\nchallenge_when = "%s"\n{rule}'
        for wrong, problem in (("probability > 0.5", "own columns"), ("nothing = 1", "nothing")):
            refused = lead.post("/policy/preview", change="text", text=text % wrong)
            assert refused.status_code == 422
            assert "Line 3" in refused.text
            assert problem in refused.text
        given = {"accepted": "yes", "note": "3-D Secure"}
        lead.post("/policy/publish", change="text", text=text % "channel = 'online'", **given)
        eventually(lambda: desk.client.runtime.policy == 2)

        for card, result in enumerate(["passed"] * 28 + ["abandoned"] * 10 + ["failed"] * 2):
            assert caller.pay(f"p{card}", result=result, card=card) == "challenge"
        page = lead.read("/policy")
        assert "Abandonment, measured 25% 10 of 40" in page
        assert "Abandonment, assumed 10%" in page
        offer = {"change": "abandonment", "rate": field(lead.get("/policy"), "rate"), "based_on": 2}
        assert "challenge_abandon_rate = 0.25" in lead.post("/policy/preview", **offer).text
        lead.post("/policy/publish", **offer, **given)
        assert "Abandonment, assumed 25%" in lead.read("/policy")

        assert "Challenged Abandoned" in lead.read("/payments?decision=challenge")
        seq = desk.sql("SELECT max(seq) FROM decisions")[0][0]
        assert "The challenge was failed" in lead.read(f"/payments/{seq}")


def test_a_published_challenge_rule_outlives_a_bundle_that_challenged(world, sqlite_db, tmp_path):
    bundle = steady(world)
    rules = bundle.policy.rules
    rules = rules.model_copy(update={"rules": tuple(one for one in rules.rules if one.is_guard)})
    policy = bundle.policy.changed(rules=rules, challenging=None)
    plain = bundle.model_copy(update={"policy": policy})
    assert plain.id != bundle.id
    with serving(bundle, sqlite_db) as client:
        rule = '[[rules]]\nname = "ask"\nwhen = "amount = 55.55"\naction = "challenge"\n'
        (file := tmp_path / "policy.toml").write_text(frauddesk.show_policy(db=sqlite_db) + rule)
        frauddesk.publish_policy(file, db=sqlite_db, yes=True)
        frauddesk.promote(plain, db=sqlite_db)
        eventually(lambda: client.runtime.model == plain.id)
        caller = Caller(world, client)
        assert caller.pay("online", 55.55) == "challenge"
        assert caller.pay("at a counter", 55.55, channel="in_store") == "approve"
    paused = frauddesk.pause_guards(db=sqlite_db).difference
    assert {line[2:14] for line in paused} == {"rule “guard:"}


def test_a_bundle_that_challenges_can_be_promoted_while_challenges_are_off(
    world, sqlite_db, tmp_path
):
    def publish(text):
        (file := tmp_path / "policy.toml").write_text(text)
        return frauddesk.publish_policy(file, db=sqlite_db, yes=True).difference

    def with_rules(rules):
        own = bundle.policy.rules.model_copy(update={"rules": tuple(rules)})
        return bundle.model_copy(update={"policy": bundle.policy.changed(rules=own)})

    bundle, strict = steady(world), {"action": "challenge", "when_full": "decline"}
    rules = bundle.policy.rules.rules
    with serving(with_rules(one for one in rules if one.is_guard), sqlite_db) as client:
        publish(frauddesk.show_policy(db=sqlite_db).replace("challenge = true", ""))
        softer = with_rules(one.model_copy(update=strict) if one.is_guard else one for one in rules)
        frauddesk.promote(softer, db=sqlite_db)
        text = frauddesk.show_policy(db=sqlite_db)
        assert not publish(text)
        assert publish(text.replace("review_cost = 5", "review_cost = 6")) == (
            "- review_cost = 5.0",
            "+ review_cost = 6.0",
        )
        eventually(lambda: client.runtime.bundle.policy.costs.review_cost == 6)
        caller = Caller(world, client)
        assert caller.pay("asked") == "approve"
        assert [caller.pay(f"burst {n}", 5, hours=0) for n in range(30)][-1] == "decline"
    published = frauddesk.policy_history(db=sqlite_db)[0].written.published
    assert not [name for kind, name in published if kind == "rule"]


def test_previews_and_the_challenger_replay_a_passed_challenge(world, sqlite_db):
    with serving(bundle := steady(world, confidence=0), sqlite_db) as client:
        frauddesk.start_challenger(bundle.model_copy(update={"typical": {}}), db=sqlite_db)
        caller = Caller(world, client)
        made = [caller.pay("declined", 66.66), caller.pay("unanswered", 5)]
        made += [caller.pay("proved", 5, "passed"), caller.pay("free", 5)]
        assert made == ["decline", "challenge", "challenge", "approve"]
        catch_up(database := client.runtime.database)
        with database.reading() as connection:
            replayed, _ = replay_both(Log(connection), bundle, bundle, 30, {})
            shadowed = models.decisions(connection).sort("seq")["shadowed"].to_list()
    assert ([DECISIONS[one] for one in replayed.decision], shadowed) == (made, made)


def test_erase_reaches_the_condition_for_a_challenge(world, sqlite_db, tmp_path):
    with serving(steady(world), sqlite_db, customer="device") as client:
        text = frauddesk.show_policy(db=sqlite_db).replace(
            "channel = 'online'", "device != 'kiosk'"
        )
        (file := tmp_path / "policy.toml").write_text(text)
        frauddesk.publish_policy(file, db=sqlite_db, yes=True)
        eventually(lambda: client.runtime.policy == 2)
        caller = Caller(world, client)
        assert caller.pay("before", device="kiosk") == "approve"
        frauddesk.erase("kiosk", db=sqlite_db)
        assert "kiosk" not in frauddesk.show_policy(db=sqlite_db)
        eventually(lambda: "kiosk" not in client.runtime.bundle.policy.challenging.when)
        assert caller.pay("after", device="kiosk") == "challenge"


def test_refit_and_monitor_count_stored_challenges(world, sqlite_db):
    with serving(steady(world), sqlite_db, world.history, [world.labels]) as client:
        caller = Caller(world, client)
        for card, result in enumerate(("passed", "passed", "failed", None)):
            assert caller.pay(f"p{card}", result=result, card=card) == "challenge"
    assert sum(frauddesk.monitor("serving", db=sqlite_db).summary["queue"]["asked"]) == 0
    refitted = frauddesk.train(db=sqlite_db, model="linear", parameters={"l2": 30})
    assert refitted.bundle.policy.challenging.when == "channel = 'online'"
    notes = " ".join(refitted.assumptions)
    assert "challenges not passed have no outcome: 2 transactions" in notes
    assert "those not passed: 2 challenges" in notes
    assert "the draw" not in notes
