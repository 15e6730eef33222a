"""From a data set to a bundle, using only what was known before its cutoff."""

import difflib
import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from frauddesk.bundle import tuning
from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.lineage import let_through_of, lineage_of
from frauddesk.bundle.live.fields import always_given
from frauddesk.bundle.minutes import anomaly_record, supervised_record
from frauddesk.bundle.past import Past
from frauddesk.bundle.reference.building import with_reference
from frauddesk.bundle.ruled import Ruled, apply_rules
from frauddesk.bundle.secrets import schema_to_save
from frauddesk.bundle.supervised import Supervised, fit_supervised
from frauddesk.bundle.unusual import RollingDetectors
from frauddesk.bundle.workbench import Mixture
from frauddesk.config import Settings
from frauddesk.data.audit import Audit
from frauddesk.data.dataset import Dataset
from frauddesk.errors import InputError
from frauddesk.features import Amount, Feature, Number
from frauddesk.features.declaration import HistoryFeature
from frauddesk.features.defaults import is_basic, is_fingerprint
from frauddesk.features.source import Key
from frauddesk.models.ensemble import Ensemble
from frauddesk.models.inputs import Inputs
from frauddesk.models.scorer import Anomalies, Scorer
from frauddesk.policy.policy import Policy

log = logging.getLogger(__name__)

_TYPICAL_ROWS = 20_000


@dataclass(frozen=True)
class Fitted:
    """A bundle, and what a backtest shows beside it."""

    bundle: Bundle
    inputs: Inputs  # every feature that was tried, for every transaction
    rivals: dict[str, Ensemble]
    anomalies: Anomalies
    plain_policy: Policy  # with no capacity kept for unusual rows
    ruled: Ruled  # whose data set and audit replace those that were given
    past: Past
    tune: Callable[[Past], Policy]  # learns the policy again, as under other rules
    mixture: Mixture = ()  # the chosen recipes; none for an anomaly score
    supervised: Supervised | None = None


# Small matrix products gain nothing from threads, and their sums would depend on the core count.
@threadpool_limits.wrap(limits=1)  # type: ignore[untyped-decorator]
def fit_bundle(
    dataset: Dataset,
    audit: Audit,
    settings: Settings,
    *,
    with_rivals: bool,
    like: Fitted | None = None,
    ruled: Ruled | None = None,
) -> Fitted:
    """`like` is a fit with the same features and rules. It saves work and changes no result.

    `ruled` gives features that were computed elsewhere.
    """
    ruled = like.ruled if like else ruled or apply_rules(dataset, audit, settings)
    earlier = like.supervised if like and like.past.settings.only == settings.only else None
    dataset, plan, features, inputs = ruled.dataset, ruled.plan, ruled.features, ruled.inputs
    raw_ids = [name for name, feature in features.items() if feature in plan.raw_ids]
    requested = [name for name, feature in features.items() if feature in plan.requested]

    offered = inputs
    if settings.only:
        offered, raw_ids = _only(inputs, settings.only), []
        requested = list(offered.layout.names)

    fingerprints = [name for name, feature in features.items() if is_fingerprint(feature)]
    past = Past(dataset, offered, settings, fingerprints).under(ruled.ruling())
    # Detectors must work where there are no labels. An id says nothing about what is usual, and
    # an entity's spending level only that it is a large or a small one.
    watched = [
        name
        for name, feature in features.items()
        if name in offered.layout.names
        and name not in raw_ids
        and not feature.reads_outcomes
        and (feature.group != "amounts" or name in requested)
    ]
    detectors = earlier.bench.detectors if earlier else RollingDetectors(past, watched)
    if dataset.outcomes is None and settings.model not in ("auto", "anomaly"):
        raise InputError(f"--model {settings.model} needs outcomes. Give --label or --labels.")
    mixture: Mixture = ()
    fit = None
    if dataset.outcomes is None or settings.model == "anomaly":
        if settings.balance != "none":
            raise InputError("--balance needs a model of the outcomes. Leave it out.")
        log.info("Fitting anomaly detectors")
        calibrator, rivals = None, {}
        learn = partial(tuning.capacity_policy, detectors=detectors)
        policy = plain_policy = learn(past)
        scorer = Scorer(model=None, anomalies=detectors.latest)
        record = anomaly_record(past, detectors)
    else:
        leaner = _leaner(features, dataset.schema.entities)
        fit = fit_supervised(past, detectors, raw_ids, requested, with_rivals, leaner, earlier)
        calibrator, rivals = tuning.calibrate(past, fit), fit.rivals
        learn = partial(
            tuning.cost_policy,
            fit=fit,
            calibrator=calibrator,
            detectors=detectors,
            share=settings.anomaly_share,
        )
        policy = plain_policy = learn(past)
        if policy.reserved:
            plain_policy = tuning.cost_policy(past, fit, calibrator, detectors, share=0)
        needs_detectors = policy.reserved or detectors.name in fit.model.names
        scorer = Scorer(model=fit.model, anomalies=detectors.latest if needs_detectors else None)
        record, mixture = supervised_record(past, fit), fit.choice.mixture

    given = {"rules": ruled.rules, "let_through": let_through_of(settings, scorer)}
    policy, plain_policy = policy.changed(**given), plain_policy.changed(**given)

    def tune(other: Past) -> Policy:
        return learn(other).changed(**given)

    needed = scorer.names | ruled.rules.reads("feature")
    used = {name: feature for name, feature in features.items() if name in needed}
    read = {column for feature in used.values() for column in feature.columns}
    read |= ruled.rules.reads("column")
    bundle = Bundle(
        reading=schema_to_save(dataset, ruled.audit.excluded, read, settings),
        label_delay=dataset.timeline.delay,
        features=used,
        typical=_typical(inputs.rows(past.rows), used),
        scorer=scorer,
        calibrator=calibrator,
        policy=policy,
        record=record.model_copy(update={"notes": (*ruled.notes, *record.notes)}),
        lineage=lineage_of(dataset, ruled.audit.excluded, settings),
    )
    required = always_given(bundle, dataset.transactions, inputs, past.cutoff)
    bundle = bundle.model_copy(update={"required": required})
    bundle = with_reference(bundle, ruled, past, fit)
    return Fitted(
        bundle, inputs, rivals, detectors.latest, plain_policy, ruled, past, tune, mixture, fit
    )


def _leaner(features: dict[str, Feature], entities: Collection[Key]) -> dict[str, set[str]]:
    """Smaller sets of features for selection to try, by their names in the report."""
    return {
        "without history features": {
            name for name, feature in features.items() if not isinstance(feature, HistoryFeature)
        },
        "with basic history features": {
            name for name, feature in features.items() if is_basic(feature, entities)
        },
    }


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
