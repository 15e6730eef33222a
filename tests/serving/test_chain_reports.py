"""Following on-chain alerts by the caller's reports, where no node is named."""

# ruff: noqa: F811
import json

from chain_kit import chain, chain_desk, made_up_hash  # noqa: F401

import frauddesk

TX, OTHER = made_up_hash(1), made_up_hash(2)
A, B = ([made_up_hash(branch + number) for number in range(20)] for branch in (0xA00, 0xB00))


def report(desk, branch, number, *transactions, **more):
    block = {"number": number, "hash": branch[number], "transactions": transactions} | more
    return {tx: one["status"] for tx, one in desk.send("blocks", block)["changed"].items()}


def test_reports_of_blocks_move_an_alert_and_may_be_repeated(chain, db):
    trace = chain.trace("flawed vault")
    with chain_desk(db, confirmations=3) as desk:
        assert desk.trace(trace, TX)["status"] == "pending"
        assert report(desk, A, 4) == {}
        assert report(desk, A, 5, TX) == {TX: "included"}
        assert report(desk, A, 5, TX) == report(desk, A, 4) == report(desk, A, 6) == {}
        assert desk.trace(trace, TX, (5, A[5]))["status"] == "included"

        assert report(desk, B, 4) == {TX: "withdrawn"}
        withdrawn = desk.review(TX)
        assert desk.trace(trace, TX, (5, A[5])) == desk.trace(trace, TX) == withdrawn
        assert desk.trace(trace, OTHER, (5, A[5]))["status"] == "withdrawn"
        assert frauddesk.export("transfers", db=db).is_empty()
        assert desk.person("ana").next_case() is None

        assert report(desk, B, 5, TX) == {TX: "included"}
        assert report(desk, A, 6, parent_hash=A[5]) == {TX: "withdrawn", OTHER: "included"}
        assert report(desk, A, 7, TX) == {TX: "included", OTHER: "final"}
        assert report(desk, A, 8) == {}
        assert report(desk, A, 9) == {TX: "final"}
        assert desk.sql("SELECT count(*) FROM cases WHERE closed_at IS NULL") == [(2,)]


def test_a_blocks_traces_say_what_became_of_pending_alerts(chain, sqlite_db, monkeypatch):
    monkeypatch.setenv("FRAUDDESK_WEBHOOK_SECRET", "s" * 32)
    flawed, sound = chain.trace("flawed vault"), chain.trace("sound vault")
    # The test chain accepts no such message, so each stays to be read.
    with chain_desk(sqlite_db, webhook=chain.url) as desk:
        for tx in (TX, OTHER):
            desk.trace(flawed, tx)
        results = [{"txHash": TX, "result": sound}, {"txHash": OTHER, "result": flawed}]
        block = {"jsonrpc": "2.0", "id": 1, "result": results}
        first, again = (
            desk.send("traces", block, block_number="0x5", block_hash=A[5]) for _ in range(2)
        )
        assert first == again
        reviews = [one["review"] for one in first["transactions"]]
        assert [(one["status"], one["failed"]) for one in reviews] == [
            ("included", True),
            ("included", False),
        ]
        untraced = [results[0], {"txHash": OTHER, "error": "execution timeout"}]
        unknown = desk.send("traces", untraced, block_number=5, block_hash=A[5])["transactions"][1]
        assert (unknown["alert"], unknown["review"]) == (None, reviews[1])
        assert set(frauddesk.export("transfers", db=sqlite_db)["tx"]) == {OTHER}
        ana = desk.person("ana")
        assert "did not do what is shown" in ana.read("/cases/1")
        ana.judge(2, "fraud")
        told = [json.loads(body) for (body,) in desk.sql("SELECT body FROM deliveries")]
        own = sorted((m["review"] for m in told if m["tx"] == OTHER), key=lambda r: r["revision"])
        assert [(one["status"], one["verdict"]) for one in own] == [
            ("pending", None),
            ("included", None),
            ("included", "fraud"),
        ]


def test_wrong_requests_are_refused_and_shadow_mode_opens_no_case(chain, sqlite_db):
    trace = json.dumps(chain.trace("flawed vault"))
    with chain_desk(sqlite_db, shadow=True) as desk:
        report(desk, A, 5)
        for path, body, status in (
            ("traces", "{", 422),
            ("traces", "[" * 100_000, 422),
            ("traces", '{"error": {"message": "not found"}}', 422),
            ("traces", " " * (16 * 2**20 + 1), 413),
            ("traces?tx=0x12", trace, 422),
            ("traces?block_number=5", trace, 422),
            (f"traces?tx={TX}", f"[{trace},{trace}]", 422),
            ("blocks", json.dumps({"number": 6, "hash": A[5]}), 409),
            ("blocks", json.dumps({"number": -1, "hash": A[6]}), 422),
        ):
            assert desk.client.post(f"/v1/chain/{path}", content=body).status_code == status, path
        assert desk.trace(json.loads(trace), TX) is None
        assert desk.client.get(f"/v1/chain/alerts/{TX}").status_code == 404
