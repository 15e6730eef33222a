"""Feature declarations, and the sweep that computes them.

`plan_features` lists a run's features and `compute` turns them into a matrix.
"""

from frauddesk.features.activity import (
    Count,
    CountShare,
    Distinct,
    DistinctShare,
    FirstUse,
    Frequency,
    GoodCount,
    HourDistance,
    IsNew,
    SettledCount,
    SinceLast,
)
from frauddesk.features.amounts import (
    AmountRatio,
    Maximum,
    Mean,
    MeanRatio,
    SmallRun,
    Spread,
    Sum,
    ZScore,
)
from frauddesk.features.declaration import Feature
from frauddesk.features.frauds import (
    FraudRate,
    FraudRun,
    FraudRunAge,
    KnownFrauds,
    LastOutcome,
    SinceFirstFraud,
    SinceFraud,
)
from frauddesk.features.network.edges import EdgeColumn, EdgeFraudHops, EdgeMeasure
from frauddesk.features.network.flows import (
    Cycle,
    Degree,
    Dormancy,
    Fan,
    Flow,
    FlowFrauds,
    PassThrough,
    SinceTransfer,
)
from frauddesk.features.network.measures import (
    CircleSize,
    CommunitySize,
    ComponentSize,
    Coreness,
    FraudHops,
    FraudShare,
    NeighbourMean,
    Neighbours,
    PageRank,
)
from frauddesk.features.places import Distance, DistanceFromLast, Speed
from frauddesk.features.plan import plan_features
from frauddesk.features.refusals import Refusals, RefusalShare
from frauddesk.features.rows import (
    Age,
    Amount,
    Category,
    Cents,
    EmailDomain,
    Hour,
    Mismatch,
    Number,
    Weekday,
)
from frauddesk.features.sweep import compute

__all__ = [
    "Age", "Amount", "AmountRatio", "Category", "Cents", "CircleSize", "CommunitySize",
    "ComponentSize", "Coreness", "Count", "CountShare", "Cycle", "Degree", "Distance",
    "DistanceFromLast", "Distinct", "DistinctShare", "Dormancy", "EdgeColumn", "EdgeFraudHops",
    "EdgeMeasure", "EmailDomain", "Fan", "Feature", "FirstUse", "Flow", "FlowFrauds", "FraudHops",
    "FraudRate", "FraudRun", "FraudRunAge", "FraudShare", "Frequency", "GoodCount", "Hour",
    "HourDistance",
    "IsNew", "KnownFrauds", "LastOutcome", "Maximum", "Mean", "MeanRatio", "Mismatch",
    "NeighbourMean", "Neighbours", "Number", "PageRank", "PassThrough", "RefusalShare", "Refusals",
    "SettledCount", "SinceFirstFraud", "SinceFraud", "SinceLast", "SinceTransfer", "SmallRun",
    "Speed", "Spread", "Sum", "Weekday", "ZScore", "compute", "plan_features",
]  # fmt: skip
