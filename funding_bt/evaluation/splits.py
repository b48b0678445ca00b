"""Splitting a task's targets by period, by regime, or by the size of their forecast."""

from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from funding_bt.arrays import Floats, Ints
from funding_bt.errors import InputError
from funding_bt.evaluation.matrices import ScoreMatrix
from funding_bt.market.regimes import REGIMES
from funding_bt.times import DAY, HOURS_A_YEAR

PERIODS = {
    "year": "%Y", "quarter": "%Y-Q%q", "month": "%Y-%m", "period": "%Y-%m", "week": "%G-W%V",
    "day": "%Y-%m-%d",
}  # fmt: skip
# The least size of each class, as a simple annual rate. They are fixed, so that no later forecast
# can move an earlier one to another class. The usual interest rate, 11% a year, is small.
SIZES = {"small": 0.0, "medium": 0.15, "large": 0.5, "extreme": 2.0}
SPLITS = [*PERIODS, "regime", "size"]


class Split(NamedTuple):
    """The class of each target, as an index into `names`."""

    classes: Ints
    names: pl.Series


def split_targets(matrix: ScoreMatrix, key: str) -> Split:
    """Classify the targets by one of `SPLITS`."""
    if key in PERIODS:
        days = matrix.target // DAY
        period, names = _periods(key, int(days[0]), int(days[-1]))
        return Split(period[days - days[0]], names)
    if key == "size":
        size = np.abs(median_forecast(matrix)) / matrix.hours * HOURS_A_YEAR
        return Split(np.searchsorted(list(SIZES.values()), size, "right") - 1, _ordered(SIZES))
    if matrix.regime is None:
        raise InputError(
            "`--by regime` needs each forecast's regime, which runs made by funding-bt 0.2.0 do "
            "not record. Make the run again."
        )
    return Split(matrix.regime.astype(np.int64), _ordered(REGIMES))


def median_forecast(matrix: ScoreMatrix) -> Floats:
    """Return the median of the models' means for each target.

    Sizing targets by this, and not by each model's mean, keeps the models on the same targets.
    """
    ascending, count = np.sort(matrix.mean, axis=0), matrix.present.sum(axis=0)  # NaN goes last
    targets = np.arange(len(count))
    lower, upper = ascending[(count - 1) // 2, targets], ascending[count // 2, targets]
    return np.asarray((lower + upper) / 2)


@lru_cache
def _periods(key: str, first: int, last: int) -> Split:
    """Classify each day from `first` to `last`."""
    names = pl.int_range(first, last + 1, eager=True).cast(pl.Date).dt.strftime(PERIODS[key])
    return Split(names.rle_id().cast(pl.Int64).to_numpy(), names.unique(maintain_order=True))


def _ordered(names: Collection[str]) -> pl.Series:
    return pl.Series(list(names), dtype=pl.Enum(list(names)))
