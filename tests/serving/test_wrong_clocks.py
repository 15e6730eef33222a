"""Late, early and repeated events: what "now" is, what a report counts for, and who waits."""

import asyncio
import random
import threading
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from desk_kit import open_desk
from serving_kit import card_number, decide, eventually, serving

import frauddesk
from frauddesk.bundle.bundle import Bundle
from frauddesk.config import Settings
from frauddesk.config.serving import Serving
from frauddesk.data.outcomes import FRAUD, OutcomeLog, Outcomes
from frauddesk.data.scoring_data import load_for_scoring
from frauddesk.engine.live import LiveEngine, LiveFeatures
from frauddesk.features import Count, FraudRate, LastOutcome, SinceFirstFraud, SinceFraud
from frauddesk.features.live.arrivals import Arrivals
from frauddesk.policy.capacity import MemoryLedger
from frauddesk.serving import live_cache, startup
from frauddesk.serving.session import DecisionRequest
from frauddesk.serving.writer import Writer
from frauddesk.store import traffic as past
from frauddesk.store.decisions import read_answers
from frauddesk.store.log import Log
from frauddesk.training.stored_traffic import load_stored

START = datetime(2025, 4, 20, 12)


def payment(world, id_, days=0.0, card=901, **changes):
    time = f"{START + timedelta(days=days):%Y-%m-%d %H:%M:%S}"
    return world.payment(id_, time, card=card_number(card), **changes)


def send(client, payments):
    """In one turn, which is quicker than a request for each."""
    asks = [DecisionRequest(one) for one in payments]
    return client.portal.call(client.app.app.app.state.writer.run, lambda desk: desk.decide(asks))


def stored(client, id_):
    with client.runtime.database.reading() as connection:
        seq = Log(connection).about([id_])[id_][0].seq
        return read_answers(connection, [seq])[seq]


def known_frauds(client, one):
    decide(client, one)
    column = list(client.runtime.bundle.features).index("card_known_frauds_30d")
    return stored(client, one["transaction_id"]).features[column]


def label(client, id_):
    return client.get(f"/v1/decisions/{id_}").json()["label"]


@pytest.mark.parametrize("wrong", [3, 100])
def test_wrong_clocks_hide_no_report(world, sqlite_db, wrong):
    with serving(world.bundle(), sqlite_db, world.history, [world.labels]) as client:
        decide(client, payment(world, "stolen"))
        before = client.runtime.now
        send(client, [payment(world, f"ahead {n}", 200, card=n) for n in range(wrong)])
        assert (client.runtime.now == before) == (wrong == 3)
        client.post("/v1/outcomes", json={"id": "stolen", "fraud": True})
        assert label(client, "stolen") == "fraud"
        assert known_frauds(client, payment(world, "next", 0.01)) == 1

        send(client, [payment(world, f"usual {n}", 0.01, card=n) for n in range(60)])
        assert client.runtime.now - before == 864 * 10**6
        assert label(client, "stolen") == "fraud"
        assert client.runtime._caches._current.recalled is None  # nothing had expired
    dataset = load_stored(sqlite_db, Settings(), {}).dataset
    labels = dataset.outcomes.known_before(dataset.timeline.end)
    assert labels[dataset.transactions.id.index_of("stolen")] == FRAUD
    assert any(f"{wrong} transactions" in note for note in dataset.assumptions)


def test_a_verdict_counts_for_a_later_arrival_with_an_earlier_time(world, sqlite_db):
    with open_desk(world, sqlite_db, day=1) as desk:
        desk.person("lead").judge(desk.alert("stolen"), "fraud")
        assert known_frauds(desk.client, payment(world, "next")) == 1
    with open_desk(world, sqlite_db) as desk:
        assert known_frauds(desk.client, payment(world, "after a restart")) == 1


