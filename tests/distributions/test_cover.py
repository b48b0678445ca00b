"""The bands in the forecast table hold exactly the outcomes that the leaderboard says they do."""

import numpy as np
import polars as pl
import pytest
from builders import BP, settlements, wander

import funding_bt as fb

BANDS = {50: ("q25", "q75"), 80: ("q10", "q90"), 95: ("q025", "q975")}


def certain(past):
    return fb.Normal(past.rates[-3:].mean(), 0)


def premium(past):
    return fb.StudentT(
        past.rates[-1] - 5 * BP, 0.1 * BP, 3, of="rate" if past.settlements > 1 else "premium"
    )


def samples(past):
    return np.resize(past.rates, 40)


def quantiles(past):
    levels = [0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975]
    return dict(zip(levels, np.quantile(past.rates, levels, method="nearest"), strict=True))


@pytest.mark.parametrize("horizon", [None, "24h"])
@pytest.mark.parametrize(
    ("venue", "hours", "decimals"), [("gate", 8, 6), ("gate", 1, 6), ("hyperliquid", 1, 10)]
)
def test_cover_from_the_table_is_the_leaderboards(venue, hours, decimals, horizon):
    """Most rates are on the flat. Gate's hourly flat lies halfway between two that it can pay."""
    swings = wander(np.random.default_rng(hours), 400, 0.97, 1.0)
    rates = (1 + swings - swings.clip(-1, 1)) * hours / 8
    data = settlements(np.arange(400) * hours, rates.round(decimals - 4), "ABC")
    models = ["ou", "attention", certain, premium, samples, quantiles]
    run = fb.backtest(
        venue, data=data, models=models, horizons=horizon, window=f"{24 * hours}h", out="run"
    )
    table = pl.read_parquet("run/forecasts")
    assert run.failures == []
    assert (table["q10"] == table["actual"]).mean() > 0.1
    for level, band in BANDS.items():
        covers = table.group_by("model").agg(pl.col("actual").is_between(*band).mean())
        for board in (run.leaderboard(), fb.leaderboard("run")):
            expected = dict(board.select("model", f"cover_{level}").rows())
            assert dict(covers.rows()) == pytest.approx(expected, abs=1e-12)
