import numpy as np
import polars as pl
import pytest

from frauddesk.audit.leaks import named_after_decision


def test_leaks_go_whatever_they_are_called(any_size):
    p = any_size
    disputed = p.some(0.4, 0.004)
    columns = {
        "a": np.where(p.fraud, p.pick(1, 2, 3), 0),
        "b": p.fraud + p.rng.normal(0, 0.05, p.rows),
        "c": p.only(p.fraud, p.pick("x", "y")),
        "d": p.only(~p.fraud, p.rng.random(p.rows)),
        "e": p.only(disputed, p.pick("open", "closed", "pending")),
        "f": np.where(disputed, 15.0, 0.0),
        "g": np.where(disputed, p.amount, 0.0),
        "h": np.where(disputed, p.pick("open", "closed"), "-"),
        "i": np.where(p.some(0.6, 0), "Z", p.pick("A", "B", "C")),
        "j": np.where(p.some(0.6, 0), 99, p.pick(10, 20, 30)),
        "k": np.where(disputed, "Disputed", p.pick("Paid", "Pending")),
        "l": p.only(disputed, p.days_later(5, 40)),
    }
    excluded = p.audit(columns).excluded
    assert excluded.keys() == columns.keys()
    assert all(reason.startswith("gives the label away") for reason in excluded.values())


def test_strong_honest_predictors_stay(any_size):
    p = any_size
    score = p.rng.normal(0, 1, p.rows) + 3.3 * p.fraud  # a ROC AUC of 0.99
    foreign = p.some(0.85, 0.03)
    columns = {
        "a": score,
        "b": -score,
        "c": np.clip(score * 2, 0, 7).round(),
        "d": foreign.astype(int),
        "e": np.where(foreign, p.pick("NG", "BR", "US"), "GB"),
        "f": p.rng.poisson(np.where(p.fraud, 4, 0.3)),
        "g": p.only(p.some(0.7, 0.2), p.pick("ios", "android")),
        "is_foreign": p.some(0.8, 0.001).astype(int),
        "cvc_status": np.where(p.some(0.5, 0.01), "fail", "pass"),
        "prior_chargebacks": p.some(0.4, 0.01).astype(int),
        "fraud_score": score,
    }
    assert p.audit(columns).excluded == {}


