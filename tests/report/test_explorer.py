from dataclasses import replace

import numpy as np
import pytest
from backtest_kit import make_trial, review_in_order

from frauddesk.backtesting.summary import explorer_data, summarise
from frauddesk.config import Costs
from frauddesk.data.clock import Clock
from frauddesk.metrics.evaluation import Evaluation
from frauddesk.metrics.figures import plain
from frauddesk.policy.actions import APPROVE, DECLINE, REVIEW, Prices
from frauddesk.wording import number


def replay(decided, cutoffs, review_step, decline_step, capacity, **costs):
    """The explorer's policy on every test row, priced by the product's own prices."""
    evaluation, cutoffs = Evaluation.of(decided), [np.inf, *cutoffs]
    declined = decided.probability >= cutoffs[decline_step]
    wanted = (decided.probability >= cutoffs[review_step]) & ~declined
    reviewed = review_in_order(wanted, evaluation.day, capacity)
    decision = np.select([declined, reviewed], [DECLINE, REVIEW], APPROVE)
    prices = Prices.of(evaluation.amount, len(decision), Costs(**costs))
    fraud, good = evaluation.label == 1, evaluation.label == 0
    cost = prices.cost(decision, fraud * 1.0)[fraud | good].sum()
    return {
        "alerts_per_day": (declined | reviewed).sum() / evaluation.days,
        "turned_away_per_day": (wanted & ~reviewed).sum() / evaluation.days,
        "caught": (fraud & (declined | reviewed)).sum(),
        "good_declined": (good & declined).sum(),
        "cost": cost,
        "saving": prices.loss[fraud].sum() - cost,
    }


def shown(page, name):
    return page.inner_text(f"#explore [data-figure={name}]")


@pytest.mark.parametrize("has_amount", [True, False])
def test_the_script_agrees_with_python_on_all_rows(open_report, has_amount):
    decided = make_trial(has_amount=has_amount, clock=Clock(zone="Asia/Tokyo"))
    decided = replace(decided, probability=decided.probability.round(2))
    if has_amount:
        decided.dataset.transactions.amount[::7] = -30
        decided.dataset.transactions.amount[::11] = np.nan
    data = plain(explorer_data(Evaluation.of(decided), most_rows=900))
    assert 300 < len(data["step"]) <= 900
    page = open_report(summarise(decided) | {"explorer": data})

    random, steps = np.random.default_rng(0), len(data["cutoffs"])
    for review_step in (0, steps, *random.integers(steps, size=10).tolist()):
        settings = {name: random.random() * 40 for name in Costs.model_fields} | {
            "review_catch_rate": random.random(),
            "review_step": review_step,
            "decline_step": int(random.integers(steps // 2)),
            "capacity": int(random.integers(6)),
        }
        replayed = page.evaluate("settings => replay(page.explorer, settings)", settings)
        for name, value in replay(decided, data["cutoffs"], **settings).items():
            assert replayed[name] == pytest.approx(value, abs=0.006), name


def test_dragging_and_typing_move_the_figures_but_not_the_tested_policy(open_report):
    decided = make_trial()
    summary = summarise(decided)
    page, data = open_report(summary), summary["explorer"]
    tested, at_first = page.inner_text("#policy"), shown(page, "cost")

    page.locator("#explorer-chart").scroll_into_view_if_needed()
    box = page.locator("#explorer-chart .nsewdrag").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.5, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.85, box["y"] + 50, steps=3)
    page.mouse.up()
    step = int(page.input_value("[name=review_step]"))
    assert step > data["review_step"]
    page.fill("[name=capacity]", "9")
    page.fill("[name=review_cost]", "12.5")
    expected = replay(decided, data["cutoffs"], step, data["decline_step"], 9, review_cost=12.5)
    for name in ("caught", "cost", "saving"):
        assert shown(page, name) == number(expected[name])
    assert page.inner_text("#policy") == tested

    page.fill("[name=review_catch_rate]", "90")
    assert "Catch rate" in page.inner_text(".problem")
    assert shown(page, "cost") == "undefined"
    page.click("text=Reset")
    assert shown(page, "cost") == at_first
