"""`carry`: contracts, and one asset across two venues, ranked by expected funding."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from funding_bt.arguments import Names, When
from funding_bt.arrays import Floats
from funding_bt.engine.job import Job
from funding_bt.engine.live import LiveMarket, forecast_live, load_live
from funding_bt.engine.runner import forecast_series
from funding_bt.engine.schedule import ForecastSpec, WalkForward
from funding_bt.errors import InputError
from funding_bt.mechanism.symbols import asset_of
from funding_bt.runs.table import to_table
from funding_bt.strategy.spreads import difference_samples, error_correlation
from funding_bt.times import DAY, HOURS_A_YEAR

DEFAULT_HORIZON = "7d"
DEFAULT_COST = "33.01bp"
CAVEAT = (
    "This is expected funding only, not a profit estimate: it leaves out price moves, basis, "
    "borrowing, margin and liquidation."
)

# Errors of a day's sum give the correlation. Longer sums would leave too few that do not overlap.
_ERROR_HORIZON = DAY
_ERROR_HISTORY = 90 * DAY
_MOST_HOURS_APART = 16  # legs whose data differ more in age are forecasts of different times

_SCHEMA = pl.Schema(
    dict.fromkeys(
        ("asset", "short_venue", "short_symbol", "long_venue", "long_symbol"), pl.String()
    )
    | dict.fromkeys(("mean", "q10", "q90", "p_negative", "correlation"), pl.Float64())
    | {"age_hours": pl.Float64(), "stale": pl.Boolean(), "simulated": pl.Boolean()}
)

Leg = dict[str, Any]


def carry(
    venue: Names,
    *,
    symbols: Names | None = None,
    horizon: str = DEFAULT_HORIZON,
    cost: str = DEFAULT_COST,
    model: str = "adaptive",
    at: When | None = None,
    window: str | None = None,
    **source: Any,
) -> tuple[pl.DataFrame, list[str]]:
    """Rank positions by the funding that they are expected to receive over `horizon`.

    A position is one contract, on the side that is paid, or the same asset short on one venue and
    long on another. `cost` is a round trip, as in `33.01bp` or `0.2%`. This is no profit estimate.
    Stale rows come last. The other arguments are as for `forecast`.
    """
    round_trip = parse_cost(cost)
    chosen = {"models": [model], "horizons": [horizon], "window": window}
    now = load_live({"venue": venue, "symbols": symbols} | chosen | source, at)
    live = forecast_live(now)
    table = live.table.with_columns(to_table(live.blocks)["samples"])
    if table["samples"].has_nulls():
        raise InputError(
            f"{model} gives no interval from samples. Choose one that does, such as adaptive."
        )

    legs = table.to_dicts()
    singles = (_position(leg, None, np.array(leg["samples"]), None) for leg in legs)
    hours = table["hours"][0]
    ranked = (
        pl.DataFrame([*singles, *_pairs(legs, now)], schema=_SCHEMA)
        .with_columns(
            horizon_hours=hours,
            annualised=pl.col("mean") * HOURS_A_YEAR / hours,
            break_even_days=pl.when(pl.col("mean") > 0).then(
                round_trip / pl.col("mean") * hours / 24
            ),
        )
        .sort("stale", "mean", descending=[False, True], maintain_order=True)
    )
    return ranked, live.failures


def parse_cost(text: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d*)?|\.\d+) ?(bps?|%)", str(text).strip().lower())
    if match is None:
        raise InputError(f"{text!r} is not a cost. Give it with its unit, as in 33.01bp or 0.2%.")
    return float(match[1]) / (100 if match[2] == "%" else 1e4)


def _position(leg: Leg, other: Leg | None, received: Floats, correlation: float | None) -> Leg:
    """`received` samples what a short in `leg`, and a long in `other`, is paid."""
    mean = leg["mean"] - (other["mean"] if other else 0)
    sides = (leg, other) if mean >= 0 else (other, leg)
    received = received if mean >= 0 else -received
    held = [side for side in sides if side]
    low, high = np.quantile(received, (0.1, 0.9), method="inverted_cdf")
    names = {
        f"{name}_{key}": side and side[key]
        for name, side in zip(("short", "long"), sides, strict=True)
        for key in ("venue", "symbol")
    }
    return names | {
        "asset": asset_of(leg["symbol"]),
        "mean": abs(mean),
        "q10": low,
        "q90": high,
        "p_negative": np.mean(received < 0),
        "correlation": correlation,
        **{key: max(side[key] for side in held) for key in ("age_hours", "stale", "simulated")},
    }


def _pairs(legs: list[Leg], now: LiveMarket) -> Iterator[Leg]:
    by_asset = defaultdict(list)
    for leg in legs:
        by_asset[asset_of(leg["symbol"]), leg["simulated"]].append(leg)
    pairs = [
        pair
        for alike in by_asset.values()
        for pair in combinations(alike, 2)
        if pair[0]["venue"] != pair[1]["venue"]
        and abs(pair[0]["age_hours"] - pair[1]["age_hours"]) <= _MOST_HOURS_APART
    ]
    past = _past_forecasts({_key(leg) for pair in pairs for leg in pair}, now)
    for one, other in pairs:
        known = _key(one) in past and _key(other) in past
        correlation = error_correlation(past[_key(one)], past[_key(other)]) if known else None
        first, second = (np.array(leg["samples"]) for leg in (one, other))
        received = difference_samples(first, second, correlation or 0.0)
        yield _position(one, other, received, correlation)


def _key(leg: Leg) -> tuple[str, str]:
    return leg["venue"], leg["symbol"]


def _past_forecasts(wanted: set[tuple[str, str]], now: LiveMarket) -> dict[Any, pl.DataFrame]:
    market = [series for series in now.series if (series.venue.name, series.symbol) in wanted]
    if not market:
        return {}
    latest = max(int(series.time[-1]) for series in market)
    schedule = WalkForward(now.request.settings.schedule().window, start=latest - _ERROR_HISTORY)
    job = Job(now.request.models, schedule, (ForecastSpec(horizon=_ERROR_HORIZON),))
    table = forecast_series(market, job, now.request.threads()).table()
    return table.partition_by("venue", "symbol", as_dict=True)
