"""Choose how fast `adaptive` learns the bias of its sums, on data before its `fitted_until`.

    python benchmarks/fit_bias.py

The networks are fitted up to each of three dates, and scored on the 7-day sums from then on. So
the gain is chosen on markets that have moved away from the training data, as users' markets will
have. It takes about five minutes.
"""

import logging
import sys
from unittest.mock import patch

import datasets
import foundation
import numpy as np
import polars as pl
from accuracy import print_table
from fit_adaptive import fit

from funding_bt.engine.schedule import ForecastSpec, WalkForward
from funding_bt.market.series import Series
from funding_bt.models.adaptive import horizon
from funding_bt.models.adaptive.model import Adaptive
from funding_bt.models.adaptive.parameters import FITTED_UNTIL
from funding_bt.times import DAY, parse_time

CUTOFFS = ("2023-10-15", "2024-04-15", "2024-12-01")
GAINS = (0, 0.05, 0.1, 0.2, 0.3, 0.45)
SETS = (
    ("bybit-carry/funding.parquet",),
    ("bybit",),
    ("binance/btc-15m", "BTCUSDT"),
    ("hyperliquid/btc-eth.csv",),
)
WEEK = 7 * DAY
AS_GOOD = 0.25  # in percent of the loss. Of the gains this near the best, the smallest is taken


def weights(series: Series, origins: np.ndarray) -> np.ndarray:
    """Weigh each loss much as `foundation` does: by the last 60 days' deviation of weekly sums."""
    week = 168 // int(np.median(series.hours))
    sums = pl.Series(series.rate).rolling_sum(week, min_samples=1)
    deviation = sums.rolling_std(week * 60 // 7, min_samples=2).to_numpy()
    return 1 / (deviation[series.time.searchsorted(origins, "right") - 1] + 21 * 0.3e-4)


def losses(market: list[Series], start: int) -> np.ndarray:
    """Return the weighted quantile loss of the sums from `start` on, for each of `GAINS`."""
    model, totals = Adaptive(), np.zeros(len(GAINS))
    pool = model.pool(None, [model.summarise(series, None) for series in market])
    for series in market:
        plan = WalkForward(WEEK, start).plan(series, ForecastSpec(horizon=WEEK))
        weight = weights(series, plan.targets.origin)
        for number, gain in enumerate(GAINS if len(plan.targets) else ()):
            with patch.object(horizon, "BIAS_GAIN", gain):
                quantiles = model.predict(series, plan.targets, pool).distribution.columns()
            for name, level in foundation.LEVELS.items():
                error = plan.actual - quantiles[name]
                totals[number] += weight @ np.maximum(level * error, (level - 1) * error)
    return totals


def main() -> None:
    if not datasets.ROOT.is_dir():
        sys.exit(datasets.MISSING)
    logging.disable()
    markets = {
        name: [
            series.until(FITTED_UNTIL - 1)
            for series in datasets.load(name, *symbols)
            if series.time[0] < FITTED_UNTIL - 4 * WEEK
        ]
        for name, *symbols in SETS
    }
    changes = {}
    for cutoff in CUTOFFS:
        with patch.object(Adaptive, "parameters", fit(parse_time(cutoff))):
            for name, market in markets.items():
                totals = losses(market, parse_time(cutoff))
                changes[f"`{name}` from {cutoff}"] = 100 * np.log(totals / totals[0])
    mean = changes["Mean"] = np.mean(list(changes.values()), axis=0)
    rows = ([label, *(f"{x:+.1f}" for x in each)] for label, each in changes.items())
    print_table(["Change in loss, %, at a gain of", *map(str, GAINS)], rows)
    chosen = GAINS[np.argmax(mean <= mean.min() + AS_GOOD)]
    print(f"It chooses {chosen}. `horizon.BIAS_GAIN` is {horizon.BIAS_GAIN}.")


if __name__ == "__main__":
    main()
