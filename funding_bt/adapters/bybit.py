"""Bybit linear perpetuals. Errors come inside HTTP 200."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from funding_bt.adapters.remote.adapter import Adapter, Feed, number, rows, seconds
from funding_bt.adapters.remote.client import Transient
from funding_bt.errors import FetchError
from funding_bt.market.store.snapshots import Listing

_TOO_MANY_CALLS, _SERVER_FAULT = 10006, 10016


class Bybit(Adapter):
    def check(self, status: int, body: Any) -> None:
        if isinstance(body, dict) and (code := body.get("retCode")):
            message = f"error {code} {body.get('retMsg')!r}"
            raise (Transient if code in (_TOO_MANY_CALLS, _SERVER_FAULT) else FetchError)(message)

    def contracts(self, wanted: Sequence[str] | None) -> list[Listing]:
        found = {
            row["symbol"]: Listing(
                row["symbol"],
                live=row["status"] != "Closed",
                listed=seconds(row.get("launchTime"), 1000),
                delisted=seconds(row.get("deliveryTime"), 1000),
                hours=int(row["fundingInterval"]) / 60,
                cap=number(row.get("upperFundingRate")),
                floor=number(row.get("lowerFundingRate")),
            )
            for status in ("Closed", "Trading")
            for row in self._instruments(status)
            if row.get("fundingInterval")  # dated futures have none
        }
        return list(found.values())

    def feeds(self) -> list[Feed]:
        return [
            Feed(self._settlements, "settlement", "newest", 200),
            Feed(self._premiums, "open", "newest", 1000),
        ]

    def _market(self, path: str, **arguments: Any) -> Any:
        return self.call(f"/v5/market/{path}", category="linear", **arguments)["result"]

    def _instruments(self, status: str) -> Iterator[dict[str, Any]]:
        cursors: list[str] = []
        while True:
            cursor = {"cursor": cursors[-1]} if cursors else {}
            page = self._market("instruments-info", status=status, limit=1000, **cursor)
            yield from page["list"]
            if not page.get("nextPageCursor") or page["nextPageCursor"] in cursors:
                return
            cursors.append(page["nextPageCursor"])

    def _settlements(self, symbol: str, first: int, last: int) -> pl.DataFrame:
        page = self._market(
            "funding/history", symbol=symbol, startTime=first, endTime=last, limit=200
        )
        return rows(page["list"], "fundingRateTimestamp", rate="fundingRate")

    def _premiums(self, symbol: str, first: int, last: int) -> pl.DataFrame:
        bounds = {"symbol": symbol, "start": first, "end": last, "limit": 1000}
        page = self._market("premium-index-price-kline", interval="1", **bounds)
        return rows(page["list"], 0, premium=4)
