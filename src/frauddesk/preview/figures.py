"""What a change of policy and each of its rules come to, in decisions, work and money."""

from functools import cached_property

import numpy as np

from frauddesk.arrays import Bools, Floats, Labels
from frauddesk.config.durations import DAY
from frauddesk.data.outcomes import FRAUD, LEGITIMATE, UNKNOWN
from frauddesk.metrics.bootstrap import (
    FEWEST_CLUSTERS,
    Bootstrap,
    Clusters,
    Estimate,
    undefined,
    verdict,
)
from frauddesk.metrics.figures import Figures
from frauddesk.policy.actions import DECISIONS, DECLINE, REVIEW, Prices
from frauddesk.policy.policy import Policy
from frauddesk.policy.rows import PolicyRows
from frauddesk.preview.replay import Replay
from frauddesk.preview.traffic import RecentTraffic
from frauddesk.store.cards import shown

_SAMPLES = 5  # of each kind of outcome
_TIME_BLOCKS = 40


class Tally:
    """Counts and prices decisions on the recent traffic. All are priced at one policy's costs."""

    def __init__(self, traffic: RecentTraffic, policy: Policy) -> None:
        self.traffic, self.counted = traffic, traffic.counted
        self.rows = rows = PolicyRows.of(traffic.transactions, traffic.rows)
        time = rows.time[self.counted]
        self.first, self.last = int(time.min()), int(time.max())
        self.days = max((self.last - self.first) / DAY, 1)
        fraud, known = traffic.label == FRAUD, traffic.label != UNKNOWN
        young = ~traffic.matured & (known | ~traffic.stopped)
        self._settled = self.counted & traffic.matured & known
        self._so_far = self._settled | self.counted & young
        self._outcomes = {
            "frauds": traffic.matured & fraud,
            "good": traffic.matured & (traffic.label == LEGITIMATE),
            "disputed": young & fraud,
            "young": young & ~fraud,
            "unknown": ~young & ~known,
        }
        self._fraud = fraud
        self._options = Prices.of(rows.amount, len(rows), policy.costs).options(fraud * 1.0)

    def outcomes(self, some: Bools) -> Figures:
        """Young rows are `disputed` already or just `young`. What was declined is `unknown`."""
        some = some & self.counted
        return {name: np.count_nonzero(some & own) for name, own in self._outcomes.items()}

    def changes(self, before: Labels, after: Labels) -> Figures:
        changed = (before != after) & self.counted
        pairs = np.unique(before[changed].astype(int) * len(DECISIONS) + after[changed])
        each = []
        for old, new in (divmod(pair, len(DECISIONS)) for pair in pairs.tolist()):
            some = changed & (before == old) & (after == new)
            each.append({"from": DECISIONS[old], "to": DECISIONS[new]} | self._sized(some))
        return self._sized(changed) | {"each": each}

    def workload(self, replay: Replay) -> Figures:
        decision, policy = replay.decision[self.counted], replay.policy
        days, day = self._days
        reviews = np.bincount(day[decision == REVIEW], minlength=len(days))
        room = np.array([policy.capacity_on(one) for one in days.tolist()])
        counts = np.bincount(decision, minlength=len(DECISIONS))
        return {
            "decisions": dict(zip(policy.decisions, counts, strict=False)),
            "decline_rate": counts[DECLINE] / len(decision),
            "reviews_per_day": reviews.mean(),
            "most_reviews": reviews.max(),
            "capacity": policy.capacity,
            "days": len(days),
            "days_at_capacity": np.count_nonzero((reviews >= room) & (room > 0)),
        }

    def cost(self, before: Labels, after: Labels) -> Figures:
        """How much more the second decisions cost. The `provisional` figure adds the young rows,
        as if no more of them will be disputed."""
        extra, changed = self._extra(before, after), before != after
        has_young = (changed & self._so_far & ~self._settled).any()
        change = self._total(extra, changed, self._settled)
        return {
            "change": change,
            "provisional": self._total(extra, changed, self._so_far) if has_young else None,
        }

    def rule(self, replay: Replay, column: int) -> Figures:
        """`adds` is what the rule saves beside the rest of the policy, or would out of shadow."""
        rule, hit = replay.policy.rules.rules[column], replay.hits[:, column] & self.counted
        with_it, without = replay.decision, replay.toggled(column)
        if rule.shadow:
            with_it, without = without, with_it
        cost, sized = self.cost(with_it, without), self._sized(hit)
        return {
            **rule.setting.model_dump(include={"name", "when", "action", "shadow", "expires"}),
            "expired": rule.expires_at is not None and rule.expires_at <= self.last,
            "hits": (hits := sized.pop("count")),
            "hits_per_day": hits / self.days,
            **sized,
            "changed": np.count_nonzero((with_it != without) & self.counted),
            "adds": cost["change"],
            "provisionally_adds": cost["provisional"],
            "verdict": verdict(cost["change"]),
        }

    def samples(self, before: Labels, after: Replay) -> list[Figures]:
        """The latest changed decisions of each kind of outcome."""
        changed, traffic = (before != after.decision) & self.counted, self.traffic
        amount, probability = self.rows.amount, traffic.scores.probability
        ids, clock = traffic.transactions.id, traffic.transactions.clock
        return [
            {
                "id": None if ids is None else shown(ids[traffic.rows.item(row)]),
                "time": clock.show(self.rows.time.item(row)),
                "amount": None if amount is None else amount[row],
                "probability": None if probability is None else probability[row],
                "from": DECISIONS[before[row]],
                "to": DECISIONS[after.decision[row]],
                "outcome": outcome,
                "rules": [rule.name for rule in after.policy.rules.matched(after.hits[[row]])[0]],
            }
            for outcome, own in self._outcomes.items()
            for row in np.flatnonzero(changed & own)[::-1][:_SAMPLES].tolist()
        ]

    def _sized(self, some: Bools) -> Figures:
        amount = None if self.rows.amount is None else np.fmax(self.rows.amount[some], 0).sum()
        return {"count": np.count_nonzero(some), "amount": amount} | self.outcomes(some)

    def _extra(self, before: Labels, after: Labels) -> Floats:
        extra, rows = np.zeros(len(before)), np.flatnonzero(before != after)
        options = [option[rows] for option in self._options]
        extra[rows] = np.choose(after[rows], options) - np.choose(before[rows], options)
        return extra * self.traffic.stands_for

    def _total(self, extra: Floats, changed: Bools, judged: Bools) -> Estimate:
        if not (changed & self.counted).any():
            return Estimate(value=0.0, low=0.0, high=0.0)
        if not (changed & judged).any():
            return undefined()
        return self._bootstrap.total(extra * judged)

    @cached_property
    def _days(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(self.rows.day[self.counted], return_inverse=True)

    @cached_property
    def _bootstrap(self) -> Bootstrap:
        """Frauds come in bursts, so whole days are resampled or, if they are few, blocks."""
        key = self.rows.day
        if len(self._days[0]) < FEWEST_CLUSTERS:
            key = np.arange(len(key)) * _TIME_BLOCKS // len(key)
        return Bootstrap.of(Clusters.of("days", key, self._fraud), self._fraud, seed=0)
