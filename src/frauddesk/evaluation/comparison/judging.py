"""Every arm's figures on one period, and the paired differences between arms."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics import average_precision_score, roc_auc_score

from frauddesk.arrays import Floats
from frauddesk.bundle.fit import Fitted
from frauddesk.evaluation import decisions
from frauddesk.evaluation.bootstrap import Estimate, undefined, verdict
from frauddesk.evaluation.comparison.contenders import Play
from frauddesk.evaluation.evidence import Evidence, Figures
from frauddesk.evaluation.ranking import Ranking
from frauddesk.evaluation.today import decide_today
from frauddesk.evaluation.today_figures import against_today
from frauddesk.evaluation.trial import Trial
from frauddesk.models.calibration import log_losses
from frauddesk.parallel import in_parallel
from frauddesk.policy.prices import APPROVE, is_alert


class Judge:
    """All the arms share the rows and the bootstrap's draws, so every difference is paired."""

    def __init__(self, base: Fitted, rows: slice, known_by: int, plays: Mapping[str, Play]) -> None:
        """Only the outcomes known before `known_by` count."""
        self._plays = plays
        self.evidence = evidence = Evidence.of(_trial(base, rows, known_by, plays))
        rankings = in_parallel(
            lambda name: Ranking.of(self._probability(name), evidence.bootstrap), plays
        )
        self._rankings = dict(zip(plays, rankings, strict=True))

    def period(self) -> Figures:
        evidence, trial = self.evidence, self.evidence.trial
        time, clock = trial.dataset.transactions.time[trial.test], trial.dataset.transactions.clock
        return {
            "start": clock.show(time[0]),
            "end": clock.show(time[evidence.counted[-1] if len(evidence.counted) else -1]),
            "rows": len(evidence.counted),
            "frauds": evidence.fraud.sum(),
            "approve_all": (evidence.prices.loss * evidence.fraud).sum(),
            "intervals": {"unit": evidence.clusters.unit, "clusters": evidence.clusters.count},
        }

    def figures(self, name: str) -> Figures:
        play, ranking = self._plays[name], self._rankings[name]
        trial = replace(self.evidence.trial, score=play.probability, decision=play.decision)
        evidence = replace(self.evidence, trial=trial)
        probability, fraud = self._probability(name), evidence.fraud.astype(float)
        catches, workload = decisions.catches(evidence), decisions.workload(evidence)
        approve_all, judged = np.full_like(play.decision, APPROVE), len(fraud) > 0
        return {
            "cost": evidence.cost(play.decision).sum() if judged else None,
            "saving": decisions.saving(evidence, play.decision, approve_all),
            **{key: catches[key] for key in ("precision", "recall", "good_declined")},
            **{key: workload[key] for key in ("reviews_per_day", "declines_per_day")},
            "average_precision": ranking.average_precision,
            "roc_auc": ranking.roc_auc,
            "mean_probability": probability.mean() if judged else None,
            "log_loss": log_losses(probability, fraud).mean() if judged else None,
            "brier": np.square(probability - fraud).mean() if judged else None,
            "today": against_today(evidence, play.decision, trial.today),
        }

    def difference(self, name: str, other: str) -> Figures:
        """What an arm gains over another, each figure with its verdict."""
        evidence, rankings = self.evidence, self._rankings
        made, rival = self._plays[name].decision, self._plays[other].decision
        fraud, bootstrap = evidence.fraud.astype(np.float64), evidence.bootstrap
        own, others = (fraud * is_alert(d[evidence.counted]) for d in (made, rival))
        saved, loss = evidence.cost(rival) - evidence.cost(made), evidence.prices.loss * fraud
        gains = {
            "saving": decisions.total_over(bootstrap, saved, loss),
            "frauds_caught": decisions.total_over(bootstrap, own - others, fraud),
            "average_precision": rankings[name].precision_over(rankings[other]),
            "roc_auc": auc_over(
                rankings[name], rankings[other], self._probability(name), self._probability(other)
            ),
        }
        return {key: {**gain, "verdict": verdict(gain)} for key, gain in gains.items()}

    def part(self, name: str, rows: slice) -> Figures:
        """Plain values on some of the period's rows, such as one fold."""
        evidence, play = self.evidence, self._plays[name]
        inside = (rows.start <= evidence.counted) & (evidence.counted < rows.stop)
        fraud, probability = evidence.fraud[inside], self._probability(name)[inside]
        saved = evidence.prices.loss * evidence.fraud - evidence.cost(play.decision)
        ranked = 0 < fraud.sum() < len(fraud)
        return {
            "saving": saved[inside].sum(),
            "average_precision": average_precision_score(fraud, probability) if ranked else None,
            "roc_auc": roc_auc_score(fraud, probability) if ranked else None,
        }

    def _probability(self, name: str) -> Floats:
        return self._plays[name].probability[self.evidence.counted]


def auc_over(one: Ranking, other: Ranking, score: Floats, other_score: Floats) -> Estimate:
    """The paired difference in ROC AUC. On the unseen cluster they differ more than usual."""
    if np.isnan(one.auc_draws[0]):
        return undefined()
    bootstrap, fraud = one.bootstrap, one.bootstrap.fraud
    places = (rankdata(score) - rankdata(other_score))[fraud]
    gap = 1.5 * float(np.sqrt(np.square(places).mean())) / len(fraud)
    draws = one.auc_draws - other.auc_draws
    return bootstrap.mean(draws, bootstrap.sums(fraud), bootstrap.bunch(fraud), -gap, gap)


def _trial(base: Fitted, rows: slice, known_by: int, plays: Mapping[str, Play]) -> Trial:
    """The first arm's trial, of a data set that ends at `known_by`."""
    dataset, policy, play = base.ruled.dataset, base.bundle.policy, next(iter(plays.values()))
    return Trial(
        settings=base.past.settings,
        dataset=replace(dataset, timeline=replace(dataset.timeline, as_of=known_by - 1)),
        audit=base.ruled.audit,
        fit=base.bundle.record,
        test=rows,
        score=play.probability,
        probability=play.probability,
        decision=play.decision,
        explored=np.zeros(len(play.decision), bool),
        decision_without_exploring=None,
        capacity=policy.capacity,
        bar=policy.review_threshold,
        threshold=policy.decline_threshold,
        rivals={},
        unusualness={},
        importance={},
        labels={},
        reasons=lambda rows: [[] for _ in rows],
        today=decide_today(base.ruled, base.past, policy.capacity, rows),
    )
