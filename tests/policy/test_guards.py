"""Guards on a simulated shop: attacks, innocent rushes, learnt limits, and every path's answers."""

import re
from dataclasses import dataclass
from datetime import timedelta
from itertools import count, product
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from serving_kit import (  # noqa: F401
    db,
    decide,
    new_database,
    postgres,
    secrets_set,
    serving,
    sqlite_db,
)

import frauddesk
from frauddesk.bundle.storage import load_bundle
from frauddesk.data.simulator.online import BUSINESSES, simulate_business
from frauddesk.errors import InputError
from frauddesk.policy.guards import tripped_on
from frauddesk.policy.memory import REMEMBERED, STOOD_DOWN

SETTINGS = BUSINESSES["shop"].settings
UNLABELLED = {name: SETTINGS[name] for name in ("time", "id", "amount", "entity")}
MINUTE, HOUR, DAY = 60, 3_600, 86_400
NUMBERS = count()


@dataclass
class Shop:
    """A history, the bundle that was trained on it, and ways to make up later payments."""

    history: pl.DataFrame
    folder: Path

    @property
    def bundle(self):
        return self.folder / "bundle"

    @property
    def busiest_bin(self):
        return self.history["bin"].mode().sort()[0]

    def regulars(self, many):
        """The last payments of customers who have paid with that card and device before."""
        end = self.history["time"].max() - timedelta(days=2)
        paid = self.history.filter(pl.col("status") == "authorised", pl.col("time") < end)
        return paid.unique("customer", keep="last", maintain_order=True).tail(many).to_dicts()

    def payment(self, second, like=None, refused=False, **values):
        """A stranger's, unless it is `like` another."""
        n, start = next(NUMBERS), self.history["time"].max().replace(hour=12) + timedelta(days=1)
        stranger = {name: f"{name}_new{n}" for name in ("customer", "card", "device")}
        stranger |= {"ip": f"172.16.{n // 250}.{n % 250}", "bin": self.busiest_bin, "country": "GB"}
        own = {"transaction_id": f"x{n:06}", "time": start + timedelta(seconds=int(second))}
        status = "refused" if refused else "authorised"
        return stranger | {"amount": 19.99} | (like or {}) | own | {"status": status} | values

    def decided(self, payments, bundle=None):
        """In order, with the issuer's answer told afterwards to all that were not declined."""
        desk, answers = frauddesk.live(bundle or self.bundle, history=self.history), {}
        for payment in in_order(payments):
            answer = answers[payment["transaction_id"]] = desk.decide(unanswered(payment))
            if answer.decision != "decline" and payment["status"] == "refused":
                desk.amend(answer.id, status="declined")
        return [answers[payment["transaction_id"]] for payment in payments]


def in_order(payments):
    return sorted(payments, key=lambda payment: (payment["time"], payment["transaction_id"]))


def unanswered(payment):
    own = {name: value for name, value in payment.items() if name != "status"}
    return own | {"time": payment["time"].isoformat()}


def guards_of(answer):
    said = (reason.feature for reason in answer.reasons)
    return {name.removeprefix("rule:guard: ") for name in said if name.startswith("rule:guard: ")}


def unguarded(answers):
    return sum(not guards_of(answer) for answer in answers)


def limits(bundle):
    return {rule.name: rule.when for rule in load_bundle(bundle).policy.rules.rules}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("shop"), simulate_business(customers=1_500, days=50)
    made.transactions.write_csv(folder / "history.csv")
    frauddesk.train(made.transactions, model="none", out=folder / "bundle", **UNLABELLED)
    return Shop(made.transactions, folder)


def spread(shop, many, apart, start=0, **values):
    refused = np.random.default_rng(many).random(many) < 0.85
    return [shop.payment(start + n * apart, refused=refused[n], **values) for n in range(many)]


def test_three_devices_that_test_cards_get_a_few_through(shop):
    attack = [shop.payment(2 * n, device=f"bot{n % 3}") for n in range(90)]
    assert unguarded(shop.decided(attack)) == 15


