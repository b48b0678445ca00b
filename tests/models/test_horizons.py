"""Sums over a horizon from few paths, and origins whose settlement never comes."""

import numpy as np
import plain
import pytest
from builders import BP, HOUR, bars, read, rough_market, settlements, wander

from funding_bt import backtest
from funding_bt.mechanism.terms import DatedRules
from funding_bt.models import horizons
from funding_bt.models.interface import Pool, Targets
from funding_bt.models.ou import Ou
from funding_bt.models.proxies import Attention, Recurrent
from funding_bt.models.trailing import Trailing

SPAN = 168 * HOUR
MODELS = ["ou:shrink=false", "recurrent", "attention"]


def straddling_the_dead_zone(hours, days):
    """Hourly premiums with spikes, which the guard must hold, and rates to go with them."""
    random, size = np.random.default_rng(hours), 24 * days
    premium = -4 + wander(random, size, 0.95, 1.5) + 0.5 * random.standard_t(3, size)
    integral = np.r_[0, np.average(premium.reshape(-1, hours), 1, np.arange(1, hours + 1))]
    rates = (integral + (1 - integral).clip(-5, 5)) * hours / 8
    return [
        settlements(np.arange(0, size + 1, hours), rates),
        bars(np.arange(size) * HOUR, premium),
    ]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("hours", [1, 8])
def test_a_weeks_sum_is_near_that_of_many_plain_paths(model, hours):
    frames = straddling_the_dead_zone(hours, days=20)
    (series,) = read(*frames)
    rows = backtest("binance", data=frames, models=model, horizons="7d").forecasts
    rows = rows.select("origin", "mean", "q10", "q90").rows()[:: len(rows) // 8]

    def pay(integral):
        return (integral + (BP - integral).clip(-5 * BP, 5 * BP)) * hours / 8

    errors = []
    for origin, *got in rows:
        origin = int(origin.timestamp())
        window = plain.Window(series, origin, origin + hours * HOUR, hours, SPAN)
        plain.ou(window) if model.startswith("ou") else plain.proxy(window, model)
        sums = window.paths(pay, 168 // hours, count=1000)
        low, high = np.quantile(sums, [0.1, 0.9])
        errors.append((np.array(got) - [sums.mean(), low, high]) / (high - low))
    assert np.abs(np.mean(errors, axis=0)).max() < (0.1 if hours == 1 else 0.05)
    assert np.abs(errors)[:, 0].max() < 0.08


@pytest.mark.parametrize("horizon", ["24h", "7d"])
@pytest.mark.parametrize("hours", [1, 8])
def test_the_crps_is_within_one_percent_of_what_many_paths_give(hours, horizon, monkeypatch):
    frames = straddling_the_dead_zone(hours, days=40 * hours)

    def crps():
        run = backtest("binance", data=frames, models=MODELS, horizons=horizon)
        return dict(run.leaderboard().select("model", "crps_bp").rows())

    few = crps()
    monkeypatch.setattr(horizons, "MOST_PATHS", 1024)
    monkeypatch.setattr(horizons, "FEWEST_PATHS", 1024)
    many = crps()
    assert few != many
    assert few == pytest.approx(many, rel=0.01)


def test_a_flat_window_sums_to_exactly_the_flat():
    frames = [
        settlements(np.arange(60) * 8),
        bars(np.arange(480) * HOUR, 2 + np.arange(480) % 3 / 9),
    ]
    for data in (frames, frames[:1]):
        table = backtest("binance", data=data, models=MODELS, horizons="7d").forecasts
        assert set(table["q025"]) == set(table["q975"]) == set(table["actual"]) == {0.0021}


@pytest.mark.parametrize("horizon", [None, 24 * HOUR])
@pytest.mark.parametrize("premiums", [False, True])
@pytest.mark.parametrize("model", [Trailing(), Ou(), Recurrent(), Attention()], ids=repr)
def test_an_answer_depends_only_on_what_was_known_at_its_origin(model, premiums, horizon):
    """Origins fall between settlements, in gaps, and long after the last settlement."""
    series = read(*rough_market(3, width=600, premiums=premiums))[1]
    origins = np.arange(series.time[0] + SPAN, series.time[-1] + 200 * HOUR, 13 * HOUR + 600)
    hours = series.hours[np.searchsorted(series.time, origins, "right") - 1]
    time = (origins // (hours * HOUR) + 1) * hours * HOUR
    terms = DatedRules(series.venue, series.symbol, time).terms(hours)
    targets = Targets(origins, time, hours, terms, horizon=horizon)
    together = model.predict(series, targets, Pool())
    assert 0.6 < (together.skip == 0).mean() < 1
    for i, origin in enumerate(origins):
        asked = targets.take(slice(i, i + 1))
        alone = model.predict(series.until(origin), asked, Pool())
        assert alone.skip[0] == together.skip[i]
        for name, column in alone.distribution.columns().items():
            assert alone.skip[0] or column[0] == together.distribution.columns()[name][i]
