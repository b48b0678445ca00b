"""How persistent funding is: the half-life of an AR(1), as the proxy paper fits it."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from funding_bt.errors import counted
from funding_bt.market.series import Series
from funding_bt.times import HOURS_A_YEAR

WINSORISED_AT = 2.0  # a year
FEWEST_PAIRS = 10

_SCHEMA = {
    "venue": pl.String, "symbol": pl.String, "simulated": pl.Boolean, "hours": pl.Int64,
    "pairs": pl.Int64, "winsorised": pl.Int64,
    "mean_annualised": pl.Float64, "phi": pl.Float64, "half_life_settlements": pl.Float64,
    "half_life_hours": pl.Float64,
}  # fmt: skip


def half_lives(market: Sequence[Series], start: int, end: int) -> pl.DataFrame:
    """Fit each series at its commonest interval, as φ is a slope for one interval."""
    return pl.DataFrame([_fit(series, start, end) for series in market], schema=_SCHEMA)


def _fit(series: Series, start: int, end: int) -> dict[str, Any]:
    within = (series.time >= start) & (series.time < end)
    hours = int(np.bincount(series.hours, within).argmax())
    used = within & (series.hours == hours)
    annual = series.rate / series.hours * HOURS_A_YEAR
    winsorised = annual.clip(-WINSORISED_AT, WINSORISED_AT)
    later = np.flatnonzero(used[1:] & used[:-1] & series.follows[1:]) + 1
    row = {
        "venue": series.venue.name, "symbol": series.symbol, "simulated": series.simulated,
        "hours": hours if used.any() else None, "pairs": len(later),
        "winsorised": int((winsorised != annual)[used].sum()),
        "mean_annualised": float(winsorised[used].mean()) if used.any() else None,
    }  # fmt: skip
    if len(later) < FEWEST_PAIRS or not np.ptp(winsorised[later - 1]):
        return row
    covariance = np.cov(winsorised[later], winsorised[later - 1])
    phi = float(covariance[0, 1] / covariance[1, 1])
    if not 0 < phi < 1:
        return row | {"phi": phi}
    steps = math.log(0.5) / math.log(phi)
    return row | {"phi": phi, "half_life_settlements": steps, "half_life_hours": steps * hours}


def conclusions(table: pl.DataFrame) -> Iterator[str]:
    """State the table's findings in sentences."""
    for (venue,), rows in table.drop_nulls("half_life_hours").group_by(
        "venue", maintain_order=True
    ):
        low, middle, high = np.quantile(rows["half_life_hours"], (0, 0.5, 1))
        spread = f", from {low:.1f} to {high:.1f}" * (len(rows) > 1)
        contracts = counted(len(rows), "contract")
        yield f"{venue}: the median half-life of {contracts} is {middle:.1f} hours{spread}."
    if table["half_life_hours"].has_nulls():
        yield "There is none where φ is outside (0, 1), or the rates are constant or too few."
    yield f"Rates are annualised and held within ±{WINSORISED_AT:.0%}."
