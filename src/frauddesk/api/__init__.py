"""The public Python function behind each command."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from frauddesk.api.backtesting import BacktestResult as BacktestResult
    from frauddesk.api.backtesting import backtest as backtest
    from frauddesk.api.challenging import ChallengeResult as ChallengeResult
    from frauddesk.api.challenging import compare_challenger as compare_challenger
    from frauddesk.api.challenging import promote_if_better as promote_if_better
    from frauddesk.api.challenging import start_challenger as start_challenger
    from frauddesk.api.challenging import stop_challenger as stop_challenger
    from frauddesk.api.comparing import CompareResult as CompareResult
    from frauddesk.api.comparing import compare as compare
    from frauddesk.api.desk import add_user as add_user
    from frauddesk.api.desk import change_user as change_user
    from frauddesk.api.desk import erase as erase
    from frauddesk.api.desk import export as export
    from frauddesk.api.desk import list_users as list_users
    from frauddesk.api.desk import purge as purge
    from frauddesk.api.desk import reset_password as reset_password
    from frauddesk.api.example import demo as demo
    from frauddesk.api.example_desk import serve_demo as serve_demo
    from frauddesk.api.investigating import RingsResult as RingsResult
    from frauddesk.api.investigating import Tracer as Tracer
    from frauddesk.api.investigating import TraceResult as TraceResult
    from frauddesk.api.investigating import rings as rings
    from frauddesk.api.investigating import trace as trace
    from frauddesk.api.managing import add_key as add_key
    from frauddesk.api.managing import list_keys as list_keys
    from frauddesk.api.managing import promote as promote
    from frauddesk.api.managing import revoke_key as revoke_key
    from frauddesk.api.managing import rollback as rollback
    from frauddesk.api.monitoring import MonitorResult as MonitorResult
    from frauddesk.api.monitoring import monitor as monitor
    from frauddesk.api.score_results import ScoreResult as ScoreResult
    from frauddesk.api.scoring import score as score
    from frauddesk.api.screening import ScreenResult as ScreenResult
    from frauddesk.api.screening import screen_traces as screen_traces
    from frauddesk.api.serving import live as live
    from frauddesk.api.serving import serve as serve
    from frauddesk.api.setup import InitResult as InitResult
    from frauddesk.api.setup import init as init
    from frauddesk.api.simulating import simulate_transaction as simulate_transaction
    from frauddesk.api.training import TrainResult as TrainResult
    from frauddesk.api.training import train as train
    from frauddesk.bundle.storage import load_bundle as load_bundle

_NAMES_IN = {
    "api.backtesting": ("backtest", "BacktestResult"),
    "api.challenging": (
        "compare_challenger",
        "promote_if_better",
        "start_challenger",
        "stop_challenger",
        "ChallengeResult",
    ),
    "api.comparing": ("compare", "CompareResult"),
    "api.desk": (
        "add_user",
        "change_user",
        "erase",
        "export",
        "list_users",
        "purge",
        "reset_password",
    ),
    "api.example": ("demo",),
    "api.example_desk": ("serve_demo",),
    "api.investigating": ("rings", "trace", "RingsResult", "TraceResult", "Tracer"),
    "api.managing": ("add_key", "list_keys", "promote", "revoke_key", "rollback"),
    "api.monitoring": ("monitor", "MonitorResult"),
    "api.score_results": ("ScoreResult",),
    "api.scoring": ("score",),
    "api.screening": ("screen_traces", "ScreenResult"),
    "api.serving": ("live", "serve"),
    "api.setup": ("init", "InitResult"),
    "api.simulating": ("simulate_transaction",),
    "api.training": ("train", "TrainResult"),
    "bundle.storage": ("load_bundle",),
}
HOMES = {name: f"frauddesk.{module}" for module, names in _NAMES_IN.items() for name in names}


def __getattr__(name: str) -> Any:
    # The libraries take seconds to import. No command needs them all, and `--help` needs none.
    if name in HOMES:
        return getattr(import_module(HOMES[name]), name)
    raise AttributeError(f"frauddesk has no attribute {name!r}")
