"""Replays a schedule of refits over the test period, and prices it against the frozen model."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from frauddesk.arrays import Floats, Labels
from frauddesk.bundle.bundle import Bundle
from frauddesk.config import Settings, load_settings
from frauddesk.config.durations import describe_duration, parse_duration
from frauddesk.config.model import REFIT_WINDOW
from frauddesk.data.dataset import Dataset
from frauddesk.data.outcomes import FRAUD, Outcomes, after_challenges, after_declines
from frauddesk.engine.decide import Decisions, decide, overruling
from frauddesk.errors import InputError
from frauddesk.metrics.bootstrap import undefined, verdict
from frauddesk.metrics.challenger import BETTER, ChallengerTest, judge
from frauddesk.metrics.decisions import gain, total_over
from frauddesk.metrics.evaluation import Evaluation, RefitPeriod, RefitReplay
from frauddesk.metrics.figures import Figures
from frauddesk.metrics.ranking import Ranking
from frauddesk.models.inputs import Inputs
from frauddesk.policy.actions import CHALLENGE, DECLINE, REVIEW, Prices, is_alert
from frauddesk.policy.capacity import MemoryLedger
from frauddesk.policy.rows import PolicyRows
from frauddesk.store.list_matching import Listed
from frauddesk.training.fit import FitResult
from frauddesk.training.refit import inherited, refit
from frauddesk.wording import money

log = logging.getLogger(__name__)

MOST_REFITS = 60


@dataclass(frozen=True)
class _Model:
    bundle: Bundle
    inputs: Inputs  # for the test rows
    fitted_at: int

    @classmethod
    def of(cls, fitted: FitResult, test: slice) -> "_Model":
        inputs = fitted.inputs.rows(test).columns(fitted.bundle.all_layout.names)
        return cls(fitted.bundle, inputs, fitted.past.cutoff)


def refit_times(dataset: Dataset, settings: Settings) -> list[int]:
    """When the refits are due. It refuses a schedule that can't be replayed."""
    if settings.refit_every is None:
        return []
    timeline, transactions = dataset.timeline, dataset.transactions
    every, flag = parse_duration(settings.refit_every), f"--refit-every {settings.refit_every}"
    length = int(transactions.time[transactions.count_before(timeline.end) - 1]) - timeline.cutoff
    if not 1 <= length // every <= MOST_REFITS:
        raise InputError(
            f"{flag} makes {length // every:,} refits in a test period of "
            f"{describe_duration(length)}, and 1 to {MOST_REFITS} can be replayed. Change it, or "
            "--test-from."
        )
    if settings.refit_promote == "if-better" and (
        dataset.outcomes is None or every <= (timeline.delay or 0)
    ):
        raise InputError(
            f"With {flag}, no outcome matures while a challenger is in shadow. Give labels and "
            "refit less often than the label delay, or use --refit-promote always."
        )
    return list(range(timeline.cutoff + every, timeline.cutoff + length + 1, every))


@dataclass(frozen=True)
class Replay:
    """The test period as stretches that one model after another decides."""

    dataset: Dataset  # as it was read
    times: Sequence[int]  # at which a new model is due
    listed: Listed  # what the desk's entries say, by the rows' places in the test period
    # A new model at noon does not start the day's reviews again.
    ledger: MemoryLedger = field(default_factory=MemoryLedger)

    @property
    def spans(self) -> list[tuple[int, int]]:
        timeline = self.dataset.timeline
        return list(pairwise([timeline.cutoff, *self.times, timeline.end]))

    def between(self, start: int, end: int) -> slice:
        return slice(*map(self.dataset.transactions.count_before, (start, end)))

    def among_test_rows(self, rows: slice) -> slice:
        first = self.dataset.test.start
        return slice(rows.start - first, rows.stop - first)

    def listed_in(self, rows: slice) -> Listed:
        own = self.among_test_rows(rows)
        return {
            at - own.start: one for at, one in self.listed.items() if own.start <= at < own.stop
        }

    def decide(
        self, bundle: Bundle, inputs: Inputs, rows: slice, *, in_shadow: bool = False
    ) -> Decisions:
        """`inputs` are those of the rows. A model in shadow takes none of the day's reviews."""
        asked, ledger = PolicyRows.of(self.dataset.transactions, rows), self.ledger
        overruled = overruling(self.listed_in(rows))
        return decide(bundle, inputs, asked, None if in_shadow else ledger, overruled=overruled)


