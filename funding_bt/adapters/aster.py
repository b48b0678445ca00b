"""Aster, whose API copies Binance's."""

from typing import Any, ClassVar

from funding_bt.adapters.binance import Binance
from funding_bt.adapters.remote.adapter import ArchiveSpec, number


class Aster(Binance):
    archives: ClassVar[tuple[ArchiveSpec, ...]] = ()
    archive_terms: ClassVar[str] = ""
    funding_weight: ClassVar[int] = 1

    def terms(self, row: dict[str, Any]) -> dict[str, float | None]:
        interest, hours = number(row.get("interestRate")), number(row.get("fundingIntervalHours"))
        # Its documented 4h example is 0.00005, so the interest seems to be for one interval. The
        # usual 8h figure is taken as it stands, which is right on either reading.
        if interest and hours and interest != 0.0001:
            interest *= 8 / hours
        return {
            "interest": interest,
            "cap": number(row.get("fundingFeeCap")),
            "floor": number(row.get("fundingFeeFloor")),
        }
