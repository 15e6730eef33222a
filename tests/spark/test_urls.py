"""A URL stays as it was written, from a config to the run's record."""

import tomllib

import pytest

import frauddesk
from frauddesk.api.arguments import make_request
from frauddesk.api.records import record_run
from frauddesk.data.load import load_dataset
from frauddesk.errors import InputError


@pytest.mark.parametrize(
    ("url", "recorded"),
    [
        ("hdfs:///data/x", "hdfs:///data/x"),
        ("dbfs:/mnt/x", "dbfs:/mnt/x"),
        ("abfss://box@account/x/", "abfss://box@account/x/"),
        ("s3a://key:tiger/77@bucket/x", "s3a://bucket/x"),
    ],
)
def test_a_config_and_a_record_keep_a_url(business, tmp_path, url, recorded):
    (config := tmp_path / "frauddesk.toml").write_text(f'file = "{url}"\nlabels = ["{url}"]')
    request = make_request(None, None, config, {"time": "time"})
    assert request.sources == [url, url]
    assert make_request("x", None, None, {"labels": [url]}).labels == [url]

    dataset = load_dataset(business[0].head(200), [], request.settings, hold_out=False)
    _, record = record_run("backtest", request, dataset, request.settings)
    written = tomllib.loads(record.text(tmp_path / "out"))
    assert (written["file"], written["labels"]) == (recorded, [recorded])
    with pytest.raises(InputError, match=f"^{recorded} is a URL, which only Spark reads"):
        frauddesk.backtest(config=config, time="time")
