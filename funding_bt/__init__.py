"""Walk-forward backtests of perpetual-futures funding forecasts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from funding_bt.errors import FetchError, InputError
from funding_bt.version import __version__

if TYPE_CHECKING:
    from funding_bt.api.backtest import backtest
    from funding_bt.api.carry import carry
    from funding_bt.api.common import Transfer
    from funding_bt.api.fetch import fetch
    from funding_bt.api.forecast import Outlook, forecast
    from funding_bt.api.holdings import list_data, list_gaps, list_sources, remove_data
    from funding_bt.api.importing import import_data
    from funding_bt.api.models import list_models
    from funding_bt.api.run import Run, leaderboard, open_run

__all__ = [
    "FetchError", "InputError", "Outlook", "Run", "Transfer", "__version__", "backtest", "carry",
    "fetch", "forecast", "import_data", "leaderboard", "list_data", "list_gaps", "list_models",
    "list_sources", "open_run", "remove_data",
]  # fmt: skip

_HOMES = {
    "backtest": "backtest",
    "carry": "carry",
    "Transfer": "common",
    **dict.fromkeys(("Outlook", "forecast"), "forecast"),
    "fetch": "fetch",
    **dict.fromkeys(("list_data", "list_gaps", "list_sources", "remove_data"), "holdings"),
    "import_data": "importing",
    "list_models": "models",
    **dict.fromkeys(("Run", "leaderboard", "open_run"), "run"),
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` pays for neither polars nor numba."""
    if name not in _HOMES:
        raise AttributeError(f"module 'funding_bt' has no attribute {name!r}")
    return getattr(import_module(f"funding_bt.api.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
