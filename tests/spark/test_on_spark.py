"""The commands through a Spark Connect server, against the same commands on one machine.

They are in one file so that one server starts for them all.
"""

import json
import logging
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pytest
from polars.testing import assert_frame_equal
from policy.test_guards import everything, shop, wary  # noqa: F401
from typer.testing import CliRunner

import frauddesk
from frauddesk.api import on_spark
from frauddesk.api.arguments import load, make_request
from frauddesk.cli import app
from frauddesk.config import load_settings
from frauddesk.config.reading import Reading
from frauddesk.config.runs import Spark
from frauddesk.data.load import load_dataset
from frauddesk.errors import InputError
from frauddesk.features import compute
from frauddesk.spark import distributed, tasks
from frauddesk.spark.distributed import Distributed
from frauddesk.spark.files import open_table
from frauddesk.spark.loading import by_id, load_export, matched
from frauddesk.spark.parcels import ROW_BYTES, shuffle_keys
from frauddesk.spark.partitions import drawn
from frauddesk.spark.session import open_cluster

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
    "challenge": True,
    "challenge_when": "channel = 'online'",
    "model": "linear",
}
COLUMNS = "time timestamp_ntz, amount double, channel string, fraud boolean"
ON_SPARK = {"spark": "active", "task_rows": 2500}


@pytest.fixture(scope="module")
def export(business, folder_of):
    payments, _ = business
    return folder_of(pl.concat([payments, payments.head(20)]))


@pytest.fixture(scope="module")
def alone(export, business, tmp_path_factory):
    out = tmp_path_factory.mktemp("alone")
    return frauddesk.backtest(export, labels=business[1], out=out, **SETTINGS)


def running_executors():
    found = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):  # the JVM also runs brief commands, like getconf
            if "ExecutorBackend" in " ".join(child.cmdline()):
                found.append(child)
    return found


@contextmanager
def losing_an_executor(step):
    """Kills one of this session's executors while it runs a task of the step that is logged."""
    begun, over, killed = threading.Event(), threading.Event(), []
    deadline = time.monotonic() + 300
    while len(executors := running_executors()) < 2:  # a session is ready before they are
        assert time.monotonic() < deadline
        time.sleep(0.1)

    def is_midway():
        with suppress(psutil.Error):
            workers = executors[0].children(recursive=True)
            return any(worker.status() == psutil.STATUS_RUNNING for worker in workers)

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
    with losing_an_executor("Computing"):
        frauddesk.backtest(export, labels=business[1], out=tmp_path, **SETTINGS, **ON_SPARK)
    summaries = [json.loads((out / "summary.json").read_text()) for out in (tmp_path, alone.out)]
    # Only one machine is advised to test more periods, which Spark can't run.
    advice = f" For a longer test, run it again as: {summaries[1]['few_frauds']['command']}"
    summaries[1]["headline"] = [line.removesuffix(advice) for line in summaries[1]["headline"]]
    summaries[1]["few_frauds"]["command"] = None
    for summary in summaries:
        steps = summary["recommendation"]["steps"]
        steps[:] = [step for step in steps if not step["text"].startswith("Test on more ")]
    assert summaries[0] == summaries[1]
    assert set(alone.scores["decision"]) >= {"approve", "review", "challenge"}
    assert summaries[0]["data"]["counts"]["repeats of a transaction, counted once"] == 20
    for name in ("scores.parquet", "alerts.csv", "model/manifest.json"):
        assert (tmp_path / name).read_bytes() == (alone.out / name).read_bytes()


def test_a_sample_has_every_fraud_and_the_features_of_all_rows(spark, export, business):
    given = SETTINGS | ON_SPARK | {"sample_rows": 1500, "review_capacity": None}
    request = make_request(export, business[1], None, given)
    fitted, _, _ = on_spark.train(request)
    whole, sample = load(request, hold_out=False)[0], fitted.prepared.dataset

    taken = np.isin(whole.transactions.row, sample.transactions.row)
    named = fitted.prepared.features | fitted.prepared.every.features
    features = list(named.values())
    assert any(feature.reads_outcomes for feature in features)
    expected = compute(features, whole.transactions, whole.outcomes)[taken]
    np.testing.assert_array_equal(fitted.inputs.columns(list(named)).x, expected)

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
    frame = spark.createDataFrame(labelled.rows(), COLUMNS).coalesce(1)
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
    frame = spark.createDataFrame(other.head(-200).reverse().rows(), COLUMNS).coalesce(2)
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
    arguments += ["--out", tmp_path / "many.csv", "--spark", "active", "--task-rows", 2500]
    done = CliRunner().invoke(app, ["score", *map(str, arguments)], catch_exceptions=False)
    assert repr(expected) in done.output
    assert "in both the history and the new file, counted once: 100" in done.output
    assert (tmp_path / "many.csv").read_text() == (tmp_path / "one.csv").read_text()


