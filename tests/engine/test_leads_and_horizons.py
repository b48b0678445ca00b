"""Leads and horizons."""

import json

import numpy as np
import polars as pl
import pytest
from builders import BP, HOUR, START, bars, rough_market, settlements, wander
from scipy import stats

from funding_bt import backtest, open_run


def test_running_is_the_rate_of_the_weighted_premium_so_far():
    premium = np.random.default_rng(0).normal(-12, 2, 24 * 60)
    data = [settlements([0, 8, 16], -7), bars(np.arange(24 * 60) * 60, premium)]
    run = backtest("gate", data=data, window="8h", leads="3h", models="running")
    expected = np.average(premium[480:780], weights=np.arange(1, 301)) + 5
    assert run.forecasts["mean"].to_list() == pytest.approx([expected * BP])


def test_a_lead_of_the_whole_interval_is_the_plain_forecast():
    whole, plain = (backtest("gate", sample=True, leads=lead).forecasts for lead in ("8h", None))
    assert whole.drop("lead_hours").equals(plain.drop("lead_hours"))


def test_errors_shrink_with_the_lead_and_are_never_blended(cli):
    command = "backtest --venue gate --sample --lead 4h --lead 30m"
    rows = pl.DataFrame(json.loads(cli(f"{command} --format json").stdout))
    assert rows["n"].to_list() == [276] * 16
    for model in ("ou", "adaptive", "running"):
        near, far = rows.filter(model=model).sort("lead_hours")["rmse_bp"]
        assert near < far / 2
    assert "gate, lead 30m (SIMULATED data)" in cli("leaderboard runs/latest").stdout


def test_a_lead_on_data_without_bars_says_so(cli):
    settlements(np.arange(30) * 8).write_csv("rates.csv")
    result = cli("backtest --venue gate --data rates.csv --lead 1h")
    assert "no premium bars inside the interval" in result.stderr
    assert "Skipped by running: 8 targets (8 with no bars inside the interval)" in result.stdout


def test_a_lead_longer_than_the_interval_is_a_counted_skip_or_an_error(cli):
    run = backtest("binance", data=rough_market(1), leads="2h", models="last")
    assert run.skips()["last"]["lead_beyond_interval"] == 41
    assert (
        "shorter --lead" in cli("backtest --venue hyperliquid --sample --lead 2h", status=2).stderr
    )


@pytest.mark.parametrize("option", ["--lead 9h", "--lead 0m", "--horizon 4h", "--horizon 31d"])
def test_limits(cli, option):
    assert " to " in cli(f"backtest --venue gate --sample {option}", status=2).stderr


def test_a_horizon_sums_what_was_paid_and_assumes_the_schedule_stays():
    rows = settlements([0, 8, 16, 24, 28, 32, 36, 40], [9, 2, 3, 4, 5, 6, 7, 8])
    forecasts = backtest("gate", data=rows, window="8h", horizons="24h", models="last").forecasts
    assert (forecasts["actual"] / BP).to_list() == pytest.approx([3 + 4 + 5 + 6, 4 + 5 + 6 + 7 + 8])
    assert (forecasts["mean"] / BP).to_list() == pytest.approx([3 * 2, 3 * 3])
    assert forecasts.select("hours", "horizon_hours").rows() == [(24, 24)] * 2
    assert forecasts["target"].dt.epoch("s").to_list() == [START + 32 * HOUR, START + 40 * HOUR]


def test_a_sum_with_a_gap_in_it_is_not_scored():
    rows = settlements([0, 8, 16, 24, 40, 48, 56])
    run = backtest("gate", data=rows, window="8h", horizons="16h", models="last")
    assert run.forecasts["origin"].dt.epoch("s").to_list() == [START + 8 * HOUR, START + 40 * HOUR]
    assert run.skips()["last"] == {"gap_in_horizon": 1, "after_gap": 1, "missing_settlement": 1}


@pytest.mark.parametrize("model", ["ou", "recurrent", "attention:guard=false", "adaptive"])
def test_paths_over_one_settlement_agree_with_the_exact_distribution(model):
    exact, paths = (
        backtest("gate", simulation={"level_bp": -9}, models=model, horizons=horizon).forecasts
        for horizon in (None, "8h")
    )
    spread = exact["q90"] - exact["q10"]
    for column in ("mean", "q10", "q50", "q90"):
        assert abs(((paths[column] - exact[column]) / spread).mean()) < 0.03


def test_ous_sum_matches_the_moments_of_an_ar1():
    x = -20 + wander(np.random.default_rng(2), 400, phi=0.7)
    run = backtest("gate", data=settlements(np.arange(400) * 8, x, "A"), models="ou", horizons="7d")
    ratios = []
    for i, (got, low, high) in enumerate(run.forecasts.select("mean", "q10", "q90").rows(), 21):
        window = x[i - 20 : i + 1]
        d = window - window.mean()
        phi = np.clip(d[1:] @ d[:-1] / (d[:-1] @ d[:-1]), 0.001, 0.999)
        reach = np.cumsum(phi ** np.arange(21))
        deviation = np.sqrt(np.sum((d[1:] - phi * d[:-1]) ** 2) / 19 * np.sum(reach**2))
        mean = 21 * window.mean() + d[-1] * phi * reach[-1]
        width = 2 * stats.norm.ppf(0.9) * deviation
        ratios.append(((got / BP - mean) / deviation, (high - low) / BP / width))
    assert np.mean(ratios, axis=0) == pytest.approx([0, 1], abs=0.015)


def test_ous_sums_are_calibrated_on_a_true_ou():
    simulation = {"process": "ou", "days": 400, "deviation_bp": 2, "contracts": 1}
    run = backtest("hyperliquid", simulation=simulation, models="ou", horizons="8h", window="60d")
    assert stats.kstest(run.scores()["pit"][::16], "uniform").pvalue > 0.01


def test_overlap_is_stated_and_sums_survive_the_folder(cli):
    result = cli("backtest --venue gate --sample --horizon 24h --out run")
    assert "270 targets scored; they overlap, and amount to 90" in result.stdout
    in_memory = backtest("gate", sample=True, horizons="24h")
    assert open_run("run").leaderboard().equals(in_memory.leaderboard())
    assert in_memory.leaderboard()["ruled_out"].sum() == 0


def test_a_horizon_does_not_depend_on_which_other_origins_are_asked():
    whole, late = (
        backtest("gate", sample=True, horizons="7d", start=start).forecasts
        for start in (None, "2026-10-25")
    )
    assert whole.filter(pl.col("target") >= late["target"].min()).equals(late)
