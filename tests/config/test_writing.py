import re
import tomllib
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from frauddesk.config import Costs, Settings, load_settings
from frauddesk.config.writing import render_config


def loaded(tmp_path, text):
    path = tmp_path / "frauddesk.toml"
    path.write_text(text, encoding="utf-8")
    return load_settings(path)


def test_values_load_back_and_everything_else_keeps_its_default(tmp_path):
    values = {"time": "created", "entity": ("card", "card+zip"), "margin": 0.3, "seed": 4}
    text = render_config({"file": Path("payments.csv"), "id": None, **values}, {})
    assert text.startswith("version = 1\n")
    assert loaded(tmp_path, text) == Settings(file=tmp_path / "payments.csv", **values)


def test_reasons_and_guesses_are_comments_and_doubts_are_not(tmp_path):
    values = {"time": "created", "label": "flag"}
    text = render_config(values, {"time": "It holds dates."}, ["Give --label."], ["label"])
    assert '# It holds dates.\ntime = "created"' in text
    assert text.index("Give --label.") < text.index("time =") < text.index('# label = "flag"')
    assert loaded(tmp_path, text) == Settings(time="created", doubts=["Give --label."])


def test_costs_capacity_and_delay_are_ready_to_fill_in(tmp_path):
    text = render_config({"time": "created"}, {})
    names = "|".join([*Costs.model_fields, "review_capacity", "label_delay"])
    filled, count = re.subn(rf"^# (?=({names}) = )", "", text, flags=re.MULTILINE)
    settings = loaded(tmp_path, filled)
    assert count == len(Costs.model_fields) + 2
    assert settings.costs == Costs()
    assert (settings.review_capacity, settings.label_delay) == (50, "30d")


def test_a_table_does_not_swallow_the_settings_below_it(tmp_path):
    features = ({"kind": "sum", "per": ["card"], "window": "1d"},)
    settings = loaded(tmp_path, render_config({"features": features, "review_cost": 9}, {}))
    assert (settings.features, settings.review_cost) == (features, 9)


@given(st.text(min_size=1) | st.sampled_from(['a"\nmargin = 9\n#', "a\rb\x00\x7f\u2028", "'''\\"]))
def test_any_column_name_stays_text(name):
    text = render_config({"time": name, "entity": [name]}, {"time": name}, [name])
    assert tomllib.loads(text) == {"version": 1, "time": name, "entity": [name], "doubts": [name]}
