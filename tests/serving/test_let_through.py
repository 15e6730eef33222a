from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from serving_kit import card_number, decide, serving

import frauddesk
from frauddesk.policy.policy import LetThrough
from frauddesk.store.log import Log
from frauddesk.store.traffic import read_traffic


def letting(world, decline_cost=0.01, **terms):
    """Declining costs next to nothing here, so the model declines much."""
    bundle = world.bundle()
    costs = bundle.policy.costs.model_copy(update={"decline_cost": decline_cost, "margin": 0})
    usual = {"share": 0.5, "to": "approve", "most": 100, "daily": 300, "key": "secret"}
    policy = bundle.policy.model_copy(update={"costs": costs})
    return bundle.model_copy(
        update={"policy": policy.changed(let_through=LetThrough(**usual | terms))}
    )


@pytest.mark.parametrize(
    ("new_database", "to"),
    [("postgres", "approve"), ("sqlite", "review")],
    indirect=["new_database"],
)
def test_a_file_a_process_and_a_restarted_service_agree(world, db, to):
    bundle, new = letting(world, to=to), world.new[:90]
    past = {"history": world.history, "labels": [world.labels]}
    scores = frauddesk.score(bundle, pl.DataFrame(new), **past).scores
    expected = scores.select("decision", "let_through_chance").rows()
    assert {(to, 0.5), ("decline", 0.5), ("decline", 0)} <= set(expected)

    decider = frauddesk.live(bundle, **past)
    assert [(a.decision, a.let_through_chance) for a in map(decider.decide, new)] == expected
    for part in (new[:45], new):  # the first half is then retried
        with serving(bundle, db, **past) as client:
            answers = [decide(client, payment) for payment in part]
            with client.runtime.database.reading() as connection:
                weight = read_traffic(Log(connection), bundle).outcomes.log.weight
    assert [(a["decision"], a.get("let_through_chance")) for a in answers] == expected
    np.testing.assert_array_equal(weight[-90:], [1 + (one == (to, 0.5)) for one in expected])


def test_replicas_share_the_days_money(world, postgres):
    bundle, db = letting(world, decline_cost=0, share=1), postgres.new_database()
    payments = [world.payment(f"p{n}", amount=35, card=card_number(900 + n)) for n in range(24)]
    with serving(bundle, db) as one, serving(bundle, db) as other, ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(decide, [one, other] * 12, payments))
    chances = Counter(answer.get("let_through_chance") for answer in answers)
    assert chances[1] == 300 // (35 + 15)
    assert chances[0] > 6
