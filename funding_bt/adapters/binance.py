"""Binance USD-M futures."""

from collections.abc import Sequence
from typing import Any, ClassVar

import polars as pl

from funding_bt.adapters.remote.adapter import Adapter, ArchiveSpec, Feed, number, rows, seconds
from funding_bt.market.store.snapshots import Listing
from funding_bt.times import MINUTE

_FILES = "/data/futures/um"
_BARS = "premiumIndexKlines/{symbol}/1m/{symbol}-1m"
_RATES = "fundingRate/{symbol}/{symbol}-fundingRate"
_NEVER = 4_000_000_000  # perpetuals are given a delivery date in 2100


class Binance(Adapter):
    archives: ClassVar[tuple[ArchiveSpec, ...]] = (
        ArchiveSpec("settlements", "month", f"{_FILES}/monthly/{_RATES}-{{day:%Y-%m}}.zip", True),
        ArchiveSpec(
            "premiums", "month", f"{_FILES}/monthly/{_BARS}-{{day:%Y-%m}}.zip", True, MINUTE
        ),
        ArchiveSpec(
            "premiums", "day", f"{_FILES}/daily/{_BARS}-{{day:%Y-%m-%d}}.zip", True, MINUTE
        ),
    )
    archive_terms: ClassVar[str] = (
        "Binance's archive is licensed CC BY-NC-SA 4.0, which forbids commercial use, live trading "
        "included, of it and of what is derived from it. Its rows are stored with the source "
        "'binance archive'."
    )

    # The funding endpoints allow 100 calls a minute of their own: a 24th of the general budget.
    funding_weight: ClassVar[int] = 24

    def contracts(self, wanted: Sequence[str] | None) -> list[Listing]:
        symbols = self.call("/fapi/v1/exchangeInfo")["symbols"]
        adjusted = self.call("/fapi/v1/fundingInfo", self.funding_weight)
        terms = {row["symbol"]: row for row in adjusted}
        quotes = {row["symbol"]: row for row in self.call("/fapi/v1/premiumIndex", 10)}
        listings = []
        for row in symbols:
            if row["contractType"].endswith("PERPETUAL"):
                own = quotes.get(row["symbol"], {}) | terms.get(row["symbol"], {})
                delivery = seconds(row.get("deliveryDate"), 1000)
                listings.append(
                    Listing(
                        row["symbol"],
                        live=row["status"] == "TRADING",
                        listed=seconds(row.get("onboardDate"), 1000),
                        delisted=delivery if delivery and delivery < _NEVER else None,
                        hours=number(own.get("fundingIntervalHours")),
                        **self.terms(own),
                    )
                )
        return listings

    def terms(self, row: dict[str, Any]) -> dict[str, float | None]:
        return {
            "interest": number(row.get("interestRate")),
            "cap": number(row.get("adjustedFundingRateCap")),
            "floor": number(row.get("adjustedFundingRateFloor")),
        }

    def feeds(self) -> list[Feed]:
        return [
            Feed(self._settlements, "settlement", "oldest", 1000),
            Feed(self._premiums, "open", "oldest", 1000),
        ]

    def _settlements(self, symbol: str, first: int, last: int) -> pl.DataFrame:
        bounds = {"symbol": symbol, "startTime": first, "endTime": last, "limit": 1000}
        page = self.call("/fapi/v1/fundingRate", self.funding_weight, **bounds)
        # Special rows are dividends on stock contracts, and can share a settlement's stamp.
        regular = (row for row in page if row.get("rateType") != "Special")
        return rows(regular, "fundingTime", rate="fundingRate")

    def _premiums(self, symbol: str, first: int, last: int) -> pl.DataFrame:
        # 1,000 bars weigh 5 and 1,500 weigh 10, so the smaller page goes further.
        bounds = {"symbol": symbol, "startTime": first, "endTime": last, "limit": 1000}
        page = self.call("/fapi/v1/premiumIndexKlines", 5, interval="1m", **bounds)
        return rows(page, 0, premium=4)
