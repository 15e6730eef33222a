import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import frauddesk
from frauddesk.features import Number, Sum
from frauddesk.training.blend import learn_shares


def shares_on(rows, mixing):
    """Of three independent scores, of which the true log-odds are this mix."""
    random = np.random.default_rng(0)
    margins = random.normal(-3, 2, (rows, 3))
    fraud = random.random(rows) < expit(margins @ mixing)
    return learn_shares(margins, fraud.astype(float), np.ones(rows))


def test_many_frauds_give_the_true_shares_and_drop_a_member_with_little():
    shares = shares_on(50_000, [0.65, 0.3, 0.05])
    assert shares == pytest.approx([0.65 / 0.95, 0.3 / 0.95, 0], abs=0.02)
    assert shares[2] == 0


def test_a_member_that_misleads_gets_no_share():
    assert list(shares_on(20_000, [1, -0.3, 0])) == [1, 0, 0]


def test_members_that_foretell_nothing_share_equally():
    fraud = (np.arange(100) < 10).astype(float)
    assert learn_shares(np.zeros((100, 4)), fraud, np.ones(100)) == pytest.approx([0.25] * 4)


def train(rows, **settings):
    """Fraud needs two columns to be high at once, which no sum of single effects expresses."""
    random = np.random.default_rng(0)
    x = random.random((rows, 40)).round(3)
    fraud = random.random(rows) < np.where((x[:, 0] > 0.7) & (x[:, 1] > 0.7), 0.8, 0.001)
    frame = pl.DataFrame(x, schema=[f"x{column}" for column in range(40)], orient="row")
    frame = frame.with_columns(time=pl.int_range(pl.len()) * 600, fraud=fraud)
    return frauddesk.train(frame, time="time", label="fraud", **settings).bundle


def test_the_record_shows_each_member_and_the_one_model_that_was_kept():
    record = train(2_000).record
    assert [candidate.name.split(",")[0] for candidate in record.candidates[:5]] == [
        *["LightGBM"] * 4,
        "Balanced logistic regression",
    ]
    assert [one.name for one in record.candidates if one.chosen] == [record.model]
    assert record.model.startswith(("LightGBM", "Blend of LightGBM"))


def test_trees_drop_idle_features_but_never_your_own():
    def read_by_each(bundle):
        return [set(model.names) for _, model in bundle.scorer.model.members]

    fewest = min(read_by_each(train(2_000, model="trees")), key=len)
    mine = next(f"x{column}" for column in range(40) if f"x{column}" not in fewest)
    assert {"x0", "x1"} <= fewest
    bundle = train(2_000, model="trees", features=[Number(column=mine)])
    assert all(mine in names for names in read_by_each(bundle))
    assert all("LightGBM" in candidate.name for candidate in bundle.record.candidates)


def test_the_logistic_member_reads_no_fingerprint_but_your_own():
    random = np.random.default_rng(0)
    amount = random.lognormal(3, 1, 2_000).round(2)
    fraud = random.random(2_000) < expit(2 * np.log(amount) - 10)
    rows = pl.DataFrame({"amount": amount, "card": random.choice(list("abcdefgh"), 2_000)})
    rows = rows.with_columns(time=pl.int_range(pl.len()) * 3_600, fraud=fraud)
    roles = {"time": "time", "label": "fraud", "amount": "amount", "entity": ["card"]}
    bundle = frauddesk.train(rows, features=[Sum(per="card", window="3d")], **roles).bundle
    (read,) = [set(m.names) for _, m in bundle.scorer.model.members if m.kind == "linear"]
    assert {"card_amount_sum_1d", "card_amount_sum_3d", "card_count_7d"} <= read
    assert not {"amount_cents", "card_amount_sum_7d", "card_amount_max_30d"} & read


def test_plentiful_fraud_gets_larger_trees():
    record = train(30_000, only=["x0", "x1", "x2"]).record
    assert record.frauds >= 2_000
    assert [one.name for one in record.candidates[:2]] == [
        "LightGBM, 240 trees of 15 leaves, 3 features",
        "LightGBM, 100 trees of 31 leaves, 3 features",
    ]


def test_with_plentiful_fraud_the_latest_kind_counts_most():
    """Fraud needs a high x in the first half of the history, and a low x in the second."""
    random = np.random.default_rng(0)
    x, late = random.random(24_000).round(3), np.arange(24_000) >= 12_000
    fraud = random.random(len(x)) < np.where(np.where(late, x < 0.2, x > 0.8), 0.6, 0.001)
    frame = pl.DataFrame({"time": np.arange(len(x)) * 600, "x": x, "fraud": fraud})
    result = frauddesk.backtest(frame, time="time", label="fraud", only=["x"], test_from="13800000")
    score, tested = result.scores["score"].to_numpy(), x[result.scores["row"]]
    assert score[tested < 0.2].mean() > score[tested > 0.8].mean() + 0.7
