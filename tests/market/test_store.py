import json
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
from builders import BP, HOUR, START, bars, rough_market, settlements
from stores import by_time, snapshot, stored

import funding_bt
from funding_bt import InputError, backtest, import_data, list_data, list_gaps, remove_data
from funding_bt.market.store.location import store_path
from funding_bt.times import iso_time


def rates():
    return [round(rate / BP, 6) for rate in by_time().values()]


def saved(name, *arguments, **options):
    settlements(*arguments, **options).write_csv(name)
    return name


def test_a_backtest_of_the_store_equals_one_of_the_files():
    frames = rough_market(5, width=600)
    import_data(frames, "binance")
    from_store, direct = backtest("binance"), backtest("binance", data=frames)
    assert from_store.forecasts.equals(direct.forecasts)
    assert from_store.manifest["fingerprint"] == direct.manifest["fingerprint"]


def test_polars_and_duckdb_read_it_directly_and_it_has_a_version():
    import_data(rough_market(5), "binance")
    for table in ("settlements", "premiums"):
        query = f"select count(*), count(distinct symbol) from '{store_path()}/{table}/*/*.parquet'"
        assert duckdb.sql(query).fetchall() == [(len(stored(table)), 3)]
    assert json.loads((store_path() / "store.json").read_text()) == {"format_version": 1}


def test_merging_only_adds_and_a_repeat_changes_nothing():
    import_data(settlements([0, 8, 16], [1, 2, 3]), "binance")
    later = settlements([16 + 0.004 / HOUR, 24], [3, 4])
    row = import_data(later, "binance").table.row(0, named=True)
    assert (row["new_settlements"], row["already_held"], rates()) == (1, 1, [1, 2, 3, 4])
    before = snapshot()
    import_data(later, "binance")
    assert snapshot() == before


def test_a_conflict_is_reported_and_the_stored_value_kept_unless_told(cli):
    cli("import --venue binance", saved("a.csv", [0, 8], [1, 1]))
    result = cli("import --venue binance", saved("b.csv", [8, 16], [3, 2]))
    assert all(part in result.stderr for part in ("1 conflict", "a.csv", "b.csv", "0.0003", "Kept"))
    assert rates() == [1, 1, 2]
    cli("import b.csv --venue binance --on-conflict replace")
    assert rates() == [1, 3, 2]


def test_a_replaced_value_changes_the_results_as_a_fresh_run_would():
    import_data(settlements(np.arange(40) * 8, 1), "binance")
    before = backtest("binance", out="run")
    stale = before.forecasts
    import_data(settlements([200], 3), "binance", on_conflict="replace")
    after = backtest("binance", out="run")
    fresh = backtest("binance", data=settlements(np.arange(40) * 8, [1] * 25 + [3] + [1] * 14))
    assert after.forecasts.equals(fresh.forecasts)
    assert not after.forecasts.equals(stale)
    assert after.manifest["fingerprint"] != before.manifest["fingerprint"]


def test_remove_undoes_an_import_and_loses_nothing(cli):
    cli("import --venue binance", saved("good.csv", [0, 8, 16], [1, 2, 3]))
    cli("import --venue binance --on-conflict replace", saved("bad.csv", [8, 16, 24], [9, 3, 9]))
    assert "bad.csv" in cli("data --sources").stdout
    cli("data remove --source bad.csv")
    assert rates() == [1, 2, 3]
    assert "good.csv" in cli("data remove --source bad.csv", status=2).stderr

    cli("data remove --venue binance", status=2)
    cli("data remove --venue binance --symbol btc --start 2026-07-01T08:00")
    assert rates() == [1]
    cli("data remove --venue binance --symbol btc")
    assert list_data().is_empty()
    good = pl.read_parquet(store_path() / "removed").filter(pl.col("source").str.contains("good"))
    import_data(good, "binance")
    assert rates() == [1, 2, 3]


def test_stored_premiums_import_again_as_they_were():
    import_data(rough_market(5), "binance")
    files = [store_path() / "settlements", store_path() / "premiums"]
    import_data(files, "binance", store="copy")
    assert backtest("binance", store="copy").forecasts.equals(backtest("binance").forecasts)


def test_removed_rows_are_fetched_again(serve):
    serve("hyperliquid", days=9)
    funding_bt.fetch("hyperliquid", symbols="btc")
    whole = by_time()
    remove_data("hyperliquid", symbols="btc", end="2026-09-26")
    funding_bt.fetch("hyperliquid", symbols="btc")
    assert by_time() == whole


def test_one_bad_file_stores_nothing(cli):
    percent = saved("b.csv", np.arange(20) * 8, 100, symbol="ETH")
    assert (
        "--unit" in cli("import --venue binance", saved("a.csv", [0, 8]), percent, status=2).stderr
    )
    assert not store_path().exists()


def test_premiums_that_come_alone_are_checked_against_stored_rates():
    import_data(settlements(np.arange(9) * 8), "binance")
    with pytest.raises(InputError, match="miss its settled rates"):
        import_data(bars(np.arange(70) * HOUR, np.full(70, -300.0)), "binance")


def test_bars_of_different_widths_and_years_live_side_by_side():
    new_year = 184 * 24 * HOUR
    for width in (60, HOUR):
        import_data(bars(new_year + np.arange(-3, 3) * width, [-1.0] * 6), "binance")
    assert sorted(stored("premiums")["width_seconds"]) == [60] * 6 + [HOUR] * 6
    assert list_data()["status"].item() == "no rates"


