"""The real data sets that accuracy is measured on. They are not distributed with the project."""

import os
from pathlib import Path

ROOT = Path(os.environ.get("FUNDING_BT_REAL_DATA", Path(__file__).parents[2] / "shared" / "data"))

# Each one's middle. Constants are chosen on targets before it, and judged on those after.
HALFWAY = {
    "binance/with-premium": "2024-04-20",
    "hyperliquid/btc-eth.csv": "2024-09-25",
    "hyperliquid/all-coins.csv": "2024-11-13",
    "binance/year.parquet": "2026-02-22",
    "gate/freqtrade": "2025-09-20",
    "bybit": "2025-01-15",
    "binance/many": "2026-03-04",
    "gate/btc-2020-2023.csv": "2022-01-01",
    "aster": "2022-12-08",
}


def venue_of(name: str) -> str:
    return name.partition("/")[0]
