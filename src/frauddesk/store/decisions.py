"""Decisions as they were answered, and the review places that they took."""

from collections.abc import Collection, Iterable

import numpy as np
import orjson
import sqlalchemy as sa

from frauddesk.data.masking import mask_card_numbers
from frauddesk.engine.answer import Answer
from frauddesk.models.scorer import Reason
from frauddesk.policy.capacity import Pool, Tally
from frauddesk.policy.rules import is_shadow
from frauddesk.store import cases
from frauddesk.store.database import wall_clock
from frauddesk.store.declines import StoredDeclines, StoredFailures
from frauddesk.store.desk_tables import alerts
from frauddesk.store.sql import insert_rows, upsert
from frauddesk.store.tables import decisions, let_through_days, review_days

_PLAIN = (
    "seq", "model", "decision", "probability", "score", "explored", "partial_history", "shadow",
    "let_through_chance", "policy", "challenge",
)  # fmt: skip
_CLAIM = sa.text(
    "INSERT INTO review_days (day, pool, taken) VALUES (:day, :pool, 1) ON CONFLICT (day, pool) "
    "DO UPDATE SET taken = review_days.taken + 1 WHERE review_days.taken < :most RETURNING taken"
)


def save_answers(connection: sa.Connection, answers: Iterable[Answer]) -> None:
    now = wall_clock()
    rows = [
        (
            answer.seq, answer.model, answer.decision, answer.probability, answer.score,
            _stored_reasons(answer), answer.features.astype("<f4").tobytes(),
            answer.explored, answer.partial_history, answer.shadow, now, answer.let_through_chance,
            answer.policy, None, None,
        )
        for answer in answers
    ]  # fmt: skip
    insert_rows(connection, decisions, rows)


def _stored_reasons(answer: Answer) -> str:
    return orjson.dumps([*answer.reasons, *answer.shadow_hits]).decode()


def save_reasons(connection: sa.Connection, answer: Answer) -> None:
    """For a decision, and its alert, that were stored without them."""
    # After a failover its number may have gone to another.
    own = decisions.update().where(decisions.c.seq == answer.seq, decisions.c.score == answer.score)
    saved = connection.execute(own, {"reasons": _stored_reasons(answer)}).rowcount
    if saved and answer.decision == "review":
        alert = alerts.update().where(alerts.c.seq == answer.seq).returning(alerts.c.case_id)
        if case := connection.scalar(alert, {"reason": mask_card_numbers(answer.reasons[0].text)}):
            cases.sum_up(connection, case)


def save_challenge(connection: sa.Connection, answer: Answer) -> None:
    own = decisions.update().where(decisions.c.seq == answer.seq)
    connection.execute(own, {"challenge": answer.challenge, "challenge_at": wall_clock()})


def read_answers(connection: sa.Connection, seqs: Collection[int]) -> dict[int, Answer]:
    """The answers that there are to these transactions, without their ids."""
    rows = connection.execute(decisions.select().where(decisions.c.seq.in_(seqs))) if seqs else ()
    answers = {}
    for row in rows:
        reasons = [Reason(**reason) for reason in orjson.loads(row.reasons)]
        answers[row.seq] = Answer(
            id="",
            reasons=[reason for reason in reasons if not is_shadow(reason)],
            shadow_hits=[reason for reason in reasons if is_shadow(reason)],
            features=np.frombuffer(row.features, "<f4").astype(np.float32),
            **{name: getattr(row, name) for name in _PLAIN},
        )
    return answers


class StoredLedger:
    """Review places and money, claimed in the transaction that stores the decision."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self.declines = StoredDeclines(connection)
        self.failures = StoredFailures(connection)
        self._full: set[tuple[int, Pool]] = set()

    def claim(self, day: int, pool: Pool, limit: int) -> bool:
        if limit < 1 or (day, pool) in self._full:
            return False
        if self._connection.scalar(_CLAIM, {"day": day, "pool": pool, "most": limit}) is None:
            self._full.add((day, pool))
        return (day, pool) not in self._full

    def release(self, day: int, pool: Pool) -> None:
        own = (review_days.c.day == day) & (review_days.c.pool == pool)
        self._connection.execute(
            review_days.update().where(own).values(taken=review_days.c.taken - 1)
        )
        self._full.discard((day, pool))

    def tally(self, day: int, what: Tally, more: int) -> None:
        insert = upsert(self._connection, review_days).values(day=day, pool=what, taken=more)
        added = {"taken": review_days.c.taken + insert.excluded.taken}
        self._connection.execute(
            insert.on_conflict_do_update(index_elements=["day", "pool"], set_=added)
        )

    def tallied(self, days: range, what: Tally) -> int:
        own = review_days.c.day.between(days[0], days[-1]) & (review_days.c.pool == what)
        query = sa.select(sa.func.sum(review_days.c.taken)).where(own)
        return int(self._connection.scalar(query) or 0)

    def staked(self, day: int) -> int:
        """Writers take turns, so this holds until the commit, whichever process asks."""
        query = sa.select(let_through_days.c.staked).where(let_through_days.c.day == day)
        return self._connection.scalar(query) or 0

    def stake(self, day: int, hundredths: int) -> None:
        insert = upsert(self._connection, let_through_days).values(day=day, staked=hundredths)
        more = {"staked": let_through_days.c.staked + insert.excluded.staked}
        self._connection.execute(insert.on_conflict_do_update(index_elements=["day"], set_=more))
