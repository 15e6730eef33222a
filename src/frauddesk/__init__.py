"""Fraud detection with an honest backtest, priced in money and analyst time."""

from importlib import import_module, metadata
from typing import TYPE_CHECKING, Any

from frauddesk.errors import InputError as InputError

if TYPE_CHECKING:
    from frauddesk.api.backtest import BacktestResult as BacktestResult
    from frauddesk.api.backtest import backtest as backtest
    from frauddesk.api.chain import ScreenResult as ScreenResult
    from frauddesk.api.chain import screen_traces as screen_traces
    from frauddesk.api.chain import simulate_transaction as simulate_transaction
    from frauddesk.api.compare import CompareResult as CompareResult
    from frauddesk.api.compare import compare as compare
    from frauddesk.api.demo import demo as demo
    from frauddesk.api.demo import serve_demo as serve_demo
    from frauddesk.api.desk import add_user as add_user
    from frauddesk.api.desk import change_user as change_user
    from frauddesk.api.desk import erase as erase
    from frauddesk.api.desk import export as export
    from frauddesk.api.desk import list_users as list_users
    from frauddesk.api.desk import purge as purge
    from frauddesk.api.desk import reset_password as reset_password
    from frauddesk.api.drill import DrillResult as DrillResult
    from frauddesk.api.drill import drill as drill
    from frauddesk.api.features import feature_table as feature_table
    from frauddesk.api.features import time_splits as time_splits
    from frauddesk.api.graph import RingsResult as RingsResult
    from frauddesk.api.graph import Tracer as Tracer
    from frauddesk.api.graph import TraceResult as TraceResult
    from frauddesk.api.graph import rings as rings
    from frauddesk.api.graph import trace as trace
    from frauddesk.api.init import InitResult as InitResult
    from frauddesk.api.init import init as init
    from frauddesk.api.keys import add_key as add_key
    from frauddesk.api.keys import list_keys as list_keys
    from frauddesk.api.keys import revoke_key as revoke_key
    from frauddesk.api.monitor import MonitorResult as MonitorResult
    from frauddesk.api.monitor import monitor as monitor
    from frauddesk.api.policy import PublishResult as PublishResult
    from frauddesk.api.policy import add_guards as add_guards
    from frauddesk.api.policy import pause_guards as pause_guards
    from frauddesk.api.policy import policy_history as policy_history
    from frauddesk.api.policy import publish_policy as publish_policy
    from frauddesk.api.policy import resume_guards as resume_guards
    from frauddesk.api.policy import revert_policy as revert_policy
    from frauddesk.api.policy import show_policy as show_policy
    from frauddesk.api.policy_check import check_policy as check_policy
    from frauddesk.api.promote import compare_challenger as compare_challenger
    from frauddesk.api.promote import promote as promote
    from frauddesk.api.promote import promote_if_better as promote_if_better
    from frauddesk.api.promote import rollback as rollback
    from frauddesk.api.promote import start_challenger as start_challenger
    from frauddesk.api.promote import stop_challenger as stop_challenger
    from frauddesk.api.results import BusinessResults as BusinessResults
    from frauddesk.api.results import business_results as business_results
    from frauddesk.api.score import score as score
    from frauddesk.api.serve import live as live
    from frauddesk.api.serve import serve as serve
    from frauddesk.api.train import TrainResult as TrainResult
    from frauddesk.api.train import train as train
    from frauddesk.backtesting.splits import TimeSplits as TimeSplits
    from frauddesk.bundle.storage import load_bundle as load_bundle
    from frauddesk.engine.tables import ScoreResult as ScoreResult
    from frauddesk.preview.run import Preview as Preview
    from frauddesk.serving.challenger import ChallengeResult as ChallengeResult

_NAMES_IN = {
    "api.backtest": "backtest BacktestResult",
    "api.chain": "screen_traces simulate_transaction ScreenResult",
    "api.compare": "compare CompareResult",
    "api.demo": "demo serve_demo",
    "api.desk": "add_user change_user erase export list_users purge reset_password",
    "api.drill": "drill DrillResult",
    "api.features": "feature_table time_splits",
    "api.graph": "rings trace RingsResult TraceResult Tracer",
    "api.init": "init InitResult",
    "api.keys": "add_key list_keys revoke_key",
    "api.monitor": "monitor MonitorResult",
    "api.policy": "add_guards pause_guards policy_history publish_policy resume_guards "
    "revert_policy show_policy PublishResult",
    "api.policy_check": "check_policy",
    "api.promote": "compare_challenger promote promote_if_better "
    "rollback start_challenger stop_challenger",
    "api.results": "business_results BusinessResults",
    "api.score": "score",
    "api.serve": "live serve",
    "api.train": "train TrainResult",
    "backtesting.splits": "TimeSplits",
    "bundle.storage": "load_bundle",
    "engine.tables": "ScoreResult",
    "preview.run": "Preview",
    "serving.challenger": "ChallengeResult",
}
_HOMES = {name: module for module, names in _NAMES_IN.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return metadata.version("frauddesk")
    # The libraries take seconds to import. No command needs them all, and `--help` needs none.
    if name in _HOMES:
        return getattr(import_module(f"frauddesk.{_HOMES[name]}"), name)
    raise AttributeError(f"frauddesk has no attribute {name!r}")


def __dir__() -> list[str]:
    return ["InputError", *_HOMES]