def test_old_arrivals_cost_a_refit_no_rows(world, db):
    with serving(world.bundle(), db, world.history, [world.labels]) as client:
        rows = len(load_stored(db, Settings(), {}).dataset.transactions)
        send(client, [payment(world, f"old {n}", -60, card=n) for n in range(60)])
    assert len(load_stored(db, Settings(), {}).dataset.transactions) == rows + 60


def test_a_date_that_cannot_be_true_is_refused(world, sqlite_db):
    today = datetime.now(UTC)
    untrue = ["1970-01-01 00:00:00", "2199-01-01", str(today + timedelta(days=3)), "25-07-05 10:00"]
    with serving(world.bundle(), sqlite_db) as client:
        for time in untrue:
            refusal = client.post("/v1/decisions", json=world.payment("a", time))
            assert (refusal.status_code, refusal.json()["field"]) == (422, "time"), time
            refusal = client.post("/v1/outcomes", json={"id": "a", "fraud": True, "known_at": time})
            assert (refusal.status_code, refusal.json()["field"]) == (422, "known_at"), time
        for time in ("2005-07-25 10:00", "25/07/2025 10:00", str(today + timedelta(hours=14))):
            decide(client, world.payment(time, time))


def test_a_report_that_waits_keeps_its_correction(world):
    decider = frauddesk.live(world.bundle())
    column = list(decider.bundle.features).index("card_known_frauds_30d")
    for id_, fraud in [("a", True), ("b", True), ("b", False)]:
        decider.report(id_, fraud=fraud)
    seen = [decider.decide(payment(world, id_)).features[column] for id_ in "abc"]
    assert seen == [0, 1, 1]


class Reference:
    """Decides on each payment by sweeping a file of all that has been sent."""

    def __init__(self, bundle):
        self.bundle, self.scorer, self.places = bundle, LiveEngine(bundle, 0), MemoryLedger()
        self.payments = {}
        self.dated = {}  # by id, as labels and times

    def decide(self, one, undated):
        """`undated` has the label and the stamp of each transaction's reports with no date."""
        bundle, event = self.bundle, self.scorer.reader.read(one)
        self.payments[event.id] = one
        rows, said, silenced = list(self.payments.values()), dict(self.dated), set()
        on_own_row = {}
        for id_, reports in undated.items():
            if id_ == event.id or reports[-1][1] < event.time:
                said[id_] = reports * (id_ != event.id)
                continue
            # It counts all the same. A file can show that only by a copy from long ago.
            own, copy = self.payments[id_], f"copy of {id_}"
            rows.append(own | {"transaction_id": copy, "time": "2000-01-01 00:00:00"})
            fraud, since = self._standing(self.scorer.reader.read(own).time, reports)
            said[copy] = [(fraud, min(since, event.time - 1))]
            silenced |= {id_, copy}
            on_own_row[id_] = [(fraud, event.time - 1)]
        frame = pl.DataFrame(rows)
        file = load_for_scoring(bundle.reading, frame, None, [], delay=None, needed=()).transactions
        unknowable = np.array([id_ in silenced for id_ in file.id])

        def swept(said):
            found = [(at, *one) for at, id_ in enumerate(file.id) for one in said.get(id_, ())]
            position, fraud, at = np.array(found, np.int64).reshape(-1, 3).T
            log = OutcomeLog(position, fraud.astype(bool), at, position * 0, ("",), unknowable)
            x = bundle.inputs(file, Outcomes(log, file.time, bundle.label_delay)).x
            return x[[file.id.index_of(event.id)]]

        # Habits leave out a fraud's own row, for which its copy can't stand.
        counts_outcomes = [one.group == "outcomes" for one in bundle.all_features.values()]
        row = np.where(counts_outcomes, swept(said), swept(said | on_own_row))
        observed = LiveFeatures(Arrivals([event], bundle.reading.clock), row, [True], None)
        return self.scorer.decide(observed, self.places, patience=0)[0]

    def _standing(self, time, said):
        """The last label, and since when it has stood."""
        matures = time + self.bundle.label_delay
        (fraud, since), *rest = [(False, matures)] * bool(matures < said[0][1]) + said
        for later in rest:
            fraud, since = (fraud, since) if later[0] == fraud else later
        return fraud, since


