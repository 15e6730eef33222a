"""`frauddesk score`."""

import logging
from pathlib import Path

import numpy as np

from frauddesk.api.bundles import find_bundle
from frauddesk.bundle.bundle import Bundle
from frauddesk.config import load_settings
from frauddesk.data.files import Source
from frauddesk.data.files.read import Sources, listed, paths_of
from frauddesk.data.output import check_table_path, check_targets, write_table
from frauddesk.data.scoring_data import load_for_scoring
from frauddesk.engine.decide import decide
from frauddesk.engine.tables import (
    ScoreResult,
    alerts,
    count_decisions,
    decided_table,
    notes_on,
    riskiest,
)
from frauddesk.errors import InputError
from frauddesk.policy.rows import PolicyRows
from frauddesk.spark.score import ScoreOptions, score_on_spark
from frauddesk.spark.session import is_spark_frame

log = logging.getLogger(__name__)


def score(
    bundle: Bundle | str | Path,
    file: Source,
    *,
    history: Source | None = None,
    labels: Sources | None = None,
    edges: Sources | None = None,
    top: int | None = None,
    reasons: bool = False,
    out: str | Path | None = None,
    spark: str | None = None,
    spark_scratch: str | None = None,
    task_rows: int | None = None,
    skip_shifted: bool = False,
) -> ScoreResult:
    """Decide on new transactions, each as it arrives.

    `history` holds earlier transactions and `labels` their outcomes, for features to look back
    on. `top` keeps only that many of the riskiest rows, ranked and with reasons; `reasons`
    explains every review and decline. `out` is a Parquet or CSV file. `edges` holds the links
    between transactions. The other keywords are the settings of those names.
    """
    outcomes, links = listed(labels), listed(edges)
    cluster = load_settings(
        spark=spark, spark_scratch=spark_scratch, task_rows=task_rows, skip_shifted=skip_shifted
    )
    if top is not None and top < 1:
        raise InputError(f"--top is {top}. Give 1 or more.")
    if out is not None:
        check_table_path(Path(out))
        check_targets([Path(out)], paths_of([file, history, *outcomes, *links]))
    bundle = find_bundle(bundle)
    bundle.policy.rules.check()

    log.info("Reading the transactions")
    if spark or any(map(is_spark_frame, [file, history, *outcomes])):
        if links:
            raise InputError("--edges can't run on Spark. Leave out --spark.")
        asked = ScoreOptions(top, reasons, None if out is None else Path(out))
        return score_on_spark(bundle, [file, history], outcomes, asked, cluster)
    schema = bundle.reading
    batch = load_for_scoring(
        schema.model_copy(update={"skip_shifted": True}) if skip_shifted else schema,
        file,
        history,
        outcomes,
        delay=bundle.label_delay,
        needed=bundle.columns,
        edges=links,
    )
    log.info("Deciding")
    rows = np.flatnonzero(batch.new)
    inputs = bundle.inputs(batch.transactions, batch.outcomes).rows(rows)
    assessed = decide(bundle, inputs, PolicyRows.of(batch.transactions, rows))
    known = batch.outcomes.known_at_end() if batch.outcomes and batch.has_labels else None
    shown = riskiest(assessed.score, top) if top else alerts(assessed) if reasons else None
    table = decided_table(bundle, batch.transactions, rows, known, inputs, assessed, shown)
    if top and shown is not None:
        table = table[shown].with_row_index("rank", offset=1)
    else:
        table = table.sort("row")
    if out is not None:
        write_table(table, out)
    notes = notes_on(bundle, batch.counts, history=not batch.new.all(), labels=batch.has_labels)
    return ScoreResult(table, count_decisions(assessed.decision, bundle.policy), notes)
