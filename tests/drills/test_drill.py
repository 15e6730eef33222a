"""Drills on a small simulated shop."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from attack_kit import shop  # noqa: F401
from typer.testing import CliRunner

import frauddesk
from frauddesk.cli import app
from frauddesk.config.policy import RuleSetting
from frauddesk.data.scoring_data import load_for_scoring
from frauddesk.drills.planting import History, Planter
from frauddesk.drills.replay import Stretch
from frauddesk.drills.scenarios import SCENARIOS, Plot
from frauddesk.engine.live import LiveEngine
from frauddesk.policy.actions import Action
from frauddesk.policy.compile import compile_rules

NAMED = {one.name: one for one in SCENARIOS}


def under(bundle, *conditions):
    """The same model with no guards, and these rules to decline by."""
    rules = [RuleSetting(name=when, when=when, action="decline") for when in conditions]
    compiled = compile_rules(rules, {}, bundle.vocabulary(), unmeasurable=())
    return bundle.revised(policy=bundle.policy.changed(rules=compiled, guarding=None))


def staged(shop, bundle):  # noqa: F811
    rows = load_for_scoring(
        bundle.reading, shop.history, None, (), delay=None, needed=()
    ).transactions
    history = History(bundle.reading, rows, rows.refused, np.zeros(len(rows), bool))
    start = rows.time.item(-300) + 1
    make = Planter(history, start, np.random.default_rng(0))
    return make, Stretch(LiveEngine(bundle, 0), history, None, start)


def test_guards_stop_what_walks_in_without_them(shop):  # noqa: F811
    asked = {"history": shop.history, "seeds": 1, "only": ["card testing", "office"]}
    guarded = frauddesk.drill(shop.bundle, **asked)
    testing, office = guarded.scenarios.values()
    assert (testing["verdict"], testing["incidents"], testing["attempts"]) == ("met", 1, 300)
    assert 0 < testing["money_through"] < testing["money"] / 10
    assert (office["incidents"], office["hurt_by_guards"]) == (0, 0)
    assert ">card testing</td>" in guarded._repr_html_()
    assert frauddesk.drill(shop.bundle, **asked).summary == guarded.summary

    plain = frauddesk.drill(under(shop.bundle), **asked).scenarios["card testing"]
    assert (plain["verdict"], plain["through"], plain["incidents"]) == ("missed", 300, 0)


def test_a_blunt_rule_shows_in_the_good_customers_hurt(shop):  # noqa: F811
    blunt = under(shop.bundle, "count(bin, '1h') > 40")
    asked = {"history": shop.history, "seeds": 1, "only": "spread card testing"}
    (spread,) = frauddesk.drill(blunt, **asked).scenarios.values()
    assert spread["approvals_lost"]["value"] > 0.5
    assert spread["faults"] == ["good customers lost approvals"]


def test_planted_payers_are_new_or_returning_as_their_story_says(shop):  # noqa: F811
    make, _ = staged(shop, shop.bundle)
    plot = NAMED["spread card testing"].plot(make)
    attempts, honest = (
        pl.DataFrame([one.values for one in p]) for p in (plot.attempts, plot.honest)
    )
    for name in ("customer", "card", "device", "ip"):
        assert attempts[name].n_unique() == 300
        assert not set(attempts[name]) & set(shop.history[name])
    assert attempts["card"].str.contains(r"^[a-z]{4}_\d{10}$").all()
    assert pl.concat([attempts, honest])["bin"].n_unique() == 1
    assert not len(honest.join(shop.history, on=["customer", "card", "device"], how="anti"))


def test_a_declined_attempt_never_reaches_the_issuer(shop):  # noqa: F811
    make, stretch = staged(shop, under(shop.bundle, "amount = 1", "device_refusals_1h >= 2"))
    first = NAMED["card testing"].plot(make).attempts[0]

    def declined(*amounts):
        attempts = [
            replace(first, time=make.after(n * 10**6), amount=amount, refused=True)
            for n, amount in enumerate(amounts)
        ]
        done = stretch.replay(Plot(attempts)).payments
        return [one.action == Action.DECLINE for one in done if one.role == "attack"]

    assert declined(2, 2, 2) == [False, False, True]
    assert declined(1, 1, 2) == [True, True, False]  # nor does one replay reach the next


def test_guards_hear_the_issuers_refusal_of_a_reviewed_attempt(shop):  # noqa: F811
    (guard,) = (one for one in shop.bundle.policy.rules.rules if one.name.endswith("als per bin"))
    rules = [guard.setting, RuleSetting(name="look", when="amount >= 0", action="review")]
    compiled = compile_rules(rules, {}, shop.bundle.vocabulary(), unmeasurable=())
    policy = shop.bundle.policy.changed(rules=compiled, capacity=10**6)
    make, stretch = staged(shop, shop.bundle.revised(policy=policy))
    attempts = NAMED["spread card testing"].plot(make).attempts[:80]
    done = [one for one in stretch.replay(Plot(attempts)).payments if one.role == "attack"]
    assert (done[0].action, done[-1].action) == (Action.REVIEW, Action.DECLINE)
    assert done[-1].by_guard


def test_an_attacker_reacts_to_declines(shop):  # noqa: F811
    make, stretch = staged(shop, under(shop.bundle, "count(device, '1d') >= 9"))
    done = stretch.replay(NAMED["attacker who changes device"].plot(make)).payments
    attempts = [one for one in done if one.role == "attack"]
    declines = sum(one.action == Action.DECLINE for one in attempts[:-1])
    assert len({one.event.values["device"] for one in attempts}) == declines + 1 > 20


def test_the_command_says_what_the_data_has_no_columns_for(shop, tmp_path):  # noqa: F811
    shop.history.select("time", "amount", "card").write_csv(file := tmp_path / "bare.csv")
    frauddesk.train(file, time="time", amount="amount", entity="card", out=tmp_path / "bundle")
    arguments = ["drill", tmp_path / "bundle", "--history", file, "--seeds", 1, "--out", tmp_path]
    done = CliRunner().invoke(app, list(map(str, arguments)))
    assert done.exit_code == 0, done.output
    assert "9 of the 13 scenarios could not be tried." in done.output
    assert "Office: the data has no column for an IP address." in done.output
    summary = json.loads((tmp_path / "drill.json").read_text())
    tried = [one["name"] for one in summary["scenarios"] if not one["lacks"]]
    assert tried == ["burst", "account takeover", "flash sale", "billing run"]
    assert "no column for a device" in (tmp_path / "drill.html").read_text()


@pytest.mark.parametrize(
    ("wrong", "said"), [({"seeds": 0}, "--seeds"), ({"only": "x"}, "flash sale"), ({}, "at least")]
)
def test_wrong_input_names_the_fix(shop, wrong, said):  # noqa: F811
    with pytest.raises(frauddesk.InputError, match=said):
        frauddesk.drill(shop.bundle, history=shop.history.head(3), **wrong)
