"""The console in Chromium, against a server on loopback."""

import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx2
import pytest
from desk_kit import PASSWORD, Desk, Person, add_accounts
from playwright.sync_api import expect
from report.conftest import browser  # noqa: F401
from serving_kit import AUTHORISED, eventually

from frauddesk.config.serving import Serving
from frauddesk.serving import server, startup
from frauddesk.serving.app import create_app

CLICK_AT = """moment => {
    setTimeout(() => document.querySelector("button.main").click(), moment - Date.now())
}"""
HOSTILE = "\"'><img src=x onerror=alert(1)><script>alert(1)</script>{{7*7}}"

expect.set_options(timeout=60_000)


@pytest.fixture
def site(world, db, request):
    customer = getattr(request, "param", "card")
    runtime = startup.start(world.bundle(), None, (), Serving(db=db, customer=customer))
    add_accounts(db)
    web = server.WebServer(create_app(runtime), runtime.settings)
    with closing(runtime), server.bind("127.0.0.1", 0) as listener:
        listener.listen()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        (thread := threading.Thread(target=web.run, args=[[listener]])).start()
        with httpx2.Client(base_url=url, headers=AUTHORISED, trust_env=False, timeout=60) as client:
            client.runtime = runtime
            yield Desk(world, client)
        web.should_exit = True
        thread.join()


@pytest.fixture
def sign_in(browser, site):  # noqa: F811
    """Opens a new browser. A script error, dialog or breach of the policy fails the test."""
    contexts, problems = [], []

    def open_page(name):
        contexts.append(browser.new_context(viewport={"width": 1366, "height": 768}))
        page = contexts[-1].new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", lambda said: "Policy" in said.text and problems.append(said.text))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.goto(str(site.client.base_url))
        expect(page.get_by_label("Name")).to_be_focused()
        page.keyboard.type(name)
        page.keyboard.press("Tab")
        page.keyboard.insert_text(PASSWORD)
        go(page, "Enter")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []


