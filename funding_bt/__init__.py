"""Walk-forward backtests of perpetual-futures funding forecasts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from funding_bt.errors import InputError
from funding_bt.version import __version__

if TYPE_CHECKING:
    from funding_bt.api.backtest import backtest
    from funding_bt.api.models import list_models
    from funding_bt.api.run import Run, leaderboard, open_run

__all__ = ["InputError", "Run", "__version__", "backtest", "leaderboard", "list_models", "open_run"]

_HOMES = {
    "backtest": "backtest",
    "list_models": "models",
    "Run": "run",
    "leaderboard": "run",
    "open_run": "run",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` pays for neither polars nor numba."""
    if name not in _HOMES:
        raise AttributeError(f"module 'funding_bt' has no attribute {name!r}")
    return getattr(import_module(f"funding_bt.api.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
