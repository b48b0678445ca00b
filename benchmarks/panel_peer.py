"""mlforecast's side of the `gbm` benchmark. It runs in the peers' environment.

    python panel_peer.py RATES.parquet JOB.json

It grows the trees that the job describes, on as many rows, refits them weekly, and forecasts every
settlement after the first two weeks. It prints its forecasts, its CPU seconds, and those of them
that LightGBM spent fitting.
"""

import json
import sys
import time
import warnings
from pathlib import Path

import pandas as pd
from lightgbm import LGBMRegressor
from mlforecast import MLForecast
from mlforecast.lag_transforms import ExponentiallyWeightedMean, RollingStd

fit_seconds = []


class TimedTrees(LGBMRegressor):
    def fit(self, *arguments, **options):
        start = time.process_time()
        super().fit(*arguments, **options)
        fit_seconds.append(time.process_time() - start)
        return self


def cross_validate(rates: pd.DataFrame, hours: int, job: dict, rows: float) -> pd.DataFrame:
    """Forecast the contracts of one interval, as mlforecast takes one frequency at a time."""
    week = 168 // hours
    table = pd.DataFrame({"unique_id": rates["symbol"], "y": 1e4 * rates["rate"]})
    table["ds"] = -table.groupby("unique_id").cumcount(ascending=False)
    means = [ExponentiallyWeightedMean(1 - 0.5 ** (hours / each)) for each in job["half_lives"]]
    spreads = [RollingStd(days * 24 // hours, min_samples=2) for days in (1, 3, 30)]
    models = {
        str(settings["alpha"]): TimedTrees(n_estimators=job["trees"], n_jobs=1, **settings)
        for settings in job["settings"]
    }
    engine = MLForecast(models, freq=1, lags=range(1, 7), lag_transforms={1: means + spreads})
    return engine.cross_validation(
        table,
        h=1,
        n_windows=table["ds"].nunique() - 2 * week,
        refit=week,
        input_size=round(rows / table["unique_id"].nunique()),
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rates, job = pd.read_parquet(sys.argv[1]), json.loads(Path(sys.argv[2]).read_text())
    usual = rates.groupby("symbol")["hours"].transform(lambda hours: hours.mode()[0])
    start = time.process_time()
    made = [
        cross_validate(group, int(hours), job, job["rows"] * len(group) / len(rates))
        for hours, group in rates.groupby(usual)
    ]
    print(sum(map(len, made)), time.process_time() - start, sum(fit_seconds))
