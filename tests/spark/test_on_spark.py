"""The commands on a real cluster, against the same commands on one machine."""

import json
import logging
import threading
import time
from contextlib import contextmanager, suppress

import numpy as np
import polars as pl
import psutil
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

import frauddesk
from frauddesk.api import on_spark
from frauddesk.api.arguments import load, make_request
from frauddesk.cli import app
from frauddesk.errors import InputError
from frauddesk.features import compute

MASTER = "local-cluster[2,1,1024]"
ROLES = {"time": "time", "id": "transaction_id", "amount": "amount"}
SETTINGS = ROLES | {
    "entity": ["card", "merchant"],
    "label_time": "reported_at",
    "as_of": "2025-05-02",
    "rules": [
        {"name": "large", "when": "amount > 400", "action": "review"},
        {
            "name": "busy",
            "when": "count(card, '5h') > 0 AND probability > 0.01",
            "action": "review",
            "when_full": "decline",
        },
        {"name": "night", "when": "hour < 5", "action": "decline", "shadow": True},
    ],
    "max_decline_rate": 0.002,
    "anomaly_share": 0.5,
    "review_capacity": 2,
    "let_through": 0.5,
    "model": "linear",
}
ON_SPARK = {"spark": MASTER, "task_rows": 2500}


@pytest.fixture(scope="module")
def export(business, folder_of):
    payments, _ = business
    return folder_of(pl.concat([payments, payments.head(20)]))


@pytest.fixture(scope="module")
def alone(export, business, tmp_path_factory):
    out = tmp_path_factory.mktemp("alone")
    return frauddesk.backtest(export, labels=business[1], out=out, **SETTINGS)


def executors_of(spark):
    found = []
    for child in psutil.Process(spark.sparkContext._gateway.proc.pid).children():
        with suppress(psutil.NoSuchProcess):  # the JVM also runs brief commands, like getconf
            if "ExecutorBackend" in " ".join(child.cmdline()):
                found.append(child)
    return found


@contextmanager
def losing_an_executor(spark, step):
    """Kills one of this session's executors during a stage of the step that is logged."""
    tracker, killed = spark.sparkContext.statusTracker(), []
    begun, over = threading.Event(), threading.Event()
    deadline = time.monotonic() + 300
    while len(executors := executors_of(spark)) < 2:  # a session is ready once one of them is
        assert time.monotonic() < deadline
        time.sleep(0.1)

    def is_midway():
        stages = filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds()))
        return any(stage.numActiveTasks for stage in stages)

    def kill():
        while not over.wait(0.01):
            if begun.is_set() and is_midway():
                executors[0].kill()
                killed.append(executors[0])
                return

    def watch(record):
        if record.getMessage().startswith(step):
            begun.set()

    logger, handler = logging.getLogger("frauddesk"), logging.Handler()
    handler.emit = watch
    logger.addHandler(handler)
    (killer := threading.Thread(target=kill)).start()
    try:
        yield
    finally:
        over.set()
        killer.join()
        logger.removeHandler(handler)
    gone, _ = psutil.wait_procs(killed, timeout=300)
    assert gone == executors[:1]


def test_a_backtest_writes_the_same_files_although_an_executor_is_killed(
    spark, export, business, alone, tmp_path, caplog
):
    caplog.set_level(logging.INFO, "frauddesk")
    with losing_an_executor(spark, "Computing"):
        frauddesk.backtest(export, labels=business[1], out=tmp_path, **SETTINGS, **ON_SPARK)
    summaries = [json.loads((out / "summary.json").read_text()) for out in (tmp_path, alone.out)]
    assert summaries[0] == summaries[1]
    assert summaries[0]["data"]["counts"]["repeats of a transaction, counted once"] == 20
    for name in ("scores.parquet", "alerts.csv", "model/manifest.json"):
        assert (tmp_path / name).read_bytes() == (alone.out / name).read_bytes()


def test_a_sample_has_every_fraud_and_the_features_of_all_rows(spark, export, business):
    given = SETTINGS | ON_SPARK | {"sample_rows": 1500, "review_capacity": None}
    request = make_request(export, business[1], None, given)
    fitted, _, _ = on_spark.train(request)
    whole, sample = load(request, hold_out=False)[0], fitted.prepared.dataset

    taken = np.isin(whole.transactions.row, sample.transactions.row)
    features = list(fitted.prepared.features.values())
    assert any(feature.reads_outcomes for feature in features)
    expected = compute(features, whole.transactions, whole.outcomes)[taken]
    np.testing.assert_array_equal(fitted.inputs.x, expected)

    fraud = whole.outcomes.known_before(whole.timeline.cutoff) == 1
    assert taken[fraud].all()
    assert (sample.stands_for[fraud[taken]] == 1).all()
    assert taken.sum() == pytest.approx(1500 + fraud.sum(), rel=0.1)
    assert sample.stands_for.sum() == pytest.approx(len(taken), rel=0.1)
    assert (sample.totals, sample.timeline) == (whole.totals, whole.timeline)
    assert any("every known fraud and" in sentence for sentence in sample.assumptions)


