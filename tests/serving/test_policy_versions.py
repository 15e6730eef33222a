"""Publishing a policy beside a running service, and what becomes of it under other models."""

import threading
import tomllib
from functools import cache

import polars as pl
import pytest
import sqlalchemy as sa
from serving_kit import TEST_FROM, card_number, decide, eventually, serving
from typer.testing import CliRunner

import frauddesk
from frauddesk import InputError
from frauddesk.cli import app
from frauddesk.policy.written import PolicyError
from frauddesk.serving import live_cache
from frauddesk.store import policies, tables
from frauddesk.store.lock import opened
from frauddesk.store.log import Log
from frauddesk.store.policies import StaleError

ROLES = {"time": "time", "id": "transaction_id", "amount": "amount", "entity": ["card", "merchant"]}
QUICK = {"model": "linear", "parameters": {"l2": 30}, "label_delay": "14d"}


def rule(name, when, action="decline"):
    return f'\n[[rules]]\nname = "{name}"\nwhen = "{when}"\naction = "{action}"\n'


ODD = rule("odd", "amount = 13.13")


@cache
def _trained(history, labels):
    rules = [{"name": "huge", "when": "amount > 5000", "action": "decline"}]
    settings = ROLES | QUICK | {"label_time": "reported_at", "review_capacity": 3}
    return frauddesk.train(history, labels=labels, rules=rules, **settings).bundle


@pytest.fixture
def bundle(world):
    return _trained(world.history, world.labels)


@pytest.fixture
def other(bundle):
    """Another model, which came with another rule."""
    rules = bundle.policy.rules
    renamed = [
        one.model_copy(update={"name": "vast"}) if one.name == "huge" else one
        for one in rules.rules
    ]
    policy = bundle.policy.changed(rules=rules.model_copy(update={"rules": tuple(renamed)}))
    return bundle.model_copy(update={"policy": policy})


@pytest.fixture
def idle(bundle, sqlite_db):
    """A database whose service has stopped."""
    with serving(bundle, sqlite_db):
        return sqlite_db


@pytest.fixture
def publish(tmp_path):
    def edit(db, added="", replaced=("", ""), **options):
        file = tmp_path / "policy.toml"
        file.write_text(frauddesk.show_policy(db=db).replace(*replaced, 1) + added)
        return frauddesk.publish_policy(file, db=db, **{"yes": True} | options).version

    return edit


def run(*arguments, answer=None):
    return CliRunner().invoke(app, ["policy", *map(str, arguments)], input=answer)


def shown(db):
    return tomllib.loads(frauddesk.show_policy(db=db))


def names(db):
    return {one["name"] for one in shown(db)["rules"] if not one["name"].startswith("guard: ")}


def rules_in(answer):
    return [one["feature"] for one in answer["reasons"] if one["feature"].startswith("rule:")]


def reaches(client, version):
    eventually(lambda: client.runtime.policy == version)


def stored(db, query):
    with opened(db) as database, database.reading() as connection:
        return connection.execute(query).all()


def test_a_rule_is_published_and_reverted_under_the_same_model(world, bundle, db, tmp_path):
    file = tmp_path / "policy.toml"
    with serving(bundle, db) as client:
        before = decide(client, world.payment("a", amount=13.13))
        assert run("show", "--db", db, "--out", file).exit_code == 0
        file.write_text(file.read_text() + ODD)
        told = run("publish", file, "--db", db, "--note", "an attack", "--author", "ann", "--yes")
        assert "+ rule “odd”: decline when amount = 13.13" in told.output
        reaches(client, 2)
        during = decide(client, world.payment("b", amount=13.13))
        assert run("revert", "--db", db).exit_code == 0
        reaches(client, 3)
        after = decide(client, world.payment("c", amount=13.13))
        assert decide(client, world.payment("b", amount=13.13)) == during
    answers = before, during, after
    assert [(a["policy"], rules_in(a)) for a in answers] == [(1, []), (2, ["rule:odd"]), (3, [])]
    assert during["decision"] == "decline"
    assert {answer["model"] for answer in answers} == {bundle.id}
    history = run("history", "--db", db).output
    assert history.index("- rule “odd”") < history.index("UTC, ann\n  an attack\n  + rule “odd”")
    assert "nothing to undo" in run("revert", "--db", db).output


