"""A classic session that frauddesk starts itself, and servers that can't be used."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest

import frauddesk
from frauddesk.errors import InputError

ROLES = {"time": "time", "id": "transaction_id", "amount": "amount", "entity": "card"}


def train_on_spark(file, out, *flags):
    command = [sys.executable, "-m", "frauddesk", "train", file, "--out", out, *flags]
    command += [f"--{role}={column}" for role, column in ROLES.items()]
    return subprocess.run([*command, "--spark=local[1]"], capture_output=True, text=True)


def test_a_classic_session_fits_the_same_bundle(pyspark, business, folder_of, tmp_path):
    export = folder_of(business[0].head(1500))
    done = train_on_spark(export, tmp_path / "many", "--task-rows=1000")
    assert done.returncode == 0, done.stderr
    frauddesk.train(export, out=tmp_path / "one", **ROLES)
    one, many = ((tmp_path / name / "manifest.json").read_text() for name in ("one", "many"))
    assert one == many


def test_a_missing_connector_takes_a_few_lines(pyspark, tmp_path):
    """Without the connector, nothing is contacted."""
    assert not any(Path(pyspark.__path__[0]).glob("jars/hadoop-aws*"))
    done = train_on_spark("s3a://bucket/payments", tmp_path)
    assert done.returncode == 2
    assert "s3a://bucket/payments: it has no connector" in " ".join(done.stderr.split())
    assert len((done.stdout + done.stderr).splitlines()) < 20


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("sc://127.0.0.1:{}", "No Spark Connect server answers at 127.0.0.1:"),
        ("sc://127.0.0.1:{}/;use_ssl=true;token=tiger77", "Put the URL in SPARK_REMOTE"),
        ("sc:/tiger77", "Write it as sc://HOST:15002"),
    ],
)
def test_a_server_that_cannot_be_used_is_refused_at_once(business, folder_of, url, cause):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match=cause) as refusal:
            frauddesk.train(
                folder_of(business[0]), **ROLES, spark=url.format(deaf.getsockname()[1])
            )
    assert "tiger77" not in str(refusal.value)
