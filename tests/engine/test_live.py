"""`forecast` and `carry`."""

import json

import numpy as np
import polars as pl
import pytest
from builders import BP, HOUR, START, rough_market, settlements, wander
from scipy import stats

from funding_bt import InputError, backtest, carry, forecast, import_data, times
from funding_bt.models.registry import DEFAULT_MODELS
from funding_bt.runs.table import QUANTILES
from funding_bt.strategy.spreads import difference_samples
from funding_bt.times import iso_time

SHARED = ["symbol", "model", "origin", "target", "hours", "mean", *QUANTILES, "p_interest", "input"]


def at(hour):
    return iso_time(START + hour * HOUR)


@pytest.mark.parametrize("horizon", [None, "24h"])
@pytest.mark.parametrize(
    ("hour", "lead"), [(264, None), (269.1, "3h"), (271.6, "30m"), (296, None)]
)
def test_a_forecast_equals_the_backtest_at_its_origin(hour, lead, horizon):
    frames, options = rough_market(6, width=600), {"models": DEFAULT_MODELS, "horizons": horizon}
    live = forecast("binance", data=frames, at=at(hour), **options).table
    past = backtest("binance", data=frames, leads=lead, **options).forecasts
    assert len(live) == 3 * len(DEFAULT_MODELS)
    assert live.select(SHARED).equals(past.filter(origin=live["origin"][0]).select(SHARED))


@pytest.mark.parametrize("hour", [288, 289, 329, 332, 336])
@pytest.mark.parametrize("stored", [False, True])
def test_a_past_time_sees_nothing_of_later_rows_not_even_their_interval(hour, stored, monkeypatch):
    """The second contract goes hourly after hour 288, and to 4h after hour 329."""
    frames, options = rough_market(6, premiums=False), {"horizons": "7d", "models": DEFAULT_MODELS}
    source = {} if stored and import_data(frames, "binance") else {"data": frames}
    looking_back = forecast("binance", at=at(hour), **source, **options).table
    moment = START + hour * HOUR
    monkeypatch.setattr(times, "now", lambda: moment)
    cut = [frame.filter(pl.col("time") <= 1000 * moment) for frame in frames]
    assert looking_back.equals(forecast("binance", data=cut, **options).table)


def test_it_needs_no_later_row_and_reads_the_store(cli, monkeypatch):
    frames = rough_market(6, width=600)
    expected = forecast("binance", data=frames, at=at(269)).table
    cut = START + 269 * HOUR
    import_data(
        [f.filter(pl.col("time") <= (cut - 600 if "premium" in f else 1000 * cut)) for f in frames],
        "binance",
    )
    monkeypatch.setattr(times, "now", lambda: cut + 90)
    rows = json.loads(cli("forecast --venue binance --format json").stdout)
    assert [row["mean"] for row in rows] == expected["mean"].to_list()
    row = rows[0]
    assert (row["origin"], row["target"], row["age_hours"]) == (at(269), at(272), 0.025)
    assert row["annualised"] == pytest.approx(row["mean"] * 1095)

    monkeypatch.setattr(times, "now", lambda: cut + 12 * HOUR)
    result = cli("forecast --venue binance", status=3)
    assert "AAAUSDT is stale" in result.stderr
    assert "12h!" in result.stdout
    assert max(map(len, result.stdout.splitlines())) <= 100


def test_the_chances_are_those_of_the_law():
    row = forecast("gate", sample=True, symbols="btc", at="2026-10-20").table.row(0, named=True)
    stored = backtest("gate", sample=True, symbols="btc", models="adaptive").forecasts
    distribution = stats.t(*stored.filter(origin=row["origin"]).select("df", "loc", "scale").row(0))
    assert row["p_negative"] == pytest.approx(distribution.cdf(-5 * BP))
    assert row["p_interest"] == pytest.approx(distribution.cdf(6 * BP) - distribution.cdf(-4 * BP))


def test_new_listings_and_delisted_contracts_are_left_out_unless_named():
    hours = np.arange(200)
    frames = [
        settlements(hours, 0.125, "OLD"),
        settlements(hours[-20:], 0.125, "NEW"),
        settlements(hours, [0.125] * 170 + [0] * 30, "DEAD"),
    ]
    outlook = forecast("hyperliquid", data=frames, at=at(199))
    assert (outlook.table["symbol"].to_list(), outlook.failures) == (["OLD"], [])
    named = forecast("hyperliquid", data=frames, at=at(199), symbols=["old", "new", "dead"])
    assert len(named.failures) == 2


