"""Runs every scenario that the data can show, at several moments, and sums up what happened."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from frauddesk.bundle.bundle import Bundle
from frauddesk.config.durations import DAY, HOUR, SECOND
from frauddesk.data.outcomes import FRAUD
from frauddesk.data.scoring_data import ScoringData
from frauddesk.drills.planting import History, Planter
from frauddesk.drills.replay import Payment, Replayed, Stretch
from frauddesk.drills.scenarios import SCENARIOS, Plot, Scenario
from frauddesk.engine.live import LiveEngine
from frauddesk.errors import InputError
from frauddesk.metrics.figures import Figures
from frauddesk.policy.actions import Action

log = logging.getLogger(__name__)

DRILL_VERSION = 1
MOST_LOST = 0.02  # of good customers' approvals
_LATEST = 28 * DAY  # of the history, in which scenarios start
_FEWEST_ROWS = 20
_ORDINARY_ROWS = 1_000  # whose approvals a rush's are set against
_RESAMPLES = 1_000


@dataclass(frozen=True)
class Trial:
    """What one run of one scenario came to."""

    attempts: int
    through: int  # approved, reviewed, or past a challenge
    money: float  # that was tried
    money_through: float  # and that the issuer did not refuse either
    seconds_to_incident: float | None
    incidents: int
    good: int  # payments of good customers
    approved: int
    usually_approved: float  # without the attack or, of a rush, at the ordinary rate
    hurt: int
    hurt_by_guards: int
    guards: tuple[str, ...]


def run_drill(
    bundle: Bundle, data: ScoringData, scenarios: Sequence[Scenario], seeds: range
) -> Figures:
    transactions, outcomes = data.transactions, data.outcomes
    if len(transactions) < _FEWEST_ROWS:
        raise InputError(
            f"--history has {len(transactions)} transactions, and a drill copies its payments "
            f"from them. Give at least {_FEWEST_ROWS}, and some weeks of them if you can."
        )
    nothing = np.zeros(len(transactions), bool)
    refused = nothing if transactions.refused is None else transactions.refused
    fraud = outcomes.known_at_end() == FRAUD if outcomes else nothing
    history = History(bundle.reading, transactions, refused, fraud)
    engine = LiveEngine(bundle, lateness=0)
    trials: dict[str, list[Trial]] = {one.name: [] for one in scenarios}
    seen = [one for one in scenarios if not one.lacks(history)]
    for number, seed in enumerate(seeds, 1):
        log.info("Drill %d of %d", number, len(seeds))
        start = _start(history, np.random.default_rng(seed))
        stretch = Stretch(engine, history, outcomes, start)
        last = min(transactions.count_before(start) + _ORDINARY_ROWS, len(transactions) - 1)
        ordinary = stretch.replay(Plot(), until=transactions.time.item(last) + 1)
        for scenario in seen:
            # Its own random numbers, so that it is the same whichever others run.
            random = np.random.default_rng([seed, SCENARIOS.index(scenario)])
            plot = scenario.plot(Planter(history, start, random))
            trials[scenario.name].append(_trial(stretch, plot, scenario, ordinary))
    guards = [rule for rule in bundle.policy.rules.rules if rule.is_guard]
    clock = transactions.clock
    return {
        "version": DRILL_VERSION,
        "model": bundle.id,
        "currency": bundle.reading.currency,
        "seeds": len(seeds),
        "history": {
            "rows": len(transactions),
            "from": clock.show(transactions.time.item(0)),
            "to": clock.show(transactions.time.item(-1)),
        },
        "guards": {
            "deciding": sum(not rule.shadow for rule in guards),
            "watching": sum(rule.shadow for rule in guards),
        },
        "scenarios": [_summed_up(one, one.lacks(history), trials[one.name]) for one in scenarios],
    }


def _start(history: History, random: np.random.Generator) -> int:
    """Just after a recent payment, so that busy hours are likelier, and with traffic to follow."""
    transactions = history.transactions
    # A few rows with a wrong clock don't say where the history ends.
    end = transactions.time.item(int(0.999 * (len(transactions) - 1)))
    first = max(transactions.count_before(end - _LATEST), len(transactions) // 2)
    last = max(transactions.count_before(end - DAY - 8 * HOUR), first + 1)
    return transactions.time.item(random.integers(first, last)) + history.tick


def _trial(stretch: Stretch, plot: Plot, scenario: Scenario, ordinary: Replayed) -> Trial:
    run = stretch.replay(plot)
    planted = [one for one in run.payments if not one.role.startswith("real")]
    end = planted[-1].event.time if planted else 0
    attempts = [one for one in planted if one.role == "attack"]
    through = [one for one in attempts if not one.stopped]
    if scenario.is_attack:
        calm = stretch.replay(Plot(honest=plot.honest), until=end)
        was_approved = {one.event.id for one in calm.payments if _approved(one)}
        good = [one for one in run.payments if one.role == "honest"]
        usually: float = sum(one.event.id in was_approved for one in good)
        others = [one for one in run.payments if one.role == "real"]
        hurt = [one for one in good + others if one.event.id in was_approved and not _approved(one)]
    else:
        calm, good = stretch.replay(Plot(), until=end), planted
        real = [_approved(one) for one in ordinary.payments if one.role == "real"]
        usually = len(good) * (float(np.mean(real)) if real else 1)
        hurt = [one for one in good if not _approved(one)]
    # An incident that the real traffic opens by itself is not this scenario's.
    anyway = {(one.opened, *one.guards) for one in calm.incidents}
    incidents = [one for one in run.incidents if (one.opened, *one.guards) not in anyway]
    began = next((one.event.time for one in planted if one.role != "honest"), None)
    began = planted[0].event.time if began is None and planted else began
    waits = [(one.opened - began) / SECOND for one in incidents if began and one.last >= began]
    return Trial(
        attempts=len(attempts),
        through=len(through),
        money=sum(one.event.amount or 0 for one in attempts),
        money_through=sum(one.event.amount or 0 for one in through if not one.refused),
        seconds_to_incident=max(min(waits), 0) if waits else None,
        incidents=len(incidents),
        good=len(good),
        approved=sum(map(_approved, good)),
        usually_approved=usually,
        hurt=len(hurt),
        hurt_by_guards=sum(one.by_guard for one in hurt),
        guards=tuple(dict.fromkeys(guard for one in incidents for guard in one.guards)),
    )


def _approved(payment: Payment) -> bool:
    return not payment.stopped and payment.action != Action.REVIEW


def _summed_up(scenario: Scenario, lacks: list[str], trials: list[Trial]) -> Figures:
    """Counts and money are those of an average run."""
    about = {
        "name": scenario.name,
        "kind": "attack" if scenario.is_attack else "rush",
        "story": scenario.story,
        "lacks": lacks,
    }
    if not trials:
        return about | {"verdict": "unseen"}

    def each(name: str) -> np.ndarray:
        return np.array([getattr(trial, name) for trial in trials], float)

    through = _share(each("through"), each("attempts"))
    lost = _share(each("usually_approved") - each("approved"), each("good"))
    waits = [t.seconds_to_incident for t in trials if t.seconds_to_incident is not None]
    faults = []
    if scenario.target and (through["value"] or 0) > scenario.target + 1e-9:
        faults.append("too much got through")
    if (lost["value"] or 0) > MOST_LOST:
        faults.append("good customers lost approvals")
    if waits and not scenario.is_attack:
        faults.append("it opened an incident")
    verdict = "met" if scenario.target or not scenario.is_attack else "no target"
    if not each("attempts" if scenario.is_attack else "good").any():
        verdict = "untried"
    counts = ("attempts", "through", "money", "money_through", "good", "hurt", "hurt_by_guards")
    return about | {
        "verdict": "missed" if faults else verdict,
        "faults": faults,
        "target": scenario.target,
        **{name: float(each(name).mean()) for name in (*counts, "incidents")},
        "share_through": through,
        "approvals_lost": lost,
        "runs_with_incident": len(waits),
        "seconds_to_incident": float(np.median(waits)) if waits else None,
        "guards": [name for name, _ in Counter(g for t in trials for g in t.guards).most_common()],
    }


def _share(part: np.ndarray, whole: np.ndarray) -> dict[str, float | None]:
    """With a 95% interval from resampling whole runs, if there are several."""
    if not whole.any():
        return {"value": None, "low": None, "high": None}
    low = high = None
    if len(part) > 1:
        drawn = np.random.default_rng(0).integers(len(part), size=(_RESAMPLES, len(part)))
        parts, wholes = part[drawn].sum(axis=1), whole[drawn].sum(axis=1)
        low, high = np.quantile(parts[wholes > 0] / wholes[wholes > 0], [0.025, 0.975]).tolist()
    return {"value": float(part.sum() / whole.sum()), "low": low, "high": high}
