"""On-chain alerts in the review queue, with a node to simulate on and to follow."""

# ruff: noqa: F811
import json
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from chain_kit import NODE_KEY, chain, chain_desk, made_up_hash  # noqa: F401
from playwright.sync_api import expect
from report.conftest import browser  # noqa: F401
from serving_kit import eventually

import frauddesk
from frauddesk.chain import following
from frauddesk.chain.evidence import ChainPosition
from frauddesk.config.serving import Serving
from frauddesk.data.clock import Clock
from frauddesk.errors import InputError
from frauddesk.serving.startup import chain_only

TX, OTHER = made_up_hash(1), made_up_hash(2)


def test_an_alert_follows_its_transaction_through_a_reorganisation(chain, sqlite_db, caplog):
    limit, scene = sys.getrecursionlimit(), chain.scene("flawed lender")
    with chain_desk(sqlite_db, node=chain.url, confirmations=3) as desk:
        ana, sent = desk.person("ana"), {"transaction": scene["raw"]}

        def reaches(status):
            return eventually(lambda: (r := desk.review(scene["hash"]))["status"] == status and r)

        harmless = desk.send("transactions", {"transaction": chain.scene("arbitrage")["raw"]})
        assert (harmless["kinds"], harmless["review"]) == (["flash_loan"], None)
        chain.ask("toy_fail", "eth_getCode", [{"error": {"code": -32000, "message": NODE_KEY}}])
        refused = desk.client.post("/v1/chain/transactions", json=sent)
        assert (refused.status_code, NODE_KEY in refused.text) == (502, False)

        first = desk.send("transactions", sent)
        assert (first["review"]["case"], first["review"]["status"]) == (1, "pending")
        assert desk.send("transactions", sent) == first
        page = ana.read("/cases/1")
        assert all(part in page for part in ("Price manipulation", "Call tree", "Money flow"))

        chain.mine("arbitrage")  # with the same nonce
        reaches("replaced")
        assert "took its place" in ana.read("/cases/1")
        assert ana.next_case() == 1
        chain.ask("toy_undo", 1)
        block = chain.mine("flawed lender")
        assert reaches("included")["block"] == {"number": 1, "hash": block["hash"]}
        chain.ask("toy_undo", 1)
        chain.mine()
        reaches("withdrawn")
        assert ana.next_case() is None
        assert "Withdrawn" in ana.read("/?view=closed")

        chain.ask("toy_fail", "eth_blockNumber", [{"error": {"code": -1, "message": NODE_KEY}}])
        chain.mine("flawed lender")
        assert reaches("included")["block"]["number"] == 2
        assert ana.next_case() == 1
        chain.mine()
        chain.mine()
        reaches("final")
        assert desk.send("transactions", {"transaction": scene["hash"]})["review"]["case"] == 1

        report = {"number": 2, "hash": TX}
        assert desk.client.post("/v1/chain/blocks", json=report).status_code == 409
        named = desk.client.post("/v1/chain/transactions", json=sent | {"node": chain.url})
        assert (named.status_code, named.json()["field"]) == (422, "node")
    assert "Can't follow alerts" in caplog.text
    assert NODE_KEY not in str([vars(record) for record in caplog.records])
    assert sys.getrecursionlimit() == limit


def test_only_another_block_withdraws_an_alert(chain):
    tx, block = chain.scene("flawed vault")["hash"], chain.mine("flawed vault")
    settings = Serving(node=chain.url)
    included = following.ask_node(settings, {tx: ChainPosition()})
    assert included[tx].block_hash == block["hash"]
    chain.ask("toy_fail", "eth_getTransactionReceipt", [{"result": None}])
    assert following.ask_node(settings, included) == included
    receipt = {"blockNumber": "0x1", "blockHash": block["hash"], "status": "0x0"}
    chain.ask("toy_fail", "eth_getTransactionReceipt", [{"result": receipt}])
    assert following.ask_node(settings, included)[tx].failed
    chain.ask("toy_undo", 1)  # as a node that lags
    assert following.ask_node(settings, included) == {}