def test_devices_that_only_fraudsters_use_are_no_leak(payments):
    p = payments
    device = np.where(p.fraud, 1000 + p.fraud.cumsum() // 15, p.rng.integers(300, size=p.rows))
    assert p.audit({"a": np.char.add("d", device.astype(str))}).excluded == {}


def test_a_name_decides_between_flags_that_divide_the_rows_alike(payments):
    flag = payments.some(0.5, 0.006).astype(int)
    result = payments.audit({"had_dispute": flag, "gift_wrap": flag})
    assert list(result.excluded) == ["had_dispute"]
    assert [f.topic for f in result.findings if "gift_wrap" in f.text] == ["Strong predictor"]


def test_a_count_of_chargebacks_that_includes_this_one_goes(payments):
    count = payments.fraud + payments.some(0.3, 0.1).astype(int)
    assert (
        "customer_chargeback_count" in payments.audit({"customer_chargeback_count": count}).excluded
    )


def test_a_leak_in_the_test_period_alone_decides_nothing(payments):
    late = payments.time >= np.datetime64("2025-04-10")
    assert payments.audit({"a": (payments.fraud & late).astype(int)}).excluded == {}


def test_labels_that_had_not_matured_decide_nothing(payments):
    young = payments.time >= np.datetime64("2025-01-01")
    columns = {"a": (payments.fraud & young).astype(int)}
    assert "a" in payments.audit(columns).excluded
    assert payments.audit(columns, label_delay="99d").excluded == {}


def test_file_order_and_later_rows_change_no_exclusion(payments):
    p = payments
    frame = p.frame({"a": p.only(p.some(0.4, 0.004), p.amount), "b": p.rng.permutation(p.rows)})
    expected = p.audit(frame=frame).excluded
    assert expected.keys() == {"a", "b"}
    assert p.audit(frame=frame.sample(fraction=1, shuffle=True, seed=1)).excluded == expected
    assert p.audit(frame=frame.filter(pl.col("time") < pl.date(2025, 4, 12))).excluded == expected


def test_a_leaking_entity_is_a_serious_finding(payments):
    card = np.where(payments.fraud, "BLOCKED", payments.rng.integers(99, size=payments.rows))
    result = payments.audit({"card": card}, entity="card")
    assert "card" in result.excluded
    assert (result.findings[0].topic, result.findings[0].serious) == ("Leaking entity", True)


@pytest.mark.parametrize(
    "name", ["Dispute Status", "refunded_at", "chargeback", "is_disputed", "settlementDate"]
)
def test_names_of_later_events(name):
    assert named_after_decision(name)


@pytest.mark.parametrize(
    "name", ["is_refund", "refundable", "prior_disputes", "fraud_score", "last_refund_date", "date"]
)
def test_names_of_things_known_on_arrival(name):
    assert not named_after_decision(name)


def test_a_disputes_charge_shows_once_the_amount_is_allowed_for(any_size):
    p = any_size
    p.amount = (p.amount * 20).round(2)
    disputed, fee = p.some(1, 0.01), 0.3 + 0.029 * p.amount
    columns = {
        "a": (fee + 15 * disputed).round(2),
        "b": (p.amount - fee - 15 * disputed).round(2),
        "c": (100 * (fee + 15 * p.some(0.5, 0.004))).round(),
        "d": (p.pick(0.014, 0.029) * p.amount + 15 * disputed).round(2),
        "e": (fee + p.pick(15, 20, 25) * p.some(1, 0.02)).round(2),
        "f": (fee + 15 * p.some(1, 0.05)).round(2),
    }
    excluded = p.audit(columns).excluded
    assert excluded.keys() == columns.keys()
    assert all("than the amount explains" in reason for reason in excluded.values())


def test_honest_numbers_that_follow_the_amount_stay(any_size):
    p = any_size
    others = p.rng.lognormal(3.5, 1, p.rows)
    columns = {
        "fee": (0.3 + 0.029 * p.amount).round(2),
        "spent_today": (p.amount + others * p.some(0.7, 0.01)).round(2),
        "usual": p.amount * p.rng.lognormal(-1.0 * p.fraud, 0.4),
        "with_postage": p.amount + 5 * p.some(0.7, 0.15),
    }
    assert p.audit(columns).excluded == {}


def test_a_column_that_is_near_perfect_alone_goes_until_it_is_kept(payments):
    p = payments
    marked, noise = p.some(0.93, 0.001), p.rng.normal(0, 1, p.rows)
    codes = np.where(marked, p.fraud.cumsum() % 15, p.rng.integers(15, 60, p.rows))
    columns = {
        "risk_score": noise + 9 * marked,
        "middle": np.where(marked, noise / 9, p.pick(-9, 9) + noise),
        "ends": np.where(marked, p.pick(-9, 9), 0) + noise,
        "channel": np.char.add("q", codes.astype(str)),
    }
    excluded = p.audit(columns).excluded
    assert excluded.keys() == columns.keys()
    assert all("near perfect" in reason for reason in excluded.values())
    assert p.audit(columns, keep=list(columns)).excluded == {}


def test_a_mark_that_few_frauds_get_and_nothing_else_goes(payments):
    assert (
        "a" in payments.audit({"a": payments.only(payments.some(0.08, 0), ["x"] * 4000)}).excluded
    )


def test_nested_fields_follow_their_parent(payments):
    p = payments
    part = p.rng.integers(12, size=p.rows)
    later = {
        f"ticket.{n}": p.only(p.some(0.9, 0.004) & (part == n), p.pick("x", "y")) for n in range(12)
    }
    later |= {name: p.pick("x", "y") for name in ("disputes[0].network", "fraud_info__mark")}
    known = ("card.brand", "fraud.score", "disputes.count_90d", "customer.disputes.open")
    assert p.audit(later | {name: p.pick(1, 2) for name in known}).excluded.keys() == later.keys()


def test_nested_fields_follow_a_parent_that_a_preset_knows(payments):
    p = payments
    later = {name: p.pick("x", "y") for name in ("outcome.type", "fraud_details_stripe_report")}
    stripe = {"id": np.arange(p.rows), "amount_refunded": 0, "livemode": True}
    frame = p.frame(later | stripe | {"source.brand": p.pick("x", "y")})
    excluded = p.audit(frame=frame.rename({"time": "created"}), time="created", id="id").excluded
    assert excluded.keys() == {*later, "amount_refunded"}
