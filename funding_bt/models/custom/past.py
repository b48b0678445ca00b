"""What a user's function is shown: copies of one window, and nothing that leads further."""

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
    """One contract's window up to `origin`, oldest first, and the terms of the next settlement.

    Rates and premiums are fractions. `rates` are rescaled to the next settlement's interval,
    `hours`. Gaps are not filled: see the times, which are UTC. `premiums` are the closes of the
    finest bars that cover the window, each `bar_seconds` wide, and are empty if none do.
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
    _premiums: Floats = field(repr=False)
    used_premiums: bool = field(default=False, repr=False)

    @property
    def premiums(self) -> Floats:
        self.used_premiums = len(self._premiums) > 0
        return self._premiums


def pasts(series: Series, targets: Targets, span: int) -> Iterator[Past]:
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
    for i, window in enumerate(_windows(series.time, origins, span)):
        width, closes, premiums, held = bars[i]
        hours = int(targets.hours[i])
        yield Past(
            venue=series.venue.name,
            symbol=series.symbol,
            origin=datetime.fromtimestamp(int(origins[i]), UTC),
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
            _premiums=premiums[held].copy(),
        )


def _windows(time: Ints, origins: Ints, span: int) -> Iterator[slice]:
    edges = (count_until(time, moments).tolist() for moments in (origins - span, origins))
    return map(slice, *edges)


def _as_times(seconds: Ints) -> Times:
    return seconds.view("datetime64[s]")
