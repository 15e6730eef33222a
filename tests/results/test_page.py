"""The Results page and command, on traffic that is small enough to count by hand."""

import json
import re

import polars as pl
import pytest
from desk_kit import Desk, add_accounts, open_desk, text_of
from serving_kit import card_number, serving
from typer.testing import CliRunner

import frauddesk
from frauddesk.cli import app
from frauddesk.data.schema import Column
from frauddesk.engine.deciders import decided_by
from frauddesk.models.scorer import Reason

THRESHOLD = '{ programme = "VAMP", level = "Ours", since = 2025-01-01, ratio = 0.1 }'


def figures(lead, query=""):
    response = lead.get(f"/results?format=json&{query}")
    assert response.status_code == 200, text_of(response)
    return response.json()


def test_decisions_disputes_and_savings_add_up(world, db, tmp_path):
    bundle = world.bundle()
    columns = bundle.reading.columns | {"brand": Column(kind="category")}
    reading = bundle.reading.model_copy(update={"columns": columns, "currency_code": "EUR"})
    with serving(bundle.revised(reading=reading), db) as client:
        add_accounts(db)
        desk = Desk(world, client, day=5.5)  # ten payments reach the end of April
        lead = desk.person("lead")
        assert "No payments yet" in lead.read("/results")
        brands = ["mc"] * 4 + ["visa"] * 5 + ["mastercard"] + ["visa"] * 4
        for number, brand in enumerate(brands):
            channel = "in_store" if number == 13 else "online"
            desk.pay(f"p{number}", 700 + number, 0.5, brand=brand, channel=channel)
        lead.judge(desk.alert("stolen", 801, brand="visa"), "fraud")
        lead.post("/lists", action="block", entity="card", value=card_number(802), reason="a")
        assert desk.pay("blocked", 802, 30, brand="<b>x")["decision"] == "decline"
        client.patch("/v1/decisions/p12", json={"status": "declined"})
        for id_, said in [
            ("p0", {"kind": "dispute", "reason": "4853"}),
            ("p1", {"kind": "warning"}),
            ("p4", {"kind": "warning"}),
            ("p4", {"kind": "dispute", "reason": "10.4"}),
            ("p5", {"fraud": True}),
            ("nobody", {"kind": "warning"}),
        ]:
            client.post("/v1/outcomes", json={"id": id_} | said).raise_for_status()
        lead.upload(b"transaction_id,reason_code\np6,13.1\np4,10.4\n")

        seen = figures(lead, "by=brand")
        made = seen["period"]["decisions"]
        assert (made["approve"]["by"]["rule"], made["review"]["by"]["rule"]) == (14, 1)
        assert (made["decline"]["by"]["list"], made["decline"]["rate"]) == (1, 1 / 16)
        assert sum(day["payments"] for day in seen["days"]) == 16
        assert [
            (one["month"], one["through"], one["fraud"]["count"], one["disputes"]["count"])
            for one in seen["months"]
        ] == [("2025-04", 10, 3, 4), ("2025-05", 3, 0, 0)]
        vamp, ecm = (one["months"][-1] for one in seen["schemes"])
        assert (vamp["warnings"], vamp["disputes"], vamp["sales"]) == (1, 3, 3)
        assert (ecm["count"], ecm["sales"], ecm["ratio"]) == (1, 5, 0.2)
        visa = seen["segments"]["brand"][0]
        assert (visa["value"], visa["payments"], visa["through"], visa["frauds"]) == (
            "visa", 10, 8, 2,
        )  # fmt: skip
        assert seen["saving"]["total"]["value"] == 6_000 + 15 - 5
        assert seen["saving"]["not_estimated"]["if_all_fraud"] == 45
        assert "Left out for want of their payment: 1 report." in seen["notes"]
        assert "Money stopped 6,030 EUR 2 payments, 1 on review" in lead.read("/overview")
        assert "6,000.00 EUR" in lead.read("/payments")

        rows = {row["id"]: row for row in frauddesk.export("decisions", db=db).to_dicts()}
        assert (len(rows), rows["blocked"]["decided_by"]) == (16, "list")
        assert (rows["p0"]["disputes"], rows["p0"]["outcome"]) == ("dispute 4853", None)

        ours = f"thresholds = [{THRESHOLD}]\n"
        ours += 'card_present = { column = "channel", values = ["in_store"] }'
        wrong = lead.post("/results", thresholds=ours.replace("channel", "till"))
        assert (wrong.status_code, "till" in text_of(wrong)) == (422, True)
        assert lead.post("/results", thresholds=ours).status_code == 303
        assert "ratio for 2025-05 is 200.00%. That is over the “Ours”" in lead.read("/results")
        assert desk.person("ana").get("/results").status_code == 403

        arguments = ["results", "--db", db, "--by", "brand", "--out", str(tmp_path)]
        assert "saved 6,010 EUR" in CliRunner().invoke(app, arguments).output
        assert json.loads((tmp_path / "results.json").read_text()) == figures(lead, "by=brand")
        page = (tmp_path / "results.html").read_text()
        assert "&lt;b&gt;x" in page
        assert not re.search(r"<script|https?://|<b>x", page)
        refused = CliRunner().invoke(app, [*arguments, "--by", "card"])
        assert (refused.exit_code, "No stored category" in refused.output) == (2, True)

        frauddesk.erase(id="p4", db=db)
        assert figures(lead)["period"]["decided"] == 15
        assert not desk.sql("SELECT * FROM disputes WHERE id = 'p4'")


