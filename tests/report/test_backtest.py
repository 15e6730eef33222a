import json
import re

import pytest
from backtest_kit import KINDS_OF_TRIAL, make_trial, under_policy

from frauddesk.backtesting.summary import summarise
from frauddesk.report import render_report

HOSTILE = "</script><!--<img src=x onerror=alert(1)><a href='x'>\"{{7*7}}%{x}"
MARGINS = dict.fromkeys(("top", "right", "bottom", "left"), "15mm")


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach((fold) => (fold.open = true))")
    page.wait_for_function("!document.querySelector('.chart:empty')")


@pytest.mark.parametrize("kind", KINDS_OF_TRIAL)
def test_each_kind_of_report_draws_and_fits_its_screens(open_report, kind):
    summary = summarise(under_policy(make_trial(**KINDS_OF_TRIAL[kind])))
    page = open_report(json.loads(json.dumps(summary)))
    first, text = page.inner_text("#answer"), page.inner_text("body")
    advice = summary["recommendation"]
    assert advice["steps"]
    said = [summary["headline"][0], summary["release"]["verdict"]]
    said += [one["text"] for one in advice["risks"] + advice["steps"]]
    assert all(sentence in first for sentence in said)
    assert page.evaluate("document.querySelector('.advice').getBoundingClientRect().bottom") < 768
    assert all(sentence in text for sentence in summary["headline"] + summary["assumptions"])
    assert page.evaluate("document.body.scrollHeight") < 5000
    assert page.evaluate("[...document.links].every((link) => document.querySelector(link.hash))")

    unfold(page)
    text = page.inner_text("body")
    assert page.locator(".chart .plot-container").count() == page.locator(".chart").count() > 1
    assert not re.search(r"\b(None|nan|NaN|null|Infinity)\b(?!\.)", text)
    if summary["score_kind"] == "anomaly":
        assert not re.search("probab|saved", text, re.IGNORECASE)

    page.set_viewport_size({"width": 375, "height": 700})
    page.wait_for_function("document.documentElement.scrollWidth <= 375", timeout=10_000)


def test_users_text_stays_text(open_report):
    summary = summarise(make_trial(text=HOSTILE, detectors=True, slice_by=HOSTILE))
    summary["rivals"][1]["name"] = HOSTILE
    page = open_report(summary)
    unfold(page)
    for section in (
        "#answer",
        "#examples",
        "#model",
        "#audit",
        "#slices",
        "#coefficients",
        "#release",
        "#curves .legend >> nth=0",
    ):
        assert HOSTILE in page.text_content(section)
    assert HOSTILE in page.title()
    assert page.locator("img, main a:not([href^='#'])").count() == 0


def test_the_longest_release_argument_prints_alone_on_one_page(open_report):
    summary = summarise(make_trial(text="word " * 80, **KINDS_OF_TRIAL["every section"]))
    most = {"policy": 4, "test": 4, "labels": 4, "negative_results": 13, "rethink": 4}
    for part, count in most.items():
        summary["release"][part] = ["some words " * (15 if n % 2 else 8) for n in range(count)]
    used = "This test period has been used 3 times. " * 4
    page = open_report(summary | {"looks": {"count": 3, "sentence": used}})
    assert used.strip() in page.inner_text("#risks .warning")
    page.click("#release summary")
    assert used.strip() in page.inner_text("#release .warning")

    page.evaluate("() => { window.print = () => {}; }")
    page.click("#release button")
    assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format="Letter", margin=MARGINS))) == 1
    page.emulate_media(media="print")
    assert page.is_visible("#money")


def test_the_size_does_not_grow_with_the_rows_or_the_cells():
    summary = summarise(under_policy(make_trial(rows=240_000, detectors=True)))
    summary["alerts"][0]["id"] = "x" * 10_000_000
    assert 25_000 <= len(summary["explorer"]["periods"][0]["rows"]["day"]) < 26_000
    assert len(render_report(summary).encode()) < 6_000_000


def test_dragging_the_line_on_the_unusualness_plot_moves_the_counts(open_report):
    decided = make_trial(anomaly=True, delay=None)
    summary = summarise(decided)
    page = open_report(summary)
    page.click("#unusualness summary")
    page.select_option("[name=up]", "forest")
    page.locator("#unusualness-chart").scroll_into_view_if_needed()
    box = page.locator("#unusualness-chart .nsewdrag").bounding_box()
    cutoffs = summary["detectors"]["table"][2]["curve"]["cutoff"][::-1]
    fraud = decided.dataset.outcomes.known_before(decided.dataset.timeline.end)[decided.test] == 1

    page.mouse.move(box["x"] + 100, box["y"] + 10)
    page.mouse.down()
    caught = []
    for depth in (0.2, 0.4):
        page.mouse.move(box["x"] + 100, box["y"] + depth * box["height"], steps=2)
        cutoff = cutoffs[int(page.input_value("[name=cutoff]"))]
        above = decided.unusualness["forest"] >= cutoff
        caught.append((above & fraud).sum())
        assert page.inner_text("#unusualness [data-figure=caught]") == f"{caught[-1]:,}"
        assert page.inner_text("[data-figure=false_alarms]") == f"{(above & ~fraud).sum():,}"
        line = page.locator("#unusualness-chart .shapelayer path").bounding_box()
        assert line["y"] == pytest.approx(box["y"] + depth * box["height"], abs=10)
    assert caught[0] < caught[1]
