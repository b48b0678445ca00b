"""Coverage and PIT histograms, from the PIT interval [F(y−), F(y)] of each outcome."""

from itertools import pairwise

import numpy as np
import polars as pl

LEVELS = (50, 80, 95)

_LOW, _HIGH = pl.col("pit_low"), pl.col("pit_high")


def interval_cover(percent: int) -> pl.Expr:
    """Whether the closed central interval holds the outcome. Point masses push this up."""
    tail = (100 - percent) / 200
    return (_HIGH.ge(tail) & _LOW.le(1 - tail)).cast(pl.Float64)


def pit_cover(percent: int) -> pl.Expr:
    """The share of the PIT interval in the central band: nominal for a perfect model."""
    tail = (100 - percent) / 200
    return _pit_share(tail, 1 - tail)


def pit_histogram(bins: int) -> list[pl.Expr]:
    """Each outcome's share of each bin. One on a point mass is spread over its PIT interval."""
    edges = np.linspace(0, 1, bins + 1).tolist()
    edges[-1] = np.inf
    return [_pit_share(*pair).alias(str(bin_)) for bin_, pair in enumerate(pairwise(edges))]


def _pit_share(start: float, end: float) -> pl.Expr:
    overlap = _HIGH.clip(start, end) - _LOW.clip(start, end)
    inside = _LOW.is_between(start, end, closed="left").cast(pl.Float64)
    return pl.when(_HIGH.gt(_LOW)).then(overlap / (_HIGH - _LOW)).otherwise(inside)
