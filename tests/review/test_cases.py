"""The queue, claims, verdicts and deadlines."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from desk_kit import field, open_desk, text_of
from serving_kit import card_number, decide, eventually

from frauddesk import InputError


def listed(person, path="/"):
    return [int(case) for case in re.findall(r'aria-label="Case (\d+)"', person.get(path).text)]


def test_a_customer_has_one_open_case_however_alerts_arrive(desk, world):
    payments = [
        world.payment(f"p{n}", f"2025-05-{n + 1:02} 12:00:00", amount=6000) for n in range(12)
    ]
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda payment: decide(desk.client, payment), payments * 2))
    assert {answer["decision"] for answer in answers} == {"review"}
    assert desk.sql("SELECT alerts, amount FROM cases") == [(12, 72_000)]
    columns = "customer, label, opened_at, due_at, alerts, at_risk, reason, revision"
    with pytest.raises(sa.exc.IntegrityError):
        desk.sql(f"INSERT INTO cases ({columns}) SELECT {columns} FROM cases")


def test_a_decision_that_is_not_stored_opens_no_case(sqlite_desk, world):
    sqlite_desk.client.runtime.listeners.append(lambda *_: 1 / 0)
    response = sqlite_desk.client.post("/v1/decisions", json=world.payment("a", amount=6000))
    assert response.status_code == 500
    assert sqlite_desk.sql("SELECT count(*) FROM cases") == [(0,)]


def test_shadow_opens_no_case_and_no_customer_means_a_case_each(world, sqlite_db):
    with open_desk(world, sqlite_db, shadow=True) as desk:
        assert desk.pay("a", amount=6000)["decision"] == "review"
        assert desk.record("a")["review"] is None
        assert "Shadow mode opens no cases" in desk.person("ana").read("/")
    with open_desk(world, sqlite_db, day=1, customer="none") as desk:
        assert [desk.alert("b"), desk.alert("c")] == [1, 2]
        assert "No earlier payment" in desk.person("ana").read("/cases/2")
    with (
        pytest.raises(InputError, match="card, merchant, none"),
        open_desk(world, sqlite_db, customer="x"),
    ):
        pass


def test_the_queue_is_ordered_searched_and_claimed(desk):
    for number, amount in enumerate([6_000, 900_000_000, 2_000_000]):
        desk.alert(f"pay-{number}", 901 + number, amount)
    ana, ben = desk.person("ana"), desk.person("ben")
    assert listed(ana) == [2, 3, 1]
    assert listed(ana, "/?order=age") == [1, 2, 3]
    assert listed(ana, "/?least=10000") == [2, 3]
    assert "Today's reviews 2 of 3" in ana.read("/")
    for search, found in {card_number(903): [3], "pay-0": [1], "#2": [2], "%": []}.items():
        address = ana.post("/filter", q=search).headers["location"]
        assert card_number(903) not in address
        assert listed(ana, address) == found
    mistyped = "5" + card_number(903)[1:]
    assert mistyped[4:12] not in ana.post("/filter", q=mistyped).headers["location"]

    assert [ana.next_case(), ben.next_case(), ana.next_case()] == [2, 3, 2]
    assert (listed(ana, "/?view=mine"), listed(ana, "/?view=unclaimed")) == ([2], [1])
    assert "ana is working on this case, so nothing" in text_of(ben.judge(2, "fraud"))
    assert ben.post("/cases/2/claim").status_code == 422
    assert ana.post("/cases/2/renew").status_code == 204
    assert ana.next_case(skip=2) == 1

    desk.sql("UPDATE cases SET claimed_until = claimed_until - 901000000 WHERE id = 3")
    assert ana.next_case(skip=2) == 1
    assert ana.post("/cases/3/claim").status_code == 303
    assert ben.post("/cases/3/renew").status_code == 409
    assert desk.person("lead").post("/cases/3/take-over").status_code == 303
    assert listed(ana, "/?view=mine") == []


def test_a_verdict_covers_only_what_the_analyst_saw(sqlite_desk):
    desk, ana = sqlite_desk, sqlite_desk.person("ana")
    case = desk.alert("a")
    form = ana.form_of(case)
    desk.alert("b")
    ana.judge(case, "fraud", **form, note=f"Card {card_number(901)} was stolen")
    assert [desk.record(id_)["verdict"] for id_ in "ab"] == ["fraud", None]
    stale = ana.judge(case, "legitimate", **form, note="Typed with care")
    assert "since you opened" in text_of(stale)
    assert "Typed with care" in text_of(stale)
    assert ana.judge(case, "maybe").status_code == 422
    assert ana.judge(case, "fraud", note="x" * 2001).status_code == 422

    ana.judge(case, "legitimate")
    assert [desk.record(id_)["review"]["action"] for id_ in "ab"] == ["decline", "approve"]
    page = ana.read(f"/cases/{desk.alert('c')}")
    assert "Case 2" in page
    assert f"Card ************{card_number(901)[-4:]} was stolen" in page
    figures = desk.person("lead").read("/overview")
    assert "Money stopped 6,000" in figures
    assert "Alerts per fraud found 2.0" in figures
    assert "ana 2 1 1 0 0" in figures


def test_features_follow_verdicts_and_a_restart_agrees(world, db):
    steps = {901: ["fraud"], 902: ["fraud", "inconclusive"], 903: ["fraud", "legitimate"]}
    steps |= {904: ["legitimate", "chargeback"], 905: ["chargeback", "fraud", "legitimate"]}
    expected = [1, 0, 0, 1, 1]
    with open_desk(world, db) as desk:
        ana = desk.person("ana")
        for card, changes in steps.items():
            case = desk.alert(f"p{card}", card)
            for change in changes:
                if change == "chargeback":
                    desk.client.post("/v1/outcomes", json={"id": f"p{card}", "fraud": True})
                else:
                    assert ana.judge(case, change).status_code == 303
        records = [desk.record(f"p{card}") for card in steps]
        assert [one["label"] for one in records] == ["fraud", None, "legitimate", "fraud", "fraud"]
        assert [one["verdict"] for one in records[:2]] == ["fraud", "inconclusive"]
        assert records[0]["outcomes"][0]["known_at"].startswith("2025-04-20T12:00:00")
        assert [desk.known_frauds(f"q{card}", card) for card in steps] == expected
        disputed = re.findall(r"p90\d", desk.person("lead").read("/disagreements"))
        assert disputed == ["p905", "p904"]
    with open_desk(world, db, day=6) as desk:
        assert [desk.known_frauds(f"r{card}", card) for card in steps] == expected


def test_a_case_shows_the_customers_past_and_shared_fraud(world, sqlite_db):
    with open_desk(world, sqlite_db, world.history, [world.labels]) as desk:
        ana, regular = desk.person("ana"), world.new[0]["card"]
        case = desk.alert("a", regular, merchant="shop_new")
        page = ana.read(f"/cases/{case}")
        earlier = world.history.read_text().count(regular)
        assert earlier - 3 <= int(re.search(r"(\d+) earlier payments", page)[1]) <= earlier
        assert "Amount 6,000.00 (stands out)" in page
        assert "shop_new (stands out) new; most often" in page
        assert "Rule “huge” says review" in page
        assert regular not in page

        other, shared = desk.alert("b", 902, merchant="shop_new"), "shop_new (on this payment) 1 1"
        assert shared not in page
        ana.judge(other, "fraud")
        assert shared in ana.read(f"/cases/{case}")
        ana.judge(other, "inconclusive")
        assert shared not in ana.read(f"/cases/{case}")


def test_the_deadline_goes_by_the_wall_clock_and_takes_the_cheaper_action(desk, world):
    case, _ = desk.alert("a"), desk.alert("b", 902)
    desk.day += 30
    desk.pay("later", 903, 0.5)
    assert desk.record("a")["review"]["action"] is None

    desk.sql("UPDATE alerts SET due_at = due_at - 86400000000 WHERE id = 'a'")
    record = eventually(lambda: (one := desk.record("a"))["review"]["action"] and one)
    costs, chance = world.bundle().policy.costs, record["probability"]
    loss, insult = 6000 + costs.chargeback_fee, costs.decline_cost + costs.margin * 6000
    cheaper = "decline" if (1 - chance) * insult < chance * loss else "approve"
    assert (record["review"]["action"], record["review"]["by"]) == (cheaper, "deadline")
    assert (record["verdict"], record["outcomes"]) == (None, [])
    ana = desk.person("ana")
    assert (listed(ana), listed(ana, "/?view=closed")) == ([2], [case])
    ana.judge(case, "fraud")
    assert desk.record("a")["label"] == "fraud"


def test_a_model_without_labels_has_a_desk_too(world, sqlite_db):
    with open_desk(world, sqlite_db, world.history, bundle="unlabelled") as desk:
        case = desk.alert("a", world.new[0]["card"], 900_000, country="BR")
        ana = desk.person("ana")
        assert "Anomaly score" in ana.read(f"/cases/{case}")
        ana.judge(case, "inconclusive")
        assert desk.record("a")["review"]["action"] == "approve"
        assert "1 matched" in desk.person("lead").upload("transaction_id\na\n")


def test_a_reported_fraud_is_not_approved_for_want_of_a_verdict(desk):
    case = desk.alert("a")
    desk.sql("UPDATE alerts SET fallback = 'approve'")
    desk.sql("UPDATE alerts SET reported = TRUE")
    desk.person("ana").judge(case, "inconclusive")
    assert desk.record("a")["review"]["action"] == "decline"


def test_release_in_a_stale_tab_leaves_the_current_case(sqlite_desk):
    earlier, current = sqlite_desk.alert("a", 901), sqlite_desk.alert("b", 902)
    ana, held = sqlite_desk.person("ana"), "SELECT id FROM cases WHERE claimed_by = 'ana'"
    forms = {}
    for case in (earlier, current):
        ana.post(f"/cases/{case}/claim")
        forms[case] = field(ana.get(f"/cases/{case}"), "case")
    ana.post("/release", case=forms[earlier])
    assert sqlite_desk.sql(held) == [(current,)]
    ana.post("/release", case=forms[current])
    assert sqlite_desk.sql(held) == []
