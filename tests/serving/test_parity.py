"""Live answers are the backtest's, whatever the traffic does."""

from contextlib import ExitStack
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from serving_kit import card_number, decide, serving

import frauddesk
from frauddesk.api.serve import live
from frauddesk.bundle.bundle import Bundle
from frauddesk.data.scoring_data import load_for_scoring
from frauddesk.features import Count, Distinct, FraudRate, LastOutcome, SinceFraud
from frauddesk.store.decisions import read_answers
from frauddesk.store.log import Log


def assert_as_backtested(answers, scores):
    assert {answer["decision"] for answer in answers} >= {"approve", "review"}
    for answer in answers:
        wanted = scores[answer["id"]]
        assert answer["decision"] == wanted["decision"]
        assert answer["score"] == pytest.approx(wanted["score"], abs=1e-9)
        assert answer["probability"] == pytest.approx(wanted["probability"], abs=1e-12)
        assert answer["reasons"] or answer["decision"] == "approve"


def test_a_replay_with_a_restart_gives_the_backtest(world, db):
    answers = []
    for rows in (world.new[:250], world.new[250:500]):
        with serving(world.bundle(), db, world.history, [world.labels]) as client:
            answers += [decide(client, row) for row in rows]
    assert_as_backtested(answers, world.scores())


def test_an_unlabelled_bundle_gives_the_backtest(world, sqlite_db):
    with serving(world.bundle("unlabelled"), sqlite_db, world.history) as client:
        answers = [decide(client, row) for row in world.new[:300]]
    assert_as_backtested(answers, world.scores("unlabelled"))


def test_the_scorer_in_a_process_gives_the_backtest(world):
    decider = live(world.bundle(), history=world.history)
    for id_, reported_at in (
        pl.read_csv(world.labels).select("transaction_id", "reported_at").rows()
    ):
        decider.report(id_, fraud=True, known_at=reported_at)
    answers = [decider.decide(row) for row in world.new]
    fields = ("id", "decision", "score", "probability", "reasons")
    assert_as_backtested([{f: getattr(a, f) for f in fields} for a in answers], world.scores())
    assert any(answer.explored for answer in answers)
    assert any(r.feature == "rule:hurried" for answer in answers for r in answer.reasons)

    assert decider.decide(world.new[0]) == answers[0]
    with pytest.raises(frauddesk.InputError, match="other content"):
        decider.decide(world.new[0] | {"amount": 1})


START = datetime(2025, 4, 20)
moments = st.integers(0, 80).map(lambda step: str(START + timedelta(hours=12 * step)))
numbers = st.integers(0, 9)
steps = st.one_of(
    st.tuples(st.just("pay"), numbers, moments, st.integers(1, 2), st.sampled_from("ab")),
    st.tuples(st.just("pay"), numbers, moments, st.just(1), st.just("a")),
    st.tuples(st.just("outcome"), numbers, moments, st.booleans()),
    st.tuples(st.just("restart")),
)


@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(steps, min_size=18, max_size=22))
def test_retries_late_events_outcomes_and_restarts_change_no_feature(world, new_database, script):
    bundle, db = with_every_look_back(world.bundle()), new_database()
    payments, answers, outcomes = {}, {}, []
    with ExitStack() as stack:
        client = stack.enter_context(serving(bundle, db))
        for step, *details in script:
            if step == "restart":
                stack.close()
                client = stack.enter_context(serving(bundle, db))
                continue
            id_ = f"p{details[0]}"
            if step == "outcome":
                outcome = {"id": id_, "known_at": details[1], "fraud": details[2]}
                assert client.post("/v1/outcomes", json=outcome).json()["matched"] == (
                    id_ in payments
                )
                outcomes.append(outcome)
            elif id_ in payments:
                assert decide(client, payments[id_]) == answers[id_]
            else:
                card, merchant = card_number(details[2]), details[3]
                payments[id_] = world.payment(id_, details[1], card=card, merchant=merchant)
                answers[id_] = decide(client, payments[id_])
                wanted = swept_features(bundle, list(payments.values()), outcomes)
                np.testing.assert_array_equal(stored_features(client, id_), wanted)


def with_every_look_back(bundle):
    """The model reads few of these, but every one is stored with the decision."""
    extra = [kind(per="card", window="20d") for kind in (Count, FraudRate, LastOutcome, SinceFraud)]
    extra.append(Distinct(per="merchant", of="card", window="3d"))
    labelling = bundle.reading.labelling.model_copy(
        update={"label": "fraud", "time": "known_at", "ids": ("id",)}
    )
    return Bundle(
        **{name: getattr(bundle, name) for name in Bundle.model_fields}
        | {"features": bundle.features | {f"extra {n}": one for n, one in enumerate(extra)}}
        | {"reading": bundle.reading.model_copy(update={"labelling": labelling})}
    )


def swept_features(bundle, payments, outcomes):
    """What a file of all that has been sent gives for the last payment."""
    labels = [pl.DataFrame(outcomes)] if outcomes else []
    batch = load_for_scoring(
        bundle.reading, pl.DataFrame(payments), None, labels, delay=bundle.label_delay, needed=()
    )
    last = batch.transactions.row == len(payments) - 1
    inputs = bundle.inputs(batch.transactions, batch.outcomes)
    return inputs.columns(list(bundle.features)).x[last][0]  # only the model's are stored


def stored_features(client, id_):
    with client.runtime.database.reading() as connection:
        seq = Log(connection).about([id_])[id_][0].seq
        return read_answers(connection, [seq])[seq].features


def test_wrong_clocks_expire_nothing_and_very_late_events_find_their_past(world, sqlite_db):
    bundle = with_every_look_back(world.bundle())
    past = pl.read_csv(world.history, infer_schema=False).to_dicts()
    with serving(bundle, sqlite_db, world.history) as client:

        def check(payment):
            past.append(payment)
            assert not decide(client, payment)["partial_history"]
            stored = stored_features(client, payment["transaction_id"])
            np.testing.assert_array_equal(stored, swept_features(bundle, past, []))

        check(world.payment("ahead", "2025-12-01 00:00:00"))
        for row in world.new[:40]:
            past.append(row)
            decide(client, row)
        check(world.new[40])
        check(world.payment("months late", "2025-02-01 00:00:00"))
        check(world.payment("behind", "1990-01-01 00:00:00"))

        for number in range(140):  # enough to be believed, for a while
            decide(client, world.payment(f"broken {number}", "2026-03-01 00:00:00"))
        check(world.new[41])
