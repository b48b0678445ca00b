"""What a user's function is shown: a copy of one contract's window."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from funding_bt.arrays import Floats, Ints, count_until
from funding_bt.market.series import Series
from funding_bt.models.inputs import choose_inputs
from funding_bt.models.interface import Targets

Times = NDArray[np.datetime64]


@dataclass
class Past:
    """What a model that is a function is given: one contract's window, up to one origin.

    Arrays are copies, oldest first. Rates and premiums are fractions, and times are UTC. Gaps are
    not filled.

    Attributes
    ----------
    venue, symbol : str
        The contract.
    origin, target : datetime
        When the forecast is made, and the next settlement or the horizon's end.
    hours, interest, floor, cap
        The next settlement's interval, the rate paid in its dead zone, and its caps.
    settlements : int
        How many settlements the horizon holds, or 1 without one.
    rates, rate_times : arrays
        The settled rates, rescaled to `hours`, and their times.
    premiums, premium_times, bar_seconds
        The closes of the finest bars that cover the window, their times and their width. The arrays
        are empty if no bars cover it.
    covariates, covariate_times : dicts of arrays
        By name, the values that became known within the window, and when. A covariate with
        no such value has empty arrays.

    Examples
    --------
    >>> def mean_of_last_three(past):
    ...     return past.rates[-3:].mean()
    >>> funding_bt.backtest("gate", sample=True, models=mean_of_last_three).forecasts.height
    276
    """

    venue: str
    symbol: str
    origin: datetime
    target: datetime
    hours: int
    settlements: int
    interest: float
    floor: float
    cap: float
    rates: Floats
    rate_times: Times
    bar_seconds: int
    premium_times: Times
    covariates: dict[str, Floats]
    covariate_times: dict[str, Times]
    _premiums: Floats = field(repr=False)
    used_premiums: bool = field(default=False, repr=False)

    @property
    def premiums(self) -> Floats:
        self.used_premiums = len(self._premiums) > 0
        return self._premiums


def pasts(series: Series, targets: Targets, span: int) -> Iterator[Past]:
    """Yield the window of `span` seconds before each target's origin."""
    origins, g = targets.origin, targets.terms.transform
    bars = [(0, np.empty(0, "datetime64[s]"), np.empty(0), slice(0))] * len(targets)
    usable = targets.terms.uses_premium
    for inputs, rows in choose_inputs(series, origins, targets.hours, usable, span, hourly=False):
        if inputs.bars is not None:
            windows, closes = _windows(inputs.time, origins[rows], span), _as_times(inputs.time)
            for i, window in zip(np.arange(len(targets))[rows], windows, strict=True):
                bars[i] = (inputs.width, closes, inputs.value, window)
    settled, counts, flat = _as_times(series.time), targets.settlements, g.flat
    ends = targets.time if targets.horizon is None else origins + targets.horizon
    covariates = series.covariates.items()
    for i, window in enumerate(_windows(series.time, origins, span)):
        width, closes, premiums, held = bars[i]
        hours = int(targets.hours[i])
        origin = int(origins[i])
        known = {name: each.between(origin - span, origin) for name, each in covariates}
        yield Past(
            venue=series.venue.name,
            symbol=series.symbol,
            origin=datetime.fromtimestamp(origin, UTC),
            target=datetime.fromtimestamp(int(ends[i]), UTC),
            hours=hours,
            settlements=int(counts[i]),
            interest=float(flat[i]),
            floor=float(g.floor[i]),
            cap=float(g.cap[i]),
            rates=series.rate[window] / series.hours[window] * hours,
            rate_times=settled[window].copy(),
            bar_seconds=width,
            premium_times=closes[held].copy(),
            covariates={name: each.value.copy() for name, each in known.items()},
            covariate_times={name: _as_times(each.known_at).copy() for name, each in known.items()},
            _premiums=premiums[held].copy(),
        )


def _windows(time: Ints, origins: Ints, span: int) -> Iterator[slice]:
    edges = (count_until(time, moments).tolist() for moments in (origins - span, origins))
    return map(slice, *edges)


def _as_times(seconds: Ints) -> Times:
    return seconds.view("datetime64[s]")
