"""Small models. Run one with --model examples/simple.py:recent_rates."""

import numpy as np

import funding_bt


def recent_rates(past: funding_bt.Past, size: int = 12) -> funding_bt.Samples:
    """The next rate is like one of the last few."""
    return funding_bt.Samples(past.rates[-size:])


def recent_premium(past: funding_bt.Past) -> funding_bt.Normal | None:
    """The next premium integral is near the last one. The venue's rule does the rest."""
    if not len(past.premiums):
        return None
    bars = past.hours * 3600 // past.bar_seconds
    means = past.premiums[len(past.premiums) % bars :].reshape(-1, bars).mean(axis=1)
    return funding_bt.Normal(means[-1], np.diff(means).std(), of="premium")


class HistoricalMean(funding_bt.Model):
    """The mean of all earlier rates, for every origin at once."""

    def predict(self, series, targets, pool):
        settled = np.searchsorted(series.time, targets.origin, side="right")
        return np.cumsum(series.rate / series.hours)[settled - 1] / settled * targets.hours
