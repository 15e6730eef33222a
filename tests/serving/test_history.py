"""The files that a service starts from."""

import json

import numpy as np
import polars as pl
from serving_kit import TEST_FROM, card_number, decide, serving

import frauddesk
from frauddesk.data.events import Event
from frauddesk.store.cards import CardKey, hide_amounts
from frauddesk.store.entities import EntityKeys


def test_a_history_with_only_its_header_is_no_history(world, sqlite_db, tmp_path):
    (empty := tmp_path / "empty.csv").write_text(",".join(world.new[0]) + "\n")
    (labels := tmp_path / "labels.csv").write_text("transaction_id,reported_at\na,2025-04-21\n")
    with serving(world.bundle(), sqlite_db, empty, [labels]) as client:
        decide(client, world.payment("a"))
        assert [one["fraud"] for one in client.get("/v1/decisions/a").json()["outcomes"]] == [True]


def test_a_card_number_among_numbers_is_stored_rounded(world, sqlite_db, tmp_path):
    table = pl.read_csv(world.folder / "transactions.csv", infer_schema=False)
    table = table.gather_every(8).with_columns(points=(pl.int_range(pl.len()) % 97).cast(str))
    table.write_csv(file := tmp_path / "transactions.csv")
    roles = {"time": "time", "id": "transaction_id", "amount": "amount", "entity": ["card"]}
    frauddesk.backtest(file, test_from=TEST_FROM, out=tmp_path / "run", **roles)
    bundle = frauddesk.load_bundle(tmp_path / "run/model")
    assert bundle.reading.columns["points"].kind == "number"

    cards, other = [card_number(1), "378282246310005", "6205500000000000004"], "4000000000000001"
    old, new = (
        [world.payment(f"{age} {n}", points=text) for n, text in enumerate([*cards, other])]
        for age in ("old", "new")
    )
    pl.DataFrame(old).write_csv(history := tmp_path / "history.csv")
    with serving(bundle, sqlite_db, history) as client:
        for payment in (*old, *new, *new):  # a retry is no conflict
            decide(client, payment)
        with client.runtime.database.reading() as connection:
            bodies = connection.exec_driver_sql("SELECT body FROM log WHERE body LIKE '%points%'")
            stored = [json.loads(body)["points"] for body in bodies.scalars()]
    assert stored == [*(float(np.float32(float(card))) for card in cards), float(other)] * 2

    keyed = bundle.reading.model_copy(update={"entities": (("merchant", "points"),)})
    accounts = pl.Series("points", [378282246310005.0, 378282246310013.0, 378282246310014.0])
    key, naming = CardKey("secret"), EntityKeys(CardKey("secret"), keyed)
    hidden = key.hide_column(accounts, keyed)
    assert hidden.floor().to_list() == [5, 13, 378282246310014]
    event = key.hide_event(Event("a", 0, 1.0, {"merchant": "m", "points": accounts[0]}), keyed)
    assert event.values["points"] == hidden[0] != CardKey("other").hide_column(accounts, keyed)[0]
    (entity,) = keyed.entities
    assert [naming.typed(entity, f"m + {cards[1]}")] == naming.texts(entity, [event])


def test_a_card_number_sent_as_the_amount_is_stored_rounded(world, sqlite_db, tmp_path):
    card, other = 501800000009, 501800000008
    old, new = (
        [world.payment(f"{age} {n}", amount=str(one)) for n, one in enumerate([card, other])]
        for age in ("old", "new")
    )
    pl.DataFrame(old).write_csv(history := tmp_path / "history.csv")
    with serving(world.bundle(), sqlite_db, history) as client:
        answers = [decide(client, payment) for payment in (*new, *new, *old)]
        with client.runtime.database.reading() as connection:
            amounts = connection.exec_driver_sql("SELECT amount FROM log WHERE amount > 0").all()
            everything = "".join(connection.connection.driver_connection.iterdump())
    assert sorted(amounts) == sorted([(float(np.float32(card)),), (other,)] * 2)
    assert str(card) not in (everything + str(answers)).replace(",", "")

    schema = world.bundle().reading
    cents = schema.model_copy(update={"money": schema.money.model_copy(update={"minor": True})})
    hidden = hide_amounts(pl.Series([card / 100, other / 100, None]), cents)
    assert hidden.to_list() == [float(np.float32(card / 100)), other / 100, None]


def test_a_few_wrong_clocks_do_not_move_the_present(world, sqlite_db):
    with serving(world.bundle(), sqlite_db, world.history) as client:
        decide(client, world.payment("a"))
        client.post("/v1/outcomes", json={"id": "a", "fraud": True, "known_at": "2025-05-01"})
        before = client.runtime.now
        for id_ in "bcde":
            decide(client, world.payment(id_, "2025-12-01 00:00:00"))
        assert client.runtime.now <= before
        assert client.get("/v1/decisions/a").json()["label"] is None
