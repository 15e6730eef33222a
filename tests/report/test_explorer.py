"""Explore against the engine: the page's replay must make the engine's decision on every row."""

import tomllib
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from backtest_kit import make_trial, under_policy

import frauddesk
from frauddesk.backtesting import explorer
from frauddesk.backtesting.summary import summarise
from frauddesk.bundle.published import under, written_in
from frauddesk.config import Costs
from frauddesk.data.clock import Clock
from frauddesk.data.simulator.online import BUSINESSES, simulate_business
from frauddesk.metrics.evaluation import Evaluation
from frauddesk.metrics.figures import plain
from frauddesk.policy.actions import (
    CHALLENGE_OR_DECLINE,
    DECISIONS,
    MUST_APPROVE,
    MUST_CHALLENGE,
    MUST_DECLINE,
    NO_RULE,
)
from frauddesk.policy.challenges import Challenging
from frauddesk.policy.memory import Guarding, Marks
from frauddesk.policy.policy import LetThrough, reserved_of
from frauddesk.policy.written import PolicyText
from frauddesk.wording import number


class EveryOtherDay(Challenging):
    def allows(self, rows):
        return rows.day % 2 == 0


FLOORS = ((0.001, 90.0), (0.005, 30.0), (0.03, 2.0))
SOME_CHALLENGED = EveryOtherDay(max_rate=0.02)
EVERYTHING = {
    "weekdays": {"sun": 0, "sat": 2},
    "reserved": 1,
    "unusual_threshold": 2.0,
    "guarding": Guarding(payer=(), usual_device=None, most_returning=2),
    "max_decline_rate": 0.008,
    "decline_floors": FLOORS,
    "usual_day": 80,
    "held_places": (1,) * 12 + (0,) * 12,
}
POLICIES = {
    "plain": ({}, {}),
    "everything": ({}, EVERYTHING),
    "let through to review": (
        {"clock": Clock(zone="Asia/Tokyo")},
        EVERYTHING
        | {"let_through": LetThrough(share=0.5, to="review", most=200, daily=150, key="k")},
    ),
    "challenges": (
        {"challenge": True},
        EVERYTHING | {"challenging": SOME_CHALLENGED, "challenge_floors": FLOORS},
    ),
    "no amount": (
        {"has_amount": False},
        {"let_through": LetThrough(share=0.5, to="approve", most=600, daily=900, key="k")},
    ),
    "anomaly scores": ({"anomaly": True}, {"review_threshold": 1.5}),
}


def policy_trial(kind, policy):
    """A trial under a real policy, with rules, guards and devices that come back."""
    decided, random = make_trial(anomaly_share=0.25, **kind), np.random.default_rng(0)
    rows = len(decided.score)
    if (amount := decided.dataset.transactions.amount) is not None:
        amount[::7], amount[::11] = -30, np.nan
    ruled = random.random(rows) < 0.02
    ruling = np.where(ruled, random.integers(NO_RULE, size=rows), NO_RULE).astype(np.int8)
    if "challenging" in policy:
        asked = random.choice([0, MUST_CHALLENGE, CHALLENGE_OR_DECLINE], rows, p=[0.96, 0.02, 0.02])
        ruling += asked.astype(np.int8) * (ruling > MUST_DECLINE)

    def names(kinds, share):
        some = random.integers(kinds, size=rows).astype(str).astype(object)
        return np.where(random.random(rows) < share, some, None)

    marks = Marks(names(30, 0.03), names(60, 0.3), decided.score > 2.5, ruling == MUST_APPROVE)
    return under_policy(decided, ruling, marks if "guarding" in policy else None, **policy)


def under_settings(decided, settings):
    [told] = decided.policy_inputs
    capacity = settings["review_capacity"]
    changes = {
        "costs": Costs(**{name: settings[name] for name in Costs.model_fields}),
        "capacity": capacity,
        "reserved": told.policy.reserved and reserved_of(capacity, 0.25),
        "max_decline_rate": settings["max_decline_rate"],
        "challenging": told.policy.challenging
        or (Challenging() if settings["challenge"] else None),
    }
    priced = replace(decided, settings=decided.settings.model_copy(update=dict(changes["costs"])))
    return under_policy(priced, told.ruling, told.marks, **dict(told.policy) | changes)


def shown(page, name):
    return page.inner_text(f"#explore [data-figure={name}]")


def starts_as_tested(page):
    rows = page.locator("#explore > .exploring tbody tr:visible").all_inner_texts()
    cells = [[cell.strip() for cell in row.split("\t")] for row in rows]
    return len(cells) > 1 and all(was == now and not change for _, was, now, change in cells)


