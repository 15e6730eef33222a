"""The manual leaves nothing out, and names nothing that does not exist."""

import re

import pytest
from docs.command_line import COMMANDS, calls, flags_of, parse
from docs.manual import PAGES, ROOT, examples, spans, text_of

from frauddesk import api
from frauddesk.config import Settings
from frauddesk.features.catalogue import KINDS

MANUAL = "\n".join(map(text_of, PAGES))
FLAGS = {name for one in COMMANDS.values() for names in flags_of(one) for name in names}
# Those of Docker and Spark, and a stand-in for any.
OTHER_FLAGS = {"--help", "--flag", "--build-arg", "--executor-memory"}


def has(text, name):
    return re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text)


def source(*folders):
    files = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    return "\n".join(path.read_text(encoding="utf-8") for path in files)


def test_every_setting_is_listed_with_its_description():
    listed = dict(re.findall(r"^\| `(\w+)` \|.*?\| (.*) \|$", text_of("settings.md"), re.MULTILINE))
    fields = Settings.model_fields.items()
    assert listed == {name: field.description.replace("|", r"\|") for name, field in fields}


def test_every_kind_of_feature_is_described():
    text = text_of("features.md") + text_of("graph-features.md")
    kinds = [kind.model_fields["kind"].default for kind in KINDS]
    assert [kind for kind in kinds if f"`{kind}`" not in text] == []


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_every_command_is_shown_with_its_flags(path):
    """A flag counts only on a page that shows its command. Settings have a page of their own."""
    name, command = " ".join(["frauddesk", *path]), COMMANDS[path]
    assert command.help
    text = "\n".join(text for text in map(text_of, PAGES) if has(text, name))
    assert text
    settings = {f"--{name.replace('_', '-')}" for name in Settings.model_fields}
    own = [names[0] for names in flags_of(command)]
    if "--encoding" in own:
        own = [flag for flag in own if flag not in settings]
    assert [flag for flag in own if not has(text, flag)] == []


def test_every_python_function_is_named():
    functions = [name for name in api.HOMES if name.islower()]
    assert [name for name in functions if not re.search(rf"(`|frauddesk\.){name}\b", MANUAL)] == []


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
def test_links_lead_somewhere(page):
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
