"""What a `PanelModel` is shown: arrays with a row for each origin, from many contracts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from funding_bt.arrays import Bools, Floats, Ints, Rows
from funding_bt.models.panel import features

Times = NDArray[np.datetime64]
Batch = TypeVar("Batch", bound="PanelBatch")


@dataclass(repr=False, eq=False)
class PanelBatch:
    """The windows that a `PanelModel` forecasts from, with a row for each contract and origin.

    A row holds only what was known at its origin. Other rows may be later, so forecast each on its
    own. Rates are fractions, rescaled to the row's `hours`. Times are UTC.

    A window has a column for each of the contract's last `lags` settlements, oldest first. In those
    of `market`, `other_venues` and `covariates`, a column holds what was known at that settlement,
    and the last what was known at the origin.

    Attributes
    ----------
    venue, symbol, origin, target : (rows,) arrays
        The contract, when the forecast is made, and the next settlement or the horizon's end.
    hour, weekday : (rows,) arrays
        The hour of the next settlement, and its day from Monday, which is 0.
    hours, interest, dead_zone, floor, cap : (rows,) arrays
        The next settlement's interval, the rate paid in its dead zone, that zone's half-width in
        premium, and its caps.
    settlements : (rows,) array
        How many settlements the horizon holds, or 1 without one.
    rates, rate_times, intervals, observed : (rows, lags) arrays
        The settled rates, their times, and the hours that each was paid for. Gaps are not filled.
        A contract with fewer settlements repeats its first, and `observed` is false there.
    premiums : (rows, lags) array
        Each settlement's premium integral, or NaN without premium bars.
    running_premium : (rows,) array
        The average premium so far in the next settlement's interval. It is NaN without a lead.
    market : (rows, lags) array
        The mean of the latest rates of the run's contracts on the same venue.
    other_venues : dict of (rows, lags) arrays
        By venue, the latest rate of the same asset. It is NaN on the row's own venue, and where
        there is no such rate. A run on one venue has an empty dict.
    covariates : dict of (rows, lags) arrays
        By name, the latest value. It is NaN before the first.
    means, changes, flat_shares : (rows, 5) arrays
        Exponentially weighted means over the contract's whole past, at half-lives of 8h, 1d, 3d,
        10d and 30d: of the rate, of its absolute change, and of whether it was `interest`.
    lead, horizon : int or None
        In seconds, and the same for all rows.
    features, feature_names, level, scale
        Finite, scale-free features of all the above, and their names. Rates enter them as
        (rate − level) / scale, so learn (outcome − level) / scale from them.

    Examples
    --------
    >>> class HalfwayToTheMarket(funding_bt.PanelModel):
    ...     def predict(self, state, batch):
    ...         return (batch.rates[:, -1] + batch.market[:, -1]) / 2
    >>> funding_bt.backtest("gate", sample=True, models=HalfwayToTheMarket).forecasts.height
    276
    """

    venue: NDArray[np.str_]
    symbol: NDArray[np.str_]
    origin: Times
    target: Times
    hour: Ints
    weekday: Ints
    hours: Ints
    interest: Floats
    dead_zone: Floats
    floor: Floats
    cap: Floats
    settlements: Ints
    rates: Floats
    rate_times: Times
    intervals: NDArray[np.int16]
    observed: Bools
    premiums: Floats
    running_premium: Floats
    market: Floats
    other_venues: dict[str, Floats]
    covariates: dict[str, Floats]
    means: Floats
    changes: Floats
    flat_shares: Floats
    lead: int | None
    horizon: int | None

    def __len__(self) -> int:
        return len(self.origin)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)} rows, {self.rates.shape[1]} lags)"

    @cached_property
    def level(self) -> Floats:
        return features.level(self)

    @cached_property
    def scale(self) -> Floats:
        return features.scale(self)

    @cached_property
    def _features(self) -> dict[str, Floats]:
        return features.feature_columns(self)

    @property
    def feature_names(self) -> list[str]:
        return list(self._features)

    @cached_property
    def features(self) -> Floats:
        return self.select_features(self.feature_names)

    def select_features(self, names: Sequence[str]) -> Floats:
        """Return the named features as a matrix."""
        return np.column_stack([self._features[name] for name in names])

    def take(self, rows: Rows) -> Self:
        """Return some of the rows."""
        chosen = np.arange(len(self))[rows]  # `np.take` is three times as fast as indexing
        return _combine([self], lambda arrays: np.take(arrays[0], chosen, axis=0))

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        """Return a copy of the rows of all `batches`, in order."""
        return _combine(batches, np.concatenate)


@dataclass(repr=False, eq=False)
class TrainingSet(PanelBatch):
    """A `PanelBatch` with outcomes, all settled by the cutoff. Its rows are in order of origin.

    Attributes
    ----------
    outcome : (rows,) array
        What a forecast is about: the next rate or, over a horizon, the sum of its rates divided by
        `settlements`.
    outcome_time : (rows,) array
        When the outcome became known.
    cutoff : numpy.datetime64
        The time of this fit.

    Examples
    --------
    >>> class PooledMean(funding_bt.PanelModel):
    ...     def fit(self, train):
    ...         assert (train.outcome_time <= train.cutoff).all()
    ...         return (train.outcome / train.hours).mean()
    ...
    ...     def predict(self, state, batch):
    ...         return state * batch.hours
    >>> funding_bt.backtest("gate", sample=True, models=PooledMean).failures
    []
    """

    outcome: Floats
    outcome_time: Times
    cutoff: np.datetime64

    @property
    def scaled_outcome(self) -> Floats:
        """The outcome on the scale of `features`: (outcome − level) / scale."""
        return (self.outcome - self.level) / self.scale

    def informative_features(self) -> list[str]:
        """Name the features that vary here. Choosing them makes a fit ignore absent inputs."""
        varying = [name for name, column in self._features.items() if np.ptp(column) > 0]
        return varying or self.feature_names[:1]


def _combine(batches: Sequence[Batch], join: Callable[[list[Any]], Any]) -> Batch:
    """Build a batch whose every array is `join` of the batches' arrays."""

    def combined(values: list[Any]) -> Any:
        if isinstance(values[0], dict):
            return {key: join([each[key] for each in values]) for key in values[0]}
        return join(values) if isinstance(values[0], np.ndarray) else values[0]

    names = (field.name for field in fields(batches[0]))
    columns = {name: combined([getattr(batch, name) for batch in batches]) for name in names}
    return replace(batches[0], **columns)
