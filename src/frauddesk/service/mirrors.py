"""The state of the model that serves, and of the one that is to follow it."""

import logging
from concurrent.futures import Future, ThreadPoolExecutor

import sqlalchemy as sa

from frauddesk.bundle.bundle import Bundle
from frauddesk.errors import InputError
from frauddesk.service.mirror import Mirror, Recalled
from frauddesk.service.no_model import has_model
from frauddesk.store import models
from frauddesk.store.database import Database
from frauddesk.store.log import Log

log = logging.getLogger(__name__)

_QUICK_TO_FOLLOW = 2_000  # entries, for which the other replicas can wait
_QUICKER_TO_BUILD = 200_000  # entries, as when another replica has loaded a history


class Mirrors:
    """The old model serves while the new one's state is built, so no request waits.
    Only `at_hand` and `recall` are quick enough to call within a write."""

    def __init__(self, database: Database, bundle: Bundle, lateness: int) -> None:
        self._database, self._lateness = database, lateness
        self.bundle, self.model = bundle, bundle.id
        self._current: Mirror | None = None
        self._next: Mirror | None = None
        self._builder = ThreadPoolExecutor(1, "builder")
        self._building: tuple[str, Future[Mirror]] | None = None
        self._refused: str | None = None
        self._recaller = ThreadPoolExecutor(1, "recaller")
        self._recalling: tuple[Mirror, Future[Recalled]] | None = None

    @property
    def ready_for(self) -> str:
        return self.model if self._next is None else self._next.scorer.model

    @property
    def recalling(self) -> bool:
        return self._recalling is not None and not self._recalling[1].done()

    def recall(self, mirror: Mirror, moment: int) -> bool:
        """Whether a transaction at this time can be decided with no reading. If not, its past is
        read on another thread: ask again when that has stopped `recalling`."""
        self._collect_recalled()
        if not mirror.is_late(moment) or mirror.has_recalled(moment):
            return True
        if self._recalling is None:
            self._recalling = mirror, self._recaller.submit(self._read_past, mirror, moment)
        return False

    def at_hand(self, book: Log, model: str) -> Mirror | None:
        """The model's state, up to date, unless getting it would take long."""
        return self._followed(book, model, _QUICK_TO_FOLLOW)

    def caught_up(self, book: Log, model: str) -> Mirror:
        """The model's state, however long it takes."""
        if (mirror := self._followed(book, model, _QUICKER_TO_BUILD)) is not None:
            return mirror
        self._current = None  # frees it before the next is built
        if model == self.model:
            self._current = mirror = self._built(self.bundle, book)
            return mirror
        if model == self._refused:
            raise InputError(f"The other replicas serve the model {model}, and this one can't.")
        # The others have switched without this one, which may not answer with the old model.
        self._next = None
        failure = self._start_building(model).exception()
        self._collect()
        if isinstance(failure, sa.exc.SQLAlchemyError):
            raise failure
        return self.caught_up(Log(book.connection), model)

    def prepare(self, book: Log, current: Mirror) -> None:
        """Work towards the model that the log calls for, and a new state if this is outdated."""
        self._collect()
        self._collect_recalled()
        current.tend_recalled(book)
        wanted = self.model if current.called_for == self._refused else current.called_for
        mirror, self._next = self._next, None
        if mirror is not None and mirror.scorer.model == wanted:
            if mirror.seq <= book.head:  # its builder may have seen more of the log
                mirror.follow(book)
            if wanted == self.model:
                self._current = mirror
                done = "Forgot what was erased" if current.holds_erased else "Went back in time"
                log.info(done, extra={"facts": {"model": wanted}})
            else:
                self._next = mirror
        elif wanted != self._refused and (wanted != self.model or current.outdated):
            self._start_building(wanted)

    def drop_current(self) -> None:
        """It is built again when it is next needed."""
        self._current = None

    def drop_all(self) -> None:
        self._current = self._next = self._building = self._recalling = None

    def close(self) -> None:
        self._builder.shutdown(cancel_futures=True)
        self._recaller.shutdown(cancel_futures=True)

    def _followed(self, book: Log, model: str, most: int) -> Mirror | None:
        if model != self.model and model == self.ready_for and self._next is not None:
            self._current, self._next = self._next, None
            self.bundle, self.model = self._current.bundle, model
            log.info("Switched models", extra={"facts": {"model": model}})
        mirror = self._current
        if mirror is None or model != self.model:
            return None
        if not 0 <= book.head - mirror.seq <= most:
            return None
        self._current = None  # half-followed, it would be no use
        mirror.follow(book)
        self._current = mirror
        return mirror

    def _start_building(self, model: str) -> Future[Mirror]:
        """Or carry on with the one under way, which can't be stopped."""
        if self._building is None:
            self._building = model, self._builder.submit(self._build_next, model)
        return self._building[1]

    def _collect(self) -> None:
        if self._building is None or not self._building[1].done():
            return
        (model, built), self._building = self._building, None
        try:
            self._next = built.result()
        except sa.exc.SQLAlchemyError:
            pass  # the next look starts it again
        except Exception as error:
            self._refused = model
            why = str(error) if isinstance(error, InputError) else repr(error)
            log.error("Can't switch models", extra={"facts": {"model": model, "cause": why}})

    def _collect_recalled(self) -> None:
        if self._recalling and not self.recalling:
            (mirror, read), self._recalling = self._recalling, None
            mirror.recalled = read.result()

    def _build_next(self, model: str) -> Mirror:
        with self._database.reading() as connection:
            mirror = self._built(models.read_model(connection, model), Log(connection))
            mirror.follow(Log(connection))
            return mirror

    def _read_past(self, mirror: Mirror, moment: int) -> Recalled:
        with self._database.reading() as connection:
            return Recalled(mirror.scorer, Log(connection), moment, mirror.recalled)

    def _built(self, bundle: Bundle, book: Log) -> Mirror:
        mirror = Mirror(bundle, self._lateness, book)
        if has_model(bundle):
            mirror.scorer.warm_up()
        mirror.called_for = models.succession(book)[-1]
        return mirror
