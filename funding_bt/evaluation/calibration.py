"""Coverage and PIT histograms, from the PIT interval [F(y−), F(y)] of each outcome y."""

import numpy as np

from funding_bt.arrays import Floats
from funding_bt.compiling import compiled, inlined

LEVELS = (50, 80, 95)  # of the central bands, in percent
TAILS = tuple((100 - percent) / 200 for percent in LEVELS)


@inlined
def interval_cover(low: float, high: float, tail: float) -> float:
    """Return 1 if the closed central band holds the outcome, and else 0."""
    return 1.0 if high >= tail and low <= 1 - tail else 0.0


@inlined
def pit_share(low: float, high: float, start: float, end: float) -> float:
    """Return the share of the PIT interval that lies from `start` up to `end`."""
    if high > low:
        return (min(max(high, start), end) - min(max(low, start), end)) / (high - low)
    return 1.0 if (start <= low) & (low < end) else 0.0


@compiled
def pit_histogram(low: Floats, high: Floats, bins: int) -> Floats:
    """Count the outcomes in each bin. One on a point mass is spread over its PIT interval."""
    counts = np.zeros(bins)
    for i in range(len(low)):
        if high[i] > low[i]:
            for place in range(int(low[i] * bins), min(int(high[i] * bins) + 1, bins)):
                counts[place] += pit_share(low[i], high[i], place / bins, (place + 1) / bins)
        elif high[i] == low[i]:
            counts[min(int(low[i] * bins), bins - 1)] += 1
    return counts


def randomised_pit(low: Floats, high: Floats, seed: int | list[int]) -> Floats:
    """Draw a uniform value in each PIT interval. The rows of a matrix share their draws."""
    return low + (high - low) * np.random.default_rng(seed).random(low.shape[-1])
