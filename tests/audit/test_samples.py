from dataclasses import replace

import numpy as np
import pytest

from frauddesk.audit import audit
from frauddesk.config import Settings
from frauddesk.data.load import load_dataset

SETTINGS = Settings(time="time", amount="amount", label="fraud", test_from="2025-04-10")


@pytest.fixture
def payments(payments):
    return type(payments)(rows=4000, frauds=2000)


def test_a_sample_that_is_half_fraud_keeps_an_honest_predictor(payments):
    frame = payments.frame({"signal": payments.some(0.4, 0.03).astype(int)})
    unweighted = load_dataset(frame, (), SETTINGS, hold_out=True)
    sample = replace(unweighted, stands_for=np.where(payments.fraud, 1.0, 1000.0))
    assert "signal" in audit(unweighted, SETTINGS).excluded
    found = audit(unweighted, SETTINGS, training=sample)
    assert not found.excluded
    assert "Strong predictor" not in {finding.topic for finding in found.findings}


def test_a_sample_still_shows_a_leak(payments):
    frame = payments.frame({"code": payments.only(payments.some(0.6, 0), payments.amount)})
    dataset = load_dataset(frame, (), SETTINGS, hold_out=True)
    sample = replace(dataset, stands_for=np.where(payments.fraud, 1.0, 1000.0))
    assert "gives the label away" in audit(sample, SETTINGS).excluded["code"]
