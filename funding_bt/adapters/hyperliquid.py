"""Hyperliquid. Each settlement carries its hour's premium."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import polars as pl

from funding_bt.adapters.remote.adapter import Adapter, Feed, number, rows
from funding_bt.market.store.snapshots import Listing

_WEIGHT = 20
_PAGE_ROWS = 500
_ROWS_A_WEIGHT = 20
_DEX_TERMS = {
    "interest": "assetToFundingInterestRate",
    "dead_zone": "assetToFundingClamp",
    "multiplier": "assetToFundingMultiplier",
}


class Hyperliquid(Adapter):
    posts: ClassVar[bool] = True

    def contracts(self, wanted: Sequence[str] | None) -> list[Listing]:
        listings = list(self._universe({}))
        if wanted is None or any(":" in symbol for symbol in wanted):
            for dex in filter(None, self._info("perpDexs")):
                if wanted is None or any(each.startswith(f"{dex['name']}:") for each in wanted):
                    listings += self._universe(dex)
        return listings

    def feeds(self) -> list[Feed]:
        return [Feed(self._settlements, "settlement", "oldest", _PAGE_ROWS)]

    def _info(self, kind: str, weight: float = _WEIGHT, **arguments: Any) -> Any:
        return self.call("/info", weight, type=kind, **arguments)

    def _universe(self, dex: dict[str, Any]) -> Iterator[Listing]:
        terms = {key: dict(dex.get(field) or ()) for key, field in _DEX_TERMS.items()}
        for coin in self._info("meta", **({"dex": dex["name"]} if dex else {}))["universe"]:
            own: dict[str, Any] = {key: number(by.get(coin["name"])) for key, by in terms.items()}
            yield Listing(coin["name"], live=not coin.get("isDelisted"), hours=1.0, **own)

    def _settlements(self, symbol: str, first: int, last: int) -> pl.DataFrame:
        weight = _WEIGHT + min(_PAGE_ROWS, (last - first) / 3_600_000) / _ROWS_A_WEIGHT
        page = self._info("fundingHistory", weight, coin=symbol, startTime=first, endTime=last)
        return rows(page, "time", rate="fundingRate", premium="premium")
