"""Monitoring the service's database, and what the console and the metrics then show."""

import pytest
from desk_kit import Desk, add_accounts, open_desk
from prometheus_client.parser import text_string_to_metric_families
from serving_kit import decide, eventually, serving

import frauddesk
from frauddesk import InputError
from frauddesk.serving.session import DecisionRequest


def metrics(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return {(one.name, *one.labels.values()): one.value for one in samples}


def titles(result, level="attention"):
    return [one["title"] for one in result.findings if one["level"] == level]


def test_a_result_reaches_the_page_and_the_metrics(world, db):
    with open_desk(world, db) as desk:
        admin = desk.person("lead")
        assert "has not been checked" in admin.read("/model-health")
        assert ("frauddesk_monitor_needs_attention",) not in metrics(desk.client)
        with pytest.raises(InputError, match="no transactions"):
            frauddesk.monitor("serving", db=db)
        for payment in world.new[:80]:
            decide(desk.client, payment | {"amount": round(float(payment["amount"]) * 100)})
        for stray in range(10):
            desk.client.post("/v1/outcomes", json={"id": f"other {stray}", "fraud": True})
        result = frauddesk.monitor("serving", db=db)
        assert {one["kind"] for one in result.findings} >= {"inputs", "unmatched"}
        assert "as if in cents" in admin.read("/model-health")
        shown = metrics(desk.client)
        assert shown["frauddesk_monitor_needs_attention",] == 1
        assert shown["frauddesk_monitor_check_failing", "inputs"] == 1
        assert shown["frauddesk_monitor_check_ran", "matured"] == 0
        assert 0 < shown["frauddesk_monitor_age_seconds",] < 3_600
        desk.sql("UPDATE health_checks SET checked_at = checked_at - 3 * 86400000000")
        assert "This result is 3 days old" in admin.read("/model-health")


def test_a_problem_that_has_ended_is_over_and_declines_stay_unknown(world, sqlite_db):
    stuck = [payment | {"amount": 9} for payment in world.new[:100]]
    stuck[:8] = [payment | {"card": stuck[0]["card"]} for payment in stuck[:8]]  # a rule declines
    with serving(world.bundle(), sqlite_db, world.history, [world.labels]) as client:
        made = [decide(client, one)["decision"] for one in [*stuck, *world.new[100:1500:4]]]
    result = frauddesk.monitor(world.backtested() / "model", db=sqlite_db)
    assert [one["level"] for one in result.findings if one["subject"] == "amount"][:1] == ["over"]
    assert "'amount' is stuck on one value" in titles(result, "over")
    assert "decline" in made[:100]
    assert not result.summary["matured"]["includes_declines"]


def test_checks_span_a_promotion_and_notice_silence(world, db):
    def note(result):
        return next(one["note"] for one in result.summary["checks"] if one["kind"] == "matured")

    def send(payments):
        writer = desk.client.app.app.app.state.writer
        desk.client.portal.call(
            writer.run, lambda turn: turn.decide(list(map(DecisionRequest, payments)))
        )

    first = world.bundle()
    second = first.model_copy(update={"policy": first.policy.model_copy(update={"capacity": 9})})
    earlier = [one for one in world.new if one["time"] < "2025-05-06"]
    earlier = [one | {"amount": 9} if one["time"] > "2025-05-04" else one for one in earlier]
    later = world.new[len(earlier) :][:10]
    with open_desk(world, db, world.history, [world.labels]) as desk:
        runtime = desk.client.runtime
        send(earlier)
        frauddesk.promote(second, db=db)
        eventually(lambda: runtime.model == second.id)
        send(later)
        result = frauddesk.monitor("serving", db=db)
        assert result.summary["data"]["rows"] == len(earlier) + len(later)
        assert f"decided {len(earlier):,} of" in result.summary["notes"][0]
        assert "'amount' is stuck on one value" in titles(result)
        assert "Transactions stopped arriving" not in titles(result)
        assert result.summary["matured"]["rows"] > 0

        fitted_since = second.reference.model_copy(update={"end": runtime.now})
        refitted = frauddesk.monitor(second.model_copy(update={"reference": fitted_since}), db=db)
        assert "fitted on their period" in note(refitted)

        desk.sql("UPDATE log SET recorded_at = recorded_at - 4 * 86400000000")
    assert "Transactions stopped arriving" in titles(frauddesk.monitor("serving", db=db))


def test_reviews_that_are_all_legitimate_are_found(world, sqlite_db):
    bundle = world.bundle()
    usual = bundle.reference.performance
    good = usual.overall["precision"].model_copy(update={"low": 0.9})
    usual = usual.model_copy(update={"overall": usual.overall | {"review_precision": good}})
    reference = bundle.reference.model_copy(update={"performance": usual})
    with serving(bundle.model_copy(update={"reference": reference}), sqlite_db) as client:
        add_accounts(sqlite_db)
        desk = Desk(world, client)
        analyst = desk.person("ana")
        for number in range(28):
            analyst.judge(desk.alert(f"alert {number}", card=900 + number), "legitimate")
    assert "More reviews are false alarms" in titles(frauddesk.monitor("serving", db=sqlite_db))
