"""From a data set to a bundle, using only what was known before its cutoff."""

import difflib
import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from frauddesk.arrays import Floats
from frauddesk.audit import Audit
from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.secrets import schema_to_save
from frauddesk.config import Settings
from frauddesk.data.dataset import Dataset
from frauddesk.errors import InputError
from frauddesk.features import Amount, Feature, GoodCount, Number, SettledCount
from frauddesk.features.declaration import HistoryFeature
from frauddesk.features.defaults import is_fingerprint
from frauddesk.models.calibration import Calibrator
from frauddesk.models.inputs import Inputs
from frauddesk.models.scorer import AnomalyScorer, Ensemble, Scorer
from frauddesk.policy.policy import Policy
from frauddesk.training import thresholds
from frauddesk.training.detectors import RollingDetectors
from frauddesk.training.own_score import fit_own_score, with_scores_checked
from frauddesk.training.prepare import PreparedData, prepare
from frauddesk.training.recipes import FeatureSets
from frauddesk.training.record import (
    absent_where,
    always_given,
    anomaly_record,
    let_through_of,
    lineage_of,
    supervised_record,
)
from frauddesk.training.reference import with_reference
from frauddesk.training.supervised import ScoredPast, SupervisedFit, fit_supervised
from frauddesk.training.thresholds import capacity_policy, cost_policy
from frauddesk.training.trainer import Mixture
from frauddesk.training.training_set import TrainingSet

log = logging.getLogger(__name__)

_TYPICAL_ROWS = 20_000


@dataclass(frozen=True)
class FitResult:
    """A bundle, and what a backtest shows beside it."""

    bundle: Bundle
    inputs: Inputs  # every feature that was tried, for every transaction
    rivals: dict[str, Ensemble]
    anomalies: AnomalyScorer | None  # None beside the user's own scores
    plain_policy: Policy  # with no capacity kept for unusual rows
    prepared: PreparedData  # whose data set and audit replace those that were given
    past: TrainingSet
    tune: Callable[[TrainingSet], Policy]  # learns the policy again, as under other rules
    mixture: Mixture = ()  # the model's recipes; none for an anomaly score
    supervised: SupervisedFit | None = None
    scored: ScoredPast | None = None  # that fit, or the user's own scores


