"""Runs the challenger by replaying the log, outside the service.

Entries come in the order in which the service got them, so the challenger knows of no later
transaction or report, however either is dated. It writes only its own table.
"""

import logging
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl

from frauddesk.arrays import Labels
from frauddesk.bundle.bundle import Bundle
from frauddesk.config.durations import parse_duration
from frauddesk.config.serving import DEFAULT_LATENESS
from frauddesk.data.dataset import Dataset
from frauddesk.data.timeline import Timeline
from frauddesk.engine.answer import Answer
from frauddesk.engine.live import LiveFeatures
from frauddesk.engine.reasons import FAILED_CHALLENGES
from frauddesk.errors import InputError
from frauddesk.features.live.arrivals import Arrivals
from frauddesk.metrics.challenger import ChallengerTest, judge
from frauddesk.models.scorer import Reason
from frauddesk.policy.actions import DECISIONS
from frauddesk.policy.rules import Rule, is_rule
from frauddesk.serving.live_cache import LiveCache
from frauddesk.store import lists, models, policies
from frauddesk.store import models as challengers
from frauddesk.store.database import Database
from frauddesk.store.decisions import read_answers
from frauddesk.store.log import TRANSACTION, Log, LogEntry, transaction_record
from frauddesk.store.models import Challenger, advance, current, knows_until, ledger_of
from frauddesk.store.traffic import present, read_traffic

log = logging.getLogger(__name__)

_AT_ONCE = 500  # entries, so that a write never keeps the service waiting for long


def catch_up(database: Database) -> None:
    """Log the challenger's decision on all that the service has decided so far."""
    with database.reading() as connection:
        book = Log(connection)
        head = book.head
        while (challenge := current(connection)) and challenge.seq < head:
            log.info("Running the challenger over %s entries", f"{head - challenge.seq:,}")
            _follow(database, book, challenge, head)


def _follow(database: Database, book: Log, challenge: Challenger, head: int) -> None:
    """It stops early if another process is doing the same."""
    under = _under_each_version(book, challenge, head)
    features = {name: f for one, _ in under.values() for name, f in one.all_features.items()}
    bundle = under[None][0]
    rules = bundle.policy.rules.model_copy(update={"features": features})
    book.head = challenge.seq
    cache = LiveCache(
        bundle.revised(policy=bundle.policy.changed(rules=rules)),
        parse_duration(DEFAULT_LATENESS),
        book,
    )
    places, adopted = ledger_of(book.connection), None
    while challenge.seq < head:
        book.head = head
        entries = book.after(challenge.seq, _AT_ONCE)
        served = read_answers(book.connection, [e.seq for e in entries if e.kind == TRANSACTION])
        seqs, answers = sorted(served), {}
        version = served[seqs[0]].policy if seqs else adopted
        if later := [seq for seq in seqs if served[seq].policy != version]:
            entries = [entry for entry in entries if entry.seq < later[0]]
            seqs = [seq for seq in seqs if seq < later[0]]
        bundle, borrowed = under[version]
        if version != adopted:
            cache.scorer.adopt(bundle)
            adopted = version
        if observed := _observe(cache, book, entries, served):
            listed = {
                row: why for row, s in enumerate(seqs) if (why := _ruled(served[s], borrowed))
            }
            passed = np.array([served[seq].challenge == "passed" for seq in seqs])
            # It needs no reasons.
            decided = cache.scorer.decide(observed, places, listed, patience=0, passed=passed)
            made = zip(observed.arrivals.days, decided, strict=True)
            answers = dict(zip(seqs, made, strict=True))
        reached = entries[-1].seq if entries else head
        with database.writing() as connection:
            if not advance(connection, challenge, reached, answers):
                return
        challenge = challenge._replace(seq=reached)


def _under_each_version(
    book: Log, challenge: Challenger, head: int
) -> dict[int | None, tuple[Bundle, set[str]]]:
    """The challenger under each version of the policy that decided what it has yet to follow, so
    that only the models differ. With each go the rulings that it must borrow from the champion."""
    trained = models.read_model(book.connection, challenge.model)
    under: dict[int | None, Bundle] = {None: trained}
    for number in policies.in_use(book.connection, challenge.seq, head):
        try:
            under[number] = policies.applied(trained, policies.read(book.connection, number))
        except InputError:  # a rule that has gone since may read what this model lacks
            under[number] = policies.applied(trained, policies.latest(book))
    return {number: _without_cards(bundle) for number, bundle in under.items()}


def _without_cards(bundle: Bundle) -> tuple[Bundle, set[str]]:
    blind, own = _reading_cards(bundle), bundle.policy.rules
    rules = own.model_copy(update={"rules": tuple(r for r in own.rules if r not in blind)})
    policy = bundle.policy.changed(rules=rules, let_through=None)
    borrowed = {rule.reason.feature for rule in blind} | {f"rule:{a} list" for a in lists.ACTIONS}
    borrowed.add(FAILED_CHALLENGES)  # it asked for no challenge, so it knows of none
    return bundle.revised(policy=policy), borrowed


