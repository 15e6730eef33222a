"""A refit on frauds that analysts stopped, which are known at once and never charged back."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from frauddesk.api.arguments import load, make_request
from frauddesk.config import load_settings
from frauddesk.config.durations import DAY
from frauddesk.data.outcomes import after_declines
from frauddesk.data.simulator import ROLES
from frauddesk.training.refit import inherited, refit


@pytest.fixture(scope="module")
def refitted(issuer, bundle):
    """For the last 15 days every payment for fuel was a fraud, and was stopped."""
    fuel = issuer.between(-15, 0).filter(category="fuel")
    verdicts = fuel.select("transaction_id", reported_at="time")
    labels = pl.concat([issuer.reported(0), verdicts])
    roles = ROLES | {"entity": ["card"], "label_delay": "21d"}
    dataset, _ = load(make_request(issuer.between(-70, 0), labels, None, roles), hold_out=False)
    stopped = dataset.transactions.id.is_in(fuel["transaction_id"].implode()).to_numpy()
    every = np.ones(len(stopped), bool)
    seen = after_declines(dataset.outcomes, stopped, np.zeros(len(stopped)), heard=every)
    settings = load_settings(**inherited(bundle) | {"only": ["amount", "category"]})
    return refit(bundle, replace(dataset, outcomes=seen), dataset.outcomes, settings), stopped


def test_it_learns_from_them_before_they_mature(refitted):
    fitted, stopped = refitted
    score = fitted.bundle.scorer.score(fitted.inputs.columns(fitted.bundle.layout.names))
    assert np.median(score[stopped]) > np.quantile(score, 0.8)


def test_they_do_not_make_chargebacks_look_quick(refitted):
    assert np.median(refitted[0].bundle.reference.delays) > 5 * DAY
