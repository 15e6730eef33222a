"""Runs the challenger by replaying the log, outside the service.

Entries come in the order in which the service got them, so the challenger knows of no later
transaction or report, however either is dated. It writes only its own table.
"""

import logging
from itertools import groupby

import numpy as np

from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.live.answer import Answer
from frauddesk.bundle.live.scorer import Observed
from frauddesk.config.durations import parse_duration
from frauddesk.config.serving import DEFAULT_LATENESS
from frauddesk.features.live.arrivals import Arrivals
from frauddesk.models.reasons import Reason
from frauddesk.policy.rules import Rule, is_rule
from frauddesk.service.mirror import Mirror
from frauddesk.store import challengers, lists, models
from frauddesk.store.database import Database
from frauddesk.store.decisions import read_answers
from frauddesk.store.log import TRANSACTION, Entry, Log, dossier_of

log = logging.getLogger(__name__)

_AT_ONCE = 500  # entries, so that a write never keeps the service waiting for long


def catch_up(database: Database) -> None:
    """Log the challenger's decision on all that the service has decided so far."""
    with database.reading() as connection:
        book = Log(connection)
        head = book.head
        while (challenge := challengers.current(connection)) and challenge.seq < head:
            log.info("Running the challenger over %s entries", f"{head - challenge.seq:,}")
            _follow(database, book, challenge, head)


def _follow(database: Database, book: Log, challenge: challengers.Challenge, head: int) -> None:
    """It stops early if another process is doing the same."""
    bundle = models.read_model(book.connection, challenge.model)
    blind = _reading_cards(bundle)
    own = bundle.policy.rules
    rules = own.model_copy(update={"rules": tuple(r for r in own.rules if r not in blind)})
    policy = bundle.policy.changed(rules=rules, let_through=None)
    borrowed = {rule.reason.feature for rule in blind} | {f"rule:{a} list" for a in lists.ACTIONS}
    book.head = challenge.seq
    mirror = Mirror(bundle.revised(policy=policy), parse_duration(DEFAULT_LATENESS), book)
    places = challengers.ledger_of(book.connection)
    while challenge.seq < head:
        book.head = head
        entries = book.after(challenge.seq, _AT_ONCE)
        served = read_answers(book.connection, [e.seq for e in entries if e.kind == TRANSACTION])
        seqs, answers = sorted(served), {}
        if observed := _observe(mirror, book, entries, served):
            listed = {
                row: why for row, s in enumerate(seqs) if (why := _ruled(served[s], borrowed))
            }
            decided = mirror.scorer.decide(observed, places, listed, patience=0)  # needs no reasons
            made = zip(observed.arrivals.days, decided, strict=True)
            answers = dict(zip(seqs, made, strict=True))
        reached = entries[-1].seq if entries else head
        with database.writing() as connection:
            if not challengers.advance(connection, challenge, reached, answers):
                return
        challenge = challenge._replace(seq=reached)


def _observe(
    mirror: Mirror, book: Log, entries: list[Entry], served: dict[int, Answer]
) -> Observed | None:
    """Follow the entries, and keep the features of the transactions that were decided."""
    parts = []
    for decided, group in groupby(entries, key=lambda entry: entry.seq in served):
        run = list(group)
        book.head = run[-1].seq
        if not decided:
            mirror.follow(book)
            continue
        dossiers = [dossier_of([entry]) for entry in run]
        events = [dossier.event.spelled_for(mirror.bundle.reading) for dossier in dossiers]
        beliefs = [dossier.beliefs(mirror.bundle.label_delay) for dossier in dossiers]
        parts.append(observed := mirror.scorer.observe(events, beliefs))
        mirror.recall(book, observed, events, [entry.seq for entry in run], mirror.seq)
        mirror.seq = book.head
    if not parts:
        return None
    events = [event for part in parts for event in part.arrivals.events]
    complete = [flag for part in parts for flag in part.complete]
    features = np.concatenate([part.features for part in parts])
    return Observed(Arrivals(events, mirror.bundle.reading.clock), features, complete, None)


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
    return [
        reason
        for reason in served.reasons[:1]
        if is_rule(reason) and reason.feature in borrowed and reason.value in ("approve", "decline")
    ]
