"""OKX swaps. Errors come inside HTTP 200, and both cursors are exclusive."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import polars as pl

from funding_bt.adapters.remote.adapter import Adapter, Feed, number, rows
from funding_bt.adapters.remote.client import NotFound, Transient
from funding_bt.errors import FetchError
from funding_bt.market.store.snapshots import Listing

_ERRORS: dict[str, type[FetchError]] = {
    "50001": Transient,  # unavailable
    "50011": Transient,  # rate limit
    "50013": Transient,  # busy
    "51001": NotFound,
}


class Okx(Adapter):
    def check(self, status: int, body: Any) -> None:
        if isinstance(body, dict) and (code := str(body.get("code", "0"))) != "0":
            raise _ERRORS.get(code, FetchError)(f"error {code} {body.get('msg')!r}")

    def contracts(self, wanted: Sequence[str] | None) -> list[Listing]:
        if wanted is None:
            swaps = self._public("instruments", instType="SWAP")
            wanted = [row["instId"] for row in swaps if row.get("ctType") != "inverse"]
        listings: list[Listing] = []
        for symbol in wanted:
            with suppress(NotFound):
                listings += map(_listing, self._public("funding-rate", 2, instId=symbol))
        return listings

    def feeds(self) -> list[Feed]:
        return [
            Feed(self._settlements, "settlement", "newest", 400),
            Feed(self._premiums, "sample", "newest", 100),
        ]

    def _public(self, path: str, weight: float = 1, /, **arguments: Any) -> Any:
        return self.call(f"/api/v5/public/{path}", weight, **arguments)["data"]

    def _settlements(self, symbol: str, first: int, last: int) -> pl.DataFrame:
        bounds = {"instId": symbol, "before": first - 1, "after": last + 1, "limit": 400}
        page = self._public("funding-rate-history", 2, **bounds)
        return rows(page, "fundingTime", rate="realizedRate")

    def _premiums(self, symbol: str, first: int, last: int) -> pl.DataFrame:
        bounds = {"instId": symbol, "before": first - 1, "after": last + 1, "limit": 100}
        return rows(self._public("premium-history", **bounds), "ts", premium="premium")


def _listing(row: dict[str, Any]) -> Listing:
    this, following = number(row.get("fundingTime")), number(row.get("nextFundingTime"))
    return Listing(
        row["instId"],
        hours=(following - this) / 3_600_000 if this and following else None,
        cap=number(row.get("maxFundingRate")),
        floor=number(row.get("minFundingRate")),
    )
