import numpy as np
import plain_adaptive
import polars as pl
import pytest
from builders import BP, read, rough_market, settlements, wander
from scipy import integrate, stats

from funding_bt import backtest
from funding_bt.models.adaptive.calibration import calibrate
from funding_bt.models.adaptive.constants import CONSTANTS
from funding_bt.models.adaptive.filter import _read


@pytest.mark.parametrize(("low", "high"), [(-4, 6), (2, 3), (-9, -1), (1, np.inf), (-np.inf, 0.5)])
def test_a_bounded_reading_is_its_conditional_expectation(low, high):
    distribution = stats.t(4, loc=0.3, scale=1.5)
    mass = distribution.cdf(high) - distribution.cdf(low)

    def expect(function):
        return integrate.quad(lambda a: function(a) * distribution.pdf(a), low, high)[0] / mass

    expected = expect(lambda a: a), expect(lambda a: abs(a - 0.3))
    assert _read(float(low), float(high), 0.3, 1.5) == pytest.approx(expected, rel=1e-5)


def test_the_filter_matches_a_plain_loop_through_gaps_spikes_flats_and_switches():
    frames = rough_market(9, premiums=False)
    forecasts = backtest("binance", data=frames, models="adaptive:market=false").forecasts
    for series in read(*frames):
        own = forecasts.filter(symbol=series.symbol)
        expected = plain_adaptive.locations(series)
        at = own["target"].dt.epoch("s")
        assert own["loc"].to_list() == pytest.approx([expected[t] for t in at], rel=1e-6, abs=1e-10)


@pytest.mark.parametrize(("df", "width"), [(3, 2.0), (1000, 0.6)])
def test_calibration_finds_the_width_and_the_tails(df, width):
    z = width * np.random.default_rng(3).standard_t(df, 30_000)
    factors, degrees = calibrate(z, z, CONSTANTS.calibration)
    pit = stats.t.cdf(z / factors, degrees)
    for band in (0.5, 0.8, 0.95):
        assert np.mean(abs(pit - 0.5) <= band / 2) == pytest.approx(band, abs=0.01)
    assert (np.median(degrees) <= 4) == (df == 3)


@pytest.mark.parametrize("venue", ["binance", "gate"])
@pytest.mark.parametrize("lead", [None, "4h"])
def test_it_is_best_and_calibrated_on_a_simulated_year_it_has_never_met(venue, lead):
    board = backtest(venue, simulation={"days": 365, "seed": 77}, leads=lead).leaderboard()
    best = board.row(0, named=True)
    assert (best["model"], best["rmse_bp"]) == ("adaptive", board["rmse_bp"].min())
    for level in (50, 80, 95):
        assert best[f"pit_cover_{level}"] == pytest.approx(level / 100, abs=0.025)


def test_on_rates_alone_it_still_knows_the_dead_zone():
    integral = -4 + wander(np.random.default_rng(4), 3000, deviation=1.5)
    rates = np.minimum(integral + 5, 1).round(4)
    forecasts = backtest(
        "binance", data=settlements(np.arange(3000) * 8, rates), models="adaptive"
    ).forecasts
    assert set(forecasts["input"]) == {"rates"}
    on_flat = forecasts["actual"] == BP
    assert forecasts["p_interest"].mean() == pytest.approx(on_flat.mean(), abs=0.03)


def test_a_lone_contract_has_no_market_and_input_can_be_forced():
    models = ["adaptive", "adaptive:market=false", "adaptive:input=rates"]
    forecasts = backtest("gate", sample=True, symbols="btc", models=models).forecasts
    own, alone, rates = (forecasts.filter(model=model).drop("model") for model in models)
    assert own.equals(alone)
    assert (set(own["input"]), set(rates["input"])) == ({"premium"}, {"rates"})


@pytest.mark.parametrize("seed", range(12))
def test_any_rates_give_a_sound_law(seed):
    random = np.random.default_rng(seed)
    pool = [-200, 200, 1, 1, 0, 0.0001, -31.7, 999][: 1 + seed % 8]
    rates = np.repeat(random.choice(pool, 60), random.integers(1, 40, 60))
    rows = settlements(np.arange(len(rates)) * 8, rates, "ABC")
    for horizon in (None, "7d"):
        run = backtest("binance", data=rows, unit="fraction", models="adaptive", horizons=horizon)
        assert (
            run.forecasts.select(pl.col("mean", "q025", "q975").is_finite().all()).row(0)
            == (True,) * 3
        )
        assert run.scores()["crps"].is_between(0, 5).all()