def test_score_ranks_the_riskiest_of_a_folder_that_spark_reads(spark, business, alone, folder_of):
    new = folder_of(business[0].tail(600))
    expected = frauddesk.score(alone.bundle, new, top=25)
    found = frauddesk.score(alone.bundle, f"file://{new}", top=25, spark="active", task_rows=500)
    assert_frame_equal(found.scores.drop("row"), expected.scores.drop("row"))
    assert found.decisions == expected.decisions


def test_a_bad_cell_on_an_executor_is_named_as_on_one_machine(spark, business, tmp_path):
    amounts = business[0]["amount"].cast(pl.String).scatter(4321, "much")
    business[0].with_columns(amounts).write_parquet(file := tmp_path / "payments.parquet")
    with pytest.raises(InputError, match=r"^payments.parquet, row 4322, column .amount.: .much"):
        frauddesk.train(file, **ROLES, spark="active", sample_rows=1000)


def test_a_test_period_that_the_driver_may_not_hold_is_refused(spark, export):
    with pytest.raises(InputError, match=r"results of 100\. Give a --test-from after 2025-05"):
        frauddesk.backtest(export, time="time", spark="active", most_test_rows=100)


def test_an_attack_is_decided_alike(spark, shop, wary, tmp_path):  # noqa: F811
    new, history = tmp_path / "new.parquet", tmp_path / "history.parquet"
    pl.DataFrame(everything(shop)).write_parquet(new)
    shop.history.write_parquet(history)
    alone, spread = (
        frauddesk.score(wary, new, history=history, reasons=True, **where).scores
        for where in ({}, {"spark": "active", "task_rows": 2_000})
    )
    assert spread.equals(alone)
    for words in ("refusals per bin", "new cards per device", "stand down", "with confidence"):
        assert alone["reasons"].str.contains(words).any()


@pytest.mark.parametrize(
    ("log", "kind"), [("_delta_log/0.json", "a Delta"), ("metadata/v1.metadata.json", "an Iceberg")]
)
def test_spark_reads_no_table_with_a_log_as_plain_parquet(cluster, tmp_path, log, kind):
    table = tmp_path / "payments"
    (table / "data" / "day=1").mkdir(parents=True)
    pl.DataFrame({"id": [1, 2]}).write_parquet(table / "data" / "day=1" / "part-0.parquet")
    (table / log).parent.mkdir()
    (table / log).write_text("{}")
    urls = (f"file://{table}", f"file://{table}/data/day=1", f"file://{tmp_path}/pay*/data")
    for source in (table, table / "data", *urls):
        with pytest.raises(InputError, match=f"is {kind} table"):
            open_table(source, Reading(), cluster, 100)


def test_each_task_knows_which_kinds_of_row_count(cluster, business, folder_of):
    """Most tasks see refunds without a chargeback to show what the column is."""
    payments, chargebacks = business
    kind = pl.when(pl.int_range(pl.len()) % 500 == 1).then(pl.lit("topup"))
    export = folder_of(payments.with_columns(kind=kind.otherwise(pl.lit("charge"))))
    entries = pl.Series(["Chargeback"] + ["Refund"] * (len(chargebacks) - 1))
    labels = folder_of(chargebacks.select("transaction_id", Buchung=entries))
    settings = load_settings(
        time="time", id="transaction_id", skip="kind!=charge", label_delay="30d", task_rows=2500
    )
    whole = load_dataset(export, [labels], settings, hold_out=False)
    table, file = (open_table(source, settings, cluster, 2500) for source in (export, labels))
    pieces = load_export(table, [file], settings, hold_out=False)
    assert len(pieces.times) == whole.totals["rows"] < len(payments)
    refunds = "refunds and other entries in a labels file, not counted"
    assert pieces.counts[refunds] == whole.counts[refunds] > 10