def test_every_replica_and_a_restart_take_it_up(world, bundle, postgres, publish):
    db = postgres.new_database()
    with serving(bundle, db) as one, serving(bundle, db) as another:
        publish(db, ODD)
        for id_, client in {"a": one, "b": another}.items():
            reaches(client, 2)
            assert rules_in(decide(client, world.payment(id_, amount=13.13))) == ["rule:odd"]
    with serving(bundle, db) as client:
        answer = decide(client, world.payment("c", amount=13.13))
    assert (answer["policy"], rules_in(answer)) == (2, ["rule:odd"])


def test_a_new_window_is_built_from_the_log_while_scoring_goes_on(
    world, bundle, sqlite_db, publish, monkeypatch
):
    def pay(minute):
        time = f"2025-04-20 12:0{minute}:00"
        return decide(client, world.payment(f"p{minute}", time, card=card_number(901)))

    building, go_on, load = threading.Event(), threading.Event(), live_cache._load

    def slowly(*arguments):
        building.set()
        assert go_on.wait(60)
        load(*arguments)

    with serving(bundle, sqlite_db) as client:
        pay(0)
        monkeypatch.setattr(live_cache, "_load", slowly)
        publish(sqlite_db, rule("third", "count(card, '17m') = 2"))
        assert building.wait(60)
        assert pay(1)["policy"] == 1
        go_on.set()
        reaches(client, 2)
        assert [rules_in(pay(minute)) for minute in (2, 3)] == [["rule:third"], []]
        building.clear()
        frauddesk.revert_policy(db=sqlite_db, yes=True)
        reaches(client, 3)
        assert pay(4)["policy"] == 3
        assert not building.is_set()


def test_capacity_changes_and_the_threshold_stays_the_models(world, bundle, sqlite_db, publish):
    with serving(bundle, sqlite_db) as client:
        look = rule("look", "amount = 13.13", "review")
        publish(sqlite_db, look, ("review_capacity = 3", "review_capacity = 5"))
        reaches(client, 2)
        payments = [
            world.payment(f"p{n}", amount=13.13, card=card_number(900 + n)) for n in range(7)
        ]
        assert [decide(client, one)["decision"] for one in payments].count("review") == 5
        assert client.runtime.bundle.policy.review_threshold == bundle.policy.review_threshold


def test_a_published_limit_and_let_through_hold_at_once(world, bundle, sqlite_db, publish):
    # A good customer's decline costs next to nothing, so the model would decline every payment.
    costs = bundle.policy.costs.model_copy(update={"decline_cost": 1e-9, "margin": 0})
    policy = bundle.policy.changed(costs=costs, capacity=0, decline_floors=(), usual_day=40)
    with serving(bundle.model_copy(update={"policy": policy}), sqlite_db) as client:

        def answers(version, settings=None):
            if settings:
                frauddesk.revert_policy(db=sqlite_db, version=1, yes=True)
                publish(sqlite_db, replaced=("review_capacity", f"{settings}\nreview_capacity"))
                reaches(client, version)
            return [
                decide(client, world.payment(f"{version}-{n}", card=card_number(100 * version + n)))
                for n in range(16)
            ]

        assert {one["decision"] for one in answers(1)} == {"decline"}
        limited = answers(2, "max_decline_rate = 0.1")
        assert [one["decision"] for one in limited] == ["decline"] * 4 + ["approve"] * 12
        assert rules_in(limited[-1]) == ["rule:decline limit"]
        terms = 'let_through = 0.2\nlet_through_to = "approve"\n'
        answers(4, terms + "let_through_max = 10000\nlet_through_daily = 1000000")
    made = tables.decisions.c
    chances = stored(sqlite_db, sa.select(made.policy, made.let_through_chance).distinct())
    assert set(chances) == {(1, None), (2, None), (4, 0.2)}


def test_monitor_counts_each_days_reviews_under_the_policy_of_that_day(
    world, bundle, sqlite_db, publish
):
    def queue():
        return frauddesk.monitor("serving", db=sqlite_db).summary["queue"]

    with serving(bundle, sqlite_db) as client:
        publish(sqlite_db, rule("look", "amount = 13.13 AND count(card, '13m') = 0", "review"))
        reaches(client, 2)
        for n in range(12):
            amount = 13.13 if n < 5 else 1.01
            decide(client, world.payment(f"p{n}", amount=amount, card=card_number(900 + n)))
    assert ((then := queue())["asked"], then["capacity"]) == ([5], [3])
    frauddesk.revert_policy(db=sqlite_db, yes=True)
    more = ("review_capacity = 3", "review_capacity = 50")
    publish(sqlite_db, rule("all", "amount > 0", "review"), more)
    assert ((now := queue())["asked"], now["capacity"]) == ([5], [3])


