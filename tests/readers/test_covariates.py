import json

import numpy as np
import polars as pl
import pytest
from builders import HOUR, START
from readers.saving import write

from funding_bt import InputError
from funding_bt.data.covariate_files import read_covariates
from funding_bt.mechanism.venue import load_venue
from funding_bt.readers.reading import ReadOptions

OPENS = [START + HOUR * i for i in range(3)]
VALUES = [1500.5, 1600.0, 1700.25]
KNOWN = list(zip([1, 2, 3], VALUES, strict=True))


def covariate(name, *data, held=("binance BTCUSDT",), notes=None, **options):
    """Return each contract's values, with the hours after START at which they became known."""
    held = [(load_venue(venue), symbol) for venue, symbol in map(str.split, held)]
    reading = ReadOptions(tuple(dict.fromkeys(venue for venue, _ in held)), **options)
    found = read_covariates({name: data}, reading, held, [] if notes is None else notes)
    hours = (pl.col("stamp").dt.epoch("ms") / 1000 - START) / HOUR
    return {
        " ".join(key): tables[name].select(hours.round(3), "value").sort("stamp").rows()
        for key, tables in found.items()
    }


def frame(**columns):
    return pl.DataFrame({"time": OPENS} | columns)


def candles(name, scale=1):
    rows = [[1000 * t, 1, 9e9, 0, scale * v, 5] for t, v in zip(OPENS, VALUES, strict=True)]
    return write(json.dumps(rows), name)


@pytest.mark.parametrize(
    "table",
    [
        frame(symbol="BTC/USDT:USDT", open_interest=VALUES),
        frame(OI=VALUES, other=7.0),
        frame(symbol=["BTCUSDT", "btcusdt", "BTCUSDT "], value=VALUES),
        frame(timeClose=[t + HOUR for t in OPENS], value=VALUES, time=[t + 3599 for t in OPENS]),
        frame(open=1.0, high=9e3, low=1.0, close=VALUES, volume=3.0, quote_volume=4.0),
        frame(BTCUSDT=VALUES, ETHUSDT=1.0),
        frame(amount=["1,500.5", "1,600", "1,700.25"]),
        frame(amount=["1.500,5", "1600", "1700,25"]),
        frame(close_time=[1000 * (t + HOUR) - 1 for t in OPENS], value=VALUES),
        pl.DataFrame({"known_at": [t + HOUR for t in OPENS], "value": VALUES}),
    ],
)
def test_a_value_is_known_at_its_bars_close(table):
    assert covariate("oi", table) == {"binance BTCUSDT": KNOWN}


def test_no_value_is_known_before_its_bar_ends_through_gaps_and_changes_of_width():
    random = np.random.default_rng(0)
    for _ in range(30):
        widths = np.repeat(random.choice([1, 4, 24], 3), random.integers(6, 20, 3))
        opens = np.cumsum(widths) - widths
        kept = np.arange(len(opens)) != random.integers(len(opens))
        table = pl.DataFrame({"time": START + HOUR * opens, "value": opens + widths}).filter(kept)
        known, ends = np.array(covariate("oi", table)["binance BTCUSDT"]).T
        assert (known >= ends).all()
        assert (known > ends).sum() <= 2


def test_a_contracts_lone_bar_is_as_wide_as_the_others():
    table = pl.concat([frame(symbol="NEW", value=VALUES)[2:], frame(symbol="BTC", value=VALUES)])
    assert covariate("oi", table, held=["binance NEWUSDT"]) == {"binance NEWUSDT": KNOWN[2:]}
    with pytest.raises(InputError, match="only bar"):
        covariate("oi", table[:1], held=["binance NEWUSDT"])


def test_unclear_values_are_refused_with_the_option_that_settles_them():
    table = frame(long=VALUES, short=1.0)
    with pytest.raises(InputError, match="`--column oi=long`"):
        covariate("oi", table)
    assert covariate("oi", table, columns={"oi": "long"}) == {"binance BTCUSDT": KNOWN}
    with pytest.raises(InputError, match="thousands comma"):
        covariate("oi", frame(value=["1,500", "1,600", "900"]))
    with pytest.raises(InputError, match="none of the contracts BTCUSDT"):
        covariate("oi", frame(symbol="ETHUSDT", value=VALUES))
    with pytest.raises(InputError, match=r"row 5: '0.0' .* not a price"):
        covariate("price", pl.concat([frame(close=VALUES), frame(close=[1.0, 1.0, 0.0])]))


@pytest.mark.parametrize("cells", [[True, False, None], ["TRUE", "false", ""]])
def test_flags_are_ones_and_zeros(cells):
    assert covariate("event", frame(event=cells)) == {"binance BTCUSDT": [(1, 1), (2, 0)]}


def test_days_written_as_numbers():
    table = pl.DataFrame({"date": [20260701, 20260702], "value": VALUES[:2]})
    assert covariate("oi", table) == {"binance BTCUSDT": [(24, VALUES[0]), (48, VALUES[1])]}


def test_prices_are_rescaled_to_the_contracts_size_and_other_covariates_are_not_lent():
    held = ("bybit 1000PEPEUSDT", "hyperliquid kPEPE", "gate PEPE_USDT")
    table = frame(symbol="PEPEUSDT", close=VALUES)
    larger = [(hour, 1000 * value) for hour, value in KNOWN]
    assert covariate("spot", table, held=held) == dict(
        zip(held, (larger, larger, KNOWN), strict=True)
    )
    assert covariate("oi", table, held=held) == {"gate PEPE_USDT": KNOWN}


def test_a_perpetuals_price_serves_only_its_own_venue_and_contract():
    held = ("binance CATUSDT", "binance 1000CATUSDT", "bybit CATUSDT")
    with pytest.raises(InputError, match="which of binance, bybit"):
        covariate("price", frame(symbol="CATUSDT", close=VALUES), held=held)
    table = frame(symbol="CATUSDT", exchange="Binance", close=VALUES)
    assert covariate("price", table, held=held) == {"binance CATUSDT": KNOWN}


def test_freqtrades_folder_gives_each_kind_of_price_its_own_files():
    candles("data/BTC_USDT-1h.json", 2)
    candles("data/BTC_USDC-1h.json", 3)
    candles("data/ETH_BTC-1h.json", 4)
    candles("data/futures/BTC_USDT_USDT-1h-futures.json")
    candles("data/futures/BTC_USDT_USDT-1h-mark.json", 5)
    candles("data/futures/BTC_USDT_USDT-1h-funding_rate.json", 0)
    held, notes = ("binance BTCUSDT", "binance ETHUSDT"), []
    assert covariate("price", "data", held=held, notes=notes) == {"binance BTCUSDT": KNOWN}
    assert "price: no values for 1 contract: ETHUSDT." in notes
    assert covariate("spot", "data", held=held)["binance BTCUSDT"][0] == (1, 2 * VALUES[0])


def test_a_series_of_the_whole_market_serves_every_contract_and_says_so():
    held, notes = ("binance BTCUSDT", "binance ETHUSDT"), []
    frame(close=VALUES).write_csv("VIX.csv")
    assert covariate("vix", "VIX.csv", held=held, notes=notes) == dict.fromkeys(held, KNOWN)
    assert "of every contract" in notes[0]
    with pytest.raises(InputError, match="--symbol"):
        covariate("price", frame(close=VALUES), held=held)
