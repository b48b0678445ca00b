"""The adapter of each built-in venue."""

from funding_bt.adapters.aster import Aster
from funding_bt.adapters.binance import Binance
from funding_bt.adapters.bybit import Bybit
from funding_bt.adapters.gate import Gate
from funding_bt.adapters.hyperliquid import Hyperliquid
from funding_bt.adapters.okx import Okx
from funding_bt.adapters.remote.adapter import Adapter

ADAPTERS: dict[str, type[Adapter]] = {
    "aster": Aster,
    "binance": Binance,
    "bybit": Bybit,
    "gate": Gate,
    "hyperliquid": Hyperliquid,
    "okx": Okx,
}