def test_spellings_are_one_category_and_secrets_are_left_out(cluster, business, folder_of):
    payments, _ = business
    written = ["GB", "GB", "gb", "\uff27\uff22", "FR"] * len(payments)
    messy = payments.with_columns(
        country=pl.Series(written[: len(payments)]), pwd=pl.lit("tiger77")
    )
    settings = load_settings(time="time", id="transaction_id", amount="amount", task_rows=2500)
    table = open_table(folder_of(messy), settings, cluster, 2500)
    export = load_export(table, [], settings, hold_out=False)
    read = pl.concat(export.partitions.spread.map(lambda own: own.transactions.columns).collect())
    assert set(read["country"]) == {"GB", "FR"}
    assert "pwd" not in read.columns
    assert "holds passwords" in export.excluded["pwd"]


@pytest.mark.parametrize(
    "rare",
    [{"currency": {4321: "EUR", 17: "GBP"}}, {"amount": {4321: "€5", 17: "£5"}}],
    ids=["in a column", "as signs"],
)
def test_currencies_outside_the_sample_are_noticed(spark, business, folder_of, rare):
    ((name, cells),) = rare.items()
    payments = business[0].with_columns(
        pl.col("amount").cast(pl.String), currency=pl.lit(None, pl.String)
    )
    export = folder_of(
        payments.with_columns(payments[name].scatter(*zip(*sorted(cells.items()), strict=True)))
    )
    refusals = []
    for where in ({}, {"spark": "active", "sample_rows": 1000}):
        with pytest.raises(InputError, match=r"mixes currencies .*\(EUR, GBP\)") as refusal:
            frauddesk.train(export, **ROLES, **where)
        refusals.append(str(refusal.value))
    assert refusals[0] == refusals[1]
    ids = payments["transaction_id"].gather([*cells]).str.to_lowercase()
    assert not drawn(ids, 1000 / len(payments), seed=0).any()  # or the sample would show them


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("s3a://bucket/payments", "it has no connector for s3a: URLs. Add org.apache.hadoop:"),
        ("dbfs:/mnt/x", "it has no connector for dbfs: URLs."),
        ("hdfs:///data/x", "no host"),
    ],
)
def test_a_url_reaches_spark_as_written(pyspark, server, spark, tmp_path, url, cause):
    """No connector or name node is configured, so nothing is contacted."""
    assert not any(Path(pyspark.__path__[0]).glob("jars/hadoop-aws*"))
    arguments = ["train", url, "--time", "time", "--spark", server, "--out", str(tmp_path)]
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    said = " ".join(done.output.split())
    assert done.exit_code == 2
    assert f"Spark can't read {url}: " in said
    assert cause in said
    assert len(said) < 400


def test_scratch_tables_stand_in_for_the_cache_and_are_dropped(spark, monkeypatch):
    monkeypatch.setattr(type(spark.range(1)), "persist", None)  # as on serverless Databricks
    frame = spark.range(0, 3000, 1, 2).toDF("a.b")
    with (
        pytest.raises(InputError, match=r"can't cache .* --spark-scratch"),
        open_cluster(Spark(), [frame]) as cluster,
    ):
        open_table(frame, Reading(), cluster, 1000)
    with open_cluster(Spark(spark_scratch="default"), [frame]) as cluster:
        table = open_table(frame, Reading(), cluster, 1000)
        pieces = matched([table], [by_id("a.b")], 1000).kept()
        whole = pl.concat(pieces.map(lambda own: own[0].frame.with_columns(row=own[0].row)).each())
        assert spark.sql("SHOW TABLES").count() == 2
    assert whole.sort("row").rows() == [(row, row) for row in range(3000)]
    assert not spark.sql("SHOW TABLES").collect()
    with (
        pytest.raises(InputError, match="can't use nowhere"),
        open_cluster(Spark(spark_scratch="nowhere"), [frame]),
    ):
        pass


def test_large_results_come_whole_in_small_loads(cluster, monkeypatch):
    monkeypatch.setattr(distributed, "_LOAD", 3 * ROW_BYTES)
    monkeypatch.setattr(distributed, "_MOST_PASSES", 3)
    items = [np.random.default_rng(size).bytes(size) for size in (0, 30_000, 5, 9_000)]
    assert list(Distributed.of(cluster, items).map(bytes).each()) == items


def test_each_task_gets_a_partition_of_its_own(spark):
    keys = ", ".join(map(str, shuffle_keys(50)))
    (found,) = spark.sql(f"SELECT transform(array({keys}), key -> pmod(hash(key), 50))").first()
    assert found == list(range(50))


def test_executors_with_other_libraries_are_refused(cluster, monkeypatch):
    monkeypatch.setattr(tasks, "_versions", lambda: {"polars": "0.1"})
    with pytest.raises(InputError, match=f"have polars {pl.__version__}, and the driver has 0.1"):
        Distributed.numbers(cluster, 1).collect()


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