def _observe(
    cache: LiveCache, book: Log, entries: list[LogEntry], served: dict[int, Answer]
) -> LiveFeatures | None:
    """Follow the entries, and keep the features of the transactions that were decided."""
    parts = []
    for decided, group in groupby(entries, key=lambda entry: entry.seq in served):
        run = list(group)
        book.head = run[-1].seq
        if not decided:
            cache.follow(book)
            continue
        records = [transaction_record([entry]) for entry in run]
        events = [record.event.spelled_for(cache.bundle.reading) for record in records]
        label_spans = [record.label_spans(cache.bundle.label_delay) for record in records]
        parts.append(observed := cache.scorer.observe(events, label_spans))
        cache.recall(book, observed, events, [entry.seq for entry in run], cache.seq)
        cache.seq = book.head
    if not parts:
        return None
    events = [event for part in parts for event in part.arrivals.events]
    complete = [flag for part in parts for flag in part.complete]
    features = np.concatenate([part.features for part in parts])
    return LiveFeatures(Arrivals(events, cache.bundle.reading.clock), features, complete, None)


def _reading_cards(bundle: Bundle) -> list[Rule]:
    """The rules that can't run on the log, which has no card numbers."""
    rules, columns = bundle.policy.rules, bundle.reading.columns
    return [
        rule
        for rule in rules.rules
        if any(
            operand.source == "column" and columns[operand.name].kind == "card"
            for operand in rules.operands_of(rule)
        )
    ]


def _ruled(served: Answer, borrowed: set[str]) -> list[Reason]:
    """The list or rule that decided for the champion, if the challenger can't try it itself."""
    failed = [one for one in served.reasons if one.feature == FAILED_CHALLENGES]
    return [
        reason
        for reason in failed or served.reasons[:1]
        if is_rule(reason) and reason.feature in borrowed and reason.value in ("approve", "decline")
    ]


@dataclass(frozen=True, repr=False)
class ChallengeResult:
    """How the challenger compares with the serving model, and whether it was promoted."""

    summary: dict[str, Any]  # every figure of the comparison
    promoted: bool = False

    def __repr__(self) -> str:
        return "\n".join(self.summary["text"])


def champion_and_challenger(book: Log) -> tuple[Bundle, Bundle]:
    champion, challenge = models.serving(book), current(book.connection)
    if challenge is None or challenge.model == champion.id:
        raise InputError("There is no challenger. Name one with: frauddesk challenger start BUNDLE")
    return champion, models.read_model(book.connection, challenge.model)


def compare_with_champion(database: Database) -> ChallengeResult:
    catch_up(database)
    log.info("Comparing")
    with database.reading() as connection:
        book = Log(connection)
        version = policies.latest(book)
        champion, challenger = (policies.applied(b, version) for b in champion_and_challenger(book))
        since = knows_until(challenger)
        # Of two label delays, the longer takes less silence for granted.
        delays = [one.label_delay for one in (champion, challenger) if one.label_delay is not None]
        delay = max(delays, default=None)
        reading = champion.model_copy(update={"label_delay": delay})
        traffic = read_traffic(book, reading, since=min(since, present(book)))
        shadowed = challengers.decisions(connection)

    transactions, as_of = traffic.transactions, traffic.as_of
    both = traffic.decisions.join(shadowed, on="seq", how="left", maintain_order="left")
    own = (pl.col("model") == champion.id) & pl.col("shadowed").is_not_null()
    # What somebody else declined would have been declined under either model.
    open_ = (transactions.time >= since) & ~traffic.for_features.log.unknowable
    rows = np.flatnonzero(both.select(own.fill_null(False)).to_series().to_numpy() & open_)
    # Where nobody acted on the champion's answers, nothing was hidden and a draw means nothing.
    idle = pl.col("shadow") & (pl.col("let_through_chance") > 0)
    both = both[rows].with_columns(
        decision=pl.when(idle).then(pl.lit("decline")).otherwise("decision"),
        let_through_chance=pl.when(idle).then(0).otherwise("let_through_chance"),
    )
    timeline = Timeline(as_of, as_of + 1, delay, delay_estimated=False)
    dataset = Dataset(
        "", transactions, traffic.outcomes, champion.reading, timeline, {}, {}, {}, ()
    )
    chance = both["let_through_chance"].fill_null(0).to_numpy()
    served, wanted = _codes(both["decision"]), _codes(both["shadowed"])
    summary = judge(ChallengerTest(dataset, rows, served, chance, wanted, challenger.policy.costs))
    for side, bundle in (("champion", champion), ("challenger", challenger)):
        own_figures = {"model": bundle.id, "capacity": bundle.policy.capacity}
        summary[side] = own_figures | summary[side]
    return ChallengeResult(summary)


def _codes(decisions: pl.Series) -> Labels:
    return decisions.cast(pl.Enum(DECISIONS)).to_physical().to_numpy().astype(np.int8)
