"""Gate USDT futures. Its times are in seconds."""

from collections.abc import Sequence
from typing import Any, ClassVar

import polars as pl

from funding_bt.adapters.remote.adapter import Adapter, ArchiveSpec, Feed, number, rows, seconds
from funding_bt.adapters.remote.client import TooOld
from funding_bt.market.store.snapshots import Listing
from funding_bt.times import DAY, HOUR, MINUTE

_API = "/api/v4/futures/usdt"
_MONTH = "{day:%Y%m}/{symbol}-{day:%Y%m}.csv.gz"


class Gate(Adapter):
    archives: ClassVar[tuple[ArchiveSpec, ...]] = (
        ArchiveSpec("settlements", "month", f"/futures_usdt/funding_applies/{_MONTH}"),
        ArchiveSpec("premiums", "month", f"/futures_usdt/funding_updates/{_MONTH}"),
    )

    def check(self, status: int, body: Any) -> None:
        message = str(body.get("message", "")) if isinstance(body, dict) else ""
        if "-day limit" in message or "too long ago" in message:
            raise TooOld(message)

    def contracts(self, wanted: Sequence[str] | None) -> list[Listing]:
        found: dict[str, Any] = {}
        while True:
            page = self.call(f"{_API}/contracts_all", limit=100, offset=len(found))
            if all(row["name"] in found for row in page):
                return [_listing(row) for row in found.values()]
            found |= {row["name"]: row for row in page}

    def feeds(self) -> list[Feed]:
        return [
            Feed(self._settlements, "settlement", "newest", 700, longest=30 * DAY - HOUR),
            Feed(self._premiums, "sample", "unknown", 999, longest=999 * MINUTE),
        ]

    def _settlements(self, symbol: str, first: int, last: int) -> pl.DataFrame:
        bounds = {"from": -(-first // 1000), "to": last // 1000 + 1}  # `to` is exclusive here
        page = self.call(f"{_API}/funding_rate", contract=symbol, limit=1000, **bounds)
        return rows(page, "t", 1000, rate="r")

    def _premiums(self, symbol: str, first: int, last: int) -> pl.DataFrame:
        # Inclusive here, on whole minutes, and `limit` may not be sent with them.
        bounds = {"from": -(-first // 60_000) * MINUTE, "to": last // 60_000 * MINUTE}
        page = self.call(f"{_API}/premium_index", contract=symbol, interval="1m", **bounds)
        return rows(page, "t", 1000, premium="c")


def _listing(row: dict[str, Any]) -> Listing:
    daily_interest = number(row.get("interest_rate"))
    return Listing(
        row["name"],
        live=row.get("status") != "delisted",
        listed=seconds(row.get("create_time")),
        delisted=seconds(row.get("delisted_time")),
        hours=number(row.get("funding_interval"), 1 / HOUR),
        interest=daily_interest and round(daily_interest / 3, 12),
        cap=number(row.get("funding_rate_limit")),
    )
