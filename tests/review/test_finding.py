"""Search, the list of payments and its export, and the pages of a payment and of an entity."""

import html
import io
import re

import polars as pl
import pytest
from desk_kit import open_desk, text_of
from serving_kit import card_number, decide, eventually
from typer.testing import CliRunner

from frauddesk.api.desk import erase
from frauddesk.cli import app
from frauddesk.review import exports
from frauddesk.store import indexing


def found(person, text):
    """The page at which a search ends."""
    response = person.post("/search", q=text)
    while response.status_code == 303:
        assert not re.search(r"q=.*\d{8}", response.headers["location"])
        response = person.get(response.headers["location"])
    return response


def path_of(person, text):
    return found(person, text).request.url.path


def title(response):
    return html.unescape(re.search("<title>(.*) · frauddesk", response.text)[1])


def listed(person, query=""):
    page = person.get(f"/payments?{query}")
    assert page.status_code == 200, text_of(page)
    return re.findall(r'href="/payments/\d+">([^<]*)<', page.text)


def exported(person, **filters):
    return pl.read_csv(io.BytesIO(person.post("/payments/export", **filters).content))


def report(desk, id_, fraud=True, **more):
    said = {"id": id_, "fraud": fraud} | more
    assert desk.client.post("/v1/outcomes", json=said).status_code < 300


def block(desk, value, entity="card", **more):
    fields = {"action": "block", "entity": entity, "value": value, "reason": "stolen"} | more
    assert desk.person("lead").post("/lists", **fields).status_code == 303


@pytest.fixture
def busy(desk):
    """From 20 April at noon, half a day apart: approved, declined, reviewed, approved, approved."""
    block(desk, card_number(902))
    desk.pay("a", 901, 0.5, merchant="Corner Shop", device="dev_1")
    assert desk.pay("b", 902, 40, merchant="Corner Shop")["decision"] == "decline"
    desk.alert("c", 903)
    desk.pay("d", 901, 0.75), desk.pay("e", 904, 0.25)
    desk.client.patch("/v1/decisions/b", json={"processor_id": "ch_123"})
    report(desk, "d", source="acquirer"), report(desk, "e", fraud=False)
    return desk


def test_one_search_finds_payments_entities_and_cases(busy):
    ana, card = busy.person("ana"), card_number(901)
    masked = "Card " + "*" * 12 + card[-4:]
    spaced = " ".join(card[n : n + 4] for n in range(0, 16, 4))
    wanted = {"b": "Payment b", " B\u200b ": "Payment b", "ch_123": "Payment b", "#1": "Case 1"}
    wanted |= dict.fromkeys([card, spaced, card[-4:], masked[5:]], masked)
    wanted |= {"Corner Shop": "Merchant Corner Shop", "case 1": "Case 1", "%": "Search"}
    wanted["DEV_1"] = "Device dev_1"  # though the model has no such entity
    assert {text: title(found(ana, text)) for text in wanted} == wanted
    mistyped = found(ana, "5" + card[1:])
    assert "Nothing has this value" in mistyped.text
    assert card[4:12] not in mistyped.text

    busy.pay("1", 905, 0.5)
    assert re.search("1 23 Apr 2025.* Case 1", text_of(found(ana, "1")))
    twin = next(n for n in range(1_000, 99_999) if card_number(n)[-4:] == card[-4:])
    busy.pay("twin", twin, 0.5)
    assert len(set(re.findall(r"/entities/\w+", found(ana, card[-4:]).text))) == 2
    assert "twin" not in text_of(found(ana, card))


def test_the_list_and_its_export_follow_the_same_filters(busy):
    ana = busy.person("ana")
    shop = path_of(ana, "Corner Shop").rpartition("/")[2]
    card = path_of(ana, card_number(901)).rpartition("/")[2]
    wanted = {
        "": "edcba",
        "decision=decline": "b",
        "decision=approve": "eda",
        "rule=huge": "c",
        "rule=block list": "b",
        "rule=tiny&outcome=unknown": "a",
        "outcome=fraud": "d",
        "outcome=legitimate": "e",
        "from=2025-04-21&to=2025-04-21": "cb",
        "least=0.5&most=40": "dba",
        f"entity={shop}": "ba",
        f"entity={card}&rule=tiny&least=0.6": "d",
        "case=1": "c",
        "least=1e9": "",
    }
    for query, ids in wanted.items():
        assert listed(ana, query) == list(ids), query
        filters = dict(pair.split("=") for pair in query.split("&") if pair)
        assert exported(ana, **filters)["id"].to_list() == list(ids), query
    assert "3 found, worth 1.50" in ana.read("/payments?decision=approve")
    assert "Export payments (rule huge)" in busy.person("lead").read("/record")
    for query, said in {"from=soon": "as a date", "least=5&most=4": "ends before"}.items():
        assert (page := ana.get(f"/payments?{query}")).status_code == 422
        assert said in text_of(page)


