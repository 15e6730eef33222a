"""Every arm's figures and their paired differences, and which arm wins on the folds."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics import average_precision_score, roc_auc_score

from frauddesk.arrays import Floats
from frauddesk.backtesting.alternatives import decide_today
from frauddesk.comparison.arms import DEFAULT
from frauddesk.comparison.fitting import ArmDecisions
from frauddesk.metrics import decisions
from frauddesk.metrics.baselines import against_today, today_sentences
from frauddesk.metrics.bootstrap import Estimate, undefined, verdict
from frauddesk.metrics.evaluation import Evaluation, PeriodDecisions
from frauddesk.metrics.figures import Figures
from frauddesk.metrics.ranking import Ranking
from frauddesk.models.calibration import log_losses
from frauddesk.parallel import in_parallel
from frauddesk.policy.actions import APPROVE, is_alert
from frauddesk.training.fit import FitResult
from frauddesk.wording import counted, money, with_interval

RULE = (
    "An arm replaces the default if, on the folds, it clearly saves more money, or clearly ranks "
    "better (average precision) and saves no less. Of several, the one that saves most wins."
)


class ArmMetrics:
    """Every arm's figures on one period.

    All the arms share the rows and the bootstrap's draws, so every difference is paired.
    """

    def __init__(
        self, base: FitResult, rows: slice, known_by: int, plays: Mapping[str, ArmDecisions]
    ) -> None:
        """Only the outcomes known before `known_by` count."""
        self._plays = plays
        self.evaluation = evaluation = Evaluation.of(_decided(base, rows, known_by, plays))
        rankings = in_parallel(
            lambda name: Ranking.of(self._probability(name), evaluation.bootstrap), plays
        )
        self._rankings = dict(zip(plays, rankings, strict=True))

    def period(self) -> Figures:
        evaluation, decided = self.evaluation, self.evaluation.decided
        time, clock = (
            decided.dataset.transactions.time[decided.test],
            decided.dataset.transactions.clock,
        )
        return {
            "start": clock.show(time[0]),
            "end": clock.show(time[evaluation.counted[-1] if len(evaluation.counted) else -1]),
            "rows": len(evaluation.counted),
            "frauds": evaluation.fraud.sum(),
            "approve_all": (evaluation.prices.loss * evaluation.fraud).sum(),
            "intervals": {"unit": evaluation.clusters.unit, "clusters": evaluation.clusters.count},
        }

    def figures(self, name: str) -> Figures:
        play, ranking = self._plays[name], self._rankings[name]
        decided = replace(self.evaluation.decided, score=play.probability, decision=play.decision)
        evaluation = replace(self.evaluation, decided=decided)
        probability, fraud = self._probability(name), evaluation.fraud.astype(float)
        catches, workload = decisions.catches(evaluation), decisions.workload(evaluation)
        approve_all, judged = np.full_like(play.decision, APPROVE), len(fraud) > 0
        return {
            "cost": evaluation.cost(play.decision).sum() if judged else None,
            "saving": decisions.saving(evaluation, play.decision, approve_all),
            **{key: catches[key] for key in ("precision", "recall", "good_declined")},
            **{key: workload[key] for key in ("reviews_per_day", "declines_per_day")},
            **{key: workload[key] for key in workload.keys() & {"challenges_per_day"}},
            "average_precision": ranking.average_precision,
            "roc_auc": ranking.roc_auc,
            "mean_probability": probability.mean() if judged else None,
            "log_loss": log_losses(probability, fraud).mean() if judged else None,
            "brier": np.square(probability - fraud).mean() if judged else None,
            "today": against_today(evaluation, play.decision, decided.today),
        }

    def difference(self, name: str, other: str) -> Figures:
        """What an arm gains over another, each figure with its verdict."""
        evaluation, rankings = self.evaluation, self._rankings
        made, rival = self._plays[name].decision, self._plays[other].decision
        fraud, bootstrap = evaluation.fraud.astype(np.float64), evaluation.bootstrap
        own, others = (fraud * is_alert(d[evaluation.counted]) for d in (made, rival))
        saved, loss = evaluation.cost(rival) - evaluation.cost(made), evaluation.prices.loss * fraud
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
        evaluation, play = self.evaluation, self._plays[name]
        inside = (rows.start <= evaluation.counted) & (evaluation.counted < rows.stop)
        fraud, probability = evaluation.fraud[inside], self._probability(name)[inside]
        saved = evaluation.prices.loss * evaluation.fraud - evaluation.cost(play.decision)
        ranked = 0 < fraud.sum() < len(fraud)
        return {
            "saving": saved[inside].sum(),
            "average_precision": average_precision_score(fraud, probability) if ranked else None,
            "roc_auc": roc_auc_score(fraud, probability) if ranked else None,
        }

    def _probability(self, name: str) -> Floats:
        return self._plays[name].probability[self.evaluation.counted]


def auc_over(one: Ranking, other: Ranking, score: Floats, other_score: Floats) -> Estimate:
    """The paired difference in ROC AUC. On the unseen cluster they differ more than usual."""
    if np.isnan(one.auc_draws[0]):
        return undefined()
    bootstrap, fraud = one.bootstrap, one.bootstrap.fraud
    places = (rankdata(score) - rankdata(other_score))[fraud]
    gap = 1.5 * float(np.sqrt(np.square(places).mean())) / len(fraud)
    draws = one.auc_draws - other.auc_draws
    return bootstrap.mean(draws, bootstrap.sums(fraud), bootstrap.bunch(fraud), -gap, gap)


def _decided(
    base: FitResult, rows: slice, known_by: int, plays: Mapping[str, ArmDecisions]
) -> PeriodDecisions:
    """The first arm's trial, of a data set that ends at `known_by`."""
    dataset, policy, play = base.prepared.dataset, base.bundle.policy, next(iter(plays.values()))
    return PeriodDecisions(
        settings=base.past.settings,
        dataset=replace(dataset, timeline=replace(dataset.timeline, as_of=known_by - 1)),
        audit=base.prepared.audit,
        fit=base.bundle.record,
        test=rows,
        score=play.probability,
        probability=play.probability,
        decision=play.decision,
        explored=np.zeros(len(play.decision), bool),
        decision_without_exploring=None,
        capacity=policy.capacity,
        review_threshold=policy.review_threshold,
        threshold=policy.decline_threshold,
        rivals={},
        unusualness={},
        importance={},
        labels={},
        reasons=lambda rows: [[] for _ in rows],
        today=decide_today(base.prepared, base.past, policy.capacity, rows),
    )


