import html
from datetime import datetime, timedelta
from pathlib import Path

import nbformat
import numpy as np
import polars as pl
import pytest
from nbclient import NotebookClient
from polars.testing import assert_frame_equal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.tree import DecisionTreeClassifier

import frauddesk
from frauddesk.features import Sum
from frauddesk.models.inputs import Inputs
from frauddesk.notebook import Card

NOTEBOOK = Path(__file__).parents[2] / "examples" / "own_model.ipynb"
NAMING = ["row", "id", "time", "label"]
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def table(payments, chargebacks, settings):
    return frauddesk.feature_table(payments, labels=chargebacks, **settings)


@pytest.fixture(scope="module")
def splits(payments, chargebacks, settings):
    return frauddesk.time_splits(payments, labels=chargebacks, folds=3, **settings)


@pytest.fixture(scope="module")
def x(table):
    return table.drop(NAMING).select(pl.all().to_physical()).fill_null(-1)


@pytest.fixture(scope="module")
def scored(payments, table, splits, x):
    """Class weights make its probabilities far too high."""
    model = LogisticRegression(C=0.01, class_weight="balanced", solver="newton-cholesky")
    scores = splits.predict(model, np.arcsinh(x.to_numpy()), table["label"])
    return payments.with_columns(mine=scores)


@pytest.fixture(scope="module")
def price(chargebacks, settings):
    def run(frame, **more):
        given = settings | {"own_score": "mine", "guards": False} | more
        return frauddesk.backtest(frame, labels=chargebacks, **given)

    return run


@pytest.fixture(scope="module")
def priced(price, scored):
    return price(scored)


def test_the_table_holds_what_the_backtest_scored(table, payments, result):
    assert table.columns[:4] == NAMING
    assert table["id"].to_list() == payments["transaction_id"].to_list()
    tested = table[result.scores["row"]]
    assert_frame_equal(tested[NAMING], result.scores[NAMING])
    record = result.bundle.record
    assert {*table.columns[4:]} == {*record.features, *record.dropped_features} - {"anomaly_score"}
    layout = result.bundle.layout
    values = tested[list(layout.names)].select(pl.all().to_physical().cast(pl.Float32)).to_numpy()
    score = result.bundle.scorer.score(Inputs(np.ascontiguousarray(values), layout))
    assert (score == result.scores["score"].to_numpy()).all()


def test_neither_the_files_order_nor_later_events_change_a_row(
    table, payments, chargebacks, settings
):
    end = datetime(2025, 4, 20)
    earlier = payments.filter(pl.col("time") < end).sample(fraction=1, shuffle=True, seed=0)
    reports = chargebacks.filter(pl.col("reported_at") < end)
    short = frauddesk.feature_table(earlier.to_pandas(), labels=reports, **settings)
    assert short["id"].to_list() == earlier["transaction_id"].to_list()
    same = short.select("id").join(table, on="id", maintain_order="left")
    assert_frame_equal(short.drop("row", "label"), same.drop("row", "label"))
    young = short.filter(pl.col("time").dt.replace_time_zone(None) > end - timedelta(days=10))
    assert set(young["label"]) == {None, 1}


def test_a_few_rows_have_features_too():
    rows = pl.DataFrame(
        {
            "at": [datetime(2025, 1, 1, hour) for hour in (3, 1, 2, 2)],
            "card": ["a"] * 4,
            "paid": [1.0, 10, 100, 1000],
            "label": [7.5, 2.5, 2.5, 4.5],
        }
    )
    spend = Sum(per="card", window="24h")
    roles = {"time": "at", "amount": "paid", "entity": "card"}
    table = frauddesk.feature_table(rows, features=[spend], **roles)
    assert table[spend.name].to_list() == [1110, 0, 10, 10]
    assert table["label"].null_count() == table["id"].null_count() == 4
    assert table["label_2"].to_list() == [7.5, 2.5, 2.5, 4.5]