def test_one_slow_device_is_held_and_let_go_a_day_later(shop):
    attack = [shop.payment(20 * MINUTE * n, device="bot") for n in range(30)]
    *during, after = shop.decided([*attack, shop.payment(36 * HOUR, device="bot")])
    assert unguarded(during) == 5
    assert not guards_of(after)


def test_payments_within_one_second_count_each_other(shop):
    attack = [shop.payment(0, like) for like in shop.regulars(3) for _ in range(20)]
    assert unguarded(shop.decided(attack)) == 9


def test_a_bin_is_held_without_further_refusals_for_strangers_only_and_then_let_go(shop):
    attack = spread(shop, 200, 2 * MINUTE)
    regulars = [
        shop.payment(2 * HOUR + n, like, bin=shop.busiest_bin, card=f"replaced{n}")
        for n, like in enumerate(shop.regulars(10))
    ]
    others = [shop.payment(3 * HOUR, bin="499999"), shop.payment(9 * HOUR)]
    answers = shop.decided(attack + regulars + others)
    assert unguarded(answers[:200]) <= 30
    assert unguarded(answers[200:]) == 12
    assert set().union(*map(guards_of, answers)) == {"refusals per bin"}


def test_an_attack_across_many_bins_trips_the_country(shop):
    attack = [one | {"bin": f"4{n % 40:05}"} for n, one in enumerate(spread(shop, 120, 5))]
    assert unguarded(shop.decided(attack)) <= 30


def test_an_attacker_can_not_lock_a_customer_out_of_their_usual_device(shop):
    (victim,) = shop.regulars(1)
    attack = [shop.payment(n, victim, device=f"bot{n}") for n in range(20)]
    *attempts, own = shop.decided([*attack, shop.payment(20, victim)])
    assert unguarded(attempts) == 3
    assert not guards_of(own)


def test_without_devices_a_returning_customer_is_held_only_for_seconds(shop, tmp_path):
    settings = UNLABELLED | {"entity": ["customer"], "model": "none"}
    frauddesk.train(shop.history, out=tmp_path / "b", **settings)
    busy, robbed = shop.regulars(2)
    payers = ((busy, 20), (robbed, 1), ({"customer": "stranger"}, 20))
    payments = [shop.payment(apart * n, like) for like, apart in payers for n in range(25)]
    answers = shop.decided(payments, tmp_path / "b")
    assert [unguarded(answers[n : n + 25]) for n in (0, 25, 50)] == [25, 3, 10]


@pytest.mark.parametrize("rush", ["sale", "office", "billing", "outage", "outage of guests"])
def test_innocent_rushes_trip_nothing(shop, rush):
    chance, regulars = np.random.default_rng(1).random(300), list(enumerate(shop.regulars(150)))
    server = {"ip": "172.31.0.1", "device": "server"}
    payments = {
        "sale": lambda: [shop.payment(n, refused=chance[n] < 0.2) for n in range(300)],
        "office": lambda: [
            shop.payment(10 * n, like if n % 5 else None, ip="172.31.0.2") for n, like in regulars
        ],
        "billing": lambda: [
            shop.payment(0, like if n % 8 else None, chance[n] < 0.3, **server)
            for n, like in regulars
        ],
        "outage": lambda: [
            shop.payment(10 * n, like if n % 2 else None, True, bin=shop.busiest_bin)
            for n, like in regulars
        ],
        "outage of guests": lambda: [
            shop.payment(45 * MINUTE * n + 20 * again, None, True, card=f"c{n}", customer=f"g{n}")
            for n in range(25)
            for again in range(4)
        ],
    }[rush]()
    assert unguarded(shop.decided(payments)) == len(payments)


def bursts_of_regulars(shop, many):
    regulars = enumerate(shop.regulars(many))
    return [shop.payment(MINUTE * n, like) for n, like in regulars for _ in range(4)]


