"""Runs of every released format open whole, and damage never changes a number."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from builders import rough_market
from polars.testing import assert_frame_equal

from funding_bt import InputError, backtest, compare, leaderboard, load, open_run, write_report

# Written by release 0.2.0 on the simulated market, each beside the leaderboard that it printed.
FORMAT_1 = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize("name", ["next", "horizon"])
def test_a_run_of_format_1_opens_whole(name):
    run = open_run(FORMAT_1 / name)
    assert run.manifest["format_version"] == 1
    written = pl.read_parquet(FORMAT_1 / name / "forecasts")
    assert run.forecasts.select(written.columns).equals(written)
    printed = pl.read_json(FORMAT_1 / f"{name}.json")
    assert_frame_equal(run.leaderboard().select(printed.columns), printed, check_dtypes=False)
    assert f"{printed['model'][0]} leads" in compare(run).verdict[0]
    assert "SIMULATED" in write_report(run).read_text()


def test_sums_of_both_formats_share_every_target():
    old = open_run(FORMAT_1 / "horizon")
    given = old.manifest["settings"]
    options = {key: given[key] for key in ("simulation", "window", "horizons")}
    again = backtest(given["venue"], models="last", **options)
    assert set(leaderboard(old, again)["n"]) == set(old.leaderboard()["n"])


def test_outcomes_that_differ_by_rounding_error_are_one_target():
    rates = load("gate", sample=True).select("time", "symbol", "rate")
    nudged = rates.with_columns(pl.col("rate") * (1 + 2e-16))
    runs = [backtest("gate", data=each, models="last") for each in (rates, nudged)]
    assert not runs[0].forecasts["actual"].equals(runs[1].forecasts["actual"])
    assert leaderboard(*runs)["n"].to_list() == [276, 276]


def test_runs_of_both_formats_are_ranked_together():
    settings = open_run(FORMAT_1 / "next").manifest["settings"]
    again = backtest(
        "gate", simulation=settings["simulation"], window=settings["window"], models="ou"
    )
    board = leaderboard(FORMAT_1 / "next", again).filter(model="ou")
    assert board["crps_bp"][0] == pytest.approx(board["crps_bp"][1])


@pytest.fixture
def run():
    return backtest("binance", data=rough_market(3), models=["last", "ou"], out="run")


def test_a_flipped_bit_is_an_error_that_names_the_file(run):
    expected, random = run.leaderboard(), np.random.default_rng(0)
    for path in [Path("run/run.json"), *Path("run/forecasts").iterdir()] * 25:
        whole = path.read_bytes()
        flipped = bytearray(whole)
        flipped[random.integers(len(whole))] ^= 1 << random.integers(8)
        path.write_bytes(flipped)
        try:
            # Only the name of the checksum's own key can change unseen, and nothing depends on it.
            assert open_run("run").leaderboard().equals(expected)
            assert b'"checksum"' in whole
            assert b'"checksum"' not in flipped
        except InputError as error:
            assert path.name in str(error)  # noqa: PT017
        path.write_bytes(whole)


def test_a_lost_or_added_part_is_damage(run):
    first, second, *_ = sorted(Path("run/forecasts").iterdir())
    first.with_name("part-00099.parquet").write_bytes(first.read_bytes())
    with pytest.raises(InputError, match="it should hold"):
        open_run("run")
    second.unlink()
    with pytest.raises(InputError, match=f"{second.name} is damaged: it is missing"):
        open_run("run")


def test_a_newer_format_is_refused(run):
    Path("run/run.json").write_text(
        json.dumps({"format_version": run.manifest["format_version"] + 1})
    )
    with pytest.raises(InputError, match="newer"):
        open_run("run")


def test_a_run_is_replaced_with_its_report_but_not_with_a_users_page(run):
    write_report("run", out="run/morning.html")
    backtest("gate", sample=True, models="last", out="run")
    assert not Path("run/morning.html").exists()
    Path("run/report.html").write_text("<title>My notes</title>")
    with pytest.raises(InputError, match=r"report\.html"):
        backtest("gate", sample=True, models="ou", out="run")
