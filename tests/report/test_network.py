"""The pictures of rings and trails: what they draw and fold, and whether they can be read."""

import json
import re
from itertools import combinations, pairwise

import polars as pl
import pytest

import frauddesk

ROLES = {"time": "time", "sender": "from", "receiver": "to", "amount": "amount"}
NAMES = pl.DataFrame(
    {
        "address": ["hot wallet", "dust"],
        "name": ["Big Exchange", "Mixy"],
        "kind": ["exchange", "mixer"],
    }
)
LABELS = """() => [...document.querySelectorAll("#drawing text")]
  .filter((text) => text.textContent && text.style.visibility !== "hidden")
  .map((text) => ({
    ...text.getBoundingClientRect().toJSON(),
    pixels: parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a,
  }))"""


def transfers(moves):
    rows = pl.DataFrame(moves, ["from", "to", "amount"], orient="row")
    return rows.with_columns(time=1_700_000_000 + 600 * pl.int_range(pl.len()))


def through_mules(count):
    """Each mule passes all to an exchange, and the smallest a little to a mixer."""
    mules = {f"mule {n:03}": 1000.0 + n for n in range(count)}
    return [
        *(("thief", mule, amount) for mule, amount in mules.items()),
        ("mule 000", "dust", 100.0),
        *((mule, "hot wallet", amount - 100 * (amount == 1000)) for mule, amount in mules.items()),
    ]


def peeled(hops):
    chain = ["thief", *(f"hop {n}" for n in range(hops)), "cold wallet"]
    return [
        move
        for n, (one, other) in enumerate(pairwise(chain))
        for move in ((one, f"peel {n}", 5.0), (one, other, 9000.0 - 5 * n))
    ]


def traced(folder, moves, account="thief", **more):
    out = folder / "trace.csv"
    frauddesk.trace(transfers(moves), account=account, names=NAMES, out=out, **ROLES | more)
    return out.with_suffix(".html")


def views(page):
    return json.loads(re.search(r'id="views">(.*?)</script>', page.read_text("utf-8"))[1])


def received(view, label):
    place = [node["label"] for node in view["nodes"]].index(label)
    return sum(float(a["label"].replace(",", "")) for a in view["arrows"] if a["to"] == place)


@pytest.mark.parametrize(("mules", "group"), [(10, None), (13, 2), (200, 189)])
def test_the_money_is_drawn_all_the_way_to_its_named_ends(tmp_path, mules, group):
    (view,) = views(traced(tmp_path, through_mules(mules)))
    stolen = sum(range(1000, 1000 + mules))
    assert received(view, "Big Exchange (exchange)") == stolen - 100
    assert received(view, "Mixy (mixer)") == 100
    assert sum(len(node["accounts"]) for node in view["nodes"]) == mules + 3
    if group:
        assert received(view, f"{group} more accounts") == sum(range(1000, 1000 + group))
        assert view["left_out"][0].endswith(f"add up theirs: {group} accounts.")
    else:
        assert view["left_out"] == []


def test_going_back_the_source_is_drawn_on_the_left(tmp_path):
    (view,) = views(traced(tmp_path, through_mules(70), "hot wallet", back=True))
    left = min(view["nodes"], key=lambda node: node["x"])
    assert (left["label"], left["note"]) == ("thief", "100% came from here")


def test_a_long_trail_folds_its_middle_and_keeps_its_largest_end(tmp_path):
    (view,) = views(traced(tmp_path, peeled(80)))
    assert received(view, "cold wallet") == 9000 - 5 * 80
    assert len({node["x"] for node in view["nodes"]}) == 6
    assert "within one group" in " ".join(view["left_out"])
    reached = {0}
    for _ in view["nodes"]:
        reached |= {arrow["to"] for arrow in view["arrows"] if arrow["from"] in reached}
    assert len(reached) == len(view["nodes"])


def large_rings(folder):
    """A gather from 60 accounts, and 40 accounts of which each shares a device with the next."""
    spokes = [(f"payer {n:02}", "collector", 500.0 + n) for n in range(60)]
    moves = [*spokes, ("collector", "boss", sum(move[2] for move in spokes))]
    quiet = [(f"shop {n}", f"supplier {n}", 20.0 + n) for n in range(300)]
    linked = [(f"member {n // 2 + n % 2}", f"seller {n}", 9.0) for n in range(78)]
    rows = transfers([*quiet, *moves, *linked])
    step = (pl.int_range(pl.len()) - len(quiet) - len(moves)) // 2
    rows = rows.with_columns(
        device=pl.when(step >= 0)
        .then(pl.format("tablet {}", step))
        .otherwise(pl.format("phone of {}", "from"))
    )
    frauddesk.rings(rows, entity="device", out=folder / "rings.csv", **ROLES)
    return folder / "rings.html"


@pytest.fixture
def page(browser):
    context = browser.new_context(viewport={"width": 1366, "height": 768}, offline=True)
    opened, problems = context.new_page(), []
    for event in ("console", "pageerror"):
        opened.on(event, lambda problem: problems.append(str(problem)))
    yield opened
    context.close()
    assert problems == []


def assert_readable(page):
    labels, frame = page.evaluate(LABELS), page.locator("#picture").bounding_box()
    assert len(labels) >= page.locator(".node").count() > 10
    assert min(label["pixels"] for label in labels) > 10.5
    for label in labels:
        assert frame["x"] <= label["left"] < label["right"] <= frame["x"] + frame["width"]
        assert frame["y"] <= label["top"] < label["bottom"] <= frame["y"] + frame["height"]
    for one, other in combinations(labels, 2):
        across = min(one["right"], other["right"]) - max(one["left"], other["left"])
        assert min(across, min(one["bottom"], other["bottom"]) - max(one["top"], other["top"])) < 5


def assert_search_finds_all_that_is_drawn(page, view):
    for place, node in enumerate(view["nodes"]):
        page.fill("#find", node["accounts"][-1].upper())
        assert "found" in page.locator(".node").nth(place).get_attribute("class")


def test_a_trail_can_be_read_and_searched(tmp_path, page):
    page.goto(traced(tmp_path, peeled(80)).as_uri())
    assert_readable(page)
    page.goto((file := traced(tmp_path, through_mules(200))).as_uri())
    assert_readable(page)
    assert "189 accounts" in page.inner_text("#left-out")
    assert_search_finds_all_that_is_drawn(page, views(file)[0])
    for text, said in [
        ("big exch", "In the picture: Big Exchange (exchange)."),
        ("mule 007", "In the picture: among 189 more accounts."),
        ("nobody", "Not on this page."),
        ("mule 199", "In the picture: mule 199."),
    ]:
        page.fill("#find", text)
        assert page.inner_text("#found") == said
    page.locator(".node.found circle").click()
    assert page.locator("#transfers tbody tr").count() == 2


def test_large_rings_can_be_read_and_searched(tmp_path, page):
    page.goto((file := large_rings(tmp_path)).as_uri())
    for account in ("payer 03", "device: tablet 20"):
        page.fill("#find", account)
        (view,) = [one for one in views(file) if one["title"] == page.text_content("#title")]
        assert any(account in node["accounts"] for node in view["nodes"])
        assert "grey group" in page.inner_text("#left-out")
        page.fill("#find", "")
        assert_readable(page)
        assert_search_finds_all_that_is_drawn(page, view)
