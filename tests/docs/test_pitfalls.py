"""Each pitfall's code prints what the page says, on the demo's own files."""

import re

import pytest
from docs.manual import examples

from frauddesk.api.demo import write_example


def figures(text):
    return {name: float(n) for name, n in re.findall(r"^(\w+) +([\d.]+)%?$", text, re.MULTILINE)}


def test_the_code_prints_the_figures_shown(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_example(tmp_path / "frauddesk-demo")
    setup, *blocks = examples("guide/pitfalls.md")
    exec(setup.text, names := {})
    assert [block.language for block in blocks] == ["python", "text"] * 6
    for code, shown in zip(blocks[::2], blocks[1::2], strict=True):
        exec(code.text, names)
        printed = figures(capsys.readouterr().out)
        assert printed.keys() >= {"wrong", "right"}
        assert printed == pytest.approx(figures(shown.text), rel=0.1, abs=0.025), code.text
