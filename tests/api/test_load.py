import numpy as np
import polars as pl
import pytest
from builders import BP, HOUR, START, bars, settlements

from funding_bt import InputError, import_data, load


def test_rates_come_sorted_with_their_intervals_and_gaps():
    frame = settlements([16, 0, 8, 8, 20, 24, 32], [3, 1, 2, 2, 1, 1, 1])
    rates = load("binance", data=frame, start="2026-07-01T08:00")
    assert rates["time"].dt.epoch("s").to_list() == [START + h * HOUR for h in (8, 16, 20, 24, 32)]
    assert rates["hours"].to_list() == [8, 8, 4, 4, 4]
    assert rates["follows"].to_list() == [True, True, True, True, False]
    assert rates["annualised"][0] == pytest.approx(2 * BP * 1095)


def test_premiums_are_stamped_at_their_close():
    data = [settlements([0, 8]), bars(np.arange(3) * HOUR, [1, 2, 3])]
    premiums = load("binance", "premiums", data=data)
    assert premiums["close_time"].dt.epoch("s").to_list() == [START + h * HOUR for h in (1, 2, 3)]
    assert premiums["premium"].to_list() == pytest.approx([BP, 2 * BP, 3 * BP])


@pytest.mark.parametrize(("table", "cure"), [("premiums", "no premiums"), ("rate", "'rates'")])
def test_a_table_that_is_not_there(table, cure):
    with pytest.raises(InputError, match=cure):
        load("binance", table, data=settlements([0, 8]))


@pytest.mark.parametrize("stored", [False, True])
def test_a_covariate_is_known_at_its_bars_close(stored):
    rates = settlements([0, 8])
    candles = pl.DataFrame(
        {"time": START + np.arange(3) * HOUR, "symbol": "BTC", "close": [7, 8, 9]}
    )
    source = {} if stored and import_data(rates, "binance") else {"data": rates}
    prices = load("binance", "price", covariates={"price": candles}, **source)
    assert prices["time"].dt.epoch("s").to_list() == [START + h * HOUR for h in (1, 2, 3)]
    assert prices["value"].to_list() == [7, 8, 9]


@pytest.mark.parametrize("role", ["oi", "close_time"])
def test_a_named_column_must_be_in_the_rates_or_a_covariate(role):
    rates = settlements([0, 8]).rename({"time": "When"})
    interest = pl.DataFrame({"time": [START, START + HOUR], "value": 7, "seen": START + 2 * HOUR})
    source = {"data": rates, "covariates": {"oi": interest}}
    assert len(load("binance", "oi", columns={"time": "When", role: "seen"}, **source))
    with pytest.raises(InputError, match="Unknown column 'sen'"):
        load("binance", "oi", columns={"time": "When", role: "sen"}, **source)


def test_one_error_lists_every_bad_contract():
    in_percent = [settlements(np.arange(30) * 8, 100, symbol) for symbol in ("AAA", "BBB")]
    with pytest.raises(InputError, match=r"(?s)2 contracts.*AAAUSDT.*BBBUSDT"):
        load("binance", data=in_percent)
