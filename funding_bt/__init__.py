"""Walk-forward backtests of perpetual-futures funding forecasts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from funding_bt.errors import FetchError, InputError, RunError
from funding_bt.version import __version__

if TYPE_CHECKING:
    from funding_bt.api.backtest import backtest as backtest
    from funding_bt.api.compare import Comparison as Comparison
    from funding_bt.api.compare import compare as compare
    from funding_bt.api.forecast import Outlook as Outlook
    from funding_bt.api.forecast import forecast as forecast
    from funding_bt.api.leaderboard import leaderboard as leaderboard
    from funding_bt.api.models import check_model as check_model
    from funding_bt.api.models import list_models as list_models
    from funding_bt.api.report import write_report as write_report
    from funding_bt.api.run import Run as Run
    from funding_bt.api.run import open_run as open_run
    from funding_bt.api.studies import Study as Study
    from funding_bt.api.studies import study_half_life as study_half_life
    from funding_bt.api.studies import study_reconstruction as study_reconstruction
    from funding_bt.api.studies import study_sample_complexity as study_sample_complexity
    from funding_bt.data.fetching import fetch as fetch
    from funding_bt.data.importing import import_data as import_data
    from funding_bt.data.inventory import list_data as list_data
    from funding_bt.data.inventory import list_gaps as list_gaps
    from funding_bt.data.inventory import list_sources as list_sources
    from funding_bt.data.inventory import remove_data as remove_data
    from funding_bt.data.transfer import Transfer as Transfer
    from funding_bt.market.series import Series as Series
    from funding_bt.models.custom.answers import Normal as Normal
    from funding_bt.models.custom.answers import Point as Point
    from funding_bt.models.custom.answers import Quantiles as Quantiles
    from funding_bt.models.custom.answers import Samples as Samples
    from funding_bt.models.custom.answers import StudentT as StudentT
    from funding_bt.models.custom.past import Past as Past
    from funding_bt.models.interface import Model as Model
    from funding_bt.models.interface import Pool as Pool
    from funding_bt.models.interface import Targets as Targets
    from funding_bt.strategy.carry import carry as carry

_EXPORTS = {
    "api.backtest": "backtest",
    "strategy.carry": "carry",
    "data.transfer": "Transfer",
    "api.compare": "Comparison compare",
    "data.fetching": "fetch",
    "api.forecast": "Outlook forecast",
    "data.inventory": "list_data list_gaps list_sources remove_data",
    "data.importing": "import_data",
    "api.leaderboard": "leaderboard",
    "api.models": "check_model list_models",
    "api.report": "write_report",
    "api.run": "Run open_run",
    "api.studies": "Study study_half_life study_reconstruction study_sample_complexity",
    "market.series": "Series",
    "models.interface": "Model Pool Targets",
    "models.custom.answers": "Normal Point Quantiles Samples StudentT",
    "models.custom.past": "Past",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

__all__ = ["FetchError", "InputError", "RunError", "__version__"]
__all__ += sorted(_HOMES)


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` pays for neither polars nor numba."""
    if name not in _HOMES:
        raise AttributeError(f"module 'funding_bt' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"funding_bt.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