def test_a_report_counts_from_its_date_and_a_later_one_overturns_it(sqlite_desk):
    desk, sam = sqlite_desk, sqlite_desk.person("sam")
    desk.pay("a", 901, 0.5)
    report(desk, "a", known_at="2025-04-20 20:00:00")
    report(desk, "a", fraud=False, known_at="2025-04-21 06:00:00")
    for standing in ("unknown", "fraud", "legitimate"):
        assert "a" in listed(sam, f"outcome={standing}")
        assert (desk.record("a")["label"] or "unknown") == standing
        told = text_of(found(sam, "a"))
        assert told.count("Reported as") == ("unknown", "fraud", "legitimate").index(standing)
        desk.pay(standing, 902, 0.5)


def test_the_export_of_decisions_agrees_with_the_api(busy, db, tmp_path, monkeypatch):
    monkeypatch.setattr(exports, "_PAGE", 2)
    busy.person("ana").judge(1, "fraud")
    for id_ in ("=1+1", *"fghijk"):  # the label delay passes
        busy.day += 2
        busy.pay(id_, 905, 0.5)
    for out in (tmp_path / "decisions.csv", tmp_path / "decisions.parquet"):
        result = CliRunner().invoke(app, ["export", "decisions", "--out", str(out), "--db", db])
        assert "Wrote 12 rows" in result.output
    assert "'=1+1" in (text := (tmp_path / "decisions.csv").read_text())
    assert card_number(901) not in text
    assert card_number(901)[-4:] + "," in text
    rows = {row["id"]: row for row in pl.read_parquet(out).to_dicts()}
    same = ("decision", "probability", "model", "policy", "verdict", "status", "label")
    for id_ in "abcde":
        assert [rows[id_][name] for name in same] == [busy.record(id_)[name] for name in same]
    assert [rows[id_]["label"] for id_ in "abd"] == ["legitimate", None, "fraud"]
    assert [rows[id_]["outcome"] for id_ in "acde"] == [None, "fraud", "fraud", "legitimate"]
    assert (rows["d"]["outcome_source"], rows["b"]["processor_ids"]) == ("acquirer", "ch_123")
    assert (rows["c"]["rules"], rows["c"]["case"]) == ("huge", 1)


def test_support_looks_things_up_and_sees_no_condition(busy):
    sam, ana = busy.person("sam"), busy.person("ana")
    assert "amount > 5000" in text_of(found(ana, "c"))
    ana.post("/cases/1/note", note="It hit amount > 5000")
    seen, waiting = {}, ["/", "/cases/1"]
    while waiting:  # everything that a link leads to
        if (path := waiting.pop()) not in seen:
            seen[path] = page = sam.get(path)
            links = re.findall(r'<a [^>]*href="(/[^"]*)"', page.text)
            waiting += [page.headers["location"]] if page.status_code == 303 else links
            waiting = [html.unescape(one) for one in waiting]
    assert {page.status_code for page in seen.values()} == {200, 303}
    whole = html.unescape(" ".join(page.text for page in seen.values()))
    assert "Rule “huge” says review" in whole
    assert "amount > 5000" not in whole
    assert "amount < 1" not in whole
    assert listed(sam, "case=1") == ["c"]


def test_anyone_reports_an_approved_fraud_once(busy):
    sam, ana = busy.person("sam"), busy.person("ana")
    path, before = path_of(sam, "a"), busy.known_frauds("probe 1")
    assert "Say how you know" in text_of(sam.post(f"{path}/report", why=" "))
    for _ in range(2):
        assert sam.post(f"{path}/report", why="She called us").status_code == 303
    assert sam.read(path).count("sam reported it as fraud . She called us") == 1
    assert busy.record("a")["label"] == "fraud"
    assert busy.known_frauds("probe 2") == before + 1
    assert "nobody was charged" in text_of(sam.post(f"{path_of(sam, 'b')}/report", why="x"))

    assert "that stands" in text_of(ana.post(f"{path_of(ana, 'd')}/withdraw", why="x"))
    ana.post(f"{path}/withdraw", why="It was her son")
    assert re.search("She called us .* ana withdrew .* It was her son", sam.read(path))
    assert busy.known_frauds("probe 3") == before


