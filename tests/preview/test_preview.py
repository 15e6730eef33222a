"""A policy's preview on stored traffic."""

import json

import pytest
from desk_kit import open_desk
from serving_kit import card_number, decide, serving
from typer.testing import CliRunner

import frauddesk
from frauddesk.cli import app
from frauddesk.policy.actions import DECISIONS
from frauddesk.preview import worker
from frauddesk.preview.run import replay_both
from frauddesk.store import policies
from frauddesk.store.lock import opened
from frauddesk.store.log import Log

RULES = """
[lists]
watched = [{merchants}]

[[rules]]
name = "dear by day"
when = "amount > 60 AND hour BETWEEN 9 AND 17 AND probability > 0.0001"
action = "review"
when_full = "decline"

[[rules]]
name = "busy merchant"
when = "count(merchant, '7h') >= 2 AND sum(amount, card, '9d') > 50"
action = "decline"
expires = "2025-04-21 12:00"

[[rules]]
name = "known card"
when = "merchant IN watched AND card_count_1d < 1"
action = "approve"

[[rules]]
name = "trial"
when = "amount > 20"
action = "decline"
shadow = true
"""


def with_rule(db, folder, when, action="decline", more=""):
    file = folder / "policy.toml"
    rule = f'\n[[rules]]\nname = "new"\nwhen = "{when}"\naction = "{action}"\n{more}'
    file.write_text(frauddesk.show_policy(db=db) + rule)
    return file


def rule_named(summary, name):
    (rule,) = (one for one in summary["rules"]["each"] if one["name"] == name)
    return rule


def test_a_preview_decides_as_the_service_does_under_that_policy(world, new_database, tmp_path):
    traffic, past = world.new[:250], (world.history, [world.labels])
    traffic[30], traffic[34] = traffic[34], traffic[30]  # one arrives late, and one early
    previewed, published = new_database(), new_database()
    merchants = ", ".join(json.dumps(row["merchant"]) for row in traffic[:8])

    def serve(db):
        with open_desk(world, db, *past) as desk:
            blocked = {"action": "block", "entity": "card", "value": traffic[5]["card"]}
            assert desk.person("lead").post("/lists", reason="Stolen", **blocked).status_code == 303
            return {row["transaction_id"]: decide(desk.client, row)["decision"] for row in traffic}

    as_it_was = serve(previewed)
    file = tmp_path / "policy.toml"
    text = frauddesk.show_policy(db=previewed).replace("review_capacity = 3", "review_capacity = 6")
    file.write_text(text + RULES.format(merchants=merchants))
    with opened(previewed) as database, database.reading() as connection:
        draft = policies.draft(log := Log(connection), file.read_text())
        before, after = replay_both(log, draft.current, draft.proposed, 30, {})
    with serving(world.bundle(), published):
        frauddesk.publish_policy(file, db=published, yes=True)
    as_published = serve(published)

    def decisions(replay):
        ids = replay.traffic.transactions.id.gather(replay.traffic.rows)
        made = zip(ids, replay.decision, strict=True)
        return {id_: DECISIONS[one] for id_, one in made if id_ in as_it_was}

    assert decisions(before) == as_it_was
    assert decisions(after) == as_published
    moved = {(as_it_was[id_], now) for id_, now in as_published.items()}
    assert moved >= {("approve", "review"), ("approve", "decline"), ("decline", "decline")}


@pytest.fixture
def judged(world, sqlite_db, tmp_path):
    """Payments of 7: two old frauds, an old good one, one that was declined, and two young
    ones, of which one is disputed. With no reviews, the model approves them all."""
    with serving(world.bundle(), sqlite_db):
        text = frauddesk.show_policy(db=sqlite_db).replace("capacity = 3", "capacity = 0")
        (file := tmp_path / "no reviews.toml").write_text(text)
        frauddesk.publish_policy(file, db=sqlite_db)
    with open_desk(world, sqlite_db) as desk:
        for card, id_ in enumerate(["fraud 1", "fraud 2", "good", "declined"]):
            desk.pay(id_, card + 901, 7)
        desk.client.patch("/v1/decisions/declined", json={"status": "declined"}).raise_for_status()
        for number in range(40):  # past the label delay
            desk.pay(f"other {number}", 910 + number, 5)
        desk.pay("disputed", 905, 7), desk.pay("young", 906, 7)
        for id_ in ("fraud 1", "fraud 2", "disputed"):
            desk.client.post("/v1/outcomes", json={"id": id_, "fraud": True}).raise_for_status()
        yield desk