def test_a_sampled_backtest_counts_every_test_row_and_learns_nothing_from_them(spark, business):
    payments, chargebacks = business
    start = pl.datetime(2025, 4, 10)
    fraud = pl.col("transaction_id").is_in(chargebacks["transaction_id"].implode())
    labelled = payments.select("time", "amount", "channel", fraud=fraud)
    given = {"time": "time", "amount": "amount", "label": "fraud", "test_from": "2025-04-10"}
    given |= {"model": "linear", "sample_rows": 1000}
    frame = spark.createDataFrame(labelled.to_arrow()).coalesce(1)
    result, whole = (frauddesk.backtest(source, **given) for source in (frame, labelled))

    for figure in ("rows", "frauds"):
        assert result.summary["test"][figure] == whole.summary["test"][figure]
    assert result.summary["test"]["cost"]["approve_all"] == pytest.approx(
        whole.summary["test"]["cost"]["approve_all"]
    )
    assert result.summary["timeline"]["traffic"] == whole.summary["timeline"]["traffic"]
    assert result.bundle.policy.capacity == whole.bundle.policy.capacity
    expected = frauddesk.score(result.bundle, labelled.filter(pl.col("time") >= start),
                               history=labelled.filter(pl.col("time") < start))  # fmt: skip
    assert_frame_equal(result.scores.drop("row", "counted"), expected.scores.drop("row"))

    later = pl.col("time") >= start
    other = labelled.with_columns(fraud=pl.col("fraud") ^ (later & (pl.col("amount") > 90)))
    frame = spark.createDataFrame(other.head(-200).reverse().to_arrow()).coalesce(2)
    again = frauddesk.backtest(frame, **given, task_rows=3000)
    assert again.bundle.model_dump_json() == result.bundle.model_dump_json()


def test_score_gives_the_same_file(spark, business, alone, folder_of, tmp_path):
    payments, chargebacks = business
    new, history = folder_of(payments.tail(2000)), folder_of(payments.head(-1900))
    # Only the first date shows that the day comes first, and only one task gets that row.
    days = (
        pl.when(pl.int_range(pl.len()) == 0)
        .then(13)
        .otherwise(pl.col("reported_at").dt.day() % 12 + 1)
    )
    written = pl.format("{}/{}/2025", days, pl.col("reported_at").dt.month())
    chargebacks.with_columns(reported_at=written).write_csv(labels := tmp_path / "chargebacks.csv")
    given = {"history": history, "labels": labels, "reasons": True}
    expected = frauddesk.score(alone.bundle, new, out=tmp_path / "one.csv", **given)
    arguments = [alone.out / "model", new, "--history", history, "--labels", labels, "--reasons"]
    arguments += ["--out", tmp_path / "many.csv", "--spark", MASTER, "--task-rows", 2500]
    done = CliRunner().invoke(app, ["score", *map(str, arguments)], catch_exceptions=False)
    assert repr(expected) in done.output
    assert "in both the history and the new file, counted once: 100" in done.output
    assert (tmp_path / "many.csv").read_text() == (tmp_path / "one.csv").read_text()


def test_score_ranks_the_riskiest_of_a_folder_that_spark_reads(spark, business, alone, folder_of):
    new = folder_of(business[0].tail(600))
    expected = frauddesk.score(alone.bundle, new, top=25)
    found = frauddesk.score(alone.bundle, f"file://{new}", top=25, spark=MASTER, task_rows=500)
    assert_frame_equal(found.scores.drop("row"), expected.scores.drop("row"))
    assert found.decisions == expected.decisions


def test_a_bad_cell_on_an_executor_is_named_as_on_one_machine(spark, business, tmp_path):
    amounts = business[0]["amount"].cast(pl.String).scatter(4321, "much")
    business[0].with_columns(amounts).write_parquet(file := tmp_path / "payments.parquet")
    with pytest.raises(InputError, match=r"^payments.parquet, row 4322, column .amount.: .much"):
        frauddesk.train(file, **ROLES, spark=MASTER, sample_rows=1000)


def test_a_test_period_that_the_driver_may_not_hold_is_refused(spark, export):
    with pytest.raises(InputError, match=r"results of 100\. Give a --test-from after 2025-05"):
        frauddesk.backtest(export, time="time", spark=MASTER, most_test_rows=100)


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"graph": True}, "--graph"),
        ({"look_ahead": True, "refit_every": "7d"}, "--look-ahead, --refit-every"),
        ({"today_score": "amount"}, "--today-score"),
        ({"rules": [SETTINGS["rules"][0] | {"policy": "today"}]}, "today's rule 'large'"),
        ({"sender": "card", "receiver": "merchant"}, "--without flows"),
        ({"time": None}, "no role is guessed"),
    ],
)
def test_what_cannot_run_is_refused_before_spark_starts(export, given, named):
    with pytest.raises(InputError, match=named):
        frauddesk.backtest(export, **ROLES | given, spark="not a master")


def test_transactions_must_be_parquet(business, tmp_path):
    business[0].write_csv(tmp_path / "payments.csv")
    with pytest.raises(InputError, match=r"can't take .*payments\.csv"):
        frauddesk.train(tmp_path / "payments.csv", **ROLES, spark="not a master")