# Small matrix products gain nothing from threads, and their sums would depend on the core count.
@threadpool_limits.wrap(limits=1)  # type: ignore[untyped-decorator]
def fit_bundle(
    dataset: Dataset,
    audit: Audit,
    settings: Settings,
    *,
    with_rivals: bool,
    like: FitResult | None = None,
    prepared: PreparedData | None = None,
) -> FitResult:
    """`like` is a fit with the same features and rules. It saves work and changes no result.

    `prepared` gives features that were computed elsewhere.
    """
    if settings.model == "none":
        raise InputError(
            "--model none has no model to fit or test. It is for frauddesk train FILE, on one "
            "machine; to try rules on stored traffic, use frauddesk policy check."
        )
    prepared = like.prepared if like else prepared or prepare(dataset, audit, settings)
    if settings.own_score:
        prepared = with_scores_checked(prepared, settings)
    earlier = like.supervised if like and like.past.settings.only == settings.only else None
    dataset, plan, features, inputs = (
        prepared.dataset,
        prepared.plan,
        prepared.features,
        prepared.inputs,
    )
    raw_ids = [name for name, feature in features.items() if feature in plan.raw_ids]
    requested = [name for name, feature in features.items() if feature in plan.requested]

    offered = prepared.offered
    if settings.only and not settings.own_score:
        offered, raw_ids = _only(offered, settings.only), []
        requested = list(offered.layout.names)

    past = TrainingSet(dataset, offered, settings)
    past = past.with_challenges(prepared.challenging if settings.challenge else None)
    past = past.under(prepared.ruling())
    # Detectors must work where there are no labels. An id says nothing about what is usual, and
    # an entity's spending level only that it is a large or a small one. Good counts repeat the
    # plain ones. Their score has no direction, so a model that may read it gets refusals only as
    # features of its own.
    learns = dataset.outcomes is not None and settings.model != "anomaly"
    watched = [
        name
        for name, feature in features.items()
        if name in offered.layout.names
        and name not in raw_ids
        and not feature.reads_outcomes
        and not (learns and feature.group == "refusals")
        and (feature.group != "amounts" or name in requested)
        and (not isinstance(feature, GoodCount | SettledCount) or name in requested)
    ]
    detectors = earlier.trainer.detectors if earlier else RollingDetectors(past, watched)
    if dataset.outcomes is None and settings.model not in ("auto", "anomaly"):
        raise InputError(f"--model {settings.model} needs outcomes. Give --label or --labels.")
    mixture: Mixture = ()
    fit: ScoredPast | None = None
    supervised = None
    rivals: dict[str, Ensemble]
    if dataset.outcomes is None or settings.model == "anomaly":
        if settings.balance != "none":
            raise InputError("--balance needs a model of the outcomes. Leave it out.")
        log.info("Fitting anomaly detectors")
        calibrator, rivals = None, {}
        learn = partial(capacity_policy, detectors=detectors)
        policy = plain_policy = learn(past)
        scorer = Scorer(model=None, anomalies=detectors.latest)
        record = anomaly_record(past, detectors)
    else:
        if settings.own_score:
            fit = fit_own_score(past, dataset)
            calibrator, rivals, record = fit.calibrator, {}, fit.record
        else:
            sets = _feature_sets(features, offered.layout.names, raw_ids, requested)
            fit = fit_supervised(past, detectors, sets, with_rivals, earlier)
            calibrator, rivals = thresholds.calibrate(past, fit), fit.rivals
            supervised, record, mixture = fit, supervised_record(past, fit), fit.mixture
        if prepared.every.reads("probability"):
            prepared = prepared.scored(_probability(inputs, past, fit, calibrator, detectors))
            past = past.under(prepared.ruling())
        learn = partial(
            cost_policy,
            fit=fit,
            calibrator=calibrator,
            detectors=detectors,
            share=settings.anomaly_share,
        )
        policy = plain_policy = learn(past)
        if policy.reserved:
            plain_policy = cost_policy(past, fit, calibrator, detectors, share=0)
        needs_detectors = policy.reserved or detectors.name in fit.model.names
        scorer = Scorer(model=fit.model, anomalies=detectors.latest if needs_detectors else None)

    given = {
        "rules": prepared.rules,
        "guarding": prepared.guarding,
        "let_through": let_through_of(settings, scorer),
        "held_for": tuple(rule.checksum for rule in prepared.rules.reviewing),
    }
    policy, plain_policy = policy.changed(**given), plain_policy.changed(**given)

    def tune(other: TrainingSet) -> Policy:
        return learn(other).changed(**given)

    needed = scorer.names
    used = {name: feature for name, feature in features.items() if name in needed}
    read = {column for feature in used.values() for column in feature.columns}
    read |= policy.columns
    lineage = lineage_of(dataset, prepared.audit.excluded, settings)
    bundle = Bundle(
        reading=schema_to_save(dataset, prepared.audit.excluded, read, settings),
        label_delay=dataset.timeline.delay,
        features=used,
        typical=_typical(inputs.rows(past.rows), used),
        scorer=scorer,
        calibrator=calibrator,
        policy=policy,
        record=record.model_copy(update={"notes": (*prepared.notes, *record.notes)}),
        lineage=lineage.model_copy(update={"unreadable": prepared.unreadable}),
    )
    required = always_given(bundle, dataset.transactions, inputs, past.cutoff)
    absent = absent_where(bundle, dataset.transactions, past.cutoff)
    if record.own_score and record.own_score not in required:  # early rows seldom have one
        required += (record.own_score,)
    bundle = bundle.model_copy(update={"required": required, "absent_where": absent})
    bundle = with_reference(bundle, prepared, past, fit)
    anomalies = None if settings.own_score else detectors.latest
    return FitResult(
        bundle,
        inputs,
        rivals,
        anomalies,
        plain_policy,
        prepared,
        past,
        tune,
        mixture,
        supervised,
        fit,
    )


def _probability(
    inputs: Inputs,
    past: TrainingSet,
    fit: ScoredPast,
    calibrator: Calibrator,
    detectors: RollingDetectors,
) -> Floats:
    """Of every transaction. Where the policy learns, it comes from scores made out of time."""
    score = Scorer(model=fit.model, anomalies=None)
    if detectors.name in fit.model.names:
        score = Scorer(model=fit.model, anomalies=detectors.latest)
    scores = score.score(inputs)
    scores[past.rows.start + fit.scored_rows] = fit.scores
    return calibrator.probability(scores)


def _feature_sets(
    features: dict[str, Feature],
    names: tuple[str, ...],
    raw_ids: Collection[str],
    requested: Collection[str],
) -> FeatureSets:
    return FeatureSets(
        offered=tuple(name for name in names if name not in raw_ids),
        of_the_row=tuple(name for name in names if not isinstance(features[name], HistoryFeature)),
        requested=frozenset(requested),
        fingerprints=frozenset(name for name in names if is_fingerprint(features[name])),
    )


def _only(inputs: Inputs, wanted: tuple[str, ...]) -> Inputs:
    names = inputs.layout.names
    for name in sorted(set(wanted) - set(names)):
        close = difflib.get_close_matches(name, names, n=3, cutoff=0)
        raise InputError(f"--only {name} is not a feature. The closest are {', '.join(close)}.")
    return inputs.columns([name for name in names if name in wanted])


def _typical(inputs: Inputs, features: dict[str, Feature]) -> dict[str, float]:
    names = [name for name, feature in features.items() if isinstance(feature, Amount | Number)]
    columns = inputs.rows(slice(-_TYPICAL_ROWS, None)).columns(names).x.T
    return {
        name: float(f"{np.nanmedian(values):.2g}")
        for name, values in zip(names, columns, strict=True)
        if not np.isnan(values).all()
    }
