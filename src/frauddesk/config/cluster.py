"""Settings for running on Spark."""

from pydantic import Field

from frauddesk.config.section import Section


class Cluster(Section):
    spark: str | None = Field(
        None, min_length=1, description="Run on this Spark master, such as local[4] or yarn."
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
