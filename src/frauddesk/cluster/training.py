"""Fits on the driver, from a weighted sample whose features were computed over all the rows."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from frauddesk.arrays import Ints, Matrix
from frauddesk.bundle.fit import Fitted, fit_bundle
from frauddesk.bundle.ruled import apply_rules
from frauddesk.cluster.loading import Export
from frauddesk.cluster.sample import AMOUNT, Sample, Sampling, dataset_of, take_sample, with_rows
from frauddesk.cluster.slabs import Slab
from frauddesk.cluster.spread import Spread
from frauddesk.cluster.sweep import Featured, sweep
from frauddesk.config import Settings
from frauddesk.data.audit import audit
from frauddesk.data.audit.arrivals import require_timely_rows
from frauddesk.data.dataset import Dataset
from frauddesk.features import Feature
from frauddesk.policy.learn import default_capacity

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sampled:
    export: Export
    sampling: Sampling
    sample: Sample
    dataset: Dataset  # of the sample


@dataclass(frozen=True)
class Trained:
    fitted: Fitted
    features: list[Feature]  # those of `fitted.inputs`, and then the further ones
    featured: Spread[Featured]


def draw(export: Export, settings: Settings, moments: Ints) -> Sampled:
    """The rows before each of the `moments` are counted on the way."""
    log.info("Sampling %s transactions", f"{len(export.times):,}")
    sampling = Sampling.of(export, settings)
    sample = take_sample(export, sampling, moments)
    return Sampled(export, sampling, sample, dataset_of(export, sample))


def fit(
    sampled: Sampled, settings: Settings, *, tested: bool, further: Sequence[Feature] = ()
) -> Trained:
    """If there is a period to be `tested`, its features are computed too, with some `further`."""
    sampling, timeline, slabs = sampled.sampling, sampled.export.timeline, sampled.export.slabs
    rows = sampled.sample.rows.where(sampling.fitted(sampled.sample.rows))
    dataset = with_rows(sampled.dataset, rows)
    if ((chance := sampling.chance(rows)) < 1).any():
        dataset = replace(dataset, stands_for=1 / chance)
    if len(sampled.export.times) > settings.sample_rows:
        note = _note(sampling, dataset, tested)
        dataset = replace(dataset, assumptions=(*dataset.assumptions, note))

    def marked(slab: Slab) -> Slab:
        in_test = tested & (slab.time >= timeline.cutoff) & (slab.time < timeline.end)
        return replace(slab, wanted=sampling.fitted(slab) | in_test)

    swept: list[tuple[list[Feature], Spread[Featured]]] = []

    def elsewhere(features: Sequence[Feature]) -> Matrix:
        every, width = list(dict.fromkeys([*features, *further])), len(features)
        featured = sweep(replace(slabs, spread=slabs.spread.map(marked)), every, settings.task_rows)
        swept.append((every, featured))
        matrix = np.empty((len(rows), width), np.float32)
        start = 0
        own = featured.map(lambda part: part.x[sampling.fitted(part.slab), :width])
        for x in own.each(slabs.between(int(rows.time[0]), int(rows.time[-1]) + 1)):
            matrix[start : (start := start + len(x))] = x
        return matrix

    log.info("Auditing the columns")
    require_timely_rows(sampled.dataset, settings)
    audited = audit(sampled.dataset, settings, training=dataset)
    ruled = apply_rules(dataset, audited, settings, elsewhere)
    if settings.review_capacity is None and dataset.stands_for is not None:
        days, sizes = map(np.array, zip(*sampled.sample.days.items(), strict=True))
        settings = settings.model_copy(update={"review_capacity": default_capacity(days, sizes)})
    fitted = fit_bundle(dataset, ruled.audit, settings, with_rivals=tested, ruled=ruled)
    return Trained(_requiring_less(fitted, sampled.sample.gappy), *swept[0])


def _requiring_less(fitted: Fitted, gappy: set[str]) -> Fitted:
    """A column that the sample never lacks may be missing from other rows."""
    bundle, money = fitted.bundle, fitted.bundle.reading.money
    gappy = gappy.union(money.signs if money and AMOUNT in gappy else ())
    required = tuple(name for name in bundle.required if name not in gappy)
    return replace(fitted, bundle=bundle.model_copy(update={"required": required}))


def _note(sampling: Sampling, dataset: Dataset, tested: bool) -> str:
    sentences = ["On Spark, the kinds of the columns were judged from a sample of the rows."]
    if not sampling.takes_all:
        sentences.append("So was the audit, whose counts are those of the sample.")
    if (share := sampling.shares[1]) < 1:
        rows = "every known fraud and {}% of the other" if dataset.outcomes else "{}% of the"
        sentences.append(
            f"The model and the policy learnt from {rows.format(f'{100 * share:.2g}')} earlier "
            "transactions, with weights, and the sizes of their periods are estimates."
        )
    figures = ", and the figures of the test period count every row of it" if tested else ""
    return " ".join([*sentences, f"Features read every row{figures}."])
