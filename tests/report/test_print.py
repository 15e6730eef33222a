"""A report printed to a real PDF, and read back from it."""

import html
import os
import re
import shutil
import subprocess
from collections import Counter

import pytest
from backtest_kit import KINDS_OF_TRIAL, make_trial, under_policy

from frauddesk.backtesting.summary import summarise

A4_WIDTH, MARGIN = 595.3, 14 / 25.4 * 72  # in points
WORD = re.compile(r'<word xMin="(.+?)" yMin="(.+?)" xMax="(.+?)" yMax="(.+?)">(.*?)</word>')
FIGURE = re.compile(r"\d[\d,.]*\d|\d")

# Runs after the page's own preparations, and so sees what the printer is given.
WATCH = """() => window.addEventListener("beforeprint", () => {
  const texts = (within, parts) => [...within.querySelectorAll(parts)].map((part) =>
    [...part.childNodes].map((node) => node.textContent).join(" "));
  window.printed = {
    tables: [...document.querySelectorAll("table")].map((table) => texts(table, "th, td")),
    charts: [...document.querySelectorAll(".chart")].map((chart) => texts(chart, "text")),
  };
})"""


def words_in(pdf, folder):
    """Each word with its left edge, right edge and height."""
    if not shutil.which("pdftotext"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("pdftotext is not installed")
    (file := folder / "report.pdf").write_bytes(pdf)
    found = subprocess.check_output(["pdftotext", "-bbox", file, "-"], encoding="utf-8")
    return [
        (html.unescape(word), float(left), float(right), float(bottom) - float(top))
        for left, top, right, bottom, word in WORD.findall(found)
    ]


def test_on_a4_every_table_and_chart_is_whole(open_report, tmp_path):
    trial = make_trial(rows=3000, slice_by="card", **KINDS_OF_TRIAL["every section"])
    page = open_report(summarise(under_policy(trial)) | {"currency": "EUR"})
    page.evaluate(WATCH)
    words = words_in(page.pdf(format="A4"), tmp_path)
    printed = page.evaluate("printed")
    assert len(printed["tables"]) > 20
    assert len(printed["charts"]) > 6
    assert all(printed["charts"])

    # A figure that is cut short or left out is missing from the count.
    texts = [text for part in printed["tables"] + printed["charts"] for text in part]
    wanted = Counter(FIGURE.findall(" ".join(texts)))
    assert not wanted - Counter(FIGURE.findall(" ".join(word for word, *_ in words)))
    assert max(right for _, _, right, _ in words) < A4_WIDTH - MARGIN + 1
    # Chromium would shrink a page that is too wide, and its largest text with it.
    assert max(height for word, *_, height in words if word == "Promising,") > 19

    assert page.locator(".folds > [open]").count() == 0
    assert page.evaluate("document.getElementById('explorer-chart').layout.width") != 640
