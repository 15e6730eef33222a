"""Every kind of feature, and the way from stored tables back to declarations."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, get_args

from pydantic import Field, TypeAdapter, ValidationError

from frauddesk.errors import InputError
from frauddesk.features import activity, amounts, attempts, frauds, places, refusals, rows
from frauddesk.features.declaration import Feature
from frauddesk.features.network import edges, flows, measures

AnyFeature = Annotated[
    rows.Amount
    | rows.Cents
    | rows.Hour
    | rows.Weekday
    | rows.Number
    | rows.Age
    | rows.Category
    | rows.EmailDomain
    | rows.Mismatch
    | activity.Count
    | activity.GoodCount
    | activity.CountShare
    | activity.SettledCount
    | activity.SinceLast
    | activity.IsNew
    | activity.HourDistance
    | activity.Frequency
    | activity.Distinct
    | activity.DistinctShare
    | activity.FirstUse
    | refusals.Refusals
    | refusals.RefusalShare
    | amounts.Sum
    | amounts.Mean
    | amounts.Spread
    | amounts.Maximum
    | amounts.SmallRun
    | amounts.AmountRatio
    | amounts.ZScore
    | amounts.MeanRatio
    | places.Distance
    | places.DistanceFromLast
    | places.Speed
    | frauds.KnownFrauds
    | frauds.FraudRate
    | frauds.SinceFraud
    | frauds.SinceFirstFraud
    | frauds.LastOutcome
    | frauds.FraudRun
    | frauds.FraudRunAge
    | flows.Degree
    | flows.Fan
    | flows.Flow
    | flows.FlowFrauds
    | flows.SinceTransfer
    | flows.PassThrough
    | flows.Dormancy
    | flows.Cycle
    | measures.Neighbours
    | measures.PageRank
    | measures.Coreness
    | measures.ComponentSize
    | measures.CommunitySize
    | measures.CircleSize
    | measures.FraudShare
    | measures.FraudHops
    | measures.NeighbourMean
    | edges.EdgeMeasure
    | edges.EdgeColumn
    | edges.EdgeFraudHops,
    Field(discriminator="kind"),
]
# A guard's features count rows of the same timestamp, so rules may read them and models may not.
RuleFeature = Annotated[
    AnyFeature
    | attempts.Attempts
    | attempts.DaysKnown
    | attempts.NewPayers
    | attempts.ReturningPayers
    | attempts.Surge
    | attempts.NewRefused
    | attempts.ReturningRefused,
    Field(discriminator="kind"),
]
KINDS: tuple[type[Feature], ...] = get_args(get_args(AnyFeature)[0])
GROUPS = tuple(dict.fromkeys(kind.group for kind in KINDS))


def parse_feature(table: dict[str, Any]) -> Feature:
    try:
        return TypeAdapter[Feature](AnyFeature).validate_python(table)
    except ValidationError as error:
        problem = error.errors()[0]
        field = ("kind", "combination", *problem["loc"][1:])[min(len(problem["loc"]), 2)]
        reason = problem["msg"].removeprefix("Value error, ")
        raise InputError(f"The feature {table} has a wrong {field}: {reason}.") from None


def check_live(features: Iterable[Feature]) -> None:
    """Refuse features that can't be computed for one transaction as it arrives."""
    if names := [feature.name for feature in features if isinstance(feature, edges.EdgeFeature)]:
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        raise InputError(
            f"This model can't run live, because it reads an edge list: {', '.join(names[:3])}"
            f"{more}. Use frauddesk score with --edges, or train again without --edges."
        )


def unique_names(features: Sequence[Feature]) -> tuple[str, ...]:
    """The features' names. A user's column keeps its own, and a later namesake gets a number."""
    names: dict[int, str] = {}
    taken: set[str] = set()
    plain = (rows.Number, rows.Category)
    for index, feature in sorted(enumerate(features), key=lambda pair: type(pair[1]) not in plain):
        name, copy = feature.name, 1
        while name in taken:
            copy += 1
            name = f"{feature.name}_{copy}"
        names[index] = name
        taken.add(name)
    return tuple(names[index] for index in range(len(features)))