def test_files_store_their_disputes_and_only_fraud_becomes_a_label(world, sqlite_db, tmp_path):
    history = pl.read_csv(world.history, infer_schema=False).tail(10)
    ids = history["transaction_id"][:5]
    kinds = ["Chargeback", "Chargeback", "NotificationOfFraud", "RequestForInformation", "Refund"]
    reasons = ["10.4", "13.1", None, "13.1", "duplicate"]
    labels = tmp_path / "disputes.csv"
    pl.DataFrame({"transaction_id": ids, "record_type": kinds, "reason": reasons}).write_csv(labels)
    for _ in range(2):
        with open_desk(world, sqlite_db, history, [labels]) as desk:
            stored = desk.sql("SELECT id, kind, fraud, reason FROM disputes")
            labelled = desk.sql("SELECT id FROM log WHERE kind = 'outcome'")
        assert sorted(stored) == sorted(
            [
                (ids[0], "dispute", 1, "10.4"),
                (ids[1], "dispute", 0, "13.1"),
                (ids[2], "warning", 1, None),
            ]
        )
        assert sorted(labelled) == sorted([(ids[0],), (ids[2],)])


def test_an_inquiry_or_a_refund_in_a_file_is_a_fraud_but_no_dispute(world, sqlite_db, tmp_path):
    history = pl.read_csv(world.history, infer_schema=False).tail(10)
    ids, bundle = history["transaction_id"], world.bundle()
    rows = [
        (ids[0], "RequestForInformation", "10.4"),
        (ids[0], "InformationSupplied", "10.4"),
        (ids[1], "Refund", "fraudulent"),
        (ids[2], "RequestForInformation", "10.4"),
        (ids[2], "Chargeback", None),
    ]
    labels = tmp_path / "disputes.csv"
    pl.DataFrame(rows, ["transaction_id", "record_type", "reason"], orient="row").write_csv(labels)
    # As in Stripe's export of payments.
    statuses = [None] * 7 + ["warning_closed", "prevented", "lost"]
    history = history.with_columns(dispute_status=pl.Series(statuses))
    history = history.with_columns(disputed=pl.col("dispute_status").is_not_null())
    labelling = bundle.reading.labelling.model_copy(update={"label": "disputed", "time": None})
    reading = bundle.reading.model_copy(update={"labelling": labelling})

    def counted(bundle, *past):
        with serving(bundle.model_copy(update={"label_delay": 0}), sqlite_db, *past) as client:
            assert not client.get(f"/v1/decisions/{ids[0]}").json().get("disputes")
        months = frauddesk.business_results(db=sqlite_db).summary["months"]
        return [sum(one[what]["count"] for one in months) for what in ("fraud", "disputes")]

    assert counted(bundle, history, [labels]) == [3, 1]
    assert counted(bundle.revised(reading=reading), history) == [6, 2]


def test_a_payment_goes_through_only_if_it_passes_its_challenge(sqlite_desk):
    desk = sqlite_desk
    for number, result in enumerate(["passed", "failed", "abandoned", None, "failed"]):
        desk.pay(f"p{number}", 700 + number, 0.5)
        desk.client.patch(f"/v1/decisions/p{number}", json={"challenge": result}).raise_for_status()
    # The last was approved here, and its issuer asked for the challenge.
    challenged = "SELECT seq FROM log WHERE id < 'p4' AND kind = 'transaction'"
    desk.sql(f"UPDATE decisions SET decision = 'challenge' WHERE seq IN ({challenged})")
    lead = desk.person("lead")
    seen = figures(lead)
    assert seen["months"][0]["through"] == 1
    assert seen["saving"]["known"]["fees"] == pytest.approx(0.4)
    assert seen["saving"]["estimated"]["payments"] == 2
    assert "Challenged 80.00%" in lead.read("/results")


def test_an_upload_with_no_fraud_in_it_can_be_recorded(sqlite_desk):
    sqlite_desk.pay("a", amount=0.5)
    lead, file = sqlite_desk.person("lead"), b"transaction_id,reason\na,product_not_received\n"
    assert "Disputes and warnings stored: 1." in lead.upload(file)
    assert 'name="upload"' not in lead.preview(file).text
    page = lead.read(lead.post("/search", q="a").headers["location"])
    assert "Dispute product_not_received, 20 Apr 2025" in page
    lead.upload(b"transaction_id,reason\na,duplicate\nunknown,fraudulent\n")
    lead.post("/chargebacks/remove", uploaded=1)
    assert sqlite_desk.sql("SELECT id FROM disputes") == [("a",)]
    record = sqlite_desk.record("a")
    assert (record["outcomes"], record["disputes"][0]["reason"]) == ([], "product_not_received")


@pytest.mark.parametrize(
    ("decision", "said", "decider"),
    [
        ("decline", {"guard: burst": "decline", "big": "review"}, "guard"),
        ("decline", {"guard: burst": "decline", "big": "decline"}, "rule"),
        ("decline", {"remembered decline": "decline"}, "guard"),
        ("approve", {"allow list": "approve", "small": "approve"}, "list"),
        ("decline", {"trial": "shadow", "quiet": "exclude"}, "model"),
        ("approve", {"decline limit": "approve"}, "model"),
        ("decline", {"challenge limit": "decline"}, "model"),
        ("challenge", {"failed challenges": "challenge"}, "guard"),
    ],
)
def test_what_decided(decision, said, decider):
    reasons = [Reason(f"rule:{name}", action, 0.0, "") for name, action in said.items()]
    assert decided_by(decision, reasons) == decider
