"""Two ways to use scikit-learn. Run one with --model examples/with_sklearn.py:forest."""

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import BayesianRidge

import funding_bt

# A regressor is a model as it stands. It is trained across contracts, once a week.
forest = ExtraTreesRegressor(30, min_samples_leaf=10, max_features=0.3)


def ridge(past: funding_bt.Past, lags: int = 3) -> funding_bt.Normal | None:
    """A regression on one contract's own lags, fitted anew at every origin."""
    if len(past.rates) < 3 * lags:
        return None
    # In bp, as scikit-learn's priors and tolerances expect values near one.
    rows = np.lib.stride_tricks.sliding_window_view(1e4 * past.rates, lags + 1)
    fit = BayesianRidge().fit(rows[:, :-1], rows[:, -1])
    mean, deviation = fit.predict(rows[-1:, 1:], return_std=True)
    return funding_bt.Normal(mean / 1e4, deviation / 1e4)