def test_a_column_that_gives_the_label_away_is_no_feature(labelled, roles):
    leaky = labelled.with_columns(desk=pl.col("fraud") * 7.5)
    table = frauddesk.feature_table(leaky, label="fraud", **roles)
    assert not [name for name in table.columns[4:] if "desk" in name or "fraud" in name]


def test_a_split_learns_only_labels_that_were_known_at_its_start(splits, table, chargebacks):
    reports = chargebacks.select(id="transaction_id", reported="reported_at")
    rows = table.select("id", "label", pl.col("time").dt.replace_time_zone(None))
    rows = rows.join(reports, on="id", how="left", maintain_order="left").with_row_index()
    starts = splits.periods["start"].dt.replace_time_zone(None)
    assert starts[-1] == datetime(2025, 4, 10)
    late = 0
    pairs = [*splits.split(), (splits.train, splits.test)]
    for start, (train, judged) in zip(starts, pairs, strict=True):
        matured = rows.filter(pl.col("time") < start - timedelta(days=10))
        known = matured.filter((pl.col("reported") < start).fill_null(True))
        assert sorted(train) == known["index"].to_list()
        assert rows[judged]["time"].min() >= start
        assert rows[judged]["label"].null_count() == 0
        late += len(matured) - len(known)
    assert late
    judged = np.concatenate([rows for _, rows in splits.split()])
    assert len(set(judged)) == len(judged)
    assert set(judged) <= set(splits.train)


def test_splits_are_a_cv_for_the_table_and_for_its_training_rows(splits, table, x):
    tree, how = DecisionTreeClassifier(max_depth=2, random_state=0), {"scoring": "roc_auc"}
    whole = cross_val_score(tree, x.to_pandas(), table["label"].to_pandas(), cv=splits, **how)
    search = GridSearchCV(tree, {"max_depth": [2]}, cv=splits, **how)
    search.fit(x[splits.train], table["label"][splits.train])
    assert len(whole) == 3
    assert search.best_score_ == pytest.approx(whole.mean())
    with pytest.raises(frauddesk.InputError, match="Keep all of its rows"):
        cross_val_score(tree, x[1:], table["label"][1:], cv=splits)


def test_splits_follow_the_tables_positions_in_a_shuffled_file(
    splits, payments, chargebacks, settings
):
    shuffled = payments.sample(fraction=1, shuffle=True, seed=0)
    other = frauddesk.time_splits(shuffled, labels=chargebacks, folds=3, **settings)
    assert_frame_equal(shuffled[other.train], payments[splits.train])


@pytest.mark.parametrize(("folds", "message"), [(0, "whole number"), (10**9, "too short for")])
def test_impossible_folds_are_refused(folds, message, payments, chargebacks, settings):
    with pytest.raises(frauddesk.InputError, match=message):
        frauddesk.time_splits(payments, labels=chargebacks, folds=folds, **settings)


def test_own_scores_keep_their_ranking_and_are_calibrated(priced, scored, splits, table):
    mine, test = scored["mine"][splits.test], priced.summary["test"]
    precision = average_precision_score(table["label"][splits.test], mine.cast(pl.Float32))
    assert test["rows"] == len(splits.test)
    assert test["average_precision"]["value"] == pytest.approx(precision, abs=1e-4)
    expected = priced.scores.filter("counted")["probability"].sum()
    assert test["frauds"] / 2 < expected < 2 * test["frauds"] < mine.sum()
    assert test["saving"]["value"] > 0
    assert priced.bundle.features.keys() == {"mine"}
    assert not priced.summary["rivals"]
    assert priced.summary["detectors"] is None
    assert not [one for one in priced.summary["audit"]["findings"] if "mine" in one["text"]]
    assert "No model was fitted" in priced.report()


def test_the_test_periods_scores_settle_nothing(price, priced, scored):
    tested = pl.col("time") >= datetime(2025, 4, 10)
    other = price(scored.with_columns(mine=pl.when(tested).then(1 - pl.col.mine).otherwise("mine")))
    assert other.bundle.id == priced.bundle.id


