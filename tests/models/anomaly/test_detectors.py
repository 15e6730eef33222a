"""The contract that every detector, and their blend, keeps."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pydantic import ValidationError
from sklearn.metrics import roc_auc_score

from frauddesk.errors import InputError
from frauddesk.models.anomaly import FEWEST_ROWS, NAMES, Detectors, fit_detectors
from frauddesk.models.inputs import Layout

pytestmark = pytest.mark.filterwarnings("error")

LAYOUT = Layout(
    names=("amount", "usual", "count", "seconds", "flag", "constant", "empty", "country", "shop"),
    levels=(0, 0, 0, 0, 0, 0, 0, 3, 2),
)
AMOUNT, USUAL, COUNT, SECONDS, FLAG, CONSTANT, EMPTY, COUNTRY, SHOP = range(9)
each_detector = pytest.mark.parametrize("name", NAMES)


def traffic(rows, seed):
    random = np.random.default_rng(seed)
    usual = random.lognormal(3, 1, rows)
    columns = [
        usual * random.lognormal(0, 0.2, rows),
        usual,
        random.poisson(2, rows),
        np.where(random.random(rows) < 0.3, np.nan, random.exponential(80_000, rows)),
        random.random(rows) < 0.05,
        np.full(rows, 7),
        np.full(rows, np.nan),
        random.choice(3, rows, p=[0.8, 0.15, 0.05]),
        random.choice([0, 1, 2, np.nan], rows),
    ]
    return np.column_stack(columns).astype(np.float32)


def numbers(width):
    return Layout(names=tuple(f"x{column}" for column in range(width)), levels=(0,) * width)


@pytest.fixture(scope="module")
def detectors():
    return fit_detectors(traffic(6_000, seed=0), LAYOUT, seed=0)


@pytest.fixture(scope="module")
def later():
    return traffic(3_000, seed=1)


def typical(rows=1):
    return np.tile(np.float32([20, 20, 2, 55_000, 0, 7, np.nan, 0, 0]), (rows, 1))


@each_detector
def test_unusual_rows_score_higher(detectors, later, name):
    odd = traffic(100, seed=2)
    odd[:, AMOUNT] *= 200
    odd[:, COUNT] += 20
    scores = detectors.scores(np.vstack([later, odd]))[name]
    assert roc_auc_score(np.arange(len(scores)) >= len(later), scores) > 0.95


@each_detector
def test_the_scale_is_common_and_holds_for_later_traffic(detectors, later, name):
    scores = detectors.scores(later)[name]
    assert np.median(scores) == pytest.approx(0, abs=0.06)
    assert 0.003 < (scores > 1).mean() < 0.025


@each_detector
def test_the_far_tail_has_no_ties(detectors, name):
    rows = typical(30)
    rows[:, AMOUNT] = np.logspace(6, 35, 30)
    assert (np.diff(detectors.scores(rows)[name]) > 0).all()


@each_detector
def test_a_row_scores_the_same_alone_as_in_any_batch(detectors, later, name):
    together = detectors.scores(later)[name]
    for row in range(0, len(later), 61):
        assert detectors.scores(later[row : row + 1])[name][0] == together[row]
    assert np.array_equal(detectors.scores(later[::-1])[name][::-1], together)
    assert np.array_equal(detectors.scores(np.asfortranarray(later[5:]))[name], together[5:])


def test_contributions_are_the_same_alone_as_in_a_batch(detectors, later):
    together = detectors.contributions(later)
    for row in range(0, len(later), 61):
        assert np.array_equal(detectors.contributions(later[row : row + 1])[0], together[row])


def test_the_score_is_the_blend(detectors, later):
    assert np.array_equal(detectors.score(later), detectors.scores(later)["blend"])


def test_no_rows_give_no_scores(detectors, later):
    assert detectors.score(later[:0]).shape == (0,)
    assert detectors.contributions(later[:0]).shape == (0, 9)


@pytest.mark.parametrize(
    ("column", "value"),
    [(AMOUNT, 1e5), (AMOUNT, np.nan), (COUNT, 30), (FLAG, 1), (CONSTANT, 70), (COUNTRY, 3)],
)
def test_contributions_name_what_is_unusual(detectors, column, value):
    rows = typical(2)
    rows[1, column] = value
    assert detectors.contributions(rows)[1].argmax() == column
    assert detectors.score(rows)[1] > detectors.score(rows)[0] + 0.3


def test_a_common_gap_and_a_column_never_seen_are_not_unusual(detectors):
    rows = typical(3)
    rows[1, SECONDS] = np.nan
    rows[2, EMPTY] = 1e9
    scores = detectors.score(rows)
    assert scores[1] < 0
    assert scores[2] == scores[0]


@pytest.mark.parametrize("name", ["density", "autoencoder"])
def test_common_values_can_be_unusual_together(detectors, name):
    rows = typical(2)
    rows[:, AMOUNT], rows[:, USUAL] = [120, 120], [120, 4]
    fitting, clashing = detectors.scores(rows)[name]
    assert clashing > fitting + 0.3


def test_a_pocket_of_fraud_in_the_history_does_not_become_ordinary():
    history = traffic(6_000, seed=0)
    history[::130] = typical()
    history[::130, AMOUNT], history[::130, COUNT] = 9_000, 25
    assert fit_detectors(history, LAYOUT, seed=0).score(history[:1])[0] > 1


def test_fits_repeat_exactly_even_side_by_side(detectors):
    history = traffic(6_000, seed=0)
    with ThreadPoolExecutor(3) as pool:
        fits = list(pool.map(lambda seed: fit_detectors(history, LAYOUT, seed), [0, 0, 1]))
    assert fits[0] == fits[1] == detectors != fits[2]


@settings(max_examples=12)
@given(
    x=arrays(
        np.float32,
        st.tuples(st.integers(FEWEST_ROWS, 70), st.integers(1, 3)),
        elements=st.floats(width=32),
    )
)
def test_any_numbers_give_finite_scores(x):
    fitted = fit_detectors(x, numbers(x.shape[1]), seed=0)
    extremes = np.float32([np.nan, np.inf, -np.inf, 0, 3e38])[:, None].repeat(x.shape[1], axis=1)
    rows = np.vstack([x, extremes])
    assert np.isfinite([*fitted.scores(rows).values()]).all()
    assert np.isfinite(fitted.contributions(rows)).all()


def test_sixty_rows_are_enough_to_see_the_obvious(later):
    fitted = fit_detectors(traffic(60, seed=0), LAYOUT, seed=0)
    odd = typical()
    odd[0, AMOUNT], odd[0, COUNT] = 50_000, 40
    assert fitted.score(odd)[0] > np.quantile(fitted.score(later), 0.99)


def test_too_few_rows_are_refused():
    with pytest.raises(InputError, match="at least 20 rows"):
        fit_detectors(traffic(FEWEST_ROWS - 1, seed=0), LAYOUT, seed=0)


def test_rows_of_another_width_are_refused(detectors, later):
    with pytest.raises(ValueError, match="9 features"):
        detectors.score(later[:, :5])


def test_json_gives_back_the_same_detectors(detectors, later):
    loaded = Detectors.model_validate_json(detectors.model_dump_json())
    assert loaded == detectors == Detectors.model_validate(detectors.model_dump(mode="json"))
    for name, scores in detectors.scores(later).items():
        assert np.array_equal(loaded.scores(later)[name], scores)


def test_wide_data_stays_small():
    x = np.random.default_rng(0).normal(size=(4_000, 600)).astype(np.float32)
    assert len(fit_detectors(x, numbers(600), seed=0).model_dump_json()) < 2_000_000


def test_no_centre_is_a_single_row():
    x = np.random.default_rng(0).standard_cauchy((600, 4)).astype(np.float32)
    fitted = fit_detectors(x, numbers(4), seed=0)
    assert fitted.clusters.members.array.min() >= 5
    assert fitted.clusters.distances(fitted.encoding.encode(x)).min() > 0


def stored(values):
    array = np.asarray(values, dtype="<f4")
    return {"shape": array.shape, "float32": base64.b64encode(array).decode()}


def test_sound_arrays_of_the_right_shape_are_accepted(detectors):
    saved = detectors.model_dump(mode="json")
    saved["forest"]["columns"] = stored(np.full((100, 256), 8))
    assert Detectors.model_validate_json(json.dumps(saved)).forest.columns.array.min() == 8


@pytest.mark.parametrize(
    ("part", "field", "damage"),
    [
        ("encoding", "levels", [0] * 7 + [3, 200]),
        ("encoding", "levels", [0] * 7 + [-1, 6]),
        ("encoding", "curves", stored(np.ones((8, 5)))),
        ("encoding", "curves", stored(np.zeros((9, 5)))),
        ("clusters", "centres", stored(np.ones((9, 1)))),
        ("clusters", "centres", stored(np.ones(9))),
        ("clusters", "members", {"shape": [500], "float32": "AAAA"}),
        ("density", "neighbours", 0),
        ("forest", "columns", stored(np.full((100, 256), 9))),
        ("forest", "columns", stored(np.full((100, 256), -1))),
        ("forest", "cuts", stored(np.full((100, 256), np.nan))),
        ("forest", "depths", stored(np.ones((100, 128)))),
        ("svm", "weights", stored([1])),
        ("autoencoder", "weights", [stored(np.ones((9, 9)))]),
        ("autoencoder", "biases", []),
        ("scales", "blend", {"median": 0, "unit": 0}),
    ],
)
def test_a_damaged_file_is_refused_before_compiled_code_sees_it(detectors, part, field, damage):
    saved = detectors.model_dump(mode="json")
    saved[part][field] = damage
    with pytest.raises(ValidationError):
        Detectors.model_validate_json(json.dumps(saved))
