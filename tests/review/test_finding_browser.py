"""Search, the payments list, and the pages of a payment and an entity, in Chromium."""

import polars as pl
from playwright.sync_api import expect
from report.conftest import browser  # noqa: F401
from review.test_browser import HOSTILE, go, sign_in, site, submit, visit  # noqa: F401
from serving_kit import card_number


def search(page, text):
    page.keyboard.press("/")
    page.get_by_role("searchbox").select_text()
    page.keyboard.insert_text(text)
    go(page, "Enter")


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_support_finds_a_payment_on_a_phone_and_reports_it(site, sign_in):  # noqa: F811
    site.pay(HOSTILE, 901, 0.5, merchant=HOSTILE), site.alert("large", 901)
    page = sign_in("sam")
    page.set_viewport_size({"width": 375, "height": 700})
    heading = page.get_by_role("heading", level=1)
    expect(heading).to_have_text("Payments")
    assert fits(page)
    search(page, "large")
    expect(page.locator("#reasons")).to_contain_text("Rule “huge” says review")
    expect(page.locator("main")).not_to_contain_text("amount > 5000")
    model = site.record("large")["model"]
    expect(page.locator("#versions")).to_contain_text(f"Policy 1 model {model}")
    search(page, card_number(901))
    assert card_number(901) not in page.url + page.content()
    expect(page.get_by_role("button", name="Block")).to_have_count(0)
    assert fits(page)
    with page.expect_navigation():
        page.locator("#links").get_by_role("link", name=HOSTILE).click()
    expect(heading).to_have_text(f"Merchant {HOSTILE}")
    visit(page, HOSTILE)
    expect(heading).to_have_text(f"Payment {HOSTILE}")
    page.get_by_label("How do you know?").fill(HOSTILE)
    submit(page, "Report as fraud")
    page.reload()
    expect(page.locator("#since li")).to_have_count(2)
    expect(page.locator("#since")).to_contain_text(f"sam reported it as fraud. {HOSTILE}")
    expect(page.locator("#standing")).to_contain_text("Fraud")
    assert fits(page)
    search(page, f"{HOSTILE} and more")
    expect(page.get_by_text("Nothing has this value")).to_be_visible()
    assert page.locator("img, body script").count() == 0


def test_an_analyst_blocks_from_a_case_and_exports_the_declines(site, sign_in):  # noqa: F811
    site.pay("small", 901, 0.5), site.alert("large", 901)
    page = sign_in("ana")
    go(page, "n")
    page.get_by_label("Note", exact=True).fill("Half written")
    page.get_by_label("How long to block").select_option("1")
    submit(page, "Block")
    expect(page.get_by_role("status")).to_contain_text("The block is in force")
    expect(page.get_by_text("Yours")).to_be_visible()
    expect(page.get_by_label("Note", exact=True)).to_have_value("Half written")
    assert site.pay("next", 901, 30)["decision"] == "decline"
    with page.expect_navigation():
        page.get_by_role("heading", level=1).get_by_role("link").click()
    expect(page.locator("#entries")).to_contain_text("From case 1")
    expect(page.locator("#cases")).to_contain_text("Case 1")
    expect(page.locator("#payments .name")).to_have_text(["next", "large", "small"])

    go(page, "p")
    page.get_by_role("combobox", name="Decision").select_option("decline")
    page.get_by_label("From").fill("2025-04-21")
    submit(page, "Apply")
    expect(page.locator("#count")).to_have_text("1 found, worth 30.00")
    with page.expect_download() as download:
        page.get_by_role("button", name="Export").click()
    rows = pl.read_csv(download.value.path())
    assert rows.select("id", "rules").rows() == [("next", "block list")]
    page.keyboard.press("j")
    go(page, "o")
    expect(page.locator("#reasons")).to_contain_text("on the block list")
    expect(page.locator("#report")).to_have_count(0)
