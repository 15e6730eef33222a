"""Accounts that gather from many and pass the sum on, in one transfer or a few.

The many small transfers are a fan's spokes, and the few large ones its stem. A fan that scatters
is found as one that gathers, in the traffic run backwards.
"""

from dataclasses import replace
from math import lgamma
from typing import NamedTuple

import numpy as np

from frauddesk.arrays import Floats, Ints, compiled
from frauddesk.graph.rings.candidates import FLOOR, Candidates, in_stretches
from frauddesk.graph.rings.index import (
    LOSSES,
    Adjacency,
    TransferIndex,
    haste_evidence,
    lists_by,
    match_evidence,
    novelty_evidence,
)

FEWEST_SPOKES, MOST_SPOKES, LONGEST_STEM = 3, 2_000, 12
_MOST_PASSED_OVER = 24
# Up to this many spokes, one or two may be the hub's own business and no part of the fan.
_ONE_STRAY_AMONG, _TWO_STRAYS_AMONG = 100, 20
_EARLY_LOOK = 32  # spokes, after which a hub that is simply busy is given up
_FLANK = 8  # the hub's usual pace is read from this many of the fan's durations on each side
_BY_CHANCE = 2  # transfers there that say nothing of its pace


class _Search(NamedTuple):
    received: Adjacency
    sent: Adjacency
    received_at: Floats
    ratios: Floats  # the least and most of spokes to stem, for each range of loss
    as_spoke: Floats  # the evidence in each transfer's other account
    as_stem: Floats
    log_factorial: Floats
    novel_only: bool


def find_fans(traffic: TransferIndex, *, scattering: bool) -> Candidates:
    """The best fan whose stem starts at each transfer."""
    ratios = 1 / (1 - LOSSES)
    if scattering:
        traffic, ratios = traffic.backwards(), 1 - LOSSES[:, ::-1]
    received, sent = lists_by(traffic.target, traffic), lists_by(traffic.source, traffic)
    as_spoke, as_stem = (
        np.where(traffic.is_regular, 0, traffic.chosen[end] - np.log(usual[end] / traffic.pairs))
        for end, usual in ((traffic.source, traffic.payees), (traffic.target, traffic.payers))
    )
    most = max(traffic.payers.max(), traffic.payees.max(), MOST_SPOKES)
    factorials = np.array([lgamma(number + 1) for number in range(most + 1)])
    at = traffic.opens[received.item]
    search = _Search(received, sent, at, ratios, as_spoke, as_stem, factorials, False)
    # Either a fan's amounts are all new to their senders, or their habits say nothing.
    novel = search._replace(
        as_spoke=as_spoke + traffic.novelty, as_stem=as_stem + traffic.novelty, novel_only=True
    )
    found = in_stretches(len(at), lambda first, end: _search(traffic, (search, novel), first, end))
    return replace(found, members=len(at) - 1 - found.members) if scattering else found


@compiled
def _search(
    traffic: TransferIndex, searches: tuple[_Search, _Search], first: int, end: int
) -> tuple[Floats, Ints, Ints]:
    scores, sizes = np.full(end - first, -np.inf), np.zeros(end - first, np.int64)
    members = [np.int64(0) for _ in range(0)]
    fan, best = np.empty((2, LONGEST_STEM + MOST_SPOKES), np.int64)
    received, sent = searches[0].received, searches[0].sent
    for place in range(first, end):
        start = sent.item[place]
        hub = traffic.source[start]
        earliest = received.start[hub]
        ticks = received.tick[earliest : received.start[hub + 1]]
        latest = earliest + np.searchsorted(ticks, sent.tick[place], "right") - 1
        if latest - earliest + 1 < FEWEST_SPOKES:
            continue
        for search in searches:
            stem = 0
            for transfer in sent.item[place : min(place + LONGEST_STEM, sent.start[hub + 1])]:
                if stem and search.novel_only and traffic.is_habit[transfer]:
                    continue
                wait = (traffic.closes[transfer] - traffic.opens[start]) / traffic.life[hub]
                if stem and wait * (sent.start[hub + 1] - sent.start[hub] - stem - 1) > stem + 1:
                    break  # no quicker than the hub's usual pace
                fan[stem], stem = transfer, stem + 1
                score, size = _spokes(traffic, search, fan, stem, latest)
                if score > scores[place - first]:
                    scores[place - first], sizes[place - first] = score, size
                    best[:size] = fan[:size]
        for column in range(sizes[place - first] if scores[place - first] >= FLOOR else 0):
            members.append(best[column])
    return scores, sizes, np.array(members)


