"""Each page's commands, settings and Python run in order, in a folder of small simulated files."""

import re
import shutil
import tomllib
from contextlib import closing

import pytest
from docs.manual import PAGES, examples
from docs.scratch import QUICK, SETUPS, write_shared
from docs.terminal import Terminal
from serving_kit import API_KEY, SECRETS
from trace_kit import BANK

import frauddesk

# These have tests of their own.
APART = {"guide/tutorial.md", "guide/pitfalls.md"}
# An example that holds one of these is only parsed, by test_reference.py.
CANNOT_RUN = {
    r"docker ": "needs Docker",
    r"--spark |spark\.table": "needs a cluster; tests/spark starts one",
    r":8545|\$NODE|chain simulate (0x|')|/v1/chain/transactions": "needs a chain node",
    r"db\.example\.com|FRAUDDESK_CARD_KEY=\.\.\.": "needs an outside database",
    r"pip install|\.venv/bin/": "installs frauddesk; scripts/check-release does that",
    r"scripts/test": "runs these tests",
    r"-m benchmarks": "needs the public data, and takes minutes",
}
# What a reader would fill in, and a search and a wait that are cut short for the small files.
STAND_INS = {
    "0x5c504e...": f"0x{'5c' * 32}",
    "0x...": BANK,
    'label_delay = "45d"': 'label_delay = "14d"',
    "drill model": "drill --seeds 1 model",
    "--periods 4": "--periods 2 --test-from 2025-04-05",
    "--trials 20": "--trials 1",
}


def runnable(page):
    return [
        example
        for example in examples(page)
        if example.language in ("sh", "python", "toml")
        and not re.search("|".join(CANNOT_RUN), example.text)
    ]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    write_shared(Terminal(folder, **SECRETS))
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if page not in APART and runnable(page)])
def test_the_examples_run(page, shared, tmp_path):
    folder = shutil.copytree(shared, tmp_path / "reader")
    with closing(Terminal(folder, KEY=API_KEY, **SECRETS)) as terminal:
        terminal.names["frauddesk"] = frauddesk
        stand_ins = dict(STAND_INS)
        for setup in SETUPS.get(page, ()):
            stand_ins |= setup(terminal) or {}
        for example in runnable(page):
            text = example.text
            for written, real in stand_ins.items():
                text = text.replace(written, real)
            if example.language == "python":
                terminal.run_python(text)
            elif example.language == "toml":
                terminal.configure(**tomllib.loads(text))
            else:
                terminal.run(text)
            if text.startswith("frauddesk init"):
                terminal.configure(**QUICK)


@pytest.mark.parametrize("pattern", CANNOT_RUN)
def test_no_excuse_is_left_over(pattern):
    assert any(re.search(pattern, one.text) for page in PAGES for one in examples(page))
