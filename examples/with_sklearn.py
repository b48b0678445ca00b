"""A scikit-learn regression on lags. Run it with --model examples/with_sklearn.py:ridge."""

import numpy as np
from sklearn.linear_model import BayesianRidge

import funding_bt


def ridge(past: funding_bt.Past, lags: int = 3) -> funding_bt.Normal | None:
    if len(past.rates) < 3 * lags:
        return None
    # In bp, as scikit-learn's priors and tolerances expect values near one.
    rows = np.lib.stride_tricks.sliding_window_view(1e4 * past.rates, lags + 1)
    fit = BayesianRidge().fit(rows[:, :-1], rows[:, -1])
    mean, deviation = fit.predict(rows[-1:, 1:], return_std=True)
    return funding_bt.Normal(mean / 1e4, deviation / 1e4)