@compiled
def _spokes(
    traffic: TransferIndex, search: _Search, fan: Ints, stem: int, latest: int
) -> tuple[float, int]:
    """Add to the `stem` transfers at the start of `fan` the spokes that explain them best, going
    back from the `latest`. Returns the score and the fan's size."""
    received, ratios, is_regular = search.received, search.ratios, traffic.is_regular
    hub, last = traffic.source[fan[0]], fan[stem - 1]
    passed_on, new_in_stem = 0.0, 0
    for transfer in fan[:stem]:
        passed_on += traffic.amount[transfer]
        new_in_stem += not is_regular[transfer]
    least, most = passed_on * ratios[:, 0].min(), passed_on * ratios[:, 1].max()

    best, best_size, best_strays = -np.inf, 0, (0, 0)
    size, new, gathered, evidence, largest, second = stem, 0, 0.0, 0.0, 0.0, 0.0
    for place in range(latest, received.start[hub] - 1, -1):
        spoke, amount, spokes = received.item[place], received.amount[place], size - stem
        if spokes == MOST_SPOKES or latest - place > _MOST_PASSED_OVER + 2 * spokes:
            break
        if amount >= passed_on or (search.novel_only and traffic.is_habit[spoke]):
            continue
        fan[size], size, spokes = spoke, size + 1, spokes + 1
        new, gathered = new + (not is_regular[spoke]), gathered + amount
        evidence += search.as_spoke[spoke]
        largest, second = max(largest, amount), max(second, min(largest, amount))
        if gathered - largest - second > most:
            break
        if spokes == _EARLY_LOOK and _goes_on(traffic, search, spoke, last):
            break
        if gathered < least or spokes < max(FEWEST_SPOKES, stem):
            continue
        share, in_stem = _share_of_life(traffic, search, spoke, last), np.nan
        if np.isnan(share):
            continue
        # The oldest spoke sets the duration, so it is never a stray. The stem stands for none.
        for one in range(stem - 1, size - 1 if spokes <= _ONE_STRAY_AMONG else stem):
            for two in range(stem - 1, max(one if spokes <= _TWO_STRAYS_AMONG else 0, stem)):
                total, count, fresh, score = gathered, spokes, new, evidence
                for stray in (one, two):
                    if stray >= stem:
                        total, count = total - traffic.amount[fan[stray]], count - 1
                        fresh -= not is_regular[fan[stray]]
                        score -= search.as_spoke[fan[stray]]
                if not least <= total <= most or count < max(FEWEST_SPOKES, stem):
                    continue
                width = np.inf
                for row in range(len(ratios)):
                    if ratios[row, 0] <= total / passed_on <= ratios[row, 1]:
                        width = min(width, ratios[row, 1] - ratios[row, 0])
                if np.isnan(in_stem):
                    in_stem = _stem_evidence(traffic, search, fan[:stem], new_in_stem)
                score += in_stem + np.log(2 / (count * (count - 1)))
                score += match_evidence(traffic, last, width * passed_on / traffic.amount[last])
                score += haste_evidence(fresh + new_in_stem - 1, share)
                score -= _log_choices(search.log_factorial, traffic.payers[hub], fresh)
                if score > best:
                    best, best_size, best_strays = score, size, (one, two)
    for stray in best_strays:  # the later one first
        if stray >= stem:
            best_size -= 1
            fan[stray] = fan[best_size]
    return best, best_size


@compiled
def _stem_evidence(traffic: TransferIndex, search: _Search, stem: Ints, new: int) -> float:
    """All but the sum and the timing. Most fans have a stem of one transfer."""
    hub, length = traffic.source[stem[0]], len(stem)
    likely = 0.7 if length == 1 else 0.3 / (length * (length - 1))
    score = traffic.chosen[hub] + np.log(likely / 2 / len(LOSSES))
    score -= _log_choices(search.log_factorial, traffic.payees[hub], new)
    for transfer in stem:
        score += search.as_stem[transfer]
    score += novelty_evidence(traffic, stem[0]) - search.novel_only * traffic.novelty[stem[0]]
    return float(score)


@compiled
def _share_of_life(traffic: TransferIndex, search: _Search, first: int, last: int) -> float:
    """How much of the hub's life a fan lasts, counting a busy spell as longer than it is.
    NaN if the hub is about as busy just before or after, as an exchange always is."""
    hub, opens, closes = traffic.source[last], traffic.opens[first], traffic.closes[last]
    times = search.received_at[search.received.start[hub] : search.received.start[hub + 1]]
    lasts = closes - opens
    start, end = np.searchsorted(times, opens), np.searchsorted(times, closes)
    before = start - np.searchsorted(times, opens - lasts)
    if before > _BY_CHANCE + (end - start) / 2 or _goes_on(traffic, search, first, last):
        return np.nan
    around = np.searchsorted(times, closes + _FLANK * lasts) - end
    around += start - np.searchsorted(times, opens - _FLANK * lasts)
    return float(max(lasts / traffic.life[hub], (around - _BY_CHANCE) / (2 * _FLANK * len(times))))


@compiled
def _goes_on(traffic: TransferIndex, search: _Search, first: int, last: int) -> bool:
    """Whether the hub still receives at half the fan's pace once the fan is over."""
    hub, opens, closes = traffic.source[last], traffic.opens[first], traffic.closes[last]
    times = search.received_at[search.received.start[hub] : search.received.start[hub + 1]]
    start, end = np.searchsorted(times, opens), np.searchsorted(times, closes)
    return bool(np.searchsorted(times, 2 * closes - opens) - end > _BY_CHANCE + (end - start) / 2)


@compiled
def _log_choices(log_factorial: Floats, among: int, chosen: int) -> float:
    rest = max(among - chosen, 0)
    return float(log_factorial[max(among, chosen)] - log_factorial[chosen] - log_factorial[rest])
