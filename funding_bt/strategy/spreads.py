"""The law of the difference between two forecasts that move together."""

import numpy as np
import polars as pl

from funding_bt.arrays import Floats

FEWEST_DISJOINT_ERRORS = 10
_DRAWS = 20_000


def error_correlation(one: pl.DataFrame, other: pl.DataFrame) -> float | None:
    """The Gaussian-copula correlation of two contracts' errors at their common origins.

    Ranks are used, as a few wild errors would otherwise decide it. It is None where the origins
    span too few horizons, or the errors do not vary.
    """
    error = (pl.col("actual") - pl.col("mean")).alias("error")
    both = one.select("origin", "hours", error).join(other.select("origin", error), on="origin")
    if both.is_empty():
        return None
    hours = both["origin"].dt.epoch("s").to_numpy() / 3600
    if np.ptp(hours) < FEWEST_DISJOINT_ERRORS * both["hours"][0]:
        return None
    ranks = both.select(pl.corr("error", "error_right", method="spearman")).fill_nan(None).item()
    return None if ranks is None else float(2 * np.sin(np.pi * ranks / 6))


def difference_samples(one: Floats, other: Floats, correlation: float) -> Floats:
    """Seeded draws of `one` − `other`, ascending samples that a Gaussian copula joins."""
    first, noise = np.random.default_rng(0).standard_normal((2, _DRAWS))
    second = correlation * first + np.sqrt(max(1 - correlation**2, 0)) * noise

    def by_rank(samples: Floats, normal: Floats) -> Floats:
        return np.asarray(samples[normal.argsort().argsort() * len(samples) // _DRAWS])

    return np.sort(by_rank(one, first) - by_rank(other, second))
