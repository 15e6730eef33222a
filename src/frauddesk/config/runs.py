"""Settings for how a run is made and reported: Spark, comparisons and the report's detail."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from frauddesk.config.section import Names, Section

OPTIONAL_ARMS = ("amount_weights", "lightgbm", "forest", "xgboost", "catboost", "reduced", "groups")
RECORD_VERSION = 1


def _schema_name(name: str) -> str:
    """It goes into SQL as it is."""
    if not re.fullmatch(r"(\w+|`[\w -]+`)(\.(\w+|`[\w -]+`))?", name):
        raise ValueError("write it as SCHEMA or CATALOG.SCHEMA, with `backticks` around odd names")
    return name


class Spark(Section):
    """Settings for running on Spark."""

    spark: str | None = Field(
        None,
        min_length=1,
        description="Run on Spark: a master such as local[4] or yarn, sc://HOST, or active.",
    )
    spark_scratch: Annotated[str, AfterValidator(_schema_name)] | None = Field(
        None, description="Schema for temporary tables, where Spark can't cache."
    )
    sample_rows: int = Field(
        1_000_000, ge=1_000, description="Rows that Spark's driver learns from, beside the frauds."
    )
    task_rows: int = Field(
        500_000, ge=100, le=10**7, description="Rows in one Spark task, which set its memory."
    )
    most_test_rows: int = Field(
        20_000_000, ge=1, description="Most test rows whose results Spark's driver may hold."
    )


class Comparing(Section):
    """Settings of `frauddesk compare`."""

    arm: Names = Field(
        (), description=f"Arm to add: {', '.join(OPTIONAL_ARMS)}, without_GROUP or with_GROUP."
    )
    standard_arms: bool = Field(
        True, description="Run logistic regression, class weights, downsampling and SMOTE."
    )
    folds: int | None = Field(
        None, ge=2, le=20, description="Equal expanding folds, in place of the usual ones."
    )
    trials: int = Field(0, ge=0, le=1000, description="Optuna trials for each library's arm.")


class Recorded(Section):
    """What a run saw, beside its settings."""

    version: int = Field(RECORD_VERSION, le=RECORD_VERSION)
    command: str
    fingerprint: str
    versions: dict[str, str]


class Tracking(Section):
    """Settings for the record of a run."""

    mlflow: bool | None = Field(
        None, description="Log the run to MLflow; compare does if the extra is installed."
    )
    mlflow_experiment: str | None = Field(
        None, min_length=1, description="Log to this MLflow experiment; by default frauddesk."
    )
    recorded: Recorded | None = Field(None, description="The run that wrote this config.")


class Analysis(Section):
    """Settings for the deeper sections of the report."""

    slice_by: Names = Field(
        (),
        max_length=10,
        description="Column to slice the report by; by default the model's main categories.",
    )
    reviews_per_analyst: int = Field(
        50, ge=1, le=10**6, description="Reviews that one analyst does in a day."
    )
    look_ahead: bool = Field(
        False, description="Also show how a shuffled split and instant labels flatter the model."
    )