def test_promote_and_rollback_replace_only_what_came_with_a_bundle(
    world, bundle, other, sqlite_db, publish
):
    with serving(bundle, sqlite_db) as client:
        publish(sqlite_db, ODD, ("review_cost = 5", "review_cost = 7"))
        frauddesk.promote(other, db=sqlite_db)
        assert (names(sqlite_db), shown(sqlite_db)["review_cost"]) == ({"vast", "odd"}, 7)
        eventually(lambda: client.runtime.model == other.id)
        answers = [decide(client, world.payment(str(n), amount=n)) for n in (13.13, 6000)]
        assert [(a["policy"], rules_in(a)) for a in answers] == [
            (3, ["rule:odd"]),
            (3, ["rule:vast"]),
        ]
        frauddesk.rollback(db=sqlite_db)
        eventually(lambda: client.runtime.model == bundle.id)
        assert rules_in(decide(client, world.payment("c", amount=13.13))) == ["rule:odd"]
    assert names(sqlite_db) == {"huge", "odd"}
    frauddesk.revert_policy(db=sqlite_db, yes=True)
    assert (names(sqlite_db), shown(sqlite_db)["review_cost"]) == ({"huge"}, 5)


def test_a_bundles_rule_that_was_edited_or_removed_stays_so(bundle, idle, publish):
    publish(idle, replaced=("amount > 5000", "amount > 9000"))
    frauddesk.promote(bundle.model_copy(update={"typical": {}}), db=idle)
    assert "amount > 9000" in frauddesk.show_policy(db=idle)
    publish(idle, replaced=(rule("huge", "amount > 9000"), ""))
    frauddesk.rollback(db=idle)
    assert "huge" not in frauddesk.show_policy(db=idle)
    frauddesk.revert_policy(1, db=idle, yes=True)
    assert "amount > 5000" in frauddesk.show_policy(db=idle)


def test_a_model_that_cannot_run_a_published_rule_is_refused(bundle, idle, publish):
    publish(idle, rule("likely", "probability > 0.5"))
    unlabelled = bundle.model_copy(update={"calibrator": None})
    for switch in (frauddesk.promote, frauddesk.start_challenger):
        with pytest.raises(InputError, match=r"published policy can't run.*likely"):
            switch(unlabelled, db=idle)
    assert [version.model for version in frauddesk.policy_history(db=idle)] == [bundle.id] * 2


def test_nobody_undoes_anothers_edit_unawares(idle, other, tmp_path):
    start, ann, bob = frauddesk.show_policy(db=idle), tmp_path / "ann.toml", tmp_path / "bob.toml"

    def publish(file, text):
        file.write_text(text)
        return frauddesk.publish_policy(file, db=idle, author=file.stem, yes=True).version

    big = rule("big", "amount > 900")
    assert publish(ann, start + ODD) == 2
    for text in (start + big, start.replace("based_on = 1", "") + big):
        with pytest.raises(StaleError, match=r"ann changed the rule .odd. in version 2"):
            publish(bob, text)
    assert publish(ann, ann.read_text().replace("13.13", "14.14")) == 3  # her file moved on
    assert publish(bob, start + ODD.replace("13.13", "14.14") + big) == 4  # as git merges them
    frauddesk.promote(other, db=idle)
    assert publish(bob, bob.read_text().replace("> 900", "> 800")) == 6
    assert names(idle) == {"vast", "odd", "big"}  # his file did not bring the old model's back
    assert publish(bob, frauddesk.show_policy(db=idle)) == 6


def test_of_two_drafts_only_the_first_is_published(idle):
    with opened(idle) as database, database.writing() as connection:
        text = policies.latest(book := Log(connection)).text
        drafts = [policies.draft(book, text + one) for one in (ODD, rule("big", "amount > 900"))]
        policies.publish(book, drafts[0], "ann")
        with pytest.raises(StaleError, match="ann changed the policy just now"):
            policies.publish(book, drafts[1], "bob")


