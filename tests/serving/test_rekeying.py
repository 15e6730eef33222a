"""A database of version 0.1 has whole card numbers in amounts and among the numbers in keys."""

from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pytest
from desk_kit import Desk, add_accounts
from serving_kit import card_number, serving

from frauddesk import erase
from frauddesk.bundle.bundle import Bundle
from frauddesk.data.schema import Column
from frauddesk.features import Count
from frauddesk.store import cards, tables

KEY = ("merchant", "account")
KEPT, ERASED, LISTED, LEAVING = (card_number(number) for number in range(701, 705))
AMOUNT = "501800000009"


@pytest.fixture
def bundle(world):
    usual = world.bundle()
    columns = usual.reading.columns | {"account": Column(kind="number")}
    changes = {"columns": columns, "entities": (KEY, *usual.reading.entities)}
    return Bundle(
        **{name: getattr(usual, name) for name in Bundle.model_fields}
        | {"features": usual.features | {"uses": Count(per=KEY, window="30d")}}
        | {"reading": usual.reading.model_copy(update=changes)}
    )


def test_they_are_hidden_at_the_start_and_entities_keep_their_past(world, bundle, db, monkeypatch):
    @contextmanager
    def open_desk(day, *history):
        with serving(bundle, db, *history) as client:
            add_accounts(db)
            yield Desk(world, client, day)

    def of(account):
        return {"merchant": "m", "account": account}

    def block(lead, account):
        entry = {
            "entity": "+".join(KEY),
            "value": f"m + {account}",
            "reason": f"No. {account[-6:]}",
        }
        assert lead.post("/lists", action="block", **entry).status_code == 303

    with monkeypatch.context() as old:
        old.setattr(cards, "_may_be_card", lambda _: False)
        with open_desk(0) as desk:
            lead = desk.person("lead")
            lead.judge(desk.alert("judged", 901, **of(KEPT)), "fraud")
            case = desk.alert("waiting", 902, AMOUNT, **of(KEPT))
            desk.pay("erased", 903, 0.5, **of(ERASED)), desk.pay("leaving", 904, 0.5, **of(LEAVING))
            block(lead, LISTED), block(lead, LEAVING)
            erase(id="erased", db=db)
            links = desk.sql("SELECT count(*) FROM fraud_links")
            assert KEPT in str(desk.sql("SELECT body FROM log"))
            desk.sql("DELETE FROM facts WHERE name = 'hides numbers in keys'")

    history = pl.DataFrame([world.payment("erased", "2025-04-21 12:00:00", **of(ERASED))])
    with open_desk(3, history) as desk:
        stored = str([desk.sql(f"SELECT * FROM {name}") for name in tables.metadata.tables])
        if "://" not in db:
            stored += str(Path(db).read_bytes() + Path(f"{db}-wal").read_bytes())
        for number in (KEPT, ERASED, LISTED, LEAVING, AMOUNT):
            assert number not in stored
        ((at_risk, chance),) = desk.sql(
            "SELECT at_risk, probability FROM alerts WHERE amount > 1e9"
        )
        assert abs(at_risk / chance - int(AMOUNT)) > 100
        assert desk.sql(f"SELECT at_risk FROM cases WHERE id = {case}") == [(at_risk,)]

        assert desk.alert("again", 905, **of(KEPT)) == case
        ((features,),) = desk.sql("SELECT features FROM decisions ORDER BY seq DESC LIMIT 1")
        assert memoryview(features).cast("f")[-1] == 2
        seen = f"SELECT seq FROM sightings JOIN cases USING (customer) WHERE cases.id = {case}"
        assert len(desk.sql(seen)) == 3
        own = "SELECT count(*) FROM fraud_links WHERE customer IN (SELECT customer FROM cases)"
        assert desk.sql(own) == links
        for account in (LISTED, LEAVING):
            assert desk.pay(f"b{account[-4:]}", 906, 0.5, **of(account))["decision"] == "decline"
        assert not desk.sql("SELECT seq FROM log WHERE id = 'erased'")

        desk.day = 0.5
        assert desk.alert("waiting", 902, AMOUNT, **of(KEPT)) == case  # a retry is no conflict
        assert erase(f"m + {LEAVING}", db=db).transactions == 2
        assert LEAVING[-6:] not in str(desk.sql("SELECT detail FROM audit"))
