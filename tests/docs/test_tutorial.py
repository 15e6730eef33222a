"""The tutorial's commands run in order, on a smaller demo, and do what it says."""

import json
import re
import time
from contextlib import closing

from docs.manual import examples
from docs.terminal import Terminal
from serving_kit import eventually


def test_two_files_become_a_refitted_live_model(tmp_path):
    printed = {}

    def said(words):
        (text,) = (text for command, text in printed.items() if words in command)
        return text

    def serving():
        return json.loads(terminal.run("curl -s http://127.0.0.1:8000/health"))["model"]

    with closing(Terminal(tmp_path)) as terminal:
        for step in (one for one in examples("guide/tutorial.md") if one.language == "sh"):
            printed[step.text] = terminal.run(step.text)
            if "keys add" in step.text:
                time.sleep(1)
            if step.text.startswith("frauddesk promote"):
                eventually(lambda: serving() in said("challenger start"))
        first = re.search(r"Serving the model (\w+)", said("frauddesk serve"))[1]
        assert first not in said("challenger start")
        eventually(lambda: serving() == first)

    assert "would have" in said("frauddesk backtest")
    assert "password" in said("frauddesk serve")
    record = json.loads(said("/v1/decisions/first"))
    assert (record["model"], record["label"]) == (first, "fraud")
    assert re.search(r"with [1-9]\d* known fraud", said("challenger compare"))
    assert first in said("challenger compare")
    for page in ("report.html", "monitor/health.html"):
        assert (tmp_path / "frauddesk-out" / page).exists()
