"""A business with no history: rules from one example row, and a model once there is traffic."""

import polars as pl
import pytest
from desk_kit import Desk, add_accounts
from serving_kit import decide, serving

import frauddesk
from frauddesk.data.simulator import ROLES, simulate
from frauddesk.errors import InputError

SHOP = {role: ROLES[role] for role in ("id", "time", "amount")} | {"entity": ["card"]}
RULES = [
    {"name": "burst", "when": "count(card, '10m') >= 2", "action": "decline"},
    {
        "name": "large",
        "when": "amount > 500 AND country <> 'GB'",
        "action": "review",
        "when_full": "decline",
    },
    {"name": "watch", "when": "hour = 12", "action": "decline", "shadow": True},
]
EXAMPLE = {"id": "t0", "time": "2025-01-01 12:00:00", "amount": 19.99, "card": "c", "country": "GB"}


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    path = tmp_path_factory.mktemp("day-one") / "example.csv"
    pl.DataFrame([EXAMPLE]).write_csv(path)
    return path


@pytest.fixture(scope="module")
def bundle(example):
    roles = {"id": "id", "time": "time", "amount": "amount", "entity": ["card"]}
    trained = frauddesk.train(example, model="none", rules=RULES, out=example.parent / "b", **roles)
    assert repr(trained).startswith("No model")
    return frauddesk.load_bundle(example.parent / "b")


def payments():
    burst = [EXAMPLE | {"id": f"t{n}", "time": f"2025-03-01 12:0{n}:00"} for n in range(1, 4)]
    large = {"id": "t4", "time": "2025-03-01 13:00:00", "amount": 900.0, "country": "FR"}
    return [*burst, EXAMPLE | large]


def test_rules_decide_alone_live_and_in_a_file(bundle, db):
    with serving(bundle, db) as client:
        answers = [decide(client, payment, explain="true") for payment in payments()]
        again = decide(client, payments()[0])
    assert [one["decision"] for one in answers] == ["approve", "approve", "decline", "review"]
    assert {one["probability"] for one in answers} == {None}
    said = [[reason["feature"] for reason in one["reasons"]] for one in (*answers, again)]
    assert said == [[], [], ["rule:burst"], ["rule:large"], []]
    scores = frauddesk.score(bundle, pl.DataFrame(payments()), reasons=True).scores
    assert scores["decision"].to_list() == [one["decision"] for one in answers]
    assert scores["reasons"][2] == "rule “burst” says decline: count(card, '10m') >= 2"


def test_the_desk_works_without_a_model(bundle, sqlite_db):
    with serving(bundle, sqlite_db) as client:
        add_accounts(sqlite_db)
        desk = Desk(None, client)
        for payment in payments():
            decide(client, payment)
        lead, case = desk.person("lead"), desk.record("t4")["review"]["case"]
        assert "No model yet Rule “large” says review" in lead.read(f"/cases/{case}")
        for page in ("/", "/overview", "/health", "/lists"):
            assert lead.get(page).status_code == 200
        assert desk.sql("SELECT fallback FROM alerts") == [("decline",)]
        stored = desk.sql("SELECT reasons FROM decisions ORDER BY seq")
        assert ['"value":"shadow"' in reasons for (reasons,) in stored] == [True] * 3 + [False]
        assert "watch" not in client.get("/v1/decisions/t1").text
        assert lead.judge(case, "fraud").status_code == 303
        frauddesk.monitor(bundle, db=sqlite_db)


def test_the_roles_of_one_row_are_found(example):
    assert frauddesk.train(example, model="none").bundle.reading.amount == "amount"


def test_there_is_nothing_to_backtest():
    with pytest.raises(InputError, match="no model to fit"):
        frauddesk.backtest(simulate(cards=30, days=30).transactions, model="none", **SHOP)


def test_a_refit_adds_a_model_once_there_is_something_to_learn(sqlite_db):
    shop = simulate(cards=200, days=110)
    first = frauddesk.train(shop.transactions.head(1), model="none", rules=RULES, **SHOP).bundle
    with serving(first, sqlite_db), pytest.raises(InputError, match=r"[Tt]oo few|no transactions"):
        frauddesk.train(db=sqlite_db)
    with serving(first, sqlite_db, shop.transactions) as client:
        for id_, at in shop.chargebacks.select("transaction_id", ROLES["label_time"]).rows():
            outcome = {"id": id_, "fraud": True, "known_at": str(at)}
            assert client.post("/v1/outcomes", json=outcome).is_success
    second = frauddesk.train(db=sqlite_db, model="linear").bundle
    assert second.has_model
    assert second.calibrator is not None
    assert {rule.name for rule in second.policy.rules.rules} >= {"burst", "large", "watch"}
    frauddesk.promote(second, db=sqlite_db)
