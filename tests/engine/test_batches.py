import polars as pl
import pytest
from builders import HOUR, rough_market
from polars.testing import assert_frame_equal

from funding_bt import InputError, backtest, open_run
from funding_bt.engine import batches

ORDER = ["symbol", "model", "horizon_hours", "lead_hours", "origin"]


@pytest.mark.parametrize("spec", [{"leads": ["1h", "4h"]}, {"horizons": ["8h", "24h"]}], ids=str)
def test_splitting_a_large_contract_changes_no_forecast_record_or_score(monkeypatch, spec):
    whole = backtest("binance", data=rough_market(2), **spec)
    monkeypatch.setattr(batches, "SPLIT_ROWS", 900)
    monkeypatch.setattr(batches, "BATCH_ROWS", 200)
    split = backtest("binance", data=rough_market(2), out="run", **spec)
    assert len(split.parts) > len(whole.parts) + 3
    assert split.forecasts.sort(ORDER).equals(whole.forecasts.sort(ORDER))
    assert split.manifest["series"] == whole.manifest["series"]
    for run in (split, open_run("run")):
        assert_frame_equal(
            *(each.leaderboard().drop("n_disjoint", strict=False) for each in (run, whole))
        )


@pytest.mark.parametrize("spec", [{}, {"leads": "1h"}, {"horizons": "24h"}], ids=str)
def test_every_thins_the_origins_and_changes_no_forecast(spec):
    full = backtest("binance", data=rough_market(2), **spec).forecasts
    thinned = backtest("binance", data=rough_market(2), every="1d", **spec)
    on_the_day = (pl.col("origin").dt.epoch("s") + HOUR * ("leads" in spec)) % (24 * HOUR) == 0
    assert 0 < thinned.forecasts.height < full.height / 2
    assert thinned.forecasts.equals(full.filter(on_the_day))
    expected = [each["models"]["last"]["expected"] for each in thinned.manifest["series"]]
    assert max(expected) <= 13 + 2  # its days and its gaps: thinned origins are no skips


def test_every_takes_whole_hours():
    with pytest.raises(InputError, match="every='8h'"):
        backtest("gate", sample=True, every="90m")
    with pytest.raises(InputError, match="No settlement falls on a UTC multiple of 1001d"):
        backtest("gate", sample=True, every="1001d")