def test_any_symbol_is_safe_on_any_file_system(tmp_path):
    symbols = ["xyz:TSLA", "kPEPE", "kNEW", "KNEW", "../x", "CON", "a*?<b>", "币安人生", "A1" * 32]
    import_data([settlements([0, 1], symbol=s) for s in symbols], "hyperliquid", store="a/store")
    names = [path.name for path in Path("a/store/settlements").iterdir()]
    assert len({name.lower() for name in names}) == len(symbols)
    assert all(name.isascii() and not set(name) & set('<>:"/\\|?*. ') for name in names)
    assert [path.name for path in Path("a").iterdir()] == ["store"]
    held = list_data(store="a/store")["symbol"]
    assert {"xyz:TSLA", "kPEPE", "kNEW", "KNEW", "币安人生"} < set(held)


def test_data_lists_spans_intervals_cover_gaps_and_staleness(cli, monkeypatch):
    rows = settlements([0, 8, 16, 32, 40, 44, 48])
    import_data([rows, bars(np.r_[0:10, 12:26] * HOUR, [-1.0] * 24)], "binance")
    monkeypatch.setattr(funding_bt.times, "now", lambda: START + 57 * HOUR)
    assert json.loads(cli("data --format json").stdout) == [
        {
            "venue": "binance", "symbol": "BTCUSDT", "first": iso_time(START),
            "last": iso_time(START + 48 * HOUR), "settlements": 7, "intervals": "8h,4h", "gaps": 1,
            "missing": 1, "bars": "1h", "premium_cover": 0.5, "age_hours": 9, "status": "stale",
            "covariates": None,
        }
    ]  # fmt: skip
    assert list_gaps().select("table", "missing").rows() == [("settlements", 1), ("1h premiums", 2)]
    assert "2026-07-01 16:00  2026-07-02 08:00" in cli("data --gaps").stdout
    assert "No data" in cli("data --venue gate").stdout


def test_the_store_is_the_option_else_the_variable_else_the_data_folder(cli, monkeypatch):
    command = f"import {saved('a.csv', [0, 8])} --venue gate"
    cli(command)
    monkeypatch.setenv("FUNDING_BT_STORE", "named")
    cli(command)
    cli(f"{command} --store chosen")
    assert len(list(Path().rglob("store.json"))) == 3
    assert Path("named/store.json").exists()
    assert Path("chosen/store.json").exists()


def test_once_a_store_exists_the_sample_is_never_implied(cli):
    import_data(settlements([0, 8]), "binance")
    assert "--fetch" in cli("backtest --venue gate", status=2).stderr
    assert "--fetch" in cli("backtest --venue binance --symbol eth", status=2).stderr


def test_data_leaves_the_store_alone():
    backtest("binance", data=settlements(np.arange(30) * 8))
    assert not store_path().exists()


def test_a_damaged_or_newer_store_is_refused_and_never_overwritten():
    import_data(settlements([0, 8]), "binance")
    (file,) = store_path().glob("settlements/*/*")
    file.write_bytes(b"cut")
    with pytest.raises(InputError, match=r"all\.parquet is damaged"):
        import_data(settlements([16]), "binance")
    assert file.read_bytes() == b"cut"
    (store_path() / "store.json").write_text('{"format_version": 2}')
    with pytest.raises(InputError, match="newer"):
        list_data()


def test_import_says_what_it_understood(cli):
    Path("x.csv").write_text("When;Paid\n2026-07-01 03:00;0,01\n2026-07-01 11:00;0,02\n")
    options = "--column time=when --column rate=Paid --unit percent --timezone UTC+3 --symbol btc"
    assert (
        "time = 'When' (UTC+3), rate = 'Paid' (percent)"
        in cli(f"import x.csv --venue okx {options}").stdout
    )
    assert by_time(symbol="BTC-USDT-SWAP") == {START: 0.0001, START + 8 * HOUR: 0.0002}


@pytest.mark.parametrize(
    ("path", "venue", "rows"),
    [
        ("aster", "aster", 2782),
        ("binance/many", "binance", 54_930),
        ("binance/with-premium", "binance", 1945),
        ("binance/year.parquet", "binance", 46_726),
        ("bybit", "bybit", 12_838),
        ("gate", "gate", 6890),
        ("hyperliquid/all-coins.csv", "hyperliquid", 109_418),
        ("hyperliquid/btc-eth.csv", "hyperliquid", 47_096),
        ("okx", "okx", 300),
    ],
)
def test_real_files_import_whole(real_data, path, venue, rows):
    assert import_data(real_data / path, venue).table["new_settlements"].sum() == rows
    assert backtest(venue, models="ou").forecasts.height


def test_a_file_damaged_inside_is_named():
    import_data(settlements(np.arange(300) * 8, np.arange(300) % 7), "binance", store="store")
    (path,) = Path("store/settlements").rglob("*.parquet")
    content = path.read_bytes()
    body = len(content) - 12 - int.from_bytes(content[-8:-4], "little")
    path.write_bytes(content[:4] + bytes(body) + content[4 + body :])
    with pytest.raises(InputError, match=r"all\.parquet is damaged"):
        backtest("binance", store="store")
