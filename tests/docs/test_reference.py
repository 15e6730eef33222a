"""The manual leaves nothing out, and names nothing that does not exist."""

import re

import pytest
from docs.command_line import COMMANDS, calls, flags_of, parse
from docs.manual import PAGES, ROOT, examples, spans, text_of

from frauddesk.config import Settings
from scripts.generate_reference import TABLES, regenerated

MANUAL = "\n".join(map(text_of, PAGES))
FLAGS = {name for one in COMMANDS.values() for names in flags_of(one) for name in names}
# Those of Docker and Spark, and a stand-in for any.
OTHER_FLAGS = {"--help", "--flag", "--build-arg", "--executor-memory"}


def has(text, name):
    return re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text)


def source(*folders):
    files = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    return "\n".join(path.read_text(encoding="utf-8") for path in files)


@pytest.mark.parametrize("page", [page for page in PAGES if "<!-- generated" in text_of(page)])
def test_generated_tables_are_fresh(page):
    assert text_of(page) == regenerated(text_of(page)), "Run scripts/generate_reference.py"


def test_every_generated_table_has_a_place():
    assert sorted(re.findall(r"<!-- generated: (\w+) -->", MANUAL)) == sorted(TABLES)


def test_every_setting_is_listed():
    listed = re.findall(r"^\| `(\w+)` \|", text_of("reference/settings.md"), re.MULTILINE)
    assert sorted(listed) == sorted(Settings.model_fields)


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_every_command_and_flag_has_help(path):
    command = COMMANDS[path]
    assert command.help
    assert [one.name for one in command.params if not one.help] == []


def test_the_guide_shows_every_command():
    guide = "\n".join(text_of(page) for page in PAGES if page.startswith("guide/"))
    names = [f"frauddesk {path[0]}" for path in COMMANDS if len(path) == 1]
    assert [name for name in names if not has(guide, name)] == []


def test_the_endpoints_named_exist():
    endpoint = re.compile(r"`((?:GET|POST|PUT|PATCH|DELETE) /[^`? ]*)")
    assert set(endpoint.findall(MANUAL)) == set(endpoint.findall("".join(TABLES["endpoints"]())))


def test_the_variables_named_are_those_that_are_read():
    reads = r'(?:environ\.get\(|getenv\(|envvar=|_VARIABLE = )"(\w+)"'
    own = re.compile(r"FRAUDDESK_[A-Z_]*[A-Z]")
    code = source("src")
    variables = {*re.findall(reads, code), *own.findall(code)}
    assert len(variables) > 5
    assert [name for name in variables if not has(MANUAL, name)] == []
    elsewhere = source("benchmarks") + (ROOT / "compose.yaml").read_text(encoding="utf-8")
    assert set(own.findall(MANUAL)) - variables - set(own.findall(elsewhere)) == set()


@pytest.mark.parametrize("page", PAGES)
def test_commands_parse_wherever_they_stand(page):
    for example in examples(page):
        if example.language == "cron":
            lines = re.findall(r"^[\d*]\S*(?: +\S+){4} +(.*)", example.text, re.MULTILINE)
        else:
            lines = [example.text.partition("<<")[0]] if example.language == "sh" else []
        for line in lines:
            for arguments in calls(line):
                parse(arguments)
    for span in spans(page):
        span = re.sub(r"[][]", "", span)  # around what is optional
        if " --" in span and (span.split()[0],) in COMMANDS:
            span = f"frauddesk {span}"
        if span.startswith("frauddesk "):
            for arguments in calls(span):
                parse(arguments, whole=False)
        elif span.startswith("--"):
            assert set(re.findall(r"--[a-z][\w-]*", span)) <= FLAGS | OTHER_FLAGS


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize("line", ["bactest", "keys drop", "rollback --force", "rollback model"])
def test_a_wrong_command_would_be_noticed(line, whole):
    with pytest.raises(Exception, match=r"No such|extra argument|Too many"):
        parse(*calls(f"true && frauddesk {line} > log"), whole=whole)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere_on_a_code_host(page):
    """`mkdocs build` checks them on the site, which has other paths and anchors."""
    broken = []
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        path = PAGES[page].parent / target if target else PAGES[page]
        if not path.exists() or (anchor and anchor not in anchors(path)):
            broken.append(f"{target}#{anchor}")
    assert broken == []


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    titles = [re.sub(r"\]\(.*?\)", "", heading).lower() for heading in headings]
    return {re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles}


def test_the_readme_leads_to_every_page():
    assert [p for p in PAGES if p != "README.md" and f"docs/{p}" not in text_of("README.md")] == []


def test_the_source_names_only_pages_that_exist():
    text = source("src", "benchmarks", "examples") + (ROOT / "compose.yaml").read_text("utf-8")
    named = set(re.findall(r"docs/([\w/-]+\.md)", text))
    assert named
    assert named - PAGES.keys() == set()
