"""The features of one run: the defaults and the user's own, as far as the data allows them."""

from dataclasses import dataclass

from frauddesk.audit import Audit
from frauddesk.config import Settings
from frauddesk.data.dataset import Dataset
from frauddesk.errors import InputError
from frauddesk.features import defaults, places, rows
from frauddesk.features.catalogue import GROUPS, parse_feature
from frauddesk.features.declaration import Feature, Habit, HistoryFeature
from frauddesk.features.defaults import ColumnSurvey
from frauddesk.features.lookback import Past
from frauddesk.features.network.edges import EdgeColumn, EdgeFeature
from frauddesk.features.network.flows import FlowFeature
from frauddesk.features.network.measures import GraphFeature, NeighbourMean
from frauddesk.features.network_defaults import network_features


@dataclass(frozen=True)
class FeaturePlan:
    """The features of one run, and which of them the user asked for."""

    features: tuple[Feature, ...]
    requested: frozenset[Feature]  # the user's own, which are never dropped
    raw_ids: frozenset[Feature]  # used only with plentiful fraud, if they help out of time


def plan_features(dataset: Dataset, audit: Audit, settings: Settings) -> FeaturePlan:
    for group in set(settings.without) - set(GROUPS):
        raise InputError(f"--without {group} is not a feature group. Use {', '.join(GROUPS)}.")
    survey = ColumnSurvey(dataset, audit.excluded)
    emails = [
        name
        for name, column in dataset.schema.columns.items()
        if column.kind == "email" and (name not in audit.excluded or name in audit.keys_only)
    ]

    past = habitual_past(dataset, settings)

    def usable(features: list[Feature]) -> list[Feature]:
        return [
            feature
            for feature in (with_past(feature, past) for feature in features)
            if feature.group not in settings.without
            and not _lacks(feature, dataset)
            and not (isinstance(feature, rows.Category) and not feature.known)
        ]

    declared = [with_past(parse_feature(table), past) for table in settings.features]
    requested = [_requested(feature, dataset, audit, survey) for feature in declared]
    ids = [feature for feature in usable(defaults.raw_ids(survey)) if feature not in requested]
    # A habit that the user declares with another past stands in for the default of that name.
    own = {feature.name: feature for feature in requested if isinstance(feature, Habit)}
    standard = [
        own.get(feature.name, feature) if isinstance(feature, Habit) else feature
        for feature in usable(defaults.default_features(survey, emails))
    ]
    if dataset.transactions.edges is not None and dataset.schema.clock.counts == "step":
        # The steps of a graph need not be days, so a weekday would only tell them apart.
        standard = [feature for feature in standard if not isinstance(feature, rows.Weekday)]
    standard += usable([*network_features(dataset, survey, settings)])
    if not standard and not requested:
        raise InputError(
            f"{dataset.name} has no column to learn from. Name an --amount or an --entity, or "
            "--keep a column that the audit left out."
        )
    features = tuple(dict.fromkeys([*standard, *requested, *ids]))
    return FeaturePlan(features, frozenset(requested), frozenset(ids))


def habitual_past(dataset: Dataset, settings: Settings) -> Past:
    """The transactions that habits are learnt from. Without the time at which a fraud became
    known, leaving it out would give its label away."""
    is_timed = dataset.outcomes is not None and dataset.outcomes.timed
    is_wanted = "outcomes" not in settings.without and settings.model != "anomaly"
    return "good" if is_timed and is_wanted else "paid"


def with_past(feature: Feature, past: Past) -> Feature:
    """A habit is learnt from this past, unless it names its own."""
    if isinstance(feature, Habit) and "past" not in feature.model_fields_set:
        return feature.model_copy(update={"past": past})
    return feature


def _lacks(feature: Feature, dataset: Dataset) -> str | None:
    if feature.reads_amount and dataset.transactions.amount is None:
        return "an amount; give --amount"
    if feature.reads_amount and dataset.schema.amount in dataset.excluded:
        return "the amount, which --ignore keeps for the costs alone"
    if feature.uses_outcomes and not (dataset.outcomes and dataset.outcomes.timed):
        return "to know when outcomes arrived; give --label-time or --label-delay"
    if isinstance(feature, EdgeFeature) and dataset.transactions.edges is None:
        return "an edge list; give --edges"
    if isinstance(feature, FlowFeature) and feature.columns != dataset.schema.transfer:
        return f"--sender {feature.sender} and --receiver {feature.receiver}"
    if isinstance(feature, GraphFeature) and feature.accounts not in (
        None,
        dataset.schema.transfer,
    ):
        return "its accounts to be the --sender and the --receiver"
    return None


def _requested(feature: Feature, dataset: Dataset, audit: Audit, survey: ColumnSurvey) -> Feature:
    """Check one of the user's features against the data, and learn its categories."""
    subject = f"The feature {feature.name}"
    if lack := _lacks(feature, dataset):
        raise InputError(f"{subject} needs {lack}.")
    columns = dataset.schema.columns
    keys = audit.keys_only | {part for entity in dataset.schema.entities for part in entity}
    is_input = isinstance(feature, rows.OneColumn) and not isinstance(feature, rows.EmailDomain)
    for name in feature.columns:
        if name in audit.excluded and (is_input or name not in keys):
            fix = "Use it as a key instead" if name in keys else "If that is wrong, --keep it"
            raise InputError(
                f"{subject} reads {name}, which was left out ({audit.excluded[name]}). {fix}."
            )
        if name not in columns:
            raise InputError(f"{subject} reads {name}, which is none of: {', '.join(columns)}.")
        if is_input and columns[name].kind not in ("number", "category", "date"):
            raise InputError(f"{subject} reads {name}, which is personal. Use it as a key instead.")
    for name, kind in _kinds_needed(feature).items():
        if columns[name].kind != kind:
            raise InputError(f"{subject} needs a {kind}, and {name} is a {columns[name].kind}.")
    if isinstance(feature, rows.Category) and not feature.known:
        return survey.with_levels(feature, defaults.MOST_LEVELS)
    if isinstance(feature, GraphFeature):
        return feature.model_copy(update={"accounts": dataset.schema.transfer})
    return feature


def _kinds_needed(feature: Feature) -> dict[str, str]:
    if isinstance(feature, rows.Age):
        return {feature.column: "date"}
    if isinstance(feature, rows.Number | places.Distance):
        return dict.fromkeys(feature.columns, "number")
    if isinstance(feature, EdgeColumn | NeighbourMean) and feature.column:
        return {feature.column: "number"}
    if isinstance(feature, HistoryFeature):
        measured = set(feature.columns) - set(feature.key) - set(getattr(feature, "of", ()))
        return dict.fromkeys(measured, "number")
    return {}