@pytest.mark.parametrize(
    ("text", "line", "column", "said"),
    [
        (rule("a", "amount > 5 AND amuont < 9"), 4, 24, "Did you mean amount"),
        (ODD + rule("b", "amount > 5", "block"), 10, 1, "rule 2, action"),
        ("margin = 0.1\nreview_cost = -1", 2, 1, "review_cost is wrong"),
        ("margin = 0.1\nreview_cots = 1", 2, 1, "did you mean review_cost"),
        ("margin = 0.1\nreview_cost = = 1", 2, 15, "not valid TOML"),
        ('model = "trees"', 1, 1, "no part of a policy"),
        ('[lists]\nshops = ["a"]', 2, 1, "No rule looks in the list"),
        ('[lists]\nshops = { file = "shops.txt" }', 2, 1, "Write the values"),
        ("anomaly_share = 0.5", 1, 1, "trained with --anomaly-share"),
        ("based_on = 7", 1, 1, "no version 7"),
    ],
)
def test_an_error_says_where(idle, text, line, column, said):
    with (
        opened(idle) as database,
        database.reading() as connection,
        pytest.raises(PolicyError, match=said) as caught,
    ):
        policies.draft(Log(connection), text)
    assert (caught.value.line, caught.value.column) == (line, column)


def test_a_steep_rise_in_declines_asks_first(world, bundle, sqlite_db, tmp_path):
    with serving(bundle, sqlite_db) as client:
        for row in world.new[:30]:
            decide(client, row)
    file = tmp_path / "policy.toml"
    file.write_text(frauddesk.show_policy(db=sqlite_db) + ODD)
    assert run("publish", file, "--db", sqlite_db).exit_code == 0
    file.write_text(file.read_text() + rule("all", "amount > 0"))
    for answer in ("", "n\n"):
        refused = run("publish", file, "--db", sqlite_db, answer=answer)
        assert (refused.exit_code, "--yes" in refused.output) == (2, True)
    with pytest.raises(InputError, match="Nothing was published"):
        frauddesk.publish_policy(file, db=sqlite_db)
    assert names(sqlite_db) == {"huge", "odd"}
    assert run("publish", file, "--db", sqlite_db, answer="y\n").exit_code == 0
    assert "all" in names(sqlite_db)


def test_cards_are_kept_as_hashes_and_erase_reaches_every_version(
    world, bundle, sqlite_db, publish, monkeypatch
):
    monkeypatch.setenv("FRAUDDESK_LIST_KEY", "k" * 32)
    cards = [card_number(901), card_number(902)]
    with serving(bundle, sqlite_db, customer="card") as client:
        publish(sqlite_db, rule("stolen", "card IN stolen") + f"[lists]\nstolen = {cards}\n")
        reaches(client, publish(sqlite_db, ODD, note=f"after {cards[0]}"))
        assert rules_in(decide(client, world.payment("a", card=cards[0]))) == ["rule:stolen"]
        assert cards[0] not in str(stored(sqlite_db, tables.policies.select()))
        frauddesk.erase(cards[0], db=sqlite_db)
        history = frauddesk.policy_history(db=sqlite_db)
        assert [len(one.written.lists.get("stolen", ())) for one in history] == [1, 1, 0]
        assert history[0].note == "after [erased]"
        lists = lambda: client.runtime.bundle.policy.rules.lists  # noqa: E731
        eventually(lambda: len(lists()[0].values) == 1)
        hit = [rules_in(decide(client, world.payment(card[-6:], card=card))) for card in cards]
    assert hit == [[], ["rule:stolen"]]


