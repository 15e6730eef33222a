"""Chargeback files and lists."""

import io

import polars as pl
from desk_kit import field, open_desk, text_of
from serving_kit import card_number, decide

FILE = """dispute,payment,reported_at,reason
dp_1,a,2025-04-20 13:00,fraudulent
dp_2,psp_b,2025-04-21 01:00,fraudulent
dp_3,c,2025-04-21 13:00,product not received
dp_4,future,2025-04-21 13:00,fraudulent
"""


def test_an_upload_is_previewed_and_then_counts_once(world, db):
    with open_desk(world, db) as desk:
        lead, case = desk.person("lead"), desk.alert("a")
        desk.pay("b", 902, 0.5), desk.pay("c", 903, 0.5)
        desk.client.patch("/v1/decisions/b", json={"processor_id": "psp_b"})
        lead.judge(case, "legitimate")  # dated after the chargeback, which must win all the same

        preview = lead.preview(FILE)
        for words in ("Will match 2", "Against a verdict 1", "No match 1", "not counted: 1"):
            assert words in text_of(preview)
        assert desk.record("a")["label"] == "legitimate"
        lead.post("/chargebacks/record", upload=field(preview, "upload"))
        assert [desk.record(id_)["label"] for id_ in "abc"] == ["fraud", "fraud", None]
        assert "a 6,000.00 Legitimate lead" in lead.read("/disagreements")
        assert "Known already 3" in text_of(lead.preview(FILE))
        assert lead.post("/chargebacks/record", upload=field(preview, "upload")).status_code == 422

        assert "1 matched" in lead.upload("transaction_id\nc\n")
        desk.pay("future", 904, 0.5)
        assert "Known already 1" in text_of(lead.preview("transaction_id\nc\n"))
        assert [desk.known_frauds(f"x{card}", card) for card in range(901, 905)] == [1] * 4
    with open_desk(world, db, day=5) as desk:
        assert [desk.known_frauds(f"y{card}", card) for card in range(901, 905)] == [1] * 4


def test_a_bad_upload_is_refused_in_words(sqlite_desk):
    sqlite_desk.pay("a")
    lead, latin = sqlite_desk.person("lead"), "transaction_id,who\na,José\n".encode("cp1252")
    refusals = [
        (("transaction_id,reported_at\na,2025-04-21\nb,soon\n",), "chargebacks.csv, row 3"),
        (("who,why\nx,y\n",), "Which column holds the ids of the transactions? who why"),
        ((latin,), "Which encoding was the file saved in?"),
        (("transaction_id\n",), "0 rows"),
        (("transaction_id\n" + "a\n" * 50_001,), "Upload 1 to 50,000"),
        ((b"PK", "../../book.xlsx"), "book.xlsx is damaged"),
        ((b"x", "file.csv.gz"), "not a table"),
        ((b"x" * 11 * 2**20,), "The limit is 10 MB"),
    ]
    for file, words in refusals:
        response = lead.preview(*file)
        assert response.status_code in (413, 422)
        assert words in text_of(response)
    assert "encoding" in text_of(lead.preview(latin, encoding="nonsense"))
    assert "Will match 1" in text_of(lead.preview(latin, encoding="cp1252"))
    pl.DataFrame({"transaction_id": ["a"]}).write_excel(book := io.BytesIO())
    assert "Will match 1" in text_of(lead.preview(book.getvalue(), "book.xlsx"))


def test_lists_decide_at_once_and_use_no_capacity(world, db):
    spaced = " ".join(card_number(901)[start : start + 4] for start in range(0, 16, 4))
    with open_desk(world, db) as desk:
        lead = desk.person("lead")

        def add(action, entity, value="", **fields):
            fields = {"action": action, "entity": entity, "value": value, "reason": "why"} | fields
            return lead.post("/lists", **fields).status_code

        assert add("block", "card", spaced, days="30") == add("allow", "merchant", "trusted") == 303
        blocked = desk.pay("a", 901, 0.5, merchant="trusted")  # a rule approves tiny payments
        assert blocked["decision"] == "decline"
        assert blocked["reasons"][0]["text"] == "this card is on the block list (entry 1)"
        allowed = desk.pay("b", 902, 6000, merchant="trusted")
        assert (allowed["decision"], allowed["reasons"][0]["feature"]) == (
            "approve",
            "rule:allow list",
        )
        assert desk.sql("SELECT count(*) FROM review_days") == [(0,)]
        stored = str([desk.sql(f"SELECT * FROM {table}") for table in ("list_entries", "audit")])
        assert card_number(901)[:12] not in stored.replace(" ", "")
        assert add("block", "card", "x", reason="") == add("block", "card", "x", days="0") == 422
        assert add("block", "card", "************1234") == add("block", "card") == 422

        desk.alert("c", 903)
        assert add("block", "card", seq=desk.sql("SELECT seq FROM alerts")[0][0]) == 303
        assert desk.pay("d", 903, 0.5)["decision"] == "decline"
        lead.post("/lists/remove", entry=3)
        assert desk.pay("e", 903, 0.5)["decision"] == "approve"
        assert add("block", "card", card_number(904), days="1") == 303
        desk.sql("UPDATE list_entries SET expires_at = expires_at - 86400000000")
    with open_desk(world, db, day=5) as desk:
        assert [desk.pay(f"f{c}", c, 0.5)["decision"] for c in (901, 904)] == ["decline", "approve"]


def test_a_few_wrong_clocks_do_not_postdate_verdicts_and_uploads(sqlite_desk):
    desk, lead = sqlite_desk, sqlite_desk.person("lead")
    case = desk.alert("a")
    for number in range(101):
        decide(desk.client, desk.world.payment(f"b{number}", "2025-04-21 12:00:00", amount=0.5))
    for number in range(3):
        decide(desk.client, desk.world.payment(f"c{number}", "2025-11-21 12:00:00", amount=0.5))
    lead.judge(case, "fraud")
    lead.upload("transaction_id\nb0\n")
    days = [desk.record(id_)["outcomes"][0]["known_at"][:10] for id_ in ("a", "b0")]
    assert days == ["2025-04-21"] * 2
