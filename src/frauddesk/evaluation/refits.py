"""Replays a schedule of refits over the test period, as the service and cron would run it."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from frauddesk.arrays import Floats, Labels
from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.fit import Fitted
from frauddesk.bundle.refit import inherited, refit
from frauddesk.config import Settings, load_settings
from frauddesk.config.durations import describe_duration, parse_duration
from frauddesk.data.dataset import Dataset
from frauddesk.data.hidden import after_declines
from frauddesk.engine.decide import Decisions, decide
from frauddesk.errors import InputError
from frauddesk.evaluation.duel import BETTER, Duel, judge
from frauddesk.evaluation.trial import Replay, Stretch
from frauddesk.models.inputs import Inputs
from frauddesk.policy.capacity import MemoryLedger
from frauddesk.policy.prices import DECLINE
from frauddesk.policy.rows import PolicyRows

log = logging.getLogger(__name__)

MOST_REFITS = 60


@dataclass(frozen=True)
class _Model:
    bundle: Bundle
    inputs: Inputs  # for the test rows
    fitted_at: int

    @classmethod
    def of(cls, fitted: Fitted, test: slice) -> "_Model":
        inputs = fitted.inputs.rows(test).columns(fitted.bundle.layout.names)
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


def replay_refits(dataset: Dataset, frozen: Fitted, test: slice, times: list[int]) -> Replay:
    """`dataset` is as it was read, and `frozen` is the model that serves first."""
    routine = _Routine(dataset, frozen, test)
    starts = [dataset.timeline.cutoff, *times]
    for number, (start, end) in enumerate(zip(starts, [*times, dataset.timeline.end], strict=True)):
        verdict = problem = None
        if number:
            log.info("Refit %d of %d", number, len(times))
            verdict, problem = routine.promote_if_better(start), routine.refit(start)
        routine.serve(start, end, verdict, problem)
    return Replay(tuple(routine.stretches), routine.decision[test], routine.risk[test])


class _Routine:
    def __init__(self, dataset: Dataset, frozen: Fitted, test: slice) -> None:
        self._for_features, self._test = dataset.outcomes, test
        self._dataset = frozen.ruled.dataset  # without the outcomes that today's policy hid
        self._must_win = frozen.past.settings.refit_promote == "if-better"
        self._champion = _Model.of(frozen, test)
        self._challenger: _Model | None = None
        self._ledger = MemoryLedger()  # a refit at noon does not start the day's reviews again
        self.stretches: list[Stretch] = []
        size = len(dataset.transactions)
        self.decision: Labels = np.zeros(size, np.int8)
        self.risk: Floats = np.zeros(size)
        self._chance: Floats = np.zeros(size)

    def serve(self, start: int, end: int, verdict: str | None, problem: str | None) -> None:
        model, rows = self._champion, self._between(start, end)
        if rows.start < rows.stop:
            made = self._decide(model, rows, self._ledger)
            self.decision[rows] = made.decision
            self.risk[rows] = made.score if made.probability is None else made.probability
            if made.let_through_chance is not None:
                self._chance[rows] = made.let_through_chance
        record, bar = model.bundle.record, model.bundle.policy.review_threshold
        own = self._among_test_rows(rows)
        self.stretches.append(Stretch(start, own, model.fitted_at, record, bar, verdict, problem))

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
        if model is None or (rows := self._between(model.fitted_at, moment)).start == rows.stop:
            return None
        undrawn = model.bundle.policy.changed(let_through=None)
        unaided = replace(model, bundle=model.bundle.revised(policy=undrawn))
        duel = Duel(
            dataset=self._known_at(moment),
            rows=np.arange(rows.start, rows.stop),
            served=self.decision[rows],
            chance=self._chance[rows],
            challenger=self._decide(unaided, rows, MemoryLedger()).decision,
            costs=model.bundle.policy.costs,
        )
        verdict: str = judge(duel)["verdict"]
        if verdict == BETTER:
            self._champion, self._challenger = model, None
        return verdict

    def _known_at(self, moment: int) -> Dataset:
        outcomes, declined = self._dataset.outcomes, self.decision == DECLINE
        return replace(
            self._dataset,
            outcomes=outcomes and after_declines(outcomes, declined, self._chance, heard=~declined),
            timeline=replace(self._dataset.timeline, as_of=moment - 1, cutoff=moment),
        )

    def _decide(self, model: _Model, rows: slice, ledger: MemoryLedger) -> Decisions:
        inputs = model.inputs.rows(self._among_test_rows(rows))
        return decide(model.bundle, inputs, PolicyRows.of(self._dataset.transactions, rows), ledger)

    def _between(self, start: int, end: int) -> slice:
        return slice(*map(self._dataset.transactions.count_before, (start, end)))

    def _among_test_rows(self, rows: slice) -> slice:
        return slice(rows.start - self._test.start, rows.stop - self._test.start)