def test_the_change_is_priced_on_matured_outcomes_alone(judged, sqlite_db, tmp_path):
    file, out = with_rule(sqlite_db, tmp_path, "amount = 7"), tmp_path / "preview.json"
    done = CliRunner().invoke(app, ["policy", "check", str(file), "--db", sqlite_db, "--out", out])
    assert done.exit_code == 0, done.output
    summary = json.loads(out.read_text())

    outcomes = {"frauds": 2, "good": 1, "disputed": 1, "young": 1, "unknown": 1}
    assert summary["changed"]["each"] == [
        {"from": "approve", "to": "decline", "count": 6, "amount": 6 * 7, **outcomes}
    ]
    loss, lost_sale = 7 + 15, 20 + 0.7
    cost, rule = summary["cost"], rule_named(summary, "new")
    assert cost["change"]["value"] == pytest.approx(lost_sale - 2 * loss)
    assert cost["change"]["low"] < cost["change"]["value"] < 0 < cost["change"]["high"]
    assert cost["provisional"]["value"] == pytest.approx(2 * lost_sale - 3 * loss)
    assert (rule["hits"], rule["adds"]["value"]) == (6, pytest.approx(2 * loss - lost_sale))
    assert {one["id"]: one["outcome"] for one in summary["samples"]}["declined"] == "unknown"
    said = " ".join(done.output.split())
    assert "disputed already (provisional)" in said
    assert "preview a period" not in said
    assert "raise the decline rate from 0% to 13%" in said
    assert len(frauddesk.policy_history(db=sqlite_db)) == 2

    recent = frauddesk.check_policy(file, db=sqlite_db, days=2).summary
    assert (recent["rows"], recent["cost"]["change"]["value"]) == (4, None)
    assert recent["notes"][0].startswith("Outcomes take 14 days to mature.")


def test_a_rule_in_shadow_changes_nothing_and_has_a_worth(judged, sqlite_db, tmp_path):
    file = with_rule(sqlite_db, tmp_path, "amount = 7", more="shadow = true")
    summary = frauddesk.check_policy(file, db=sqlite_db).summary
    assert (summary["changed"]["count"], summary["cost"]["change"]["value"]) == (0, 0)
    assert rule_named(summary, "new")["adds"]["value"] == pytest.approx(2 * 22 - 20.7)


def test_listed_cards_are_found_behind_their_stand_ins(judged, sqlite_db, tmp_path, monkeypatch):
    monkeypatch.setenv("FRAUDDESK_LIST_KEY", "k" * 32)
    (tmp_path / "stolen.txt").write_text(f"{card_number(901)}\n{card_number(905)}\n")
    lists = '[lists]\nstolen = { file = "stolen.txt" }'
    file = with_rule(sqlite_db, tmp_path, "card IN stolen", more=lists)
    result = frauddesk.check_policy(file, db=sqlite_db)
    assert {one["id"] for one in result.summary["samples"]} == {"fraud 1", "disputed"}
    assert card_number(901) not in json.dumps(result.summary)


def test_a_large_log_is_previewed_alike_in_another_process(judged, tmp_path, monkeypatch):
    database = judged.client.runtime.database
    file = with_rule(database.path, tmp_path, "count(merchant, '2d') > 2")
    with database.reading() as connection:
        draft = policies.draft(Log(connection), file.read_text())
    here = frauddesk.check_policy(file, db=database.path)
    monkeypatch.setattr(worker, "SMALL_LOG", 0)
    monkeypatch.delattr(worker, "preview")
    apart = worker.preview_beside_service(database, draft.current, draft.proposed, 30, {})
    assert apart.summary == here.summary
    assert here.summary["changed"]["count"]


def test_an_empty_database_and_wrong_days(world, sqlite_db, tmp_path):
    with serving(world.bundle(), sqlite_db):
        file = with_rule(sqlite_db, tmp_path, "amount > 0")
    result = frauddesk.check_policy(file, db=sqlite_db)
    assert (result.rows, result.needs_confirming) == (0, False)
    assert rule_named(result.summary, "new")["hits"] == 0
    with pytest.raises(frauddesk.InputError, match="--days"):
        frauddesk.check_policy(file, db=sqlite_db, days=0)
    with pytest.raises(frauddesk.InputError, match="would change the input"):
        frauddesk.check_policy(file, db=sqlite_db, out=file)


def test_a_rule_is_run_again_when_only_its_list_changes(judged, sqlite_db, tmp_path):
    file = with_rule(sqlite_db, tmp_path, "amount IN odd", more="[lists]\nodd = [7]")
    frauddesk.publish_policy(file, db=sqlite_db, yes=True)
    file.write_text(file.read_text().replace("[7]", "[5]"))
    assert rule_named(frauddesk.check_policy(file, db=sqlite_db).summary, "new")["hits"] == 40
