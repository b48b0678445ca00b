"""Walk-forward backtests of perpetual-futures funding forecasts.

Start with `backtest`. Only the names exported here are public.
"""

import lazy_loader

# Each name in __init__.pyi is imported on first use, so `--help` pays for neither polars nor numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
