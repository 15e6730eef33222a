from datetime import timedelta
from pathlib import Path

import pandas as pd
import pytest

from frauddesk.config import load_settings
from frauddesk.errors import InputError


def config(tmp_path, text):
    path = tmp_path / "frauddesk.toml"
    path.write_text(text)
    return path


def test_keywords_override_the_file_and_paths_start_at_its_folder(tmp_path):
    path = config(tmp_path, 'file = "a.csv"\nlabels = "b.csv"\nmargin = 0.2\nreview_cost = 9')
    settings = load_settings(path, review_cost="3", entity="card", margin=None)
    assert (settings.file, settings.labels) == (tmp_path / "a.csv", (tmp_path / "b.csv",))
    assert (settings.margin, settings.review_cost, settings.entity) == (0.2, 3, ("card",))


def test_list_files_start_at_the_folder_too_and_a_tilde_means_home(tmp_path):
    path = config(tmp_path, 'file = "~/a.csv"\nlists = { a = { file = "a.txt" }, b = ["x"] }')
    settings = load_settings(path)
    assert (settings.lists["a"].file, settings.lists["b"]) == (tmp_path / "a.txt", ("x",))
    assert settings.file == Path.home() / "a.csv"


def test_keywords_take_what_a_notebook_has_at_hand():
    settings = load_settings(
        label_delay=timedelta(weeks=2),
        graph_every=pd.Timedelta(hours=6),
        entity=pd.Index(["card", "shop"]),
        ignore={"b", "a"},
    )
    assert (settings.label_delay, settings.graph_every) == ("14d", "21600s")
    assert (settings.entity, settings.ignore) == (("card", "shop"), ("a", "b"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("review_capcity = 3", "did you mean review_capacity"),
        ("label_delay = '30'", "label_delay is wrong: '30' is not a duration"),
        ("label_delay = 30", "label_delay is wrong: '30' is not a duration"),
        ("review_catch_rate = 90", "review_catch_rate is wrong: .* to 1, not 90"),
        ("chargeback_fee = nan", "chargeback_fee is wrong"),
        ("review_capacity = 2.5", "must be a whole number, not 2.5"),
        ("id = 4111111111111111", r"id is wrong: it must be text in quotes\.$"),
        ("[costs]\nmargin = 0.2", r"remove the line \[costs\]"),
        ("time = ", "not valid TOML"),
        ("version = 99", "Upgrade frauddesk"),
    ],
)
def test_a_wrong_config_names_the_setting(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_settings(config(tmp_path, text))
