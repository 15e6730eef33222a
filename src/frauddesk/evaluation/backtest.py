"""Fits on the past and decides the test period, as it would have happened."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from frauddesk.arrays import Ints
from frauddesk.bundle import explain
from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.fit import fit_bundle
from frauddesk.bundle.refit import windowed
from frauddesk.config import Settings
from frauddesk.data.audit import audit
from frauddesk.data.audit.arrivals import require_timely_rows
from frauddesk.data.dataset import Dataset
from frauddesk.engine.decide import Decisions, decide
from frauddesk.evaluation.groups import chosen_columns
from frauddesk.evaluation.look_ahead import look_ahead_scores
from frauddesk.evaluation.refits import refit_times, replay_refits
from frauddesk.evaluation.today import decide_today
from frauddesk.evaluation.trial import Trial
from frauddesk.evaluation.trying import Scored, rival_scores, trial_of
from frauddesk.models.reasons import Reason
from frauddesk.policy.prices import is_alert
from frauddesk.policy.rows import PolicyRows

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Backtest:
    bundle: Bundle
    assessment: Decisions
    trial: Trial


def run_backtest(dataset: Dataset, settings: Settings) -> Backtest:
    chosen_columns(dataset, settings)  # refuses a wrong name before the long fit
    due, as_read = refit_times(dataset, settings), windowed(dataset, settings.train_window)
    log.info("Auditing the columns")
    require_timely_rows(dataset, settings)
    fitted = fit_bundle(as_read, audit(as_read, settings), settings, with_rivals=True)
    ruled, dataset = fitted.ruled, fitted.ruled.dataset
    bundle, transactions, test = fitted.bundle, dataset.transactions, dataset.test

    log.info("Deciding the test period")
    tried = fitted.inputs.rows(test)
    inputs = tried.columns(bundle.layout.names)
    assessed = decide(bundle, inputs, PolicyRows.of(transactions, test))

    def reasons(rows: Ints) -> list[list[Reason]]:
        return explain.reasons(
            bundle, inputs.rows(rows), assessed.explored[rows], assessed.hits[rows]
        )

    scored = Scored(
        dataset=dataset,
        test=test,
        assessed=assessed,
        hits={rule.setting.name: rule.hits[test] for rule in ruled.applied},
        rivals=rival_scores(fitted.rivals, fitted.anomalies, bundle, tried, assessed.score),
        unusualness=fitted.anomalies.scores(tried),
        importance=explain.importance(bundle, inputs, is_alert(assessed.decision)),
        missing=lambda name: np.isnan(inputs.columns([name]).x[:, 0]),
        reasons=reasons,
    )
    trial = replace(
        trial_of(fitted, scored, settings),
        today=decide_today(ruled, fitted.past, bundle.policy.capacity, test),
        look_ahead=look_ahead_scores(fitted, test) if settings.look_ahead else {},
        refits=replay_refits(as_read, fitted, test, due) if due else None,
    )
    return Backtest(bundle, assessed, trial)
