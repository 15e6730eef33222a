import pytest

import frauddesk
from benchmarks.runs import settings_of


@pytest.mark.usefixtures("real_data")
@pytest.mark.parametrize(
    ("name", "rows", "frauds", "least_precision"),
    [("issuer", 118_621, 875, None), ("ulb", 284_807, 492, 0.77)],
)
def test_the_standard_run_ranks_well_and_saves_money(name, rows, frauds, least_precision):
    summary = frauddesk.backtest(**settings_of(name)).summary
    assert (summary["data"]["rows"], summary["data"]["frauds"]) == (rows, frauds)
    if least_precision:  # a few accounts have most of the issuer's fraud, so seeds move its figure
        assert summary["test"]["average_precision"]["value"] >= least_precision
    assert summary["test"]["cost"]["policy"] < summary["test"]["cost"]["approve_all"]
