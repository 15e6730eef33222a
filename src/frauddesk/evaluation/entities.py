"""What had happened to a test row's entity before the row arrived."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from frauddesk.arrays import Bools, Ints
from frauddesk.config.durations import parse_duration
from frauddesk.data.outcomes import Outcomes
from frauddesk.evaluation.trial import Trial
from frauddesk.features import words
from frauddesk.features.defaults import LOOK_BACK
from frauddesk.features.source import Key, Source
from frauddesk.parallel import in_parallel

MEMORY = parse_duration(LOOK_BACK)
MOST_ENTITIES = 3


@dataclass(frozen=True)
class EntityPast:
    """Each array has a value per test row."""

    noun: str
    keyed: Bools
    new: Bools  # no strictly earlier transaction within the features' look-back
    unreported: Bools  # it had had a fraud that was not reported yet, and no recent known one

    @classmethod
    def of(cls, trial: Trial, source: Source, key: Key) -> Self:
        rows, begins = source.grouped(key)
        entity = np.full(len(source.time), -1)
        entity[rows] = begins.cumsum() - 1
        new = np.zeros(len(entity), bool)
        new[rows] = _after_silence(source.time[rows], begins)
        if trial.census:
            new[trial.test] = trial.census.new[key]
        unreported = np.zeros(len(trial.score), bool)
        if trial.dataset.outcomes:
            end = trial.dataset.timeline.end
            unreported = _unreported(trial.dataset.outcomes, end, entity, trial.test)
        return cls(words.noun(key), entity[trial.test] >= 0, new[trial.test], unreported)


def entity_pasts(trial: Trial) -> list[EntityPast]:
    source = Source(trial.dataset.transactions)
    keys = trial.dataset.schema.entities[:MOST_ENTITIES]
    in_parallel(source.codes, {part for key in keys for part in key})
    return in_parallel(lambda key: EntityPast.of(trial, source, key), keys)


def _after_silence(time: Ints, begins: Bools) -> Bools:
    """For rows in order of entity and time. Rows that share a time don't see each other."""
    pause = np.diff(time, prepend=time[:1])
    leads = begins | (pause > 0)
    silent: Bools = (begins | (pause > MEMORY))[leads][leads.cumsum() - 1]
    return silent


def _unreported(outcomes: Outcomes, end: int, entity: Ints, test: slice) -> Bools:
    beliefs, time = outcomes.beliefs, outcomes.time
    upheld = beliefs.fraud & (beliefs.start < end) & (end <= beliefs.end)
    upheld &= entity[beliefs.position] >= 0
    frauds, reported = beliefs.position[upheld], beliefs.start[upheld]
    rows = np.arange(test.start, test.stop)
    rows = rows[np.isin(entity[rows], entity[frauds])]
    # One sorted number for entity and place in the file lets one search count every row's events.
    stride = len(time) + 1
    places = entity[rows] * stride + rows

    def passed(moments: Ints) -> Ints:
        events = entity[frauds] * stride + time.searchsorted(moments, side="right")
        return np.sort(events).searchsorted(places, side="right")

    known = passed(reported)
    result = np.zeros(len(time), bool)
    result[rows] = (passed(time[frauds]) > known) & (known == passed(reported + MEMORY))
    return result[test]