def test_chain_cases_share_the_desk_and_give_no_label(chain, world, db):
    trace = chain.trace("flawed vault")
    with chain_desk(db, world) as desk:
        payment, ana, lead = desk.alert("p1"), desk.person("ana"), desk.person("lead")
        included = desk.trace(trace, TX, (5, made_up_hash(5)))["case"]
        pending = desk.trace(trace, OTHER)["case"]
        walked = [ana.next_case()]
        for _ in range(2):
            walked.append(ana.next_case(skip=walked[-1]))
        assert walked == [pending, included, payment]

        log = desk.sql("SELECT count(*) FROM log")
        assert ana.next_case(skip=payment) == pending
        assert "ana is working on this case" in lead.judge(pending, "fraud").text
        assert ana.judge(pending, "fraud", note="Paused the vault").status_code == 303
        assert ana.judge(pending, "legitimate", revision=0).status_code == 422
        assert desk.review(OTHER)["verdict"] == "fraud"
        assert desk.sql("SELECT count(*) FROM log") == log

        assert "Paused the vault" in ana.read(f"/cases/{included}")
        for wanted in (TX, trace["from"].upper(), trace["calls"][0]["to"], "re-entrancy"):
            found = ana.get(ana.post("/filter", q=wanted).headers["location"]).text
            assert f'href="/cases/{included}"' in found
            assert f'href="/cases/{payment}"' not in found
        overview = lead.read("/overview")
        assert "Pending 1 0 open, 1 judged fraud" in overview
        assert "ana 1 1 0 0 0" in overview
        cases = frauddesk.export("cases", db=db).select("transaction", "chain_status", "verdict")
        assert cases.rows() == [
            ("p1", None, None),
            (TX, "included", None),
            (OTHER, "pending", "fraud"),
        ]
        transfers = frauddesk.export("transfers", db=db)
        assert (set(transfers["tx"]), set(transfers["time"]), len(transfers)) == ({TX}, {5}, 7)
    with pytest.raises(InputError, match="in place of --chain-only"):
        chain_only(Serving(db=db))


def test_a_desk_without_a_model_takes_one_with_any_clock(world, sqlite_db):
    with chain_desk(sqlite_db):
        pass
    bundle = world.bundle()
    reading = bundle.reading.model_copy(update={"clock": Clock(counts="s")})
    assert frauddesk.promote(bundle.model_copy(update={"reading": reading}), db=sqlite_db)


def test_a_deadline_closes_no_chain_case_and_retention_takes_only_closed_ones(chain, db):
    with chain_desk(db, review_deadline="1s", retention="30d") as desk:
        ana, runtime = desk.person("ana"), desk.client.runtime
        judged, waiting = (
            desk.trace(chain.trace("flawed vault"), tx)["case"] for tx in (TX, OTHER)
        )
        ana.judge(judged, "fraud", note="seen")
        desk.sql("UPDATE cases SET due_at = 1, opened_at = 1")
        desk.sql("UPDATE cases SET closed_at = 1 WHERE closed_at IS NOT NULL")
        desk.sql("UPDATE chain_alerts SET changed_at = 1")

        def write(work):
            return desk.client.portal.call(desk.client.app.app.app.state.writer.run, work)

        write(runtime.casework.expire)
        following.clear_out(runtime.settings, write)
        assert "overdue" in ana.read("/")
        assert desk.sql("SELECT id FROM cases") == [(waiting,)]
        assert desk.sql("SELECT case_id FROM chain_evidence") == [(waiting,)]
        assert desk.sql("SELECT * FROM notes") == []


def test_a_simulation_holds_up_no_payment(world, sqlite_db):
    sender, spinner = (f"0x{digit * 40}" for digit in "ab")
    endless = {"transaction": {"from": sender, "to": spinner}}
    endless["prestate"] = {spinner: {"code": "0x5b600056"}}
    with chain_desk(sqlite_db, world, max_seconds=4) as desk, ThreadPoolExecutor(1) as pool:
        running = pool.submit(desk.client.post, "/v1/chain/transactions", json=endless)
        decided = 0
        while not running.done():
            desk.pay(f"p{(decided := decided + 1)}", amount=0.5)
            time.sleep(0.05)
    assert running.result().status_code == 422
    assert "was not screened" in running.result().json()["detail"]
    assert decided > 2


def test_the_command_serves_a_desk_without_a_model(chain, start_server, world, browser, tmp_path):
    server = start_server("--chain-only", "--db", db := tmp_path / "desk.db")
    client, trace = server.client, json.dumps(chain.trace("flawed vault"))
    assert (
        client.post("/v1/chain/traces", content=trace, headers={"Authorization": ""}).status_code
        == 401
    )
    answer = client.post("/v1/chain/traces", content=trace).json()["transactions"][0]
    assert client.get(f"/v1/chain/alerts/{answer['tx']}").json() == answer

    page, problems = browser.new_page(), []
    for event in ("console", "pageerror"):
        page.on(event, lambda problem: problems.append(str(problem)))
    page.goto(server.url)
    page.get_by_label("Name").fill("admin")
    page.get_by_label("Password").fill(re.search(r"only this once: (\S+)", server.output)[1])
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Next case").click()
    page.wait_for_url("**/cases/1")
    page.locator("#findings a").first.click()
    expect(page.locator("#tree tr.odd:target")).to_be_in_viewport()
    expect(page.locator("#flow")).to_contain_text("+3 native")
    page.keyboard.press("f")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Case 1 is closed as fraud")).to_be_visible()
    assert problems == []

    assert "/v1/decisions" not in client.get("/openapi.json").json()["paths"]
    assert client.post("/v1/decisions", json=world.payment("p")).status_code == 404
    frauddesk.promote(world.bundle(), db=db)
    eventually(lambda: client.post("/v1/decisions", json=world.payment("p")).status_code == 200)
