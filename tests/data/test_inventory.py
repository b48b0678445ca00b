"""The `data` command: gaps, and rows that stay removed."""

import json

import numpy as np
import pytest
from builders import BP, HOUR, bars, settlements
from stores import by_time

from funding_bt import import_data, list_gaps, remove_data
from funding_bt.market.store.location import store_path


def imported(name, hours, rates, **options):
    settlements(hours, rates).write_csv(name)
    import_data(name, "binance", **options)


def rates():
    return [round(rate / BP, 6) for rate in by_time().values()]


@pytest.mark.parametrize(
    "removal",
    [
        {"venue": "binance", "symbols": "btc"},
        {"venue": "binance", "symbols": "btc", "start": "2026-07-01T08:00"},
        {"source": "bad.csv"},
    ],
)
def test_a_removed_row_never_comes_back_from_among_the_replaced(removal):
    imported("bad.csv", [0, 8], [9, 9])
    imported("fix.csv", [8], [2], on_conflict="replace")
    remove_data(**removal)
    imported("third.csv", [8], [3], on_conflict="replace")
    imported("keep.csv", [16], [4])
    remove_data(source="third.csv")
    if "source" in removal:
        remove_data(source="fix.csv")
    assert rates() == [9] * ("start" in removal) + [4]


def test_a_source_whose_rows_were_all_replaced_can_be_removed():
    imported("bad.csv", [8], [9])
    imported("fix.csv", [8, 16], [2, 2], on_conflict="replace")
    assert remove_data(source="bad.csv")["settlements"].item() == 1
    assert rates() == [2, 2]


def test_replaced_rows_that_an_old_removal_left_behind_do_not_come_back():
    imported("bad.csv", [8], [9])
    imported("fix.csv", [8], [2], on_conflict="replace")
    (store_path() / "settlements/binance-BTCUSDT/all.parquet").unlink()
    imported("third.csv", [8], [3])
    imported("keep.csv", [16], [4])
    remove_data(source="third.csv")
    assert rates() == [4]


def test_gaps_come_longest_first_and_all_are_counted(cli):
    hours = np.r_[0, 8, 24, 32, 32 + 2400, 40 + 2400]
    opens = np.delete(np.arange(300), np.arange(10, 300, 10))
    import_data([settlements(hours), bars(opens * HOUR, np.full(len(opens), -1.0))], "binance")
    gaps = list_gaps()
    assert gaps["missing_hours"].to_list() == [2392, 8, *[1] * 29]
    assert gaps["missing"].to_list()[:2] == [299, 1]
    assert len(json.loads(cli("data --gaps --format json").stdout)) == 31
    shown = cli("data --gaps").stdout
    assert shown.count("BTCUSDT") == 20
    assert "Gaps in settlements: 2. Rows missing: 300." in shown
    assert "Gaps in 1h premiums: 29. Rows missing: 29." in shown


def test_a_delisted_spell_is_no_gap():
    rows = settlements(np.arange(60), [0.125] * 5 + [0] * 50 + [0.125] * 5)
    import_data(rows, "hyperliquid")
    assert list_gaps().is_empty()
