"""The logistic baseline's coefficients, per standard deviation of each term."""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy.special import expit, logit

from frauddesk.arrays import Bools, Floats
from frauddesk.config.durations import SECOND, describe_duration
from frauddesk.data.outcomes import UNKNOWN
from frauddesk.features import Feature
from frauddesk.metrics.evaluation import Coefficient, Evaluation
from frauddesk.metrics.figures import Figures
from frauddesk.models.inputs import Inputs
from frauddesk.models.linear import Linear, LinearTerm
from frauddesk.models.scorer import Scorer
from frauddesk.training.fit import FitResult
from frauddesk.wording import number

_MOST_ROWS = 20_000


def baseline_coefficients(fitted: FitResult) -> tuple[Coefficient, ...]:
    baseline = fitted.rivals.get("Logistic regression")
    model = baseline and baseline.members[0][1]
    model = getattr(model, "model", model)  # rebalancing wraps it, to shift the intercept
    if baseline is None or not isinstance(model, Linear):
        return ()
    rows = np.flatnonzero(fitted.past.labels != UNKNOWN)
    sample = fitted.past.inputs.rows(rows[:: -(-len(rows) // _MOST_ROWS)])
    inputs = Scorer(model=baseline, anomalies=fitted.anomalies).extended(sample)
    return standardised(model, inputs.filled(baseline.if_missing), fitted.prepared.features)


def coefficient_figures(evaluation: Evaluation) -> Figures | None:
    """The logistic curve is steepest at 50%, with a slope of a quarter, and flat near 0."""
    decided = evaluation.decided
    if not (decided.coefficients and decided.fit.frauds):
        return None
    rate = decided.fit.frauds / decided.fit.rows
    terms = [
        {
            "feature": term.feature,
            "label": decided.labels.get(term.feature, term.feature),
            "step": term.step,
            "coefficient": term.value,
            "most_change": term.value / 4,
            "change_at_fraud_rate": expit(logit(rate) + term.value) - rate,
            "whole": term.whole,
        }
        for term in decided.coefficients
    ]
    return {"fraud_rate": rate, "terms": terms}


def standardised(
    model: Linear, inputs: Inputs, features: Mapping[str, Feature]
) -> tuple[Coefficient, ...]:
    """Largest first. `inputs` are rows that the model was fitted on."""
    inputs = inputs.columns(model.names)
    shares = model.contributions(inputs)
    found = [
        coefficient
        for (name, term), values, share in zip(
            model.terms.items(), inputs.x.T, shares.T, strict=True
        )
        for coefficient in _of_term(name, term, values.astype(float), share, features.get(name))
        if coefficient.value
    ]
    return tuple(sorted(found, key=lambda coefficient: -abs(coefficient.value)))


def _of_term(
    name: str, term: LinearTerm, values: Floats, share: Floats, feature: Feature | None
) -> Iterator[Coefficient]:
    """`share` is what the term adds to each row's log-odds."""
    missing = np.isnan(values)
    if missing.all():
        return
    if missing.any():
        yield _switch(name, "is missing", missing, share)
    values, share = values[~missing], share[~missing]
    low, high = values.min(), values.max()
    if low == high:
        return
    if term.effects:
        levels = np.minimum(values, len(term.effects) - 1)
        names = {level: _level(feature, term, level) for level in np.unique(levels)}
        options = [_switch(name, text, levels == level, share) for level, text in names.items()]
        # Two levels mirror each other, and then the riskier one is named.
        yield max(options, key=lambda option: (round(abs(option.value), 9), option.value))
    elif ((values == low) | (values == high)).all():
        step = "(yes)" if (low, high) == (0, 1) else f"is {number(high)}, not {number(low)}"
        yield _switch(name, step, values == high, share)
    else:
        spread = np.arcsinh((values - term.centre) / term.scale).std()
        ends = term.centre, term.centre + term.scale * np.sinh(spread)
        step = "from {} to {}".format(*(_value(feature, end) for end in ends))
        yield Coefficient(name, step, float(np.sign(term.slope) * share.std()), None)


def _value(feature: Feature | None, value: float) -> str:
    is_duration = getattr(feature, "statistic", "").startswith("seconds_")
    return describe_duration(value * SECOND) if is_duration else number(value)


def _switch(name: str, step: str, rows: Bools, share: Floats) -> Coefficient:
    """A yes-or-no term: the gap between its rows and the others, times its standard deviation."""
    whole = 0.0 if rows.all() else float(share[rows].mean() - share[~rows].mean())
    return Coefficient(name, step, whole * float(rows.std()), whole)


def _level(feature: Feature | None, term: LinearTerm, level: float) -> str:
    rare = level == len(term.effects) - 1
    return "is a rarer value" if rare or feature is None else f"is {feature.shown(level)}"
