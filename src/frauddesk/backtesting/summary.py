"""Every figure of a backtest, as the plain data of `summary.json`."""

from dataclasses import asdict

from frauddesk.backtesting.alternatives import staffing_figures
from frauddesk.backtesting.coefficients import coefficient_figures
from frauddesk.backtesting.evidence import few_frauds, period_figures
from frauddesk.backtesting.explorer import explorer_data
from frauddesk.backtesting.headline import headline
from frauddesk.backtesting.look_ahead import look_ahead_figures
from frauddesk.backtesting.periods import assumptions, timeline_figures
from frauddesk.backtesting.recommendation import recommendation
from frauddesk.backtesting.refits import let_through_figures, refit_figures
from frauddesk.backtesting.release import release_argument
from frauddesk.config.durations import describe_duration
from frauddesk.metrics import decisions
from frauddesk.metrics.baselines import against_today, rule_figures
from frauddesk.metrics.bootstrap import DRAWS
from frauddesk.metrics.challenges import challenge_figures
from frauddesk.metrics.errors import costliest_misses, errors_by_cause, sample_alerts
from frauddesk.metrics.evaluation import Evaluation, Matured, PeriodDecisions
from frauddesk.metrics.figures import Figures, masked, plain
from frauddesk.metrics.groups import amount_bands, entity_pasts
from frauddesk.metrics.ranking import Ranking, cost_curve, threshold_table
from frauddesk.metrics.scores import ageing, compare_detectors, reliability
from frauddesk.metrics.slices import slice_figures
from frauddesk.parallel import in_parallel

SUMMARY_VERSION = 1


def summarise(decided: PeriodDecisions) -> Figures:
    """Strict JSON: whatever is undefined is None. The same trial gives the same summary."""
    evaluation = Evaluation.of(decided)
    tested, *rivals = in_parallel(
        lambda score: Ranking.of(score[evaluation.counted], evaluation.bootstrap),
        [decided.score, *decided.rivals.values()],
    )
    entities = entity_pasts(decided)
    figures = plain(
        {
            "assumptions": masked(assumptions(evaluation)),
            "score_kind": "anomaly" if decided.probability is None else "probability",
            "data": masked(_data(decided)),
            "test": _test(evaluation, tested),
            "currency": decided.dataset.schema.currency,
            "periods": masked(period_figures(evaluation)),
            "few_frauds": few_frauds(evaluation),
            "costs": decided.settings.costs.model_dump(),
            "policy": {
                "capacity": decided.capacity,
                "bar": decided.review_threshold,
                "threshold": decided.threshold,
            },
            "model": masked(_model(decided)),
            "rivals": [
                _rival(name, rival, tested)
                for name, rival in zip(decided.rivals, rivals, strict=True)
            ],
            "anomaly_share": decisions.anomaly_share(evaluation),
            "decline_limit": decisions.decline_limit(evaluation),
            "challenge": masked(challenge_figures(evaluation)),
            "rules": masked(rule_figures(evaluation)),
            "today": masked(against_today(evaluation, decided.decision, decided.today)),
            "audit": masked(_audit(decided)),
            "amounts": amount_bands(evaluation),
            "slices": masked(slice_figures(evaluation, entities)),
            "errors": errors_by_cause(evaluation, entities),
            "staffing": staffing_figures(evaluation),
            "ageing": ageing(evaluation),
            "refits": masked(refit_figures(evaluation, tested)),
            "let_through": let_through_figures(evaluation),
            "look_ahead": look_ahead_figures(evaluation, tested),
            "coefficients": masked(coefficient_figures(evaluation)),
            "thresholds": threshold_table(evaluation),
            "reliability": reliability(evaluation),
            "misses": costliest_misses(evaluation),
            "alerts": sample_alerts(evaluation),
            "timeline": timeline_figures(decided),
            "curves": {"precision_recall": tested.curve, "cost": cost_curve(evaluation)},
            "detectors": compare_detectors(evaluation),
            "explorer": explorer_data(evaluation),
        }
    )
    words: Figures = {
        "headline": headline(figures),
        "release": release_argument(figures, evaluation),
    }
    words["recommendation"] = recommendation(words | figures)
    return {"version": SUMMARY_VERSION, **words, **figures}


def _data(decided: PeriodDecisions) -> Figures:
    dataset = decided.dataset
    return {
        "name": dataset.name,
        **{total: dataset.totals.get(total) for total in ("rows", "frauds", "amount")},
        "labelled": dataset.outcomes is not None,
        "excluded": dataset.excluded | decided.audit.excluded,
        "counts": dataset.counts,
    }


def _test(evaluation: Evaluation, ranking: Ranking) -> Figures:
    decided, counted = evaluation.decided, evaluation.counted
    transactions = decided.dataset.transactions
    labelled, start = decided.dataset.outcomes is not None, decided.dataset.timeline.cutoff
    last = transactions.time[decided.test][counted[-1] if len(counted) else -1]
    matured = Matured.of(decided.dataset, decided.test)
    return {
        "start": transactions.clock.show(start),
        "end": transactions.clock.show(last),
        "length": describe_duration(last - start),
        "all_rows": len(decided.score),
        "rows": len(counted) if labelled else len(decided.score),
        "frauds": evaluation.fraud.sum() if labelled else None,
        "matured": asdict(matured) | {"lacks_legitimate": matured.lacks_legitimate}
        if labelled
        else None,
        "average_precision": ranking.average_precision,
        "roc_auc": ranking.roc_auc,
        **decisions.money(evaluation),
        **decisions.catches(evaluation),
        "workload": decisions.workload(evaluation),
        "hindsight": decisions.hindsight(evaluation),
        "intervals": {
            "unit": masked(evaluation.clusters.unit),
            "clusters": evaluation.clusters.count,
            "bunching": evaluation.clusters.bunching,
            "draws": DRAWS,
        }
        if len(counted)
        else None,
    }


def _model(decided: PeriodDecisions) -> Figures:
    importance = [
        {"feature": name, "label": decided.labels.get(name, name), "importance": size}
        for name, size in decided.importance.items()
    ]
    record = decided.fit.model_dump(exclude={"model", "periods", "notes"})
    return {"name": decided.fit.model, **record, "importance": importance}


def _rival(name: str, rival: Ranking, tested: Ranking) -> Figures:
    return {
        "name": name,
        "average_precision": rival.average_precision,
        "roc_auc": rival.roc_auc,
        "precision_over_tested": rival.precision_over(tested),
        "curve": rival.curve,
    }


def _audit(decided: PeriodDecisions) -> Figures:
    audit = decided.audit
    return {
        "findings": [
            {"topic": finding.topic, "text": finding.text, "serious": finding.serious}
            for finding in audit.findings
        ],
        "delay_curve": audit.delay_curve,
        "unmatured_share": audit.unmatured_share,
    }
