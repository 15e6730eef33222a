import dataclasses
import json

import numpy as np
import polars as pl
import pytest

from frauddesk.audit.findings import repeated_ids
from frauddesk.config import Settings
from frauddesk.data.load import load_dataset


def texts(result, topic):
    return [finding.text for finding in result.findings if finding.topic == topic]


def after(payments, day):
    return payments.time >= np.datetime64(day)


def test_a_sound_export_has_no_findings(any_size):
    p = any_size
    result = p.audit({"a": p.rng.random(p.rows), "b": p.only(p.some(0.1, 0.1), p.pick("x", "y"))})
    assert (result.findings, result.delay_curve, result.unmatured_share) == ((), None, 0)


def test_one_report_dated_years_ahead_is_a_finding(payments):
    dates = payments.days_later(1, 5)

    def found(**given):
        columns = {"reported": payments.only(payments.fraud, dates)}
        return texts(payments.audit(columns, label_time="reported", **given), "Stray report")

    assert not found()
    dates[payments.fraud.argmax()] = np.datetime64("2042-01-20T10:00")
    assert "2042-01-20" in found()[0]
    assert not found(as_of="2025-05-20")


def test_duplicate_ids_and_rows_are_counted_apart(payments):
    frame = payments.frame({"id": np.arange(payments.rows)})
    frame = pl.concat([frame, frame.head(7), frame.tail(3).with_columns(pl.col("id") + 9)])
    result = payments.audit(frame=frame, id="id")
    assert ": 7" in texts(result, "Duplicate ids")[0]
    assert ": 3 " in texts(result, "Duplicate rows")[0]


def test_several_reports_of_one_fraud_are_not_duplicate_ids(payments):
    frame = payments.frame({"id": np.arange(payments.rows)})
    dataset = load_dataset(frame, (), Settings(time="time", id="id"), hold_out=False)
    counts = {"transactions with several fraud reports, counted once": 4}
    assert not list(repeated_ids(dataclasses.replace(dataset, counts=counts)))


def test_a_missing_week_is_a_gap_and_weekends_are_not(payments):
    weekdays = payments.frame({}).filter(pl.col("time").dt.weekday() < 6)
    assert not texts(payments.audit(frame=weekdays), "Gaps in time")
    holed = weekdays.filter(pl.col("time").dt.week() != 3)
    [text] = texts(payments.audit(frame=holed), "Gaps in time")
    assert "from 2025-01-10" in text
    assert "to 2025-01-20" in text


def test_columns_that_go_empty_start_late_or_change(payments):
    p, late = payments, after(payments, "2025-04-20")
    result = p.audit(
        {
            "stops": p.only(~late, p.amount),
            "starts": p.only(late, p.amount),
            "cents": np.where(late, 100, 1) * p.amount,
            "recoded": np.where(late, p.pick("online", "shop"), p.pick("web", "pos")),
            "capitals": np.where(late, p.pick("WEB", "POS"), p.pick("web", "pos")),
        }
    )
    assert result.findings[0].serious
    assert result.findings[0].text.startswith("stops: empty from about 2025-04-")
    assert texts(result, "Column starts late")[0].startswith("starts:")
    assert texts(result, "Column changes")[0].startswith("cents, recoded: ")
    assert result.excluded == {}


def test_the_share_of_the_test_period_that_has_not_matured(payments):
    young = payments.time > payments.time[-1] - np.timedelta64(10, "D")
    result = payments.audit(label_delay="10d")
    assert result.unmatured_share == pytest.approx(
        young.sum() / after(payments, "2025-04-10").sum()
    )
    assert texts(result, "Not yet matured")
    assert payments.audit(label=None).unmatured_share is None


def test_the_delay_curve_and_a_delay_that_is_too_short(payments):
    reported = payments.only(payments.fraud, payments.days_later(0, 40))
    result = payments.audit({"reported": reported}, label_time="reported", label_delay="10d")
    days, shares = zip(*(point.values() for point in result.delay_curve), strict=True)
    assert len(days) <= 60
    assert np.interp([10, 20, 40], days, shares) == pytest.approx([0.25, 0.5, 1], abs=0.12)
    assert texts(result, "Label delay too short")
    json.dumps(dataclasses.asdict(result), default=sorted, allow_nan=False)


def test_labels_that_end_early_are_a_serious_finding(payments):
    payments.fraud &= ~after(payments, "2025-03-15")
    [finding] = payments.audit().findings
    assert (finding.topic, finding.serious) == ("Period without frauds", True)
