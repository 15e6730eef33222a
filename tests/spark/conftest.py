import shutil

import polars as pl
import pytest

from frauddesk.data.simulator import simulate
from frauddesk.spark.session import spark_session


@pytest.fixture(scope="module")
def spark():
    """Two executors in processes of their own, on the loopback address and without a UI."""
    pytest.importorskip("pyspark")
    if not shutil.which("java"):
        pytest.skip("Java is not installed")
    with pytest.MonkeyPatch.context() as patch:
        # These JVMs don't live long enough to gain from their slow compiler.
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
        with spark_session("local-cluster[2,1,1024]", []) as session:
            yield session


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
