import lightgbm
import numpy as np
import pytest

from frauddesk.models.inputs import Inputs, Layout
from frauddesk.models.trees import Trees


@pytest.mark.parametrize(
    "changes",
    [{}, {"num_leaves": 2}, {"extra_trees": True}, {"zero_as_missing": True}, {"min_data": 9999}],
    ids=str,
)
def test_the_compiled_loops_give_what_lightgbm_does(changes):
    random = np.random.default_rng(0)
    x = np.column_stack([random.normal(size=(4000, 3)).round(1), random.integers(0, 70, 4000)])
    fraud = random.random(4000) < 0.1 + 0.3 * (x[:, 3] % 3 == 0) + 0.2 * (x[:, :3] >= 0).mean(
        axis=1
    )
    x[:, 2:][random.random((4000, 2)) < 0.1] = np.nan
    parameters = {"objective": "binary", "verbosity": -1, "num_threads": 1} | changes
    data = lightgbm.Dataset(x, fraud, categorical_feature=[3], params=parameters)
    booster = lightgbm.train(parameters, data, 30)
    trees = Trees(names=tuple("abcd"), text=booster.model_to_string())

    x[:300, 0], x[300:600, 1], x[600:900, 3] = np.nan, -1e-36, 500  # which training never saw
    inputs = Inputs(x.astype(np.float32), Layout(names=tuple("abcd"), levels=(0, 0, 0, 70)))
    margin, shares = trees.margin(inputs), trees.contributions(inputs)
    np.testing.assert_array_equal(margin, booster.predict(inputs.x, raw_score=True, num_threads=1))
    wanted = booster.predict(inputs.x[::7], pred_contrib=True, num_threads=1)[:, :-1]
    np.testing.assert_allclose(shares[::7], wanted, rtol=0, atol=1e-12)

    for row in range(0, 4000, 13):  # live, a row comes alone
        alone = inputs.rows(slice(row, row + 1))
        assert trees.margin(alone) == margin[row]
        np.testing.assert_array_equal(trees.contributions(alone)[0], shares[row])