def test_guards_stand_down_for_returning_customers_but_not_for_strangers(shop):
    attack = [shop.payment(HOUR + n, device="bot") for n in range(8)]
    next_week = [shop.payment(7 * DAY, shop.regulars(1)[0]) for _ in range(4)]
    answers = shop.decided(bursts_of_regulars(shop, 25) + attack + next_week)
    fourth = answers[3:100:4]
    assert [bool(guards_of(answer)) for answer in fourth] == [True] * 20 + [False] * 5
    assert [STOOD_DOWN in answer.reasons for answer in fourth] == [False] * 20 + [True] * 5
    assert {answer.decision for answer in fourth[:20]} == {"decline"}
    assert {answer.decision for answer in fourth[20:]} == {"approve"}
    assert unguarded(answers[100:108]) == 5
    assert guards_of(answers[-1])


def theft(shop, victim, second=0, amount=2_500.0):
    thief = {"device": f"thief of {victim['customer']}", "ip": "172.30.0.1", "amount": amount}
    return shop.payment(second, victim, **thief)


@pytest.fixture(scope="module")
def wary(shop):
    """The bundle, with a model that is sure of every large payment and of no other."""
    history = shop.history.with_columns(fraud=pl.int_range(pl.len()) % 40 == 0)
    history = history.with_columns(amount=pl.when("fraud").then(2_500.0).otherwise("amount"))
    settings = UNLABELLED | {"label": "fraud", "model": "trees", "only": ["amount"]}
    frauddesk.train(history, out=shop.folder / "wary", **settings)
    return shop.folder / "wary"


def test_a_confident_decline_is_remembered_for_that_device_and_not_renewed(shop, wary):
    (victim,) = shop.regulars(1)
    retries = [theft(shop, victim, days * DAY, 30.0) for days in (1, 6, 8)]
    own = [shop.payment(HOUR, victim, amount=amount) for amount in (2_500.0, 30.0)]
    answers = shop.decided([theft(shop, victim), *retries, *own], wary)
    assert [answer.decision == "decline" for answer in answers] == [1, 1, 1, 0, 1, 0]
    assert [REMEMBERED in answer.reasons for answer in answers] == [0, 1, 1, 0, 0, 0]


def test_an_outcome_lifts_a_remembered_decline_in_process(shop, wary):
    (victim,), desk = shop.regulars(1), frauddesk.live(wary, history=shop.history)
    desk.report(desk.decide(unanswered(theft(shop, victim))).id, fraud=False)
    assert desk.decide(unanswered(theft(shop, victim, DAY, 30.0))).decision == "approve"


def test_the_service_remembers_across_a_restart_until_it_hears_otherwise(shop, wary, db):  # noqa: F811
    victims = shop.regulars(3)
    with serving(load_bundle(wary), db, shop.folder / "history.csv") as client:
        first = [decide(client, unanswered(theft(shop, victim))) for victim in victims]
        client.post("/v1/outcomes", json={"id": first[1]["id"], "fraud": False}).raise_for_status()
        with client.runtime.session() as session:
            session.log.add_verdict(first[2]["id"], False, session.now)
    with serving(load_bundle(wary), db) as client:
        again = [decide(client, unanswered(theft(shop, one, DAY, 30.0))) for one in victims]
    assert [answer["decision"] for answer in again] == ["decline", "approve", "approve"]


def everything(shop):
    thefts = [theft(shop, shop.regulars(40)[0], *later) for later in ((), (DAY, 30.0))]
    devices = [one | {"device": f"bot{n % 3}"} for n, one in enumerate(spread(shop, 30, 0.2))]
    return in_order(thefts + devices + spread(shop, 50, 0.3, HOUR) + bursts_of_regulars(shop, 23))


def test_a_file_the_service_and_the_process_decide_alike(shop, wary, db):  # noqa: F811
    payments = everything(shop)
    scored = frauddesk.score(wary, pl.DataFrame(payments), history=shop.history).scores
    expected = dict(scored.select("id", "decision").iter_rows())
    assert {answer.id: answer.decision for answer in shop.decided(payments, wary)} == expected
    served = {}
    for part, history in ((payments[:140], shop.folder / "history.csv"), (payments[140:], None)):
        with serving(load_bundle(wary), db, history) as client:
            for payment in part:
                id_ = payment["transaction_id"]
                served[id_] = decide(client, unanswered(payment))["decision"]
                if served[id_] == "decline" or payment["status"] == "refused":
                    client.patch(f"/v1/decisions/{id_}", json={"status": "declined"})
    assert served == expected
    assert 40 < list(served.values()).count("decline") < 100


