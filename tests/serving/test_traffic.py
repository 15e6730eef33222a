import numpy as np
import pytest
from serving_kit import decide, eventually, serving

from frauddesk.config.durations import DAY
from frauddesk.data.outcomes import FRAUD, LEGITIMATE, UNKNOWN
from frauddesk.store.decisions import read_answers
from frauddesk.store.log import Log
from frauddesk.store.traffic import read_traffic


def read(client, **window):
    with client.runtime.database.reading() as connection:
        return read_traffic(Log(connection), client.runtime.bundle, **window)


def labels(traffic, outcomes):
    known = outcomes.known_before(traffic.as_of + 30 * DAY)
    return dict(zip(traffic.transactions.id, known.tolist(), strict=True))


def hurry(client, world):
    """Ids of payments on one card, of which a rule declines those after the fourth."""
    payments = [world.payment(f"p{n}", f"2025-04-20 12:0{n}:00", amount=9) for n in range(9)]
    answers = [decide(client, payment) for payment in payments]
    return [answer["id"] for answer in answers if answer["decision"] == "decline"]


def test_our_declines_are_unknown_to_labels_and_not_to_features(world, db):
    with serving(world.bundle(), db, world.history, [world.labels]) as client:
        silent, reported, overridden, *_ = hurry(client, world)
        client.post("/v1/outcomes", json={"id": reported, "fraud": True})
        client.patch(f"/v1/decisions/{overridden}", json={"status": "approved"})
        traffic = read(client)
    known = labels(traffic, traffic.outcomes)
    assert [known[silent], known[reported], known[overridden]] == [UNKNOWN, FRAUD, LEGITIMATE]
    assert labels(traffic, traffic.for_features)[silent] == LEGITIMATE
    assert traffic.decisions["decision"].count() == 9 < len(traffic.transactions)


def test_a_decline_in_shadow_hides_nothing(world, sqlite_db):
    with serving(world.bundle(), sqlite_db, shadow=True) as client:
        declined = hurry(client, world)
        traffic = read(client)
    assert {labels(traffic, traffic.outcomes)[id_] for id_ in declined} == {LEGITIMATE}


def test_a_review_that_the_deadline_declined_is_unknown(world, sqlite_db):
    bundle = world.bundle()
    free = bundle.policy.costs.model_copy(update={"decline_cost": 0, "margin": 0})
    bundle = bundle.model_copy(update={"policy": bundle.policy.model_copy(update={"costs": free})})
    with serving(bundle, sqlite_db, review_deadline="0.1s") as client:
        assert decide(client, world.payment("big", amount=6000))["decision"] == "review"
        eventually(lambda: client.get("/v1/decisions/big").json()["review"]["action"])
        traffic = read(client)
    assert labels(traffic, traffic.outcomes) == {"big": UNKNOWN}


@pytest.mark.parametrize("days", [1, 1000])
def test_a_window_with_its_look_back_gives_the_live_features(world, sqlite_db, days):
    bundle = world.bundle()
    with serving(bundle, sqlite_db, world.history, [world.labels]) as client:
        for payment in world.new[:20]:
            decide(client, payment)
        traffic = read(client, since=client.runtime.now - days * DAY, look_back=90 * DAY)
        live = traffic.transactions.row[-20:].tolist()
        with client.runtime.database.reading() as connection:
            stored = read_answers(connection, live)
    inputs = bundle.inputs(traffic.transactions, traffic.for_features)
    features = inputs.columns(list(bundle.features)).x[-20:]
    np.testing.assert_array_equal(features, [stored[seq].features for seq in live])
