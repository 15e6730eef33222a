"""Many futures from one live state, each at the cost of only the entities that it touches."""

import io
import pickle
from collections import deque
from collections.abc import Mapping
from copy import copy, deepcopy
from typing import Any

from frauddesk.features.live import LiveState
from frauddesk.features.live.activity import EntityLedgers
from frauddesk.features.live.attempts import Tracks


class _Inherited(dict[str, Any]):
    """Copies an entity from its `parent` when it is first asked for."""

    parent: Mapping[str, Any]

    def get(self, entity: str, default: Any = None) -> Any:
        if entity not in self and entity in self.parent:
            self[entity] = deepcopy(self.parent[entity])
        return super().get(entity, default)


class _InheritedTracks(_Inherited, Tracks):
    def __missing__(self, entity: str) -> Any:
        return self.get(entity) or super().__missing__(entity)


class Branches:
    """Makes copies of a state that must not change any more. They expire only their own entities,
    so they are for short replays."""

    def __init__(self, state: LiveState) -> None:
        self._large: dict[int, EntityLedgers | Tracks] = {}
        pickler = pickle.Pickler(written := io.BytesIO())
        pickler.persistent_id = self._set_aside  # type: ignore[method-assign]
        pickler.dump(state)
        self._rest = written.getvalue()

    def new(self) -> LiveState:
        own = {name: _branch(large) for name, large in self._large.items()}
        unpickler = pickle.Unpickler(io.BytesIO(self._rest))
        unpickler.persistent_load = own.__getitem__  # type: ignore[method-assign]
        state: LiveState = unpickler.load()
        return state

    def _set_aside(self, part: Any) -> int | None:
        if not isinstance(part, EntityLedgers | Tracks):
            return None
        self._large[id(part)] = part
        return id(part)


def _branch(large: EntityLedgers | Tracks) -> EntityLedgers | Tracks:
    if isinstance(large, Tracks):
        tracks = _InheritedTracks()
        tracks.parent, tracks.length = large, large.length
        return tracks
    own, inherited = copy(large), _Inherited()
    inherited.parent = large.ledgers
    own.ledgers, own.rota = inherited, deque()
    return own