def replay_refits(replay: Replay, frozen: FitResult) -> RefitReplay:
    """`frozen` is the model that serves first."""
    routine, times, test = _Routine(replay, frozen), replay.times, replay.dataset.test
    for index, (start, end) in enumerate(replay.spans):
        verdict = problem = None
        if index:
            log.info("Refit %d of %d", index, len(times))
            verdict, problem = routine.promote_if_better(start), routine.refit(start)
        routine.serve(start, end, verdict, problem)
    return RefitReplay(tuple(routine.stretches), routine.decision[test], routine.risk[test])


class _Routine:
    def __init__(self, replay: Replay, frozen: FitResult) -> None:
        self._replay, dataset, test = replay, replay.dataset, replay.dataset.test
        self._for_features, self._test = dataset.outcomes, test
        self._dataset = frozen.prepared.dataset  # without the outcomes that today's policy hid
        self._must_win = frozen.past.settings.refit_promote == "if-better"
        self._champion = _Model.of(frozen, test)
        self._challenger: _Model | None = None
        self.stretches: list[RefitPeriod] = []
        size = len(dataset.transactions)
        self.decision: Labels = np.zeros(size, np.int8)
        self.risk: Floats = np.zeros(size)
        self._chance: Floats = np.zeros(size)
        self._luck = np.random.default_rng(frozen.past.settings.seed).random(size)

    def serve(self, start: int, end: int, verdict: str | None, problem: str | None) -> None:
        model, rows = self._champion, self._replay.between(start, end)
        if rows.start < rows.stop:
            made = self._decide(model, rows)
            self.decision[rows] = made.decision
            self.risk[rows] = made.score if made.probability is None else made.probability
            if made.let_through_chance is not None:
                self._chance[rows] = made.let_through_chance
        record, review_threshold = model.bundle.record, model.bundle.policy.review_threshold
        own = self._replay.among_test_rows(rows)
        self.stretches.append(
            RefitPeriod(start, own, model.fitted_at, record, review_threshold, verdict, problem)
        )

    def refit(self, moment: int) -> str | None:
        """A refit that fails leaves the champion serving, as under cron. Returns why it did."""
        champion = self._champion.bundle
        settings = load_settings(**inherited(champion))
        try:
            fitted = refit(champion, self._known_at(moment), self._for_features, settings)
        except InputError as error:
            return str(error)
        if self._must_win:
            self._challenger = _Model.of(fitted, self._test)
        else:
            self._champion = _Model.of(fitted, self._test)
        return None

    def promote_if_better(self, moment: int) -> str | None:
        model = self._challenger
        if model is None:
            return None
        if (rows := self._replay.between(model.fitted_at, moment)).start == rows.stop:
            return None
        undrawn = model.bundle.policy.changed(let_through=None)
        unaided = replace(model, bundle=model.bundle.revised(policy=undrawn))
        test = ChallengerTest(
            dataset=self._known_at(moment),
            rows=np.arange(rows.start, rows.stop),
            served=self.decision[rows],
            chance=self._chance[rows],
            challenger=self._decide(unaided, rows, in_shadow=True).decision,
            costs=model.bundle.policy.costs,
        )
        verdict: str = judge(test)["verdict"]
        if verdict == BETTER:
            self._champion, self._challenger = model, None
        return verdict

    def _known_at(self, moment: int) -> Dataset:
        timeline = replace(self._dataset.timeline, as_of=moment - 1, cutoff=moment)
        outcomes = self._dataset.outcomes
        outcomes = outcomes and self._left_to_see(outcomes, moment)
        return replace(self._dataset, outcomes=outcomes, timeline=timeline)

    def _left_to_see(self, outcomes: Outcomes, moment: int) -> Outcomes:
        """A file has no results of challenges, so who passed is drawn at the assumed rates."""
        costs, challenged = self._champion.bundle.policy.costs, self.decision == CHALLENGE
        stops, loses = costs.challenge_stop_rate, costs.challenge_abandon_rate
        fraud = outcomes.known_at_end() == FRAUD
        unpassed = challenged & (self._luck < np.where(fraud, stops, loses))
        stopped = unpassed | (self.decision == DECLINE)
        seen = after_declines(outcomes, stopped, self._chance, heard=~stopped)
        passed = challenged & ~unpassed
        return after_challenges(seen, passed, unpassed, stops=stops, loses=loses, now=moment)

    def _decide(self, model: _Model, rows: slice, *, in_shadow: bool = False) -> Decisions:
        inputs = model.inputs.rows(self._replay.among_test_rows(rows))
        return self._replay.decide(model.bundle, inputs, rows, in_shadow=in_shadow)


