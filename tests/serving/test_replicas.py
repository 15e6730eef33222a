"""Two replicas on one PostgreSQL, here within one process, behave as one service."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from desk_kit import Desk, Person, open_desk
from serving_kit import CAPACITY, card_number, decide, eventually, serving

from frauddesk import InputError, erase
from frauddesk.api import keys, promote
from frauddesk.api.keys import revoke_key
from frauddesk.serving import runtime, startup
from frauddesk.store.lock import _SERVE_LOCK


@pytest.fixture
def db(postgres):
    return postgres.new_database()


@pytest.fixture
def pair(world, db):
    with open_desk(world, db) as one, open_desk(world, db) as other:
        yield one, other


def assert_as_backtested(world, clients, rows):
    scores = world.scores()
    for client, row in zip(itertools.cycle(clients), rows):
        answer, wanted = decide(client, row), scores[row["transaction_id"]]
        assert (answer["decision"], answer["score"]) == (wanted["decision"], wanted["score"])


def test_taking_turns_gives_the_backtest_and_a_retry_elsewhere_counts_once(world, db):
    with (
        serving(world.bundle(), db) as one,
        serving(world.bundle(), db, world.history, [world.labels]) as other,
    ):
        twice = [row for row in world.new[:60] for _ in range(2)]
        assert_as_backtested(world, [one, other], twice + world.new[60:160])
        changed = world.new[0] | {"amount": "1.23"}
        assert other.post("/v1/decisions", json=changed).status_code == 409


def test_an_outcome_shows_at_once_on_the_other(pair):
    one, other = pair
    for id_ in "abc":
        one.pay(id_)
        one.pay(f"after {id_}")
        one.client.post("/v1/outcomes", json={"id": id_, "fraud": True})
        assert other.record(id_)["label"] == "fraud"
    other.day = one.day
    assert other.known_frauds("later") == 3


def test_a_rush_keeps_to_capacity_and_opens_one_case(world, pair):
    def send(number):
        payment = world.payment(f"p{number // 2}", amount=6000, card=card_number(901))
        return decide(pair[number % 2].client, payment)

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(send, range(60)))
    assert answers[::2] == answers[1::2]
    reviews = sum(answer["decision"] == "review" for answer in answers[::2])
    assert 2 <= reviews <= CAPACITY
    assert pair[0].sql("SELECT alerts FROM cases") == [(reviews,)]
    assert pair[0].sql("SELECT count(*) FROM log WHERE kind = 'transaction'") == [(30,)]


def test_a_place_taken_by_a_wrong_clock_is_given_back_once(world, pair):
    one, other = pair
    decide(one.client, world.payment("now"))
    wild = world.payment("wild", "2025-09-01 12:00:00", amount=6000)
    assert decide(one.client, wild)["decision"] == "review"
    for desk in (other, one):
        decide(desk.client, world.payment(f"back {id(desk)}", amount=0.5))
        assert one.sql("SELECT taken FROM review_days ORDER BY day DESC LIMIT 1") == [(0,)]


def test_sessions_and_limits_on_signing_in_are_shared(pair):
    ana, elsewhere = pair[0].person("ana"), Person(pair[1].client)
    elsewhere.cookies, elsewhere.csrf = dict(ana.cookies), ana.csrf
    assert elsewhere.get("/").status_code == 200
    elsewhere.post("/sign-out")
    assert ana.get("/").status_code == 303
    tries = [Person(desk.client).sign_in("ben", "wrong").status_code for desk in pair * 3]
    assert tries == [422] * 5 + [429]


def test_keys_lists_and_erasure_reach_both(db, pair):
    one, other = pair
    key = {"Authorization": f"Bearer {keys.add_key('shop', db=db)}"}

    def statuses():
        return {desk.client.get("/metrics", headers=key).status_code for desk in pair}

    eventually(lambda: statuses() == {200})
    revoke_key("shop", db=db)
    eventually(lambda: statuses() == {401})

    entry = {"entity": "card", "value": card_number(901), "action": "block", "reason": "stolen"}
    one.person("lead").post("/lists", **entry)
    assert other.pay("listed")["decision"] == "decline"

    erase(card_number(901), db=db)
    cards = (f"probe {number}" for number in itertools.count())
    for desk in pair:
        assert "decision" not in desk.record("listed")

        def forgotten(desk=desk):
            desk.day = 0.1  # equal times, so that the probes don't see each other
            return desk.features(next(cards))["card_count_1d"] == 0

        eventually(forgotten)


def test_one_replica_does_the_jobs_and_hands_them_on(world, db, receiver):
    def expire(desk, ids):
        for number, id_ in enumerate(ids):
            desk.alert(id_, 900 + number)
        desk.sql("UPDATE alerts SET due_at = 0")
        waiting = "SELECT id FROM deliveries UNION SELECT id FROM alerts WHERE action IS NULL"
        eventually(lambda: not desk.sql(waiting))

    with ExitStack() as leader:
        first = leader.enter_context(open_desk(world, db, webhook=receiver.url))
        eventually(lambda: first.client.runtime.heartbeat.leading)
        with open_desk(world, db, webhook=receiver.url) as second:
            expire(second, "abcdef")
            assert not second.client.runtime.heartbeat.leading
            leader.close()
            expire(second, "gh")
            assert second.sql("SELECT count(*) FROM audit WHERE action = 'deadline'") == [(8,)]
    assert len(receiver.received) == 8


def test_models_switch_and_roll_back_together(world, db):
    old, new = (world.bundle(name).id for name in ("labelled", "unlabelled"))
    ids = itertools.count()

    def serve_until(clients, model):
        def answered():
            return {decide(one, world.payment(f"p{next(ids)}"))["model"] for one in clients}

        eventually(lambda: answered() == {model})

    with serving(world.bundle(), db) as one:
        serve_until([one], old)
        with serving(world.bundle("unlabelled"), db) as other:
            serve_until([one, other], new)
            with serving(world.bundle(), db) as restarted:  # with the old command
                serve_until([restarted], new)
                promote.rollback(db=db)
                serve_until([one, other, restarted], old)
        used = Desk(world, one).sql("SELECT model FROM decisions ORDER BY seq")
    assert [model for (model,), _ in itertools.groupby(used)] == [old, new, old]


def test_a_switch_waits_for_a_replica_that_is_not_ready_but_not_for_ever(world, db, monkeypatch):
    old, new = world.bundle(), world.bundle("unlabelled")
    with serving(old, db) as client, ExitStack() as stack:
        # It is alive, but with no writer it never builds the new model's state.
        laggard = startup.start(old, None, (), client.runtime.settings)
        stack.callback(laggard.close)
        promote.promote(new, db=db)
        ready = f"SELECT id FROM replicas WHERE ready_for = '{new.id}'"
        eventually(lambda: Desk(world, client).sql(ready))
        assert decide(client, world.payment("a"))["model"] == old.id
        monkeypatch.setattr(runtime, "_WAIT_FOR_OTHERS", 0)
        eventually(lambda: client.get("/health").json()["model"] == new.id)
        with laggard.session() as desk:
            assert desk.cache.scorer.model == new.id


def test_state_is_built_again_if_the_database_has_lost_commits(world, db, pair):
    one, other = pair
    one.pay("lost", 901)
    one.sql(
        # As after a failover: the entry's number has gone to another card's payment.
        "UPDATE log SET recorded_at = 1, id = 'kept', "
        "body = jsonb_set(body::jsonb, '{card}', '\"another\"')::text WHERE id = 'lost';"
        "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid) "
        "WHERE datname = current_database() AND locktype = 'advisory' AND mode = 'ShareLock'"
    )
    payment = world.payment("next", "2025-04-20 13:00:00", card=card_number(901))
    eventually(lambda: one.client.post("/v1/decisions", json=payment).status_code == 200)
    eventually(lambda: other.client.post("/v1/decisions", json=payment).status_code == 200)
    assert one.features("probe")["card_count_1d"] == 1


def test_a_replica_that_differs_is_refused(world, db, monkeypatch, receiver):
    def refused(words, **settings):
        with pytest.raises(InputError, match=words), serving(world.bundle(), db, **settings):
            pass

    with serving(world.bundle(), db) as client:
        refused("with --customer card, and this one with --customer merchant", customer="merchant")
        refused("no --shadow", shadow=True)
        refused("no --webhook", webhook=receiver.url)
        refused("no --retention", retention="400d")
        with monkeypatch.context() as patch:
            patch.setenv("FRAUDDESK_CARD_KEY", "another" * 5)
            refused("card key")
        decide(client, world.new[0])
    with serving(world.bundle(), db, customer="merchant", shadow=True) as client:
        assert decide(client, world.new[1])["shadow"]


def test_a_service_of_version_0_1_is_not_joined(world, db):
    import psycopg

    with psycopg.connect(db) as older:
        older.execute("SELECT pg_advisory_lock(%s)", [_SERVE_LOCK])
        with pytest.raises(InputError, match="too old"), serving(world.bundle(), db):
            pass
