"""The recent attempts of every entity that a guard watches, in order of arrival.

It is plain Python on purpose: a few bisections cost less than handing arrays to a compiled loop.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from frauddesk.arrays import Ints, Matrix
from frauddesk.config.durations import DAY, SECOND
from frauddesk.data.transactions import Transactions
from frauddesk.features.attempts import (
    DOUBT,
    FEWEST_A_DAY,
    USUAL_DAYS,
    AttemptFeature,
    Payers,
    inputs_of,
    payers_of,
)
from frauddesk.features.live.activity import grouped
from frauddesk.features.live.arrivals import Arrivals
from frauddesk.features.source import FeatureSource, Key
from frauddesk.features.sweep import picked_rows


class _Track:
    """One entity's attempts, by time and then arrival. An id's hash finds it again among ties."""

    __slots__ = ("ids", "refused", "times")

    def __init__(self, times: bytes = b"", ids: bytes = b"", refused: bytes = b"") -> None:
        self.times, self.ids, self.refused = array("q", times), array("q", ids), bytearray(refused)

    def add(self, time: int, id_: int, refused: bool) -> None:
        place = bisect_right(self.times, time)
        self.times.insert(place, time)
        self.ids.insert(place, id_)
        self.refused.insert(place, refused)

    def find(self, time: int, id_: int) -> int | None:
        try:
            return self.ids.index(
                id_, bisect_left(self.times, time), bisect_right(self.times, time)
            )
        except ValueError:
            return None


_NOTHING = _Track()


class Tracks(dict[str, _Track]):
    """A track for each entity of one key, of all its attempts or of some payers'."""

    def __init__(self) -> None:
        self.length = 0  # how far back anything reads
        self.rota: deque[str] = deque()

    def __missing__(self, entity: str) -> _Track:
        self.rota.append(entity)
        return self.setdefault(entity, _Track())

    def expire(self, horizon: int, visits: int) -> None:
        """Look in on the next few entities, so that no transaction waits for a whole sweep."""
        for _ in range(min(visits, len(self.rota))):
            track = self[entity := self.rota.popleft()]
            if track.times[-1] < horizon:
                del self[entity]
                continue
            if track.times[len(track.times) // 2] < horizon:
                expired = bisect_left(track.times, horizon)
                del track.times[:expired], track.ids[:expired], track.refused[:expired]
            self.rota.append(entity)


class _Arriving:
    """Answers about the entity of the transaction that is arriving, for one key."""

    def __init__(self) -> None:
        self.tracks: dict[Payers | None, Tracks] = {}
        self.entity, self.time = "", 0
        self.picked: Mapping[Payers | None, bool] = {}
        # If it is part of the past already: its id, and those of the later ones at its time.
        self.again: set[int] | None = None

    def count(self, payers: Payers | None, window: int) -> int:
        track, high = self._earlier(payers)
        return high - bisect_left(track.times, self.time - window, 0, high) + self.picked[payers]

    def since_first_paid(self, window: int) -> int:
        track, high = self._earlier(None)
        first = track.refused.find(0, bisect_left(track.times, self.time - window), high)
        return 0 if first < 0 else self.time - track.times[first]

    def refused_share(self, payers: Payers, last: int, window: int) -> float:
        _, first, latest = self._last_refusals(payers, last, window)
        return 0 if first < 0 else last / (latest + 1 - first)

    def refused_meanwhile(self, payers: Payers, last: int, window: int) -> float:
        track, first, latest = self._last_refusals(payers, last, window)
        if first < 0:
            return 0
        others, high = self._earlier(Payers(payers.keys, returning=True))
        low = bisect_left(others.times, track.times[first], 0, high)
        high = bisect_right(others.times, track.times[latest], low, high)
        return others.refused.count(1, low, high) / (high - low + DOUBT)

    def surge(self, payers: Payers, last: int, window: int) -> float:
        (track, high), now = self._earlier(payers), self.time
        times, first = track.times, high + self.picked[payers] - last
        if first < 0 or times[first] < now - window:
            return 0
        edges = [bisect_left(times, now - window * n) for n in range(USUAL_DAYS + 1, 0, -1)]
        usual = sorted([end - start for start, end in pairwise(edges)])[USUAL_DAYS // 2]
        elapsed = max(now - times[first], SECOND)
        return last / elapsed * window / max(usual, FEWEST_A_DAY * window / DAY)

    def _last_refusals(self, payers: Payers, last: int, window: int) -> tuple[_Track, int, int]:
        """The places of the first and the latest; the first is -1 if there are too few."""
        track, high = self._earlier(payers)
        low, previous = bisect_left(track.times, self.time - window), track.refused.rfind
        first = latest = previous(1, low, high)
        if latest >= 0:
            low = bisect_left(track.times, track.times[latest] - window)
        for _ in range(last - 1):
            if first < 0:
                break
            first = previous(1, low, first)
        return track, first, latest

    def _earlier(self, payers: Payers | None) -> tuple[_Track, int]:
        """A track, and how many of its attempts come before this one."""
        track = self.tracks[payers].get(self.entity, _NOTHING)
        high = bisect_right(track.times, self.time)
        if self.again is not None:
            low = bisect_left(track.times, self.time)
            high = next((n for n in range(low, high) if track.ids[n] in self.again), high)
        return track, high


class LiveAttempts:
    """Computes some columns of attempt features as transactions arrive."""

    def __init__(self, members: Mapping[int, AttemptFeature]) -> None:
        wanted = list(members.values())
        self._payers = payers_of(wanted)
        plain = list(dict.fromkeys(inputs_of(self._payers) + [f for f in wanted if not f.picked]))
        counted = list(dict.fromkeys(feature for feature in wanted if feature.picked))
        order = plain + counted
        self._columns, self._places = list(members), [order.index(f) for f in wanted]
        self._inputs = [(one, [order.index(f) for f in one.inputs]) for one in self._payers]
        self._by_key: dict[Key, _Arriving] = {f.per: _Arriving() for f in order}
        self._plain, self._counted = (
            [(f.compute, self._by_key[f.per]) for f in some] for some in (plain, counted)
        )
        for feature in order:
            for payers in feature.picked or (None,):
                tracks = self._by_key[feature.per].tracks.setdefault(payers, Tracks())
                tracks.length = max(tracks.length, feature.length)
        self._everyone = Tracks()  # the order of arrival, under the entity ""
        # Whether an attempt was a new payer's follows from a past of its own.
        counted_within = max((feature.length for feature in counted), default=0)
        self.longest = max(feature.length for feature in plain) + counted_within

    def load(self, transactions: Transactions) -> None:
        source = FeatureSource(transactions)
        picked = picked_rows(self._payers, transactions)
        given = [None] * len(transactions) if transactions.id is None else transactions.id
        ids = np.fromiter(map(hash, given), np.int64)
        self._everyone.rota = deque([""])
        self._everyone[""] = _Track(source.time.tobytes(), ids.tobytes(), bytes(len(ids)))
        for key, arriving in self._by_key.items():
            rows, begins, names = grouped(source, key)
            owner = begins.cumsum() - 1
            for payers, tracks in arriving.tracks.items():
                kept = slice(None) if payers is None else picked[payers][rows]
                own = rows[kept]
                starts: Ints = np.flatnonzero(np.diff(owner[kept], prepend=-1))
                times, hashes = source.time[own].tobytes(), ids[own].tobytes()
                refused = source.refused_for_guards[own].tobytes()
                bounds = pairwise([*starts.tolist(), len(own)])
                for one, (low, high) in zip(owner[kept][starts].tolist(), bounds, strict=True):
                    wide = slice(8 * low, 8 * high)
                    tracks[names[one] or ""] = _Track(times[wide], hashes[wide], refused[low:high])
                tracks.rota = deque(tracks)

    def observe(self, arrivals: Arrivals, kept: Sequence[bool], block: Matrix) -> None:
        """Fill in the `block`'s lines. Each transaction that is `kept` joins the past."""
        keyed = [(own, arrivals.entities(key)) for key, own in self._by_key.items()]
        found = []
        for row, event in enumerate(arrivals.events):
            picked: dict[Payers | None, bool] = {None: True}
            time, id_ = event.time, hash(event.id)
            again = None if kept[row] else self._from(time, id_)
            for own, entities in keyed:
                own.entity, own.time, own.picked, own.again = (
                    entities[row] or "",
                    time,
                    picked,
                    again,
                )
            values = [compute(own) if own.entity else 0 for compute, own in self._plain]
            for payers, places in self._inputs:
                picked[payers] = payers.picks([values[place] for place in places])
            values += [compute(own) if own.entity else 0 for compute, own in self._counted]
            found.append([values[place] for place in self._places])
            if kept[row]:
                self._everyone[""].add(time, id_, False)
            for own, _ in keyed if kept[row] else ():
                for some, tracks in own.tracks.items():
                    if own.entity and picked[some]:
                        tracks[own.entity].add(time, id_, event.declined)
        if found:
            block[self._columns] = np.array(found, np.float32).T

    def _from(self, time: int, id_: int) -> set[int]:
        track = self._everyone.get("", _NOTHING)
        place = track.find(time, id_)
        return set() if place is None else set(track.ids[place : bisect_right(track.times, time)])

    def set_refused(self, arrival: Arrivals, refused: bool) -> None:
        """Record the issuer's answer to an earlier transaction."""
        (event,) = arrival.events
        for key, own in self._by_key.items():
            entity = arrival.entities(key)[0] or ""
            for tracks in own.tracks.values():
                track = tracks.get(entity, _NOTHING)
                if (place := track.find(event.time, hash(event.id))) is not None:
                    track.refused[place] = refused

    def expire(self, earliest: int, visits: int) -> None:
        """Forget what no transaction from the `earliest` time on reads."""
        self._everyone.expire(earliest, 1)
        for own in self._by_key.values():
            for tracks in own.tracks.values():
                tracks.expire(earliest - tracks.length, visits)