def looking_back(bundle):
    """With more features of outcomes, and room for every review so that no clock can cost one."""
    kinds = (Count, FraudRate, LastOutcome, SinceFraud, SinceFirstFraud)
    extra = {f"extra {kind.__name__}": kind(per="card", window="20d") for kind in kinds}
    policy = bundle.policy.model_copy(update={"capacity": 1_000})
    fields = {name: getattr(bundle, name) for name in Bundle.model_fields}
    return Bundle(**fields | {"features": bundle.features | extra, "policy": policy})


@pytest.mark.parametrize("seed", [0, 1])
def test_any_order_of_events_gives_the_reference_and_hides_no_report(world, db, seed):
    draw, bundle = random.Random(seed), looking_back(world.bundle())
    reference, answers, last_said, today = Reference(bundle), {}, {}, 0.0
    read_time = reference.scorer.reader.report_time

    def stamps():
        """Only the stamps are the service's. The labels are checked against those sent."""
        with client.runtime.database.reading() as connection:
            entries = Log(connection).about(last_said)
        found = {i: [(e.body["fraud"], e.time) for e in own[1:]] for i, own in entries.items()}
        assert all(said[-1][0] == last_said[id_] for id_, said in found.items())
        return found

    def burst(days, count):
        """A rule settles such small payments, so they take no review place."""
        first = len(reference.payments)
        some = [payment(world, f"b{first + n}", days, n % 9, amount=0.5) for n in range(count)]
        reference.payments |= {one["transaction_id"]: one for one in some}
        send(client, some)

    with ExitStack() as stack:
        client = stack.enter_context(serving(bundle, db))
        for days in range(-120, 1, 3):
            burst(days, 4)
        for step in range(60):
            id_, action = f"p{draw.randrange(step // 2 + 3)}", draw.random()
            if step in (20, 40):
                burst(draw.choice([200, -30]) if step == 40 else 200, 55)
            elif step in (30, 50):
                stack.close()
                client = stack.enter_context(serving(bundle, db))
            elif action < 0.35 and id_ not in reference.dated:
                outcome = {"id": id_, "fraud": draw.random() < 0.7}
                if id_ not in last_said and draw.random() < 0.25:
                    outcome["known_at"] = str(START + timedelta(days=draw.uniform(-40, 5)))
                    reference.dated[id_] = [(outcome["fraud"], read_time(outcome["known_at"]))]
                else:
                    last_said[id_] = outcome["fraud"]
                for _ in range(draw.choice([1, 2])):
                    assert client.post("/v1/outcomes", json=outcome).status_code == 200
            elif id_ in answers and action < 0.5:
                assert decide(client, reference.payments[id_]) == answers[id_]
            else:
                id_ = f"q{step}" if id_ in answers else id_
                today += draw.choice([0, 0, 0.3])
                days = today + draw.choice([0, 0, 0, -0.1, -5, -30, -31, -45, -110, 3, 200])
                one = payment(world, id_, days, draw.randrange(2), amount=draw.choice([9, 900]))
                answers[id_] = decide(client, one)
                wanted, got = reference.decide(one, stamps()), stored(client, id_)
                np.testing.assert_array_equal(got.features, wanted.features, f"step {step}")
                assert (got.decision, got.probability) == (wanted.decision, wanted.probability)
                assert not got.partial_history
            for id_ in last_said.keys() & answers.keys():
                assert label(client, id_) == ("fraud" if last_said[id_] else "legitimate")
        assert len(last_said.keys() & answers.keys()) > 3


@pytest.fixture
def reads(monkeypatch):
    """The thread and the number of rows of each read of the past."""
    seen, read_past = [], past.read_past

    def counted(*arguments, **options):
        found = read_past(*arguments, **options)
        seen.append((threading.current_thread().name.partition("_")[0], len(found[0])))
        return found

    monkeypatch.setattr(past, "read_past", counted)
    return seen


