"""The case page and the upload of chargebacks in Chromium, where a slip must lose nothing."""

# ruff: noqa: F811

import codecs
import io
import re

import polars as pl
import xlsxwriter
from desk_kit import PASSWORD, Person, field
from playwright.sync_api import expect
from report.conftest import browser  # noqa: F401
from review.test_browser import go, sign_in, site, submit, visit  # noqa: F401
from serving_kit import eventually

SEND_TWICE = """async button => {
    const body = new URLSearchParams(new FormData(button.form, button))
    const send = () => fetch(button.form.action, { method: "POST", body })
    const answers = await Promise.all([send(), send()])
    return answers.map(answer => [answer.status, answer.url])
}"""


def open_alert(page, name):
    with page.expect_navigation():
        page.locator(".alerts").get_by_role("link", name=name).click()


def test_the_case_page_tells_what_is_habit_and_what_became_of_each_payment(site, sign_in):
    def report(id_):
        site.client.post("/v1/outcomes", json={"id": id_, "fraud": True})

    def pay(id_, amount, merchant, status):
        site.pay(id_, 901, amount, merchant=merchant)
        assert site.client.patch(f"/v1/decisions/{id_}", json={"status": status}).is_success

    pay("old", 0.7, "abroad", "approved")
    for number in range(41):
        pay(f"usual{number}", 0.5, "corner", "approved")
    for number in range(6):
        pay(f"try{number}", 0.6, "abroad", "declined")
    case = site.alert("seventh", 901, merchant="abroad")
    for number in range(5):
        site.alert(f"later{number}", 901, 5500)
    site.sql("UPDATE alerts SET fallback = 'approve'")
    site.sql("UPDATE alerts SET fallback = 'decline', due_at = 0 WHERE id = 'later4'")
    eventually(lambda: site.record("later4")["review"]["action"])
    report("old"), report("seventh")

    page = sign_in("lead")
    page.set_viewport_size({"width": 1366, "height": 650})
    page.goto(f"{page.url}cases/{case}")
    open_alert(page, "seventh")
    expect(page.locator("#payment")).to_contain_text("41 earlier payments")
    expect(page.locator("#payment .odd", has_text="abroad")).to_contain_text("most often corner")
    expect(page.locator("#known-frauds")).to_contain_text(
        re.compile(r"2 known frauds.*0\.70", re.S)
    )
    expect(page.locator("#timeline tbody tr").first).to_contain_text("Declined")
    expect(page.locator(".alerts li", has_text="seventh")).to_contain_text("Reported fraud")
    expect(page.locator("#verdict")).to_contain_text("this one is declined")
    expect(page.locator("#verdict")).to_be_in_viewport(ratio=1)
    assert page.locator("#verdict").evaluate("panel => panel.scrollHeight <= panel.clientHeight")
    page.set_viewport_size({"width": 1280, "height": 720})
    search = page.get_by_role("searchbox").bounding_box()
    assert search["width"] > 250
    assert page.get_by_role("button", name="Sign out").bounding_box()["y"] < search["height"]
    page.set_viewport_size({"width": 375, "height": 667})
    for link in page.get_by_role("navigation", name="Pages").get_by_role("link").all():
        expect(link).to_be_in_viewport(ratio=0.99)


def test_no_slip_loses_a_note_or_changes_another_verdict(site, sign_in):
    ids = ("one", "two", "three")
    (case,) = {site.alert(id_, 901, 9000 - place) for place, id_ in enumerate(ids)}
    page = sign_in("ana")
    note = page.get_by_label("Note", exact=True)
    page.goto(address := f"{page.url}cases/{case}")
    note.fill("Rang the bank")
    submit(page, "Claim")
    expect(note).to_have_value("Rang the bank")
    note.press("End"), note.press("Enter")
    page.keyboard.type(" for proof")
    expect(page.get_by_text("Choose a verdict first")).to_be_visible()
    expect(note).to_have_value("Rang the bank for proof")
    expect(page.get_by_text("Yours")).to_be_visible()

    page.get_by_label("Judge two").uncheck(), page.get_by_label("Judge three").uncheck()
    page.keyboard.press("f")
    site.sql("DELETE FROM sessions")
    go(page, "Enter")
    expect(page.get_by_role("alert")).to_contain_text("nothing was saved")
    page.get_by_label("Name").fill("ana"), page.get_by_label("Password").fill(PASSWORD)
    go(page, "Enter")
    expect(note).to_have_value("Rang the bank for proof")
    submit(page, re.compile("^Save$"))
    expect(page.locator("#notes")).to_contain_text("Rang the bank for proof")
    expect(note).to_have_value("")
    page.keyboard.press("l")
    go(page, "Enter")
    assert [site.record(id_)["verdict"] for id_ in ids] == ["fraud", "legitimate", "legitimate"]

    page.goto(address)
    open_alert(page, "two")
    page.keyboard.press("f")
    go(page, "Enter")
    told = [site.record(id_)["review"]["action"] for id_ in ids]
    assert told == ["decline", "decline", "approve"]