@pytest.mark.parametrize(
    ("options", "cure"),
    [
        ("forecast --venue gate", "--fetch"),
        ("forecast --venue gate --at 2099-01-01", "future"),
        ("forecast --venue gate --sample --at 2020-01-01", "data starts"),
        ("forecast --venue gate --sample --at 2026-09-25", "shorter --window"),
        ("carry --venue gate --sample --cost 33", "33.01bp"),
        ("carry --venue gate --sample --model last", "adaptive"),
    ],
)
def test_bad_input(cli, options, cure):
    assert cure in cli(options, status=2).stderr


def test_forecast_can_fetch_first(serve, cli):
    serve("gate", days=9)
    rows = json.loads(cli("forecast --venue gate --fetch --format json").stdout)
    assert [(row["origin"], row["stale"]) for row in rows] == [("2026-10-02T23:59:00Z", False)] * 3


def two_venues(shared):
    """BTC pays about 8 bp on Binance and 3 bp on Gate. `shared` is how alike their swings are."""
    random = np.random.default_rng(5)
    common, *own = (wander(random, 300, deviation=0.7) for _ in range(3))
    return [
        settlements(
            np.arange(300) * 8, (level + shared * common + (1 - shared) * noise).round(2)
        ).with_columns(venue=pl.lit(venue))
        for venue, level, noise in zip(("binance", "gate"), (8, 3), own, strict=True)
    ]


def test_carry_ranks_sides_and_pairs_with_their_break_even():
    frames = [
        *two_venues(0.5),
        settlements(np.arange(300) * 8, -20 + np.sin(np.arange(300.0)), "ETH").with_columns(
            venue=pl.lit("gate")
        ),
    ]
    options = {"data": frames, "at": at(299 * 8)}
    table = carry(["binance", "gate"], cost="0.2%", **options).table
    sides = table.select("short_symbol", "long_symbol").rows()
    assert sides == [
        (None, "ETH_USDT"),
        ("BTCUSDT", None),
        ("BTCUSDT", "BTC_USDT"),
        ("BTC_USDT", None),
    ]
    sums = forecast(["binance", "gate"], horizons="7d", **options).table["mean"]
    assert table["mean"].to_list() == pytest.approx([-sums[2], sums[0], sums[0] - sums[1], sums[1]])
    assert table["break_even_days"].to_list() == pytest.approx(
        (7 * 0.002 / table["mean"]).to_list()
    )
    assert (table["q10"] < table["mean"]).all()
    assert (table["mean"] < table["q90"]).all()


def test_a_pair_that_moves_together_has_the_narrower_interval():
    def pair(shared):
        table = carry(["binance", "gate"], data=two_venues(shared), at=at(299 * 8)).table
        single = table.filter(pl.col("long_venue").is_null()).select(pl.col("q90") - pl.col("q10"))
        row = table.drop_nulls("correlation").row(0, named=True)
        return row["correlation"], (row["q90"] - row["q10"]) / single.mean().item()

    (apart, wide), (together, narrow) = pair(0), pair(0.95)
    assert abs(apart) < 0.3 < 0.8 < together
    assert narrow < 0.8 < 1.2 < wide


@pytest.mark.parametrize("correlation", [-0.5, 0, 0.9])
def test_the_copula_gives_the_variance_of_a_difference_of_normals(correlation):
    z = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
    variance = difference_samples(3 * z, 2 * z, correlation).var()
    assert variance == pytest.approx(9 + 4 - 12 * correlation, rel=0.03)


@pytest.mark.parametrize("form", ["table", "json", "csv", "markdown"])
def test_carry_says_what_it_is_not(cli, form):
    result = cli(f"carry --venue gate --venue hyperliquid --sample --format {form}")
    assert "not a profit estimate" in result.output
    assert "simulated" in result.stdout.lower()


def test_the_api_never_invents_data():
    with pytest.raises(InputError, match="no data"):
        carry("gate")


def test_stale_contracts_rank_last_and_pair_with_nothing_fresh():
    binance, gate = two_venues(0.5)
    outlook = carry(["binance", "gate"], data=[binance[:200], gate], at=at(299 * 8))
    rows = outlook.table.select("short_venue", "long_venue", "stale").rows()
    assert rows == [("gate", None, False), ("binance", None, True)]
    assert "stale" in outlook.failures[0]


def test_bars_past_a_settlement_that_has_not_arrived_still_inform_the_next():
    rates, premiums = rough_market(6, width=600, symbols=["AAA"])
    late = rates.filter(pl.col("time") < 1000 * (START + 264 * HOUR))
    row = forecast("binance", data=[late, premiums], at=at(265)).table.row(0, named=True)
    assert (row["target"].timestamp(), row["input"]) == (START + 272 * HOUR, "premium")
