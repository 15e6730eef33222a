"""The Policy page's forms. Its browser test is in `test_browser`."""

import html
import re

from desk_kit import Person, field, text_of
from serving_kit import card_number

import frauddesk

RULE = {"change": "rule", "based_on": 1, "name": "mid", "when": "amount = 77", "action": "decline"}


def publish(person, **change):
    """Preview it, and send the form that comes back."""
    page = person.post("/policy/preview", **change)
    assert page.status_code == 200, text_of(page)
    form = page.text.partition('id="publish"')[2].partition("</form>")[0]
    hidden = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', form)
    fields = {name: html.unescape(value) for name, value in hidden}
    return person.post("/policy/publish", note="Because", **fields)


def rules(desk):
    text = frauddesk.show_policy(db=desk.client.runtime.settings.db)
    return text.partition("[[rules]]")[2]


def test_a_rule_is_added_edited_paused_resumed_and_removed(sqlite_desk):
    desk, lead = sqlite_desk, sqlite_desk.person("lead")
    at_first = rules(desk)
    assert publish(lead, **RULE, expires="2030-01-01").status_code == 303
    assert field(lead.get("/policy?edit=mid"), "expires") == "2030-01-01"
    assert "already" in text_of(lead.post("/policy/preview", **RULE | {"based_on": 2}))
    publish(lead, **RULE | {"based_on": 2, "replaces": "mid", "when": "amount = 78"})
    assert ("= 77" in rules(desk), "= 78" in rules(desk)) == (False, True)

    assert lead.post("/policy/pause", replaces="mid").status_code == 303
    assert "shadow = true" in rules(desk)
    publish(lead, change="resume", replaces="mid", based_on=4)
    assert "shadow = true" not in rules(desk)
    publish(lead, change="remove", replaces="mid", based_on=5)
    assert rules(desk) == at_first
    assert re.search(r"Version 4 lead, .* Paused .mid.", lead.read("/policy/history"))


def test_an_edit_does_not_overwrite_a_later_one(sqlite_desk):
    lead = sqlite_desk.person("lead")
    publish(lead, **RULE)
    late = RULE | {"replaces": "mid", "when": "amount = 5"}
    refused = lead.post("/policy/publish", accepted="yes", note="Mine", **late)
    assert refused.status_code == 422
    assert "lead published version 2 meanwhile" in text_of(refused)
    assert "amount = 5</textarea>" in refused.text
    assert "amount = 77" in rules(sqlite_desk)


def test_a_steep_rise_in_declines_must_be_confirmed(sqlite_desk):
    lead = sqlite_desk.person("lead")
    sqlite_desk.pay("one", amount=77), sqlite_desk.pay("two")
    assert "from 0% to 50%" in text_of(lead.post("/policy/preview", **RULE))
    assert publish(lead, **RULE).status_code == 422
    assert "mid" not in rules(sqlite_desk)
    assert lead.post("/policy/publish", accepted="yes", note="Sure", **RULE).status_code == 303


def test_the_whole_text_is_edited_and_a_fault_has_its_line(sqlite_desk):
    lead = sqlite_desk.person("lead")
    text = html.unescape(
        re.search(r"(?s)<textarea[^>]*>(.*)</textarea>", lead.get("/policy/text").text)[1]
    )
    text = text.replace("\n", "\r\n")  # as browsers send it
    wrong = lead.post(
        "/policy/preview", change="text", text=text.replace("amount < 1", "amont < 1")
    )
    line = text[: text.index("amount < 1")].count("\n") + 1
    assert wrong.status_code == 422
    assert f'data-line="{line}"' in wrong.text
    assert "<mark>amont</mark>" in wrong.text

    publish(lead, change="text", text=text.replace("review_capacity = 3", "review_capacity = 9"))
    assert "- review_capacity = 3 + review_capacity = 9" in lead.read("/policy/history")


def test_a_link_fills_in_a_rule_and_publishes_nothing(sqlite_desk):
    page = sqlite_desk.person("lead").get(
        "/policy?name=a%22b&when=x+%3C/textarea%3E&action=decline"
    )
    assert field(page, "name") == "a&#34;b"
    assert ">x &lt;/textarea&gt;</textarea>" in page.text
    assert '<option value="decline" selected>' in page.text
    assert "Version 1" in text_of(page)


def test_a_link_still_fills_in_its_rule_after_signing_in(sqlite_desk):
    person = Person(sqlite_desk.client)

    def after_sign_in(link):
        return html.unescape(field(person.get(person.get(link).headers["location"]), "next"))

    assert after_sign_in(f"/policy?when=card+%3D+'{card_number(901)}'") == "/policy"
    wanted = after_sign_in("/policy?name=caf%C3%A9+%26+bar&when=amount+*+2+>+5&action=decline")
    page = person.get(person.sign_in("lead", next=wanted).headers["location"])
    assert field(page, "name") == "café &amp; bar"
    assert ">amount * 2 &gt; 5</textarea>" in page.text


def test_an_idle_guard_is_not_marked_like_a_rule_to_remove(sqlite_desk):
    lead = sqlite_desk.person("lead")
    sqlite_desk.pay("one")
    for name, mark in [("idle", "No hits"), ("guard: idle", "No attack")]:
        page = lead.post("/policy/preview", **RULE | {"name": name})
        assert mark in page.text.rpartition(f"<b>{name}</b>")[2].partition("</tr>")[0]