def test_a_backfill_reads_its_past_a_few_times_and_never_on_the_writer(world, db, reads):
    with serving(world.bundle(), db, world.history, [world.labels]) as client:
        reads.clear()
        for number in range(60):
            answer = decide(client, payment(world, f"old {number}", number / 3 - 40, card=number))
            assert not answer["partial_history"]
            decide(client, payment(world, f"live {number}", card=number))
    assert {thread for thread, _ in reads} == {"recaller"}
    assert len(reads) <= 6
    assert reads[0][1] < 0.7 * len(pl.read_csv(world.history))


def test_a_past_too_large_to_hold_is_not_read(world, sqlite_db, reads, monkeypatch):
    monkeypatch.setattr(live_cache, "MOST_RECALLED", 100)
    with serving(world.bundle(), sqlite_db, world.history) as client:
        reads.clear()
        assert decide(client, payment(world, "old", -30))["partial_history"]
    assert not reads


def test_late_transactions_wait_behind_live_ones(world, sqlite_db, monkeypatch):
    reading, go_on, read_past = threading.Event(), threading.Event(), past.read_past

    def held_up(*arguments, **options):
        reading.set()
        assert go_on.wait(60)
        return read_past(*arguments, **options)

    async def traffic(writer):
        def ask(id_, days=0):
            return asyncio.create_task(writer.decide(DecisionRequest(payment(world, id_, days))))

        first = ask("late 0", -30)
        await asyncio.to_thread(reading.wait)
        await ask("live 0")  # answered while the other's past is being read
        assert not first.done()
        go_on.set()
        await first

        busy, free = threading.Event(), threading.Event()
        pause = asyncio.create_task(writer.run(lambda _: (busy.set(), free.wait(60))))
        await asyncio.to_thread(busy.wait)
        together = [ask("late 1", -30), ask("late 2", -30), ask("live 1"), ask("live 2")]
        await asyncio.sleep(0)
        free.set()
        await pause
        return [a.id for a in sorted(await asyncio.gather(*together), key=lambda a: a.seq)]

    settings = Serving(db=sqlite_db)
    with closing(startup.start(world.bundle(), world.history, [], settings)) as runtime:
        monkeypatch.setattr(past, "read_past", held_up)
        (writer := Writer(runtime)).start()
        try:
            assert asyncio.run(traffic(writer)) == ["live 1", "live 2", "late 1", "late 2"]
        finally:
            go_on.set()
            writer.stop()


def test_state_that_wrong_clocks_expired_comes_back(world, sqlite_db, monkeypatch):
    monkeypatch.setattr("frauddesk.data.events.present._TO_BELIEVE_A_LEAP", 60)
    monkeypatch.setattr(live_cache, "_LATE_IN_A_ROW", 60)
    with serving(world.bundle(), sqlite_db, world.history) as client:
        caches, usual = client.runtime._caches, client.runtime.now

        def expired():
            return caches._current is None or caches._current.is_late(usual)

        send(client, [payment(world, f"ahead {n}", 200, card=n) for n in range(100)])
        eventually(expired)
        answers = send(client, [payment(world, f"usual {n}", card=n) for n in range(60)])
        assert not any(answer.partial_history for answer in answers)
        eventually(lambda: not expired())


@pytest.mark.parametrize(
    ("time", "why"), [("2199-01-01 00:00:00", "in the future"), ("1970-01-01 00:00:00", "long ago")]
)
def test_a_history_with_a_date_that_cannot_be_true_is_refused(world, sqlite_db, time, why):
    rows = [world.payment("right", "2025-04-20 12:00:00"), world.payment("wrong", time)]
    history = pl.DataFrame(rows)
    with pytest.raises(frauddesk.InputError, match=f"data row 2 .*{why}"):
        frauddesk.live(world.bundle(), history=history)
    with (
        pytest.raises(frauddesk.InputError, match=why),
        serving(world.bundle(), sqlite_db, history),
    ):
        pass