def refit_figures(evaluation: Evaluation, frozen: Ranking) -> Figures | None:
    """Both are priced on every outcome in the file, although the refits saw only some."""
    decided, replay = evaluation.decided, evaluation.decided.refits
    if replay is None or decided.settings.refit_every is None:
        return None
    refitted = Ranking.of(replay.risk[evaluation.counted], evaluation.bootstrap)
    saved = gain(evaluation, replay.decision, decided.decision)
    every = describe_duration(parse_duration(decided.settings.refit_every))
    return {
        "every": every,
        "window": describe_duration(parse_duration(decided.settings.train_window or REFIT_WINDOW)),
        "promote": decided.settings.refit_promote,
        "frozen": _side(evaluation, decided.decision, frozen),
        "refitted": _side(evaluation, replay.decision, refitted),
        "saving": saved,
        "verdict": verdict(saved) if saved["value"] is not None else None,
        "precision_over_frozen": refitted.precision_over(frozen),
        "stretches": [_stretch(evaluation, replay, stretch) for stretch in replay.stretches],
        "text": _say(every, dict(saved), evaluation.decided.dataset.schema.currency),
    }


def let_through_figures(evaluation: Evaluation) -> Figures | None:
    decided, settings = evaluation.decided, evaluation.decided.settings
    if (chance := decided.let_through_chance) is None or decided.decision_without_draw is None:
        return None
    let = (chance > 0) & (decided.decision != DECLINE)
    loss = Prices.of(evaluation.amount, len(let), settings.costs).loss
    return {
        "share": settings.let_through,
        "to": settings.let_through_to,
        "declines": (chance >= 0).sum(),
        "had_a_chance": (chance > 0).sum(),
        "rows": let.sum(),
        "frauds": (let[evaluation.counted] & evaluation.fraud).sum(),
        "most_in_a_day": np.bincount(evaluation.day, loss * let).max(),
        "cost": gain(evaluation, decided.decision_without_draw, decided.decision),
    }


def _side(evaluation: Evaluation, decision: Labels, ranking: Ranking) -> Figures:
    fraud, made = evaluation.fraud, decision[evaluation.counted]
    return {
        "cost": evaluation.cost(decision).sum() if evaluation.priced else None,
        "average_precision": ranking.average_precision,
        "recall": evaluation.bootstrap.share(fraud & is_alert(made), fraud),
        "good_declined": (~fraud & (made == DECLINE)).sum() if len(made) else None,
        "reviews_per_day": (decision == REVIEW).sum() / evaluation.days,
        "declines_per_day": (decision == DECLINE).sum() / evaluation.days,
    }


def _stretch(evaluation: Evaluation, replay: RefitReplay, stretch: RefitPeriod) -> Figures:
    decided, show = evaluation.decided, evaluation.decided.dataset.transactions.clock.show
    among = evaluation.counted_in(stretch.rows)
    frozen = refitted = None
    saved = undefined()
    if evaluation.priced and len(among):
        old, new = (evaluation.cost(made)[among] for made in (decided.decision, replay.decision))
        frozen, refitted = old.sum(), new.sum()
        at_stake = (evaluation.prices.loss * evaluation.fraud)[among]
        saved = total_over(evaluation.bootstrap_of(among), old - new, at_stake)
    return {
        "start": show(stretch.start),
        "fitted_at": show(stretch.fitted_at),
        "model": stretch.fit.model,
        "fitted_rows": stretch.fit.rows,
        "fitted_frauds": stretch.fit.frauds,
        "bar": stretch.review_threshold,
        "shadow_verdict": stretch.verdict,
        "problem": stretch.problem,
        "rows": len(among),
        "frauds": evaluation.fraud[among].sum(),
        "cost_frozen": frozen,
        "cost_refitted": refitted,
        "saving": saved,
    }


def _say(every: str, saved: Figures, currency: str | None) -> str:
    if saved["value"] is None:
        return f"Refitting every {every} can't be priced: that takes probabilities and frauds."
    if saved["low"] == saved["high"] == 0:
        return f"Refitting every {every} would have changed no counted decision."
    sign = 1 if saved["value"] >= 0 else -1
    ends = sorted(sign * saved[end] + 0.0 for end in ("low", "high"))
    value, low, high = (money(one, currency) for one in (abs(saved["value"]), *ends))
    return (
        f"Refitting every {every} would have {'saved' if sign > 0 else 'cost'} "
        f"{value} more than the frozen model (95% interval: {low} "
        f"to {high}){', which is within chance' if ends[0] <= 0 else ''}."
    )
