"""The picture of a customer's neighbours on the case page."""

import re

from serving_kit import card_number

from frauddesk.config.model import HUB
from frauddesk.review.pages import neighbourhood


def picture(person, case):
    page = person.get(f"/cases/{case}").text
    return re.search(r'<section class="card" id="neighbourhood">.*?</section>', page, re.S)[0]


def test_customers_who_share_an_entity_are_drawn_masked_and_linked(desk):
    shop = "<b>shop</b>"
    first = desk.alert("a", 901, merchant=shop)
    desk.pay("b", 902, merchant=shop)
    desk.pay("c", 903, merchant="elsewhere")
    second, ana = desk.alert("d", 904, merchant=shop), desk.person("ana")
    drawn = picture(ana, second)
    assert [card_number(n)[-4:] in drawn for n in (901, 902, 903)] == [True, True, False]
    assert f'href="/cases/{first}"' in drawn
    assert "&lt;b&gt;shop" in drawn
    assert card_number(901) not in drawn
    assert "with known fraud" not in drawn


def test_known_fraud_is_found_beyond_the_latest_events(sqlite_desk, monkeypatch):
    desk = sqlite_desk
    desk.pay("a", 901, merchant="shop")
    desk.pay("b", 902, merchant="shop")
    desk.client.post("/v1/outcomes", json={"id": "a", "fraud": True}).raise_for_status()
    case = desk.alert("c", 903, merchant="shop")
    monkeypatch.setattr(neighbourhood, "LATEST", 1)
    drawn = picture(desk.person("ana"), case)
    assert f"{card_number(901)[-4:]}, with known fraud" in drawn
    assert card_number(902)[-4:] not in drawn


def test_a_busy_entity_joins_nobody(sqlite_desk):
    for number in range(HUB + 1):
        sqlite_desk.pay(f"p{number}", 700 + number, merchant="market")
    drawn = picture(sqlite_desk.person("ana"), sqlite_desk.alert("a", merchant="market"))
    assert "<svg" not in drawn
    assert "Left out as too busy: 1." in drawn
