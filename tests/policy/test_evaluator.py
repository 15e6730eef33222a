"""Conditions give the same hits on many rows as on one at a time."""

import numpy as np
import polars as pl

from frauddesk.policy.evaluator import Evaluator

CONDITIONS = [
    "((v0 > 1.0) AND (v1 = 'a) AND (b') AND (v2 IS NULL))",
    "(((v0 BETWEEN 1.0 AND 2.0) AND (1.0 = 1.0)) AND ((v2 > v0) OR (v1 IS NULL)))",
    "(v0 BETWEEN 1.0 AND 2.0)",
    "(NOT ((v0 > 1.0) AND (v2 > 1.0)))",
    "(listed(0, v1) AND (v0 IS NULL))",
    "((v1 = 'it''s') OR ((v0 < 1.0) AND (v2 < 1.0)))",
    "((v0 > 9.0) AND (v1 = 'x'))",
]


def test_many_rows_hit_as_each_does_alone():
    random, size = np.random.default_rng(0), 6_000
    texts = pl.Series(["a) AND (b", "it's", "x", None]).gather(random.integers(4, size=size))
    numbers = random.choice([0.1, 1, 1.5, 3, np.nan], (2, size))
    operands = [numbers[0], texts, numbers[1].astype(np.float32)]
    evaluator = Evaluator(CONDITIONS, 3, ["x".__eq__])
    alone = np.vstack([evaluator.hits([v[row : row + 1] for v in operands]) for row in range(size)])
    assert alone[:, :-1].any(axis=0).all()
    assert (evaluator.hits(operands) == alone).all()
    assert (evaluator.hits([v[:100] for v in operands]) == alone[:100]).all()
    assert (evaluator.hits([numbers[0].tolist(), texts.to_list(), operands[2]]) == alone).all()