def go(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def submit(page, button):
    with page.expect_navigation():
        page.get_by_role("button", name=button).first.click()


def visit(page, name):
    with page.expect_navigation():
        page.get_by_role("link", name=name, exact=True).first.click()


def test_a_case_is_worked_by_keyboard_and_a_chargeback_overrules_it(site, sign_in):
    site.alert("big", 901, 900_000_000), site.alert("small", 901), site.alert("other", 902)
    page = sign_in("lead")
    go(page, "n")
    for panel in ("payment", "reasons", "timeline", "links", "notes", "verdict"):
        expect(page.locator(f"#{panel}")).to_be_in_viewport(ratio=1)
    page.keyboard.type("jjx")
    go(page, "o")
    expect(page.locator("#payment h2")).to_contain_text("small")
    page.keyboard.type("fNot the cardholder")
    go(page, "Enter")
    assert [site.record(id_)["verdict"] for id_ in ("big", "small")] == ["fraud", None]
    expect(page.locator("#notes")).to_contain_text("Not the cardholder")
    page.keyboard.type("l")
    go(page, "Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Case 2")
    page.keyboard.type("i")
    go(page, "Enter")
    expect(page.get_by_text("The queue is clear")).to_be_visible()
    assert [site.record(id_)["label"] for id_ in ("small", "other")] == ["legitimate", None]

    visit(page, "Chargebacks")
    file = {"name": "april.csv", "mimeType": "text/csv", "buffer": b"transaction_id\nsmall\nlost\n"}
    page.locator("[type=file]").set_input_files(file)
    submit(page, "Preview")
    expect(page.get_by_role("row", name="small")).to_contain_text("against the verdict")
    submit(page, "Record 2 outcomes")
    visit(page, "Disagreements")
    expect(page.get_by_role("row", name="small")).to_be_visible()
    assert site.record("small")["label"] == "fraud"


def test_two_analysts_never_get_the_same_case(site, sign_in):
    for card in range(901, 907):
        site.alert(f"p{card}", card)
    pages, taken = [sign_in("ana"), sign_in("ben")], []
    for _ in range(3):
        with pages[0].expect_navigation(), pages[1].expect_navigation():
            for page in pages if taken else ():
                page.keyboard.press("f")
            moment = pages[0].evaluate("Date.now() + 200")
            for page in pages:
                page.evaluate(CLICK_AT, moment)
        taken += [int(re.search(r"/cases/(\d+)", page.url)[1]) for page in pages]
    assert sorted(taken) == [1, 2, 3, 4, 5, 6]
    pages[0].goto(pages[1].url)
    expect(pages[0].get_by_text("With ben")).to_be_visible()
    expect(pages[0].get_by_role("button", name="Save and next")).to_be_disabled()


@pytest.mark.parametrize("site", ["merchant"], indirect=True)  # a card would be masked
def test_hostile_text_in_every_field_stays_text(site, sign_in, world):
    texts = [
        name for name, column in world.bundle().reading.columns.items() if column.kind == "category"
    ]
    site.pay("earlier", HOSTILE, 0.5, **dict.fromkeys(texts, f"{HOSTILE}2") | {"merchant": HOSTILE})
    assert site.pay(HOSTILE, HOSTILE, 6000, **dict.fromkeys(texts, HOSTILE))["decision"] == "review"
    page = sign_in("lead")

    def shows(text=HOSTILE, within="main"):
        expect(page.locator(within)).to_contain_text(text)
        assert page.locator("img, body script").count() == 0

    def keeps(name):
        expect(page.locator(f"[name={name}]")).to_have_value(HOSTILE)
        assert page.locator("img, body script").count() == 0

    page.get_by_label("Filter the cases").fill(HOSTILE)
    go(page, "Enter")
    expect(page.get_by_label("Filter the cases")).to_have_value(HOSTILE)
    shows(within="#cases")
    go(page, "n")
    # A category takes its column's usual letter case.
    assert page.locator("#payment").inner_text().lower().count(HOSTILE) == 2 * len(texts) - 1
    page.keyboard.press("l")
    page.get_by_label("Note", exact=True).fill(HOSTILE)
    submit(page, re.compile("^Save$"))
    for part in ("h1", "#notes", "#verdict"):
        shows(within=part)
    visit(page, "Lists")
    page.locator("[name=entity]").select_option("merchant")
    for name in ("value", "reason"):
        page.locator(f"[name={name}]").fill(HOSTILE)
    submit(page, "Add")
    assert page.locator("tbody").inner_text().count(HOSTILE) == 2
    visit(page, "People")
    page.locator("[name=name]").fill(HOSTILE)
    submit(page, "Add account")
    keeps("name")

    cell = '"' + HOSTILE.replace('"', '""') + '"'
    file = {"name": f"{HOSTILE}.csv", "mimeType": "text/csv"}
    visit(page, "Chargebacks")
    bad = f"transaction_id,reported_at\nx,{cell}\n"
    page.locator("[type=file]").set_input_files(file | {"buffer": bad.encode()})
    submit(page, "Preview")
    shows("<img src=x onerror=alert(1)>", "[role=alert]")
    page.locator("[name=ignore]").fill(HOSTILE)
    page.locator("[type=file]").set_input_files(file | {"buffer": f"{cell}x\n{cell}\n".encode()})
    submit(page, "Preview")
    shows(within="tbody"), shows(f"Ids come from {HOSTILE}x")
    submit(page, "Record 1 outcome")
    for name in ("Disagreements", "Record"):
        visit(page, name)
        shows()
    submit(page, "Sign out")
    for name in ("name", "password"):
        page.locator(f"[name={name}]").fill(HOSTILE)
    submit(page, "Sign in")
    keeps("name")


def test_the_demo_prints_a_sign_in_to_a_full_queue(world, tmp_path):
    for name in ("transactions.csv", "chargebacks.csv"):
        (tmp_path / name).symlink_to(world.folder / name)
    (tmp_path / "model").symlink_to(world.backtested() / "model")
    script = "from frauddesk import serve_demo; serve_demo('.', port=0)"
    with (output := tmp_path / "output").open("w") as stream:
        process = subprocess.Popen([sys.executable, "-uc", script], stdout=stream, cwd=tmp_path)
    try:
        eventually(lambda: process.poll() is not None or "/docs" in output.read_text(), 180)
        said = output.read_text()
        url = re.search(r"desk is at (\S+)", said)[1]
        with httpx2.Client(base_url=url, trust_env=False, timeout=60) as client:
            admin = Person(client)
            admin.sign_in("admin", re.search(r"password, shown only this once: (\S+)", said)[1])
            assert admin.judge(admin.next_case(), "fraud").status_code == 303
            assert admin.next_case()
    finally:
        process.terminate()
        assert process.wait() == 0


@pytest.fixture
def live_traffic(site):
    """Payments keep arriving, one in four for 77. Gives each one's amount and answer."""
    answered, stop = [], threading.Event()

    def send():
        while not stop.wait(0.05):
            amount = 20 if len(answered) % 4 else 77
            answered.append((amount, site.pay(f"live {len(answered)}", 901, amount)))

    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(send)
        yield answered
        stop.set()
    sending.result()


def test_a_rule_is_written_previewed_published_and_reverted_under_traffic(sign_in, live_traffic):
    def decided_under(version):
        """Each amount, and whether it was declined."""
        own = [(paid, one) for paid, one in live_traffic if one["policy"] == version]
        return {(paid, one["decision"] == "decline") for paid, one in own}

    page = sign_in("lead")
    eventually(lambda: len(live_traffic) > 4)
    visit(page, "Policy")
    expect(page.get_by_role("row", name="huge")).to_contain_text("No hits")
    condition = page.get_by_role("textbox", name="If")
    condition.fill("hour < 24 AND amont = 77")
    expect(page.locator("#fault mark")).to_have_text("amont")
    condition.fill("count(card, '5d') >= 0 AND ")
    condition.press_sequentially("amou")
    expect(page.get_by_role("listbox").get_by_role("option").first).to_contain_text("amount")
    page.keyboard.press("Tab")
    page.keyboard.type("= 77")
    expect(condition).to_have_value("count(card, '5d') >= 0 AND amount = 77")
    expect(page.locator("#fault")).to_be_hidden()
    page.get_by_label("Then").select_option("decline")
    page.get_by_role("textbox", name="Name").fill(HOSTILE)

    submit(page, "Preview")
    expect(page.locator("#samples tbody tr").first).to_contain_text("77.00")
    page.get_by_label("Expires").fill("2040-01-01")
    expect(page.get_by_role("button", name="Publish")).to_be_disabled()
    submit(page, "Preview")
    page.get_by_label("Note for the history").fill("An attack at 77")
    page.get_by_label("would raise the decline rate").check()
    assert not decided_under(2)
    submit(page, "Publish")
    expect(page.get_by_role("status")).to_have_text("Version 2 is in force.")
    expect(page.get_by_role("row", name="Until 2040").locator(".hits")).not_to_have_text("0")
    eventually(lambda: len(decided_under(2)) > 1)

    visit(page, "History")
    expect(page.get_by_role("article", name="Version 2")).to_contain_text("An attack at 77")
    expect(page.get_by_role("article", name="Version 2")).to_contain_text(f"+ rule “{HOSTILE}”")
    submit(page, "Revert to version 1")
    submit(page, "Publish")
    expect(page.get_by_role("row", name="Until 2040")).to_have_count(0)
    eventually(lambda: len(decided_under(3)) > 1)
    assert decided_under(1) == decided_under(3) == {(20, False), (77, False)}
    assert decided_under(2) == {(20, False), (77, True)}
    versions = [answer["policy"] for _, answer in live_traffic]
    assert versions == sorted(versions)