def choose_arm(over_default: Mapping[str, Figures]) -> str:
    """From each arm's paired differences to the default."""
    savings = {
        name: gains["saving"]["value"] or 0
        for name, gains in over_default.items()
        if gains["saving"]["verdict"] == "better"
        or (
            gains["average_precision"]["verdict"] == "better"
            and (gains["saving"]["value"] or 0) >= 0
        )
    }
    return max(savings, key=savings.__getitem__, default=DEFAULT)


def headline(summary: Figures) -> list[str]:
    arms, chosen = summary["arms"], summary["chosen"]
    folds, test = arms[chosen]["folds"], arms[chosen]["test"]
    evaluation = f"{len(summary['folds']['each'])} folds with "
    evaluation += counted(summary["folds"]["frauds"], "fraud")
    if chosen == DEFAULT:
        sentences = [
            "Keep the default model.",
            f"No other arm is clearly better on {evaluation}.",
        ]
    else:
        gain = folds["over_default"]["saving"]
        ranks = "" if gain["verdict"] == "better" else "ranks clearly better and "
        sentences = [
            f"Choose {chosen}.",
            f"On {evaluation} it {ranks}{_saves(gain, summary)}.",
        ]
    for found, opening in (("worse", "Clearly costlier"), ("better", "Clearly cheaper")):
        if names := [
            name
            for name, arm in arms.items()
            if name not in (DEFAULT, chosen)
            and arm["folds"]["over_default"]["saving"]["verdict"] == found
        ]:
            sentences.append(f"{opening} than the default: {', '.join(names)}.")
    # Other arms may just have been named, so "it" would not say whose figures these are.
    subject = "The default" if chosen == DEFAULT else f"The chosen arm, {chosen},"
    return [*sentences, _on_test(summary, test), *today_sentences(test["today"], subject)]


def _on_test(summary: Figures, test: Figures) -> str:
    if not summary["test"]["frauds"]:
        return "The test period has no fraud that counts, so it can't check the choice."
    opening = "On the test period, scored after the choice, "
    if not (gains := test["over_default"]):
        return f"{opening}the default {_saves(test['saving'], summary, 'approving everything')}."
    verdict = {
        "better": "which confirms the choice",
        "worse": "which contradicts the choice",
        "can't tell": "which can't tell them apart",
    }[gains["saving"]["verdict"]]
    return f"{opening}{summary['chosen']} {_saves(gains['saving'], summary)}, {verdict}."


def _saves(gain: Figures, summary: Figures, over: str = "the default") -> str:
    shown = partial(money, currency=summary.get("currency"))
    return f"saves {with_interval(gain, shown, f' over {over}')}"