@pytest.mark.parametrize("name", POLICIES)
def test_the_script_decides_each_row_as_the_engine_does(open_report, name):
    decided = policy_trial(*POLICIES[name])
    data = plain(explorer.explorer_data(Evaluation.of(decided), riskiest=2000))
    listed = np.cumsum(data["periods"][0]["rows"]["arrivals"]) - 1
    assert 2000 <= len(listed) < len(decided.score)
    page = open_report(summarise(decided) | {"explorer": data})
    assert starts_as_tested(page)

    random, exact = np.random.default_rng(1), 0
    for turn in range(12):
        settings = data["settings"] | {
            "decline_cost": random.random() * 40,
            "margin": random.random() / 2,
            "review_cost": 1 + random.random() * 9,
            "review_catch_rate": random.random(),
            "review_capacity": int(random.integers(12)),
            "max_decline_rate": [None, 0, 0.002, 0.01][turn % 4] if data["calibrated"] else None,
        }
        if data["calibrated"] and turn % 3 == 0:
            settings |= {"challenge": True, "challenge_abandon_rate": 0.1 + random.random() / 2}
        if not data["let_through"]:  # its draw depends on the loss
            settings["chargeback_fee"] = random.random() * 40
        if not page.evaluate("settings => isExact(page.explorer, settings)", settings):
            continue
        exact += 1
        replayed = page.evaluate("settings => replay(page.explorer, settings)", settings)
        engine = under_settings(decided, settings)
        made = np.zeros(len(engine.decision), int)
        made[listed] = replayed["decisions"]
        assert made.tolist() == engine.decision.tolist()
        if data["calibrated"]:
            cost = Evaluation.of(engine).cost(engine.decision).sum()
            assert replayed["cost"] == pytest.approx(cost)
    assert exact > 8


def test_it_says_when_settings_reach_the_rows_that_it_leaves_out(open_report, monkeypatch):
    decided = policy_trial({}, {})
    data = plain(explorer.explorer_data(Evaluation.of(decided), riskiest=1000))
    page = open_report(summarise(decided) | {"explorer": data})
    assert page.is_hidden(".rough")
    page.fill("[name=chargeback_fee]", "1000000")
    assert page.is_visible(".rough")

    monkeypatch.setattr(explorer, "MOST_ROWS", 100)
    assert "policy check" in open_report(summarise(decided)).inner_text("#explore")


def test_sliders_rise_to_the_right_and_shares_are_percentages(open_report):
    decided = policy_trial({}, {})
    page = open_report(summary := summarise(decided))
    assert page.input_value("[name=margin]") == "10"
    page.fill("[name=margin]", "25")
    engine = under_settings(decided, summary["explorer"]["settings"] | {"margin": 0.25})
    assert shown(page, "cost") == number(Evaluation.of(engine).cost(engine.decision).sum())
    assert page.inner_text("#to-publish") == "margin = 0.25"
    assert "the tested decisions save" in page.inner_text(".repriced")

    for name in ("review_capacity", "decline_cost"):
        before = float(page.input_value(f"[name={name}]"))
        page.press(f"[data-for={name}]", "ArrowRight")
        assert float(page.input_value(f"[name={name}]")) > before
    page.press("[data-for=max_decline_rate]", "Home")
    assert page.input_value("[name=max_decline_rate]") == "0"
    chart = page.locator("#explorer-chart .nsewdrag")
    chart.click(position={"x": chart.bounding_box()["width"] - 3, "y": 50}, force=True)
    assert page.input_value("[name=max_decline_rate]") == ""

    page.check("[name=challenge]")
    assert "challenge = true" in page.inner_text("#to-publish")
    assert shown(page, "good_challenged") != "0"

    page.fill("[name=margin]", "1000")
    assert "Margin" in page.inner_text(".problem")
    assert shown(page, "cost") == "undefined"
    assert page.is_hidden("#to-publish")
    page.click("text=Reset")
    assert starts_as_tested(page)


def test_a_real_backtest_starts_as_tested_and_gives_settings_that_publish(open_report):
    """A large theft is declined with confidence, and the small payment after it by memory."""
    history = simulate_business(customers=500, days=50).transactions
    stolen = history.gather_every(15).with_columns(
        device=pl.format("thief {}", "transaction_id"), fraud=True
    )
    thefts = [
        stolen.with_columns(
            transaction_id=pl.format(f"{{}}-{minutes}", "transaction_id"),
            time=pl.col("time") + pl.duration(minutes=minutes),
            amount=amount,
            fraud=amount > 100,
        )
        for minutes, amount in ((1, 2500.0), (9, 20.0))
    ]
    roles = {name: BUSINESSES["shop"].settings[name] for name in ("time", "id", "amount", "entity")}
    result = frauddesk.backtest(
        pl.concat([history.with_columns(fraud=False), *thefts]),
        **roles,
        label="fraud",
        model="trees",
        only=["amount"],
        periods=2,
        review_capacity=1,
        max_decline_rate=0.1,
        rules=[{"name": "large", "when": "amount BETWEEN 100 AND 999", "action": "review"}],
    )
    assert result.alerts["reasons"].str.contains("declined with confidence").any()
    page = open_report(result.summary)
    assert starts_as_tested(page)
    made = page.evaluate("replay(page.explorer, page.explorer.settings).decisions")
    assert [DECISIONS[one] for one in made] == result.scores.sort("time", "id")[
        "decision"
    ].to_list()

    page.fill("[name=review_capacity]", "7")
    page.fill("[name=review_catch_rate]", "57")
    page.fill("[name=max_decline_rate]", "0.7")
    lines, written = page.inner_text("#to-publish"), written_in(result.bundle)
    assert len(tomllib.loads(lines)) == 3
    policy = under(result.bundle, PolicyText(lines).read(written.settings)[0]).policy
    assert (policy.capacity, policy.max_decline_rate) == (7, 0.007)
    assert policy.costs == result.bundle.policy.costs.model_copy(update={"review_catch_rate": 0.57})
    assert policy.review_threshold == result.bundle.policy.review_threshold
