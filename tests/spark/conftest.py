import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import ExitStack

import polars as pl
import pytest

from frauddesk.config.runs import Spark
from frauddesk.data.simulator import simulate
from frauddesk.spark.session import local_environment, open_cluster

MASTER = "local-cluster[2,1,1024]"


@pytest.fixture(scope="module")
def pyspark():
    module = pytest.importorskip("pyspark")
    if not shutil.which("java"):
        pytest.skip("Java is not installed")
    with pytest.MonkeyPatch.context() as patch:
        # These JVMs don't live long enough to gain from their slow compiler.
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
        yield module


@pytest.fixture(scope="module")
def server(pyspark, tmp_path_factory):
    """The URL of a Spark Connect server with two executors, each in a process of its own.

    Before version 4 pip brings no such server, so this is the master of a classic session.
    """
    if pyspark.__version__.startswith("3."):
        yield MASTER
        return
    folder = tmp_path_factory.mktemp("server")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = host, port = free.getsockname()
    options = {"connect.grpc.binding.address": host, "connect.grpc.binding.port": port}
    options |= {"ui.enabled": "false", "log.level": "ERROR"}
    with ExitStack() as until, (folder / "log").open("w") as log:
        variables = local_environment(MASTER, until)
        command = [f"{variables['SPARK_HOME']}/bin/spark-submit", "--master", MASTER]
        command += [f"--conf=spark.{name}={value}" for name, value in options.items()]
        command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=os.environ | variables,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        until.callback(process.wait)
        until.callback(os.killpg, process.pid, signal.SIGTERM)
        deadline = time.monotonic() + 300
        while not _answers(address):
            assert process.poll() is None, (folder / "log").read_text()
            assert time.monotonic() < deadline
            time.sleep(0.2)
        yield f"sc://{host}:{port}"


def _answers(address):
    with socket.socket() as client:
        return client.connect_ex(address) == 0


@pytest.fixture(scope="module")
def spark(server):
    """The active session."""
    with open_cluster(Spark(spark=server), []) as cluster:
        yield cluster.session


@pytest.fixture
def cluster(spark):
    with open_cluster(Spark(spark="active"), []) as opened:
        yield opened


@pytest.fixture(scope="package")
def business():
    """About 6,000 payments, some sharing a time, and a third of them at one merchant.
    Each fraud's id differs from that of another payment only in letter case."""
    simulation = simulate(cards=150, days=120, seed=1)
    payments = simulation.transactions.select(
        "transaction_id",
        pl.col("time").dt.truncate("30m"),
        "amount",
        "card",
        pl.when(pl.int_range(pl.len()) % 3 == 0)
        .then(pl.lit("bazaar"))
        .otherwise("merchant")
        .alias("merchant"),
        "channel",
    )
    twins = simulation.chargebacks["transaction_id"].str.to_uppercase()
    others = (~payments["transaction_id"].str.to_uppercase().is_in(twins.implode())).arg_true()
    ids = payments["transaction_id"].scatter(others.gather_every(50).head(len(twins)), twins)
    return payments.with_columns(ids), simulation.chargebacks


@pytest.fixture(scope="package")
def folder_of(tmp_path_factory):
    def write(frame):
        """Shuffled, in two files."""
        folder = tmp_path_factory.mktemp("export")
        shuffled = frame.sample(fraction=1, shuffle=True, seed=0)
        for number, part in enumerate(shuffled.iter_slices(len(frame) // 2 + 1)):
            part.write_parquet(folder / f"part-{number}.parquet")
        return folder

    return write