def test_refusals_count_though_every_attempt_is_reviewed(shop, tmp_path, sqlite_db):  # noqa: F811
    rules = [{"name": "all", "when": "amount > 0", "action": "review"}]
    settings = UNLABELLED | {"model": "none", "rules": rules, "review_capacity": 1_000}
    frauddesk.train(shop.history, out=tmp_path / "b", **settings)
    attack, served = [shop.payment(n, refused=True) for n in range(22)], []
    for part, history in ((attack[:10], shop.folder / "history.csv"), (attack[10:], None)):
        with serving(load_bundle(tmp_path / "b"), sqlite_db, history) as client:
            for payment in part:
                served.append((answer := decide(client, unanswered(payment)))["decision"])
                client.patch(f"/v1/decisions/{answer['id']}", json={"status": "declined"})
    assert (served[12], served[-1]) == ("review", "decline")
    assert served == [answer.decision for answer in shop.decided(attack, tmp_path / "b")]


def test_limits_follow_ordinary_traffic_and_not_an_attack(shop, tmp_path):
    def learnt(rows):
        history = pl.concat([shop.history, pl.DataFrame(rows, shop.history.schema)])
        frauddesk.train(history, model="none", out=tmp_path / "bundle", **UNLABELLED)
        return limits(tmp_path / "bundle")

    unnoticed = [shop.payment(-5 * DAY + n, device="bot") for n in range(200)]
    daily = [
        shop.payment(-day * DAY + n, refused=n > 3, device=f"bot{day}")
        for day in range(2, 30)
        for n in range(30)
    ]
    attacked, calm = (
        [float(number) for when in own.values() for number in re.findall(r">=? ([\d.]+)", when)]
        for own in (learnt(unnoticed + daily), limits(shop.bundle))
    )
    assert all(one <= other for one, other in zip(attacked, calm, strict=True))
    (like,) = shop.regulars(1)
    baskets = [shop.payment(-day * DAY, like) for day in range(2, 30) for _ in range(6)]
    assert "card_attempts_10s > 9 " in learnt(baskets)["guard: burst per card in 10s"]


def test_with_little_traffic_they_only_watch(shop, tmp_path):
    frauddesk.train(shop.history.head(100), model="none", out=tmp_path / "bundle", **UNLABELLED)
    attack = [shop.payment(n, device="bot") for n in range(6)]
    last = shop.decided(attack, tmp_path / "bundle")[-1]
    assert last.decision == "approve"
    assert [hit.feature for hit in last.shadow_hits] == ["rule:guard: new cards per device"]


def test_no_guards_leaves_none(shop, tmp_path):
    frauddesk.train(shop.history, model="none", guards=False, out=tmp_path / "b", **UNLABELLED)
    policy = load_bundle(tmp_path / "b").policy
    assert (policy.rules.rules, policy.guarding) == ((), None)


def test_each_guard_says_what_it_counts_by(shop):
    rules = load_bundle(shop.bundle).policy.rules
    for rule in rules.rules:
        assert tripped_on(rules, rule).key == (rule.name.split(" per ")[1].split()[0],)


def test_a_backtest_prices_a_guard_like_any_rule(shop, tmp_path):
    attack = [shop.payment(-3 * DAY + n, device="bot") for n in range(12)]
    rows = pl.concat([shop.history, pl.DataFrame(attack, shop.history.schema)])
    rows = rows.with_columns(fraud=(pl.col("device") == "bot") | (pl.int_range(pl.len()) % 90 == 0))
    settings = UNLABELLED | {"label": "fraud", "model": "linear", "only": ["amount"]}
    summary = (result := frauddesk.backtest(rows, out=tmp_path, **settings)).summary
    assert "11 guards against card testing had no hits" in result.report()
    hits = {rule["name"]: rule["hits"] for rule in summary["rules"]["each"] if rule["hits"]}
    assert hits == {"guard: new cards per device": 7}


