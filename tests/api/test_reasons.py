import numpy as np
import pytest
from data_samples import ROLES, payments

import frauddesk
from frauddesk.engine import reasons
from frauddesk.engine.answer import Answer, explained, grouped
from frauddesk.features import activity, amounts, frauds, rows
from frauddesk.models.inputs import Inputs
from frauddesk.models.scorer import Ensemble

NAN = float("nan")
PAIR = ("card", "device")
USES = activity.Count(per=PAIR, window="90d")
SINCE = activity.SinceLast(per=PAIR, window="90d")
FIRST = activity.FirstUse(per="card", of="device", window="90d", past="good")
PAYMENTS = activity.Count(per="card", window="30d")
RATIO = amounts.AmountRatio(per="card", window="30d")


@pytest.fixture(scope="module")
def unlabelled():
    return frauddesk.train(payments().drop("fraud"), **ROLES).bundle


@pytest.fixture
def said(unlabelled):
    """The leading reasons for some (feature, value, contribution)."""

    def say(*given):
        features, values, shares = zip(*given, strict=True)
        named = {feature.name: feature for feature in features}
        bundle = unlabelled.model_copy(update={"features": named, "typical": {"amount": 34}})
        leading, _ = reasons.groups(bundle, np.float32(values), np.array(shares, float))
        return [(group.reason.text, group.reason.contribution) for group in leading]

    return say


def test_unusual_rows_get_different_reasons_without_contributions(unlabelled):
    # Without a history many features of a card say the same: that there is too little of it.
    result = frauddesk.score(unlabelled, payments().drop("fraud").head(1), top=1)
    (texts,) = result.scores["reasons"].str.split("; ")
    assert 1 <= texts.n_unique() == len(texts) <= 5
    assert texts.str.contains("too little history").sum() <= 1
    assert not texts.str.ends_with("]").any()
    assert repr(result).startswith("Decided 1 transaction:")


def test_the_features_of_one_fact_are_one_reason(said):
    device = (USES, 1, 1), (SINCE, 1200, 1), (FIRST, 0, 0), (PAYMENTS, 33, -1)
    assert said(*device, (rows.Amount(), 420, 1), (RATIO, 8.1, 0.5)) == [
        (
            "new device: first used 20 minutes ago by this card, "
            "which had 32 transactions without it in the last 30 days",
            2,
        ),
        ("amount is 420.00, 8.1 times this card's 30-day average", 1.5),
    ]


def test_a_familiar_device_is_not_called_new(said):
    assert said((USES, 12, 1), (SINCE, 60, 2), (FIRST, 0, 0)) == [
        ("1 minute since the last transaction for this card and device", 3)
    ]


def test_all_that_is_new_to_a_new_card_is_one_fact(said):
    card = (activity.IsNew(per="card", window="90d"), 1, 0.5), (PAYMENTS, 0, 0)
    shop = activity.FirstUse(per="card", of="shop", window="90d")
    assert said(*card, (USES, 0, 1), (FIRST, 1, 1), (shop, 1, 1)) == [
        ("new card: no transactions in the last 30 days", 3.5)
    ]


def test_the_amount_does_not_repeat_that_a_device_is_new(said):
    norm = amounts.AmountRatio(per=PAIR, window="90d")
    assert [text for text, _ in said((USES, 1, 2), (SINCE, 60, 0), (norm, 3, 1))] == [
        "new device: first used 1 minute ago by this card",
        "amount is 3.0 times the 90-day average for this card and device",
    ]


@pytest.mark.parametrize(
    ("channel", "text"),
    [
        (["in_store", "online"], "no device, as is usual where channel is in_store"),
        (["in_store", "online", "online"], "device is missing"),
    ],
)
def test_a_key_that_one_channel_never_has_is_not_called_missing(channel, text):
    file = payments(device=[None, "d1", None, "d2"], channel=channel).drop("fraud")
    bundle = frauddesk.train(file, **ROLES | {"entity": ["card", "device"]}).bundle
    bundle = bundle.model_copy(update={"features": {one.name: one for one in (USES, PAYMENTS)}})
    (group,), _ = reasons.groups(bundle, np.float32([NAN, 3]), np.array([1.0, 0]))
    assert group.reason.text == text


def test_nothing_is_said_of_a_device_that_is_not_there(said):
    assert said((USES, NAN, 1), (SINCE, NAN, 2), (PAYMENTS, 3, 0)) == [("device is missing", 3)]
    assert said((SINCE, NAN, 2), (PAYMENTS, 3, 0)) == [
        ("device is missing, or has too little history", 2)
    ]


def test_a_prior_is_not_passed_off_as_a_fraud_rate(said):
    rate, count = (
        kind(per="card", window="30d") for kind in (frauds.FraudRate, frauds.KnownFrauds)
    )
    scope = "for this card in the last 30 days"
    assert said((rate, 0.01, 1), (count, 0, 0)) == [(f"no outcome became known {scope}", 1)]
    assert said((rate, 0.0025, 1), (count, 0, 0)) == [
        (f"no fraud and 3 legitimate outcomes became known {scope}", 1)
    ]
    assert said((rate, 0.01, 1), (count, 1, 0)) == [(f"known fraud rate {scope} is about 1%", 1)]


def test_a_typical_figure_says_whose_it_is(said):
    assert said((rows.Amount(), 420, 1)) == [
        ("amount is 420.00 (typically 34 across all transactions)", 1)
    ]


def test_the_fifth_reason_names_more_until_most_is_carried(said):
    found = said(*((rows.Number(column=name), 7, 1) for name in "abcdefg"))
    assert found[3:] == [("d is 7", 1), ("e is 7. Also f is 7", 2)]


def test_an_anomaly_score_gives_way_to_what_was_unusual(unlabelled):
    anomaly = unlabelled.scorer.anomalies.feature

    class OfTheAnomalyScore:
        names = (anomaly,)

        def contributions(self, inputs):
            return 2 * inputs.columns(self.names).x

    model = Ensemble.model_construct(members=((1.0, OfTheAnomalyScore()),), if_missing={})
    scorer = unlabelled.scorer.model_copy(update={"model": model})
    bundle = unlabelled.model_copy(update={"scorer": scorer, "calibrator": "any"})
    history = payments().drop("fraud")
    huge = history.row(-1, named=True) | {"id": "huge", "amount": 9e6}
    seen = frauddesk.live(unlabelled, history=history.head(-1)).decide(huge)
    inputs = Inputs(seen.features[np.newaxis], unlabelled.layout)
    (found,) = reasons.reasons(bundle, inputs, np.array([False]))
    assert found[0].text.startswith("amount is 9,000,000.00, ")

    answer = Answer("huge", "review", 0.5, 2 * seen.score, [], "", False, False, seen.features)
    whole = explained(bundle, answer)
    assert anomaly not in [reason.feature for reason in whole.reasons]
    assert whole.base_value == pytest.approx(0, abs=1e-4)
    leading, others = grouped(bundle, answer)
    assert [group.reason.text for group in leading] == [reason.text for reason in found]
    parts = [part.contribution for group in leading + others for part in group.parts]
    assert sum(parts) == pytest.approx(answer.score, rel=1e-5)


def test_without_features_there_is_nothing_to_group(unlabelled):
    bundle = unlabelled.without_model(unlabelled.reading, unlabelled.policy)
    answer = Answer("a", "review", None, 0.0, [], "", False, False, np.zeros(0, np.float32))
    assert grouped(bundle, answer) == ([], [])
    assert explained(bundle, answer).reasons == []
