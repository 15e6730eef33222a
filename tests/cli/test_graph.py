"""`frauddesk graph`, and its pages in Chromium."""

import polars as pl
import pytest
from report.conftest import browser  # noqa: F401
from serving_kit import card_number
from typer.testing import CliRunner

from frauddesk.cli import app

HOSTILE = "=</script><img src=x onerror=alert(1)>"
ROLES = ["--sender", "from", "--receiver", "to"]


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ring = ["007", HOSTILE, card_number(1), "007"]
    lines = [f"2025-03-0{n + 1};{ring[n]};{ring[n + 1]};{100 - n},50" for n in range(3)]
    lines += [f"2025-03-0{n + 4};p{n};p{(n + 1) % 3};{900 - n},50" for n in range(3)]
    (tmp_path / "bank.csv").write_text("\n".join(["date;from;to;amount", *lines]))
    return "bank.csv"


def run(*arguments, status=0):
    result = CliRunner().invoke(app, ["graph", *arguments])
    assert result.exit_code == status, result.output
    return result.output


@pytest.fixture
def open_page(browser, tmp_path):  # noqa: F811
    page, problems = browser.new_context(offline=True).new_page(), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda problem: problems.append(str(problem)))
    yield lambda name: page.goto((tmp_path / name).as_uri()) and page
    page.context.close()
    assert problems == []


def test_rings_writes_accounts_as_text_and_no_card_number(file, tmp_path):
    said = run("rings", file, *ROLES, "--out", "out/found.csv")
    table = pl.read_csv("out/found.csv", infer_schema=False)
    assert table.columns == ["ring", "account", "pattern", "score"]
    assert {"007", f"'{HOSTILE}"} <= set(table["account"])
    written = [path.read_text("utf-8") for path in (tmp_path / "out").iterdir()]
    assert len(written) == 3
    assert not any(card_number(1) in text for text in (said, *written))


def test_a_table_that_is_cut_says_so(file, tmp_path):
    lines = [f"2025-03-01,thief,mule {n},100" for n in range(12)]
    (tmp_path / file).write_text("\n".join(["date,from,to,amount", *lines]))
    assert "leaves out 2 smaller ends" in run("trace", file, *ROLES, "--account", "thief")


def test_wrong_input_leaves_the_input_and_earlier_output(file, tmp_path):
    assert "still held" in run("trace", file, *ROLES, "--account", "007")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "no account '7'" in run("trace", file, *ROLES, "--account", "7", status=2)
    assert "would change the input" in run("rings", file, *ROLES, "--out", file, status=2)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_folders_config_counts_only_for_its_own_file(file, tmp_path):
    config = tmp_path / "frauddesk.toml"
    config.write_text('file = "payments.csv"\nentity = "card"')
    run("rings", file, *ROLES)
    config.write_text(f'file = "{file}"\nentity = "card"')
    assert "no column 'card'" in run("rings", file, *ROLES, status=2)


def test_the_pages_draw_and_filter(file, open_page):
    run("rings", file, *ROLES)
    page = open_page("rings.html")
    page.fill("#find", "onerror")
    page.locator("#rings tbody tr:visible").click()
    assert HOSTILE in page.locator(".node title").all_text_contents()
    assert page.locator("#transfers tbody tr").count() == 3
    page.locator(".node", has_text="007").locator("circle").click()
    assert page.locator("#transfers tbody tr").count() == 2

    run("trace", file, *ROLES, "--account", card_number(1), "--back")
    page = open_page("trace.html")
    assert page.locator(".arrow").count() == 2
    assert card_number(1) not in page.content()
