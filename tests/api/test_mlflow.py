"""Logged models, in a real store."""

import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import polars as pl
import pytest

import frauddesk
from frauddesk.api.bundles import find_bundle, import_mlflow
from frauddesk.api.mlflow_model import requirements
from frauddesk.models.boosters import CatBoost
from frauddesk.models.scorer import Ensemble, Shifted

EXPERIMENT = "/Shared/fraud team"
QUICK = {"model": "trees", "parameters": {"rounds": 5, "leaves": 4}, "without": ["links", "norms"]}
# As on a machine that has the model's requirements, and no frauddesk.
ELSEWHERE = """
import importlib.metadata as metadata, json, sys
from pathlib import Path
every = metadata.Distribution.discover
metadata.Distribution.discover = lambda **asked: iter(
    () if asked.get("name") == "frauddesk" else every(**asked)
)
sys.path[:] = [one for one in sys.path if not Path(one, "frauddesk").exists()]
import mlflow, pandas
answers = mlflow.pyfunc.load_model(sys.argv[1]).predict(pandas.read_csv(sys.argv[2]))
print(json.dumps([sys.modules["frauddesk"].__file__, answers["score"].tolist()]))
"""


@pytest.fixture(scope="module")
def mlflow(tmp_path_factory):
    try:
        module = import_mlflow()
    except frauddesk.InputError:
        pytest.skip("needs the mlflow extra")
    folder = tmp_path_factory.mktemp("mlflow")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)  # where such a store keeps its artifacts
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/mlflow.db")
        patch.setenv("MLFLOW_EXPERIMENT_NAME", "from the environment")
        yield module


@pytest.fixture(scope="module")
def trained(mlflow, labelled, roles):
    settings = roles | QUICK | {"label": "fraud", "label_delay": "5d"}
    return frauddesk.train(labelled, mlflow_experiment=EXPERIMENT, **settings)


@pytest.fixture(scope="module")
def uri(mlflow, trained):
    (run,) = mlflow.search_runs(experiment_names=[EXPERIMENT], output_format="list")
    assert f"runs:/{run.info.run_id}/model" in trained.tracking
    return f"runs:/{run.info.run_id}/model"


def test_the_signature_names_what_goes_in_and_comes_out(mlflow, trained, uri, labelled):
    model, rows = mlflow.pyfunc.load_model(uri), labelled.head(300)
    signature = model.metadata.signature
    assert {"transaction_id", "time", "amount", "card"} <= {
        *signature.inputs.required_input_names()
    }
    assert "fraud" in signature.inputs.optional_input_names()
    for frame in (rows, rows.with_columns(pl.col("time").cast(str), pl.col("amount").cast(int))):
        answers, own = model.predict(frame.to_pandas()), frauddesk.score(trained.bundle, frame)
        assert list(answers) == signature.outputs.input_names()
        for name in ("id", "score", "decision"):
            assert answers[name].tolist() == own.scores[name].to_list()
        assert answers["label"].sum() == own.scores["label"].sum()
    with pytest.raises(mlflow.MlflowException, match="missing inputs"):
        model.predict(rows.drop("amount").to_pandas())


def test_a_model_decides_where_frauddesk_is_not_installed(mlflow, trained, uri, payments, tmp_path):
    folder = Path(mlflow.artifacts.download_artifacts(uri, dst_path=str(tmp_path)))
    for name in ("requirements.txt", "conda.yaml"):
        needs = (folder / name).read_text()
        assert "frauddesk" not in needs
        assert f"lightgbm=={version('lightgbm')}" in needs
        assert "catboost" not in needs
    payments.head(50).write_csv(file := tmp_path / "new.csv")
    done = subprocess.run(
        [sys.executable, "-c", ELSEWHERE, folder, file],
        capture_output=True,
        text=True,
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},  # a copy would compile every loop afresh
    )
    assert done.returncode == 0, done.stderr
    code, scores = json.loads(done.stdout)
    assert Path(code).is_relative_to(folder)
    assert scores == pytest.approx(frauddesk.score(trained.bundle, file).scores["score"].to_list())


def test_a_learner_brings_its_library(trained):
    learner = Shifted(model=CatBoost(names=(), text=""), shift=0)
    scorer = trained.bundle.scorer.model_copy(update={"model": Ensemble(members=((1, learner),))})
    more = {*requirements(trained.bundle.model_copy(update={"scorer": scorer}))}
    (added,) = more - {*requirements(trained.bundle)}
    assert added.startswith("catboost")


def test_a_registered_model_is_a_bundle(mlflow, trained, uri):
    client = mlflow.MlflowClient()
    client.create_registered_model("payments")
    client.create_model_version("payments", uri)
    assert find_bundle("models:/payments/1").id == trained.bundle.id


def test_mlflows_variable_names_the_experiment_and_a_refusal_costs_no_work(mlflow, payments, roles):
    client = mlflow.MlflowClient()
    client.delete_experiment(client.create_experiment("from the environment"))
    result = frauddesk.train(payments.head(5), model="none", mlflow=True, **roles)
    assert "'from the environment'. --mlflow-experiment names another" in result.tracking
    assert result.bundle