def test_an_entity_has_its_outcomes_links_cases_and_entries(busy):
    ana = busy.person("ana")
    busy.alert("f", 901, merchant="Corner Shop")
    page = text_of(found(ana, card_number(901)))
    for said in ("Payments 3 worth 6,001.25", "Known frauds 1 worth 0.75", "Case 2"):
        assert said in page
    assert "Merchant Corner Shop 2 0" in page
    assert "Case 1" not in page
    assert "Case 2" in text_of(found(ana, "Corner Shop"))
    assert "Block with no end stolen" in text_of(found(ana, card_number(902)))
    block(busy, "corner shop", "merchant", reason="a front")
    assert re.search("Block corner shop with no end a front", ana.read(entity_in(ana, "a", 1)))
    block(busy, card_number(999))
    assert "Only a list has it" in text_of(found(ana, card_number(999)))


def entity_in(person, id_, place):
    return re.findall(r'href="(/entities/\w+)"', found(person, id_).text)[place]


def test_an_analyst_blocks_for_a_while_and_keeps_the_case(desk):
    desk.alert("a", merchant="Corner Shop")
    ana, lead = desk.person("ana"), desk.person("lead")
    assert ana.next_case() == 1
    card, shop = re.findall(r'<option value="(\w{16})"', ana.get("/cases/1").text)[:2]
    for days in ("", "0", "31"):
        assert "1 to 30 days" in text_of(ana.post("/cases/1/block", entity=card, days=days))
    page = ana.read(ana.post("/cases/1/block", entity=card, days=7).headers["location"])
    assert re.search("The block is in force.* Case 1 .* Yours .* From case 1", page)
    assert desk.pay("b", 901, 0.5)["decision"] == "decline"
    assert desk.sql("SELECT expires_at - added_at FROM list_entries") == [(7 * 86_400 * 10**6,)]
    shorter = ana.post(f"/entities/{card}/block", days=1, reason="again")
    assert "for longer already" in ana.read(shorter.headers["location"])
    lead.post("/lists", action="allow", entity="merchant", value="Corner Shop", reason="ours")
    assert "allow list, so nothing" in text_of(ana.post("/cases/1/block", entity=shop, days=1))


def test_history_is_found_paged_and_decided_later(world, db):
    history = pl.DataFrame(
        world.payment(f"h{n}", f"2025-04-19 10:{n // 2:02}:00", merchant="Old Shop", amount=6000)
        for n in range(110)
    )
    with open_desk(world, db, history) as desk:
        ana = desk.person("ana")
        shop = path_of(ana, "Old Shop").rpartition("/")[2]
        for query in ("decision=none", f"entity={shop}"):
            ids, older = [], [None, query]
            while older:
                ids += listed(ana, query := html.unescape(older[1]))
                older = re.search(r'\?([^"]*)">Older', ana.get(f"/payments?{query}").text)
            assert sorted(ids) == sorted(history["transaction_id"])
        assert "Loaded from a file of history" in text_of(found(ana, "h7"))
        assert decide(desk.client, history.row(7, named=True))["decision"] != "approve"
        assert listed(ana, "rule=huge") == ["h7"]
        assert "h7" not in exported(ana, decision="none")["id"]


def indexed(desk):
    names = ("payments", "rule_hits", "appearances")
    return [sorted(desk.sql(f"SELECT * FROM {name}")) for name in names]


def test_the_index_is_the_same_however_it_was_built_and_erasure_reaches_it(world, db, monkeypatch):
    monkeypatch.setattr(indexing, "_BESIDE_SCORING", 2)
    with open_desk(world, db) as desk:
        for n in range(6):
            desk.pay(f"p{n}", 901 + n % 2, 0.5)
        eventually(lambda: len(indexed(desk)[0]) >= 5)  # with nobody looking
        sam = desk.person("sam")
        gone, card = path_of(sam, "p0"), path_of(sam, card_number(901))
        sam.post(f"{gone}/report", why="Her bank wrote"), report(desk, "p1")
        assert listed(sam, "outcome=fraud") == ["p1", "p0"]
        live = indexed(desk)
        assert [len(rows) for rows in live] == [6, 6, 12]
        for table in ("payments", "rule_hits", "appearances"):
            desk.sql(f"DELETE FROM {table}")
        desk.sql("DELETE FROM facts WHERE name = 'indexed up to'")
    with open_desk(world, db, day=3) as desk:
        assert indexed(desk) == live
        erase(card_number(901), db=db)
        assert [len(rows) for rows in indexed(desk)] == [3, 3, 6]
        sam = desk.person("sam")
        assert sam.get(gone).status_code == sam.get(card).status_code == 404
        assert "Her bank" not in str(desk.sql("SELECT detail FROM audit"))
