"""Every figure of a backtest, as the plain data of `summary.json`."""

from dataclasses import asdict

from frauddesk.config.durations import describe_duration
from frauddesk.evaluation import decisions
from frauddesk.evaluation.ageing import ageing
from frauddesk.evaluation.amounts import amount_bands
from frauddesk.evaluation.assumptions import assumptions
from frauddesk.evaluation.bootstrap import DRAWS
from frauddesk.evaluation.coefficients import coefficient_figures
from frauddesk.evaluation.cutoffs import cost_curve, threshold_table
from frauddesk.evaluation.detectors import compare_detectors
from frauddesk.evaluation.entities import entity_pasts
from frauddesk.evaluation.errors import errors_by_cause
from frauddesk.evaluation.evidence import Evidence, Figures, Matured
from frauddesk.evaluation.examples import costliest_misses, sample_alerts
from frauddesk.evaluation.explorer import explorer_data
from frauddesk.evaluation.headline import headline
from frauddesk.evaluation.look_ahead import look_ahead_figures
from frauddesk.evaluation.periods import timeline_figures
from frauddesk.evaluation.plain import masked, plain
from frauddesk.evaluation.ranking import Ranking
from frauddesk.evaluation.refit_figures import let_through_figures, refit_figures
from frauddesk.evaluation.release import release_argument
from frauddesk.evaluation.reliability import reliability
from frauddesk.evaluation.rules import rule_figures
from frauddesk.evaluation.slices import slice_figures
from frauddesk.evaluation.staffing import staffing_figures
from frauddesk.evaluation.today_figures import against_today
from frauddesk.evaluation.trial import Trial
from frauddesk.parallel import in_parallel

SUMMARY_VERSION = 1


def summarise(trial: Trial) -> Figures:
    """Strict JSON: whatever is undefined is None. The same trial gives the same summary."""
    evidence = Evidence.of(trial)
    tested, *rivals = in_parallel(
        lambda score: Ranking.of(score[evidence.counted], evidence.bootstrap),
        [trial.score, *trial.rivals.values()],
    )
    entities = entity_pasts(trial)
    figures = plain(
        {
            "assumptions": masked(assumptions(evidence)),
            "score_kind": "anomaly" if trial.probability is None else "probability",
            "data": masked(_data(trial)),
            "test": _test(evidence, tested),
            "costs": trial.settings.costs.model_dump(),
            "policy": {"capacity": trial.capacity, "bar": trial.bar, "threshold": trial.threshold},
            "model": masked(_model(trial)),
            "rivals": [
                _rival(name, rival, tested)
                for name, rival in zip(trial.rivals, rivals, strict=True)
            ],
            "anomaly_share": decisions.anomaly_share(evidence),
            "rules": masked(rule_figures(evidence)),
            "today": masked(against_today(evidence, trial.decision, trial.today)),
            "audit": masked(_audit(trial)),
            "amounts": amount_bands(evidence),
            "slices": masked(slice_figures(evidence, entities)),
            "errors": errors_by_cause(evidence, entities),
            "staffing": staffing_figures(evidence),
            "ageing": ageing(evidence),
            "refits": masked(refit_figures(evidence, tested)),
            "let_through": let_through_figures(evidence),
            "look_ahead": look_ahead_figures(evidence, tested),
            "coefficients": masked(coefficient_figures(evidence)),
            "thresholds": threshold_table(evidence),
            "reliability": reliability(evidence),
            "misses": costliest_misses(evidence),
            "alerts": sample_alerts(evidence),
            "timeline": timeline_figures(trial),
            "curves": {"precision_recall": tested.curve, "cost": cost_curve(evidence)},
            "detectors": compare_detectors(evidence),
            "explorer": explorer_data(evidence),
        }
    )
    words = {"headline": headline(figures), "release": release_argument(figures, evidence)}
    return {"version": SUMMARY_VERSION, **words, **figures}


def _data(trial: Trial) -> Figures:
    dataset = trial.dataset
    return {
        "name": dataset.name,
        **{total: dataset.totals.get(total) for total in ("rows", "frauds", "amount")},
        "labelled": dataset.outcomes is not None,
        "excluded": dataset.excluded | trial.audit.excluded,
        "counts": dataset.counts,
    }


def _test(evidence: Evidence, ranking: Ranking) -> Figures:
    trial, counted = evidence.trial, evidence.counted
    transactions = trial.dataset.transactions
    labelled, start = trial.dataset.outcomes is not None, trial.dataset.timeline.cutoff
    last = transactions.time[trial.test][counted[-1] if len(counted) else -1]
    matured = Matured.of(trial.dataset, trial.test)
    return {
        "start": transactions.clock.show(start),
        "end": transactions.clock.show(last),
        "length": describe_duration(last - start),
        "all_rows": len(trial.score),
        "rows": len(counted) if labelled else len(trial.score),
        "frauds": evidence.fraud.sum() if labelled else None,
        "matured": asdict(matured) | {"lacks_legitimate": matured.lacks_legitimate}
        if labelled
        else None,
        "average_precision": ranking.average_precision,
        "roc_auc": ranking.roc_auc,
        **decisions.money(evidence),
        **decisions.catches(evidence),
        "workload": decisions.workload(evidence),
        "hindsight": decisions.hindsight(evidence),
        "intervals": {
            "unit": masked(evidence.clusters.unit),
            "clusters": evidence.clusters.count,
            "bunching": evidence.clusters.bunching,
            "draws": DRAWS,
        }
        if len(counted)
        else None,
    }


def _model(trial: Trial) -> Figures:
    importance = [
        {"feature": name, "label": trial.labels.get(name, name), "importance": size}
        for name, size in trial.importance.items()
    ]
    record = trial.fit.model_dump(exclude={"model", "periods", "notes"})
    return {"name": trial.fit.model, **record, "importance": importance}


def _rival(name: str, rival: Ranking, tested: Ranking) -> Figures:
    return {
        "name": name,
        "average_precision": rival.average_precision,
        "roc_auc": rival.roc_auc,
        "precision_over_tested": rival.precision_over(tested),
        "curve": rival.curve,
    }


def _audit(trial: Trial) -> Figures:
    audit = trial.audit
    return {
        "findings": [
            {"topic": finding.topic, "text": finding.text, "serious": finding.serious}
            for finding in audit.findings
        ],
        "delay_curve": audit.delay_curve,
        "unmatured_share": audit.unmatured_share,
    }
