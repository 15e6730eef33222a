from datetime import timedelta

import pytest
from data_samples import ROLES, ROWS, START, load, payments

from frauddesk.audit import audit
from frauddesk.config import Settings
from frauddesk.features import plan_features
from frauddesk.features.declaration import HistoryFeature


@pytest.mark.parametrize("ignore", [(), ("amount",)])
def test_an_ignored_amount_sets_costs_and_no_feature(ignore):
    dataset, settings = load(payments(), ignore=ignore), Settings(**ROLES, ignore=ignore)
    plan = plan_features(dataset, audit(dataset, settings), settings)
    assert any(feature.reads_amount for feature in plan.features) == (not ignore)
    assert dataset.transactions.amount is not None


@pytest.mark.parametrize(("days", "expected"), [(3, False), (10, True)])
def test_a_few_bare_dates_are_too_little_history_to_learn_from(days, expected):
    dataset = load(payments(time=[START + timedelta(days * n // ROWS) for n in range(ROWS)]))
    settings = Settings(**ROLES)
    plan = plan_features(dataset, audit(dataset, settings), settings)
    assert any(isinstance(feature, HistoryFeature) for feature in plan.features) == expected