def test_a_form_that_is_sent_twice_is_done_once(site, sign_in):
    case, _ = site.alert("a", 901, 9000), site.alert("b", 902)
    page = sign_in("lead")
    page.goto(f"{(home := page.url)}cases/{case}")
    page.keyboard.type("fOnce")
    first, second = page.get_by_role("button", name="Save and next").evaluate(SEND_TWICE)
    assert first == second == [200, f"{home}cases/2?saved={case}"]
    go(page, "Enter")
    assert (page.url, site.sql("SELECT text FROM notes")) == (first[1], [("Once",)])

    visit(page, "People")
    page.locator("[name=name]").fill("cy")
    page.get_by_role("button", name="Add account").evaluate(SEND_TWICE)
    submit(page, "Add account")
    assert Person(site.client).sign_in("cy", page.inner_text("#password")).status_code == 303
    submit(page, "Reset password cy")
    password = page.inner_text("#password")
    page.reload()
    assert page.inner_text("#password") == password
    assert Person(site.client).sign_in("cy", password).status_code == 303
    kept = b"".join(row.answer for row in site.sql("SELECT answer FROM submissions"))
    assert password.encode() not in kept

    ben, new = site.person("ben"), "another long password"
    form = {"once": field(ben.get("/account"), "once"), "new": new, "again": new}
    cookies = dict(ben.cookies)
    for _ in range(2):  # the first ends the session that the second comes with
        ben.cookies = dict(cookies)
        changed = ben.post("/account", password=PASSWORD, **form)
        assert "password is changed" in ben.read(changed.headers["location"])


def test_an_upload_asks_its_questions_and_counts_each_payment_once(site, sign_in):
    site.day = 14  # 4 May
    for number in range(1, 5):
        site.pay(f"00{number}", 900 + number, 0.5)
    site.client.patch("/v1/decisions/001", json={"processor_id": "psp"})
    page = sign_in("lead")

    def preview(content, name="disputes.csv", label=None):
        visit(page, "Chargebacks")
        file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
        page.locator("[type=file]").set_input_files(file)
        if label:
            page.get_by_text("How to read it").click()
            page.get_by_label("Column that says fraud or not").fill(label)
        submit(page, "Preview")

    def answer(*answers):
        assert "--" not in page.inner_text("main")
        for question, choice in answers:
            page.get_by_role("group", name=question).get_by_label(choice).check()
        submit(page, "Continue")

    def labels():
        return [site.record(f"00{number}")["label"] for number in range(1, 5)]

    rows = [
        ("1", "04/05/2025", "mau", "alpha"),
        ("psp", "04/05/2025", "mau", "alpha"),
        ("2", "04/05/2025", "mau", "beta"),
        ("stray", "04/05/2025", "mau", "alpha"),
        ("astray", "04/05/2025", "bom", "alpha"),
    ]
    table = pl.DataFrame(rows, ["transaction_id", "Opened", "result", "reason"], orient="row")
    with xlsxwriter.Workbook(book := io.BytesIO()) as sheets:
        table.head(1).write_excel(sheets, "March"), table.write_excel(sheets, "May")
    preview(book.getvalue(), "disputes.xlsx", label="result")
    answer(("Which sheet", "May"))
    answer(("when each was reported", "Opened"))
    answer(("'mau'", "Fraud"), ("'bom'", "Legitimate"))
    answer(("In what order", "Day, month"))
    answer(("'alpha'", "Fraud"), ("'beta'", "Something else"))
    answer(("leading zeros", "Yes"))
    expect(page.locator(".tiles")).to_contain_text(re.compile(r"Will match\s*1 of 5 rows"))
    expect(page.get_by_role("row", name="001")).to_contain_text("4 May 2025, 23:59")
    submit(page, "Record 3 outcomes")
    submit(page, "Remove stray")
    expect(page.locator("#waiting tbody tr")).to_have_text([re.compile("astray")])
    submit(page, "Remove all")
    assert site.sql("SELECT id FROM unmatched") == []
    assert labels() == ["fraud", None, None, None]

    undated = b"transaction_id,fraud\n003,1\n003,0\n004,1\n"
    preview(undated)
    answer(("say which rows are frauds", "Yes"))
    submit(page, "Record 2 outcomes")
    site.client.post("/v1/outcomes", json={"id": "004", "fraud": False})
    preview(undated + b"002,1\n", label="fraud")
    expect(page.get_by_role("row", name="004")).to_contain_text("corrected since")
    submit(page, "Record 1 outcome")
    assert labels() == ["fraud", "fraud", "fraud", "legitimate"]
    preview(b"transaction_id\n004\n")
    page.get_by_label("Overrule 1 later correction").check()
    submit(page, "Record")
    assert labels() == ["fraud"] * 4

    visit(page, "Payments")
    with page.expect_download() as download:
        page.get_by_role("button", name="Export").click()
    assert download.value.path().read_bytes().startswith(codecs.BOM_UTF8)