def test_commands_add_pause_and_resume_guards_that_a_fit_left_out(shop, tmp_path, sqlite_db):  # noqa: F811
    frauddesk.train(shop.history, model="none", guards=False, out=tmp_path / "b", **UNLABELLED)
    bundle, seconds = load_bundle(tmp_path / "b"), count()

    def last_of_an_attack(history=None):
        with serving(bundle, sqlite_db, history) as client:
            attack = [shop.payment(next(seconds), device="bot") for _ in range(60)]
            return [decide(client, unanswered(payment)) for payment in attack][-1]["decision"]

    def refitted():
        frauddesk.train(db=sqlite_db, out=tmp_path / "next")
        return limits(tmp_path / "next")

    assert last_of_an_attack(shop.folder / "history.csv") == "approve"
    assert refitted() == {}
    with pytest.raises(InputError, match="policy guards add"):
        frauddesk.pause_guards(db=sqlite_db)
    added = frauddesk.add_guards(db=sqlite_db)
    assert all(
        any(when in line for line in added.difference) for when in limits(shop.bundle).values()
    )
    assert not frauddesk.add_guards(db=sqlite_db).difference
    assert last_of_an_attack() == "decline"
    with pytest.raises(InputError, match="There are: burst per customer"):
        frauddesk.pause_guards("devices", db=sqlite_db)
    frauddesk.pause_guards("guard: burst per device", "new cards per device", db=sqlite_db)
    assert last_of_an_attack() == "approve"
    frauddesk.resume_guards(db=sqlite_db, yes=True)
    assert last_of_an_attack() == "decline"


def test_a_refit_learns_again_the_published_guards_that_nobody_edited(shop, tmp_path, sqlite_db):  # noqa: F811
    def in_force():
        rules = frauddesk.policy_history(db=sqlite_db)[0].written.rules
        return {rule.name: rule for rule in rules}

    few = shop.history[-3_000:]
    bundle = frauddesk.train(few, model="none", guards=False, **UNLABELLED).bundle
    raised, edited = "guard: new cards per device", "guard: burst per device"
    with serving(bundle, sqlite_db, few):
        frauddesk.add_guards(db=sqlite_db, yes=True)
    frauddesk.pause_guards(raised, db=sqlite_db)
    added, file = in_force(), tmp_path / "policy.toml"
    own = added[edited].when + " AND amount > 0"
    file.write_text(frauddesk.show_policy(db=sqlite_db).replace(added[edited].when, own))
    frauddesk.publish_policy(file, db=sqlite_db, yes=True)
    tills = [
        shop.payment(d * DAY + n * 600, device=f"till{d}") for d in range(8) for n in range(12)
    ]
    with serving(bundle, sqlite_db) as client:
        for payment in tills:
            decide(client, unanswered(payment))
    frauddesk.promote(frauddesk.train(db=sqlite_db).bundle, db=sqlite_db)
    now = in_force()
    assert "> 18 + " in now[raised].when != added[raised].when
    assert now[raised].shadow
    assert now[edited].when == own
    frauddesk.revert_policy(2, db=sqlite_db, yes=True)
    assert (in_force()[raised].when, in_force()[raised].shadow) == (now[raised].when, False)
    frauddesk.revert_policy(1, db=sqlite_db, yes=True)
    assert not in_force()


def test_what_a_guard_declined_raises_no_limit_at_a_refit(shop, tmp_path, sqlite_db):  # noqa: F811
    with serving(load_bundle(shop.bundle), sqlite_db, shop.folder / "history.csv") as client:
        for day, n in product(range(10), range(12)):
            decide(client, unanswered(shop.payment(day * DAY + n, device=f"bot{day}")))
    frauddesk.train(db=sqlite_db, out=tmp_path / "next")
    name = "guard: new cards per device"
    assert limits(tmp_path / "next")[name] == limits(shop.bundle)[name]
