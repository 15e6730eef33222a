import json
import shutil

import polars as pl
import pytest

import frauddesk
from frauddesk import InputError


def test_top_gives_the_riskiest_rows_with_reasons(result, payments, tmp_path):
    everything = frauddesk.score(result.bundle, payments).scores
    frauddesk.score(result.bundle, payments, top=5, out=tmp_path / "top.csv")
    top = pl.read_csv(tmp_path / "top.csv")
    assert top["rank"].to_list() == [1, 2, 3, 4, 5]
    assert top["id"].equals(everything.sort("score", descending=True)["id"].head(5))
    assert top["reasons"].null_count() == 0


def test_unseen_categories_and_gaps_are_scored(result, payments):
    odd = payments.tail(3).with_columns(
        category=pl.lit("new"), country=None, card=None, amount=None
    )
    scored = frauddesk.score(result.bundle, odd)
    assert scored.scores["probability"].is_between(0, 1, "none").all()
    assert "--history" in repr(scored)


def test_a_result_in_place_of_its_bundle_is_refused(result, payments):
    with pytest.raises(InputError, match=r"a result's \.bundle"):
        frauddesk.score(result, payments)


def test_a_column_that_the_model_needs_is_named(result, payments):
    with pytest.raises(InputError, match="card"):
        frauddesk.score(result.bundle, payments.drop("card"))


def test_the_input_is_never_overwritten(result, payments, tmp_path):
    payments.write_csv(path := tmp_path / "new.csv")
    with pytest.raises(InputError, match="would change the input"):
        frauddesk.score(result.bundle, path, out=path)


def test_a_damaged_or_newer_bundle_is_refused(result, tmp_path):
    folder = shutil.copytree(result.out / "model", tmp_path / "model")
    content = (folder / "bundle.json").read_text()
    (folder / "bundle.json").write_text(content.replace("0.1", "0.2", 1))
    with pytest.raises(InputError, match="damaged"):
        frauddesk.load_bundle(folder)
    (folder / "manifest.json").write_text(json.dumps({"version": 99}))
    with pytest.raises(InputError, match="Upgrade frauddesk"):
        frauddesk.load_bundle(folder)
    with pytest.raises(InputError, match="not a bundle"):
        frauddesk.load_bundle(tmp_path)
