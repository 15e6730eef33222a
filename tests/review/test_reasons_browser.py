"""The case page's reasons in Chromium."""

from playwright.sync_api import expect
from report.conftest import browser  # noqa: F401
from review.test_browser import go, sign_in, site  # noqa: F401


def test_the_answers_reasons_lead_and_open_up_to_every_feature(site, sign_in):  # noqa: F811
    site.alert("big", 901, 900_000_000)
    said = [one for one in site.record("big")["reasons"] if not one["feature"].startswith("rule:")]
    whole = site.client.get("/v1/decisions/big", params={"explain": True}).json()["reasons"]
    page = sign_in("lead")
    go(page, "n")
    expect(page.locator("#reasons .chart tbody td:first-child")).to_have_text(
        [one["text"] for one in said], ignore_case=True
    )
    page.get_by_text("Every feature").click()
    shown = page.locator("#reasons").inner_text().lower()
    assert len(whole) > len(said) + 1
    assert [one["text"] for one in whole if one["text"].lower() not in shown] == []