def test_erase_takes_a_customer_out_of_conditions_and_leaves_other_numbers(sqlite_db, publish):
    people = [1000 + n % 40 for n in range(400)]
    table = pl.DataFrame(
        {
            "time": [f"2025-01-{1 + n // 20:02} {n % 20:02}:00:00" for n in range(400)],
            "amount": [5.0 + n % 37 for n in range(400)],
            "customer": people,
            "email": [f"user{n}@example.com" for n in people],
            "ip": [f"10.0.0.{n - 999}" for n in people],
        }
    )
    bundle = frauddesk.train(table, time="time", amount="amount", entity="customer").bundle
    with serving(bundle, sqlite_db, table):
        pass
    when = "customer IN (1000, 1001) OR amount = 1000 OR ip = '10.0.0.1' OR email IN known"
    known = '[lists]\nknown = ["User1000@Example.com", "user1001@example.com"]\n'
    publish(sqlite_db, rule("user1000@example.com", when) + known)
    frauddesk.revert_policy(db=sqlite_db, yes=True)
    frauddesk.erase("1000", db=sqlite_db)
    content = str(stored(sqlite_db, sa.select(tables.policies.c.content))).lower()
    assert "user1000" not in content
    frauddesk.revert_policy(2, db=sqlite_db, yes=True)
    policy = shown(sqlite_db)
    assert policy["lists"] == {"known": ["user1001@example.com"]}
    assert policy["rules"][-1]["when"] == (
        "customer IN ('[erased]', 1001) OR amount = 1000 OR ip = '[erased]' OR email IN known"
    )


def test_the_challenger_follows_each_version_and_keeps_its_log(
    world, bundle, other, sqlite_db, publish
):
    with serving(bundle, sqlite_db) as client:
        frauddesk.start_challenger(other, db=sqlite_db)
        served = []
        for number in range(6):
            if number == 2:
                frauddesk.compare_challenger(db=sqlite_db)
            if number == 3:
                reaches(client, publish(sqlite_db, rule("again", "count(merchant, '19m') > 0")))
            if number == 5:
                reaches(client, frauddesk.revert_policy(db=sqlite_db, yes=True).version)
            time, card = f"2025-06-20 12:0{number}:00", card_number(900 + number)
            served.append(decide(client, world.payment(f"p{number}", time, card=card, amount=9)))
    frauddesk.compare_challenger(db=sqlite_db)
    own = tables.challenger_decisions.c
    shadowed = [one for (one,) in stored(sqlite_db, sa.select(own.decision).order_by(own.seq))]
    assert shadowed == [answer["decision"] for answer in served]
    assert [one == "decline" for one in shadowed] == [False] * 3 + [True] * 2 + [False]


@pytest.mark.parametrize("config", ["", "review_cost = 9" + rule("huge", "amount > 6000")])
def test_a_refit_learns_under_the_policy_and_a_revert_still_undoes_it(
    world, bundle, sqlite_db, publish, config, tmp_path
):
    with serving(bundle, sqlite_db, world.history, [world.labels]):
        pass
    queue = rule("busy", "count(merchant, '19d') >= 0", "exclude")
    publish(sqlite_db, queue, ("review_cost = 5", "review_cost = 0"))
    (file := tmp_path / "frauddesk.toml").write_text(config)
    refitted = frauddesk.train(db=sqlite_db, config=file).bundle
    assert refitted.policy.costs.review_cost == 0
    assert refitted.policy.review_threshold == 0  # free reviews, and no row that may ask for one
    assert ("amount > 6000" in refitted.model_dump_json()) == bool(config)
    assert "busy" not in refitted.model_dump_json()
    frauddesk.promote(refitted, db=sqlite_db)
    assert names(sqlite_db) == {"huge", "busy"}
    frauddesk.revert_policy(db=sqlite_db, yes=True)
    assert (names(sqlite_db), shown(sqlite_db)["review_cost"]) == ({"huge"}, 5)


def test_a_backtest_runs_the_published_policy(world, idle, publish, tmp_path):
    merchant = world.new[0]["merchant"]
    shops = rule("shops", "merchant IN shops") + f'[lists]\nshops = ["{merchant}"]\n'
    publish(idle, shops, ("review_capacity = 3", "review_capacity = 4"))
    frauddesk.show_policy(db=idle, out=(file := tmp_path / "shown.toml"))
    settings = ROLES | QUICK | {"label_time": "reported_at", "test_from": TEST_FROM}
    transactions, out = world.folder / "transactions.csv", tmp_path / "out"
    frauddesk.backtest(transactions, labels=world.labels, config=file, out=out, **settings)
    assert frauddesk.load_bundle(out / "model").policy.capacity == 4
    ids = [row["transaction_id"] for row in world.new if row["merchant"] == merchant]
    scores = pl.read_parquet(out / "scores.parquet").filter(pl.col("id").is_in(ids))
    assert set(scores["decision"]) == {"decline"}
