"""Contracts that were deployed earlier, and may be working for the sender."""

from collections import Counter

from frauddesk.chain.attacks.scene import Scene
from frauddesk.chain.calls import Call
from frauddesk.chain.interfaces import TOKEN_FUNCTIONS
from frauddesk.chain.movements import net_gains


def find_helpers(scene: Scene) -> frozenset[str]:
    """Those that the side hands all its work to, and those that it sends to collect a gain."""
    errands = [call for call in scene.actions if _is_errand(scene, call)]
    made = Counter(call.caller for call in errands)
    onward = {call.caller for call in errands if not _calls_back(scene, call)}
    paid_by_side = {move.receiver for move in scene.payments}
    gains = net_gains(scene.transfers)
    helpers: set[str] = set()
    for call in errands:
        is_ours = call.sender in scene.side or call.sender in helpers
        if not is_ours or call.to in scene.side or call in scene.requests:
            continue
        collects = call.to not in paid_by_side and min(gains.get(call.to, {"": 0}).values()) > 0
        # One that calls only tokens and its own caller is the other party, and no go-between.
        if call.index in onward and (made[call.caller] == 1 or collects):
            helpers.add(call.to)
    return frozenset(helpers)


def _calls_back(scene: Scene, call: Call) -> bool:
    caller = scene.tx.caller(call)
    return caller is not None and caller.sender == call.to


def _is_errand(scene: Scene, call: Call) -> bool:
    """Whether a call does more than move, approve or wrap money."""
    return (
        bool(call.selector)
        and call.selector not in TOKEN_FUNCTIONS
        and call.to not in scene.wrappers
    )