def test_a_score_may_have_any_scale_and_direction(price, priced, scored):
    odds = (pl.col("mine") + 1e-6) / (1 + 1e-6 - pl.col("mine"))
    other = price(scored.with_columns(mine=500 - 20 * odds.log()))
    assert other.scores["decision"].equals(priced.scores["decision"])
    assert any("low score" in sentence for sentence in other.summary["assumptions"])


def test_probabilities_for_the_test_period_alone_are_taken_as_they_are(price, scored):
    tested = pl.col("time") >= datetime(2025, 4, 10)
    only = scored.with_columns(mine=pl.when(tested & (pl.col("amount") > 5)).then("mine"))
    result = price(only)
    given = only["mine"][result.scores["row"]]
    assert (result.scores["probability"] - given).abs().max() < 1e-5
    assert result.scores["probability"].filter(given.is_null()).max() < 0.05
    assert f"empty for {given.null_count()} test" in " ".join(result.summary["assumptions"])
    with pytest.raises(frauddesk.InputError, match="no probability"):
        price(only.with_columns(mine=100 * pl.col("mine")))
    with pytest.raises(frauddesk.InputError, match="no score in the test period"):
        price(scored.with_columns(mine=pl.when(~tested).then("mine")))
    with pytest.raises(frauddesk.InputError, match="--own-score"):
        price(scored.drop("mine"))


def test_scores_of_rows_that_the_model_learnt_are_called_out(price, labelled):
    result = price(labelled.with_columns(mine=0.01 + 0.98 * pl.col("fraud")).drop("fraud"))
    assert "fitted before it" in result._repr_html_()


def test_the_bundle_decides_on_own_scores_as_the_backtest_did(priced, scored, tmp_path):
    priced.save(tmp_path)
    new = scored[priced.scores["row"]]
    again = frauddesk.score(tmp_path / "model", new)
    assert_frame_equal(
        again.scores["probability", "decision"], priced.scores["probability", "decision"]
    )
    assert "approve" in again._repr_html_()
    riskiest = new.sort("mine").row(-1, named=True)
    answer = frauddesk.live(tmp_path / "model").decide(riskiest)
    assert answer.probability == priced.scores["probability"].max()
    assert "mine" in answer.reasons[0].text


def test_users_text_stays_text_in_a_notebook(price, scored):
    result = price(scored.rename({"mine": MARKUP}), own_score=MARKUP)
    card = result._repr_html_()
    assert result.summary["headline"][0] in html.unescape(card)
    assert "&lt;img" in card
    assert "<img" not in card
    frame = result.report()._repr_html_()
    assert frame.count("<") == 2
    assert "allow-same-origin" not in frame[: frame.index("srcdoc")]
    assert "<img" not in Card([], table=pl.DataFrame({MARKUP: [MARKUP]})).html()


def test_other_results_draw_themselves(priced, scored, chargebacks, settings):
    health = frauddesk.monitor(priced.bundle, scored[-1500:].with_columns(amount=900.0))
    assert health.findings[0]["title"] in html.unescape(health._repr_html_())
    given = settings | {"test_from": None, "guards": False}
    trained = frauddesk.train(scored, labels=chargebacks, own_score="mine", **given)
    assert "Your own score in mine" in trained._repr_html_()
    moves = pl.DataFrame({"at": ["2025-01-01"], "from": ["a"], "to": [MARKUP], "sum": [9.0]})
    roles = {"time": "at", "sender": "from", "receiver": "to", "amount": "sum"}
    assert "&lt;img" in frauddesk.trace(moves, account="a", **roles)._repr_html_()


def test_the_example_notebook_runs(tmp_path):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in code)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    drawn = [one.get("data", {}).get("text/html", "") for cell in code for one in cell.outputs]
    assert any("Cost with the model" in one and "<iframe" not in one for one in drawn)
    assert "<iframe" in drawn[-1]
