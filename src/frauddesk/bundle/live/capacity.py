"""Gives out each day's review places as transactions arrive, as `Policy.grant` does for a file."""

from collections import Counter
from typing import Literal, NamedTuple, Protocol

from frauddesk.config.durations import DAY
from frauddesk.features.live.arrivals import Arrivals
from frauddesk.policy.decide import Policy, Wishes
from frauddesk.policy.let_through import Draw
from frauddesk.policy.prices import REVIEW

Pool = Literal["main", "reserved"]
_WILD = 7 * DAY


class Places(Protocol):
    def claim(self, day: int, pool: Pool, limit: int) -> bool:
        """Take one of a day's places, unless `limit` of them are taken."""

    def release(self, day: int, pool: Pool) -> None: ...

    def staked(self, day: int) -> int:
        """The hundredths that the day's declines which were let through may lose."""

    def stake(self, day: int, hundredths: int) -> None: ...


class PlacesInMemory:
    def __init__(self) -> None:
        self._taken: Counter[tuple[int, Pool]] = Counter()
        self._staked: Counter[int] = Counter()

    def claim(self, day: int, pool: Pool, limit: int) -> bool:
        free = self._taken[day, pool] < limit
        self._taken[day, pool] += free
        return free

    def release(self, day: int, pool: Pool) -> None:
        self._taken[day, pool] -= 1

    def staked(self, day: int) -> int:
        return self._staked[day]

    def stake(self, day: int, hundredths: int) -> None:
        self._staked[day] += hundredths


class Leap(NamedTuple):
    start: int
    end: int
    day: int
    pool: Pool


class Rationing:
    """A transaction that leaps ahead may follow a pause in the traffic, or have a wrong clock.
    Only the next one can tell: if that is back in the present, the place is given back."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.leap: Leap | None = None

    def grant(
        self,
        wishes: Wishes,
        arrivals: Arrivals,
        now: int | None,
        places: Places,
        draw: Draw | None = None,
    ) -> tuple[list[int], list[bool]]:
        """The decisions, and which are reviews from the reserved pool."""
        decisions, explored = wishes.fallback.tolist(), [False] * len(arrivals.times)
        review, explore = wishes.review.tolist(), wishes.explore.tolist()
        for row, (time, day) in enumerate(zip(arrivals.times, arrivals.days, strict=True)):
            if (leap := self.leap) and leap.start - _WILD <= time < leap.end - _WILD:
                places.release(leap.day, leap.pool)
            self.leap = None
            pool: Pool
            if review[row] and places.claim(day, "main", self._policy.pools_on(day)[0]):
                pool = "main"
            elif explore[row] and places.claim(day, "reserved", self._policy.pools_on(day)[1]):
                pool = "reserved"
            else:
                if draw and (drawn := draw.settle(row, day, places)) is not None:
                    decisions[row] = drawn
                continue
            decisions[row], explored[row] = REVIEW, pool == "reserved"
            if now is not None and time > now + _WILD:
                self.leap = Leap(now, time, day, pool)
        return decisions, explored
