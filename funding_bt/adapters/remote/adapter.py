"""What a venue's adapter provides. It holds only what is particular to that venue."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import polars as pl

from funding_bt.adapters.remote.client import Client, Reply, Transient, require_success
from funding_bt.market.stamps import EARLY_MS, SAMPLE_LEAD_MS
from funding_bt.market.store.snapshots import Listing
from funding_bt.times import HOUR, MINUTE

# How far a stamp may precede the grid time that it belongs to, in ms.
_LEAD_MS = {"settlement": EARLY_MS, "open": 1000 * MINUTE, "sample": SAMPLE_LEAD_MS}


@dataclass(frozen=True)
class Feed:
    """One endpoint. `page(symbol, first, last)` gets rows between two inclusive stamps in ms.

    `stamps` says what they mark: a settlement, a minute bar's open, or a minute's sample.
    `keeps` says which rows an overfull window returns, and `longest` limits a window in seconds.
    """

    page: Callable[[str, int, int], pl.DataFrame]
    stamps: Literal["settlement", "open", "sample"]
    keeps: Literal["oldest", "newest", "unknown"]
    page_rows: int
    longest: int | None = None

    @property
    def table(self) -> str:
        return "settlements" if self.stamps == "settlement" else "premiums"

    @property
    def step(self) -> int:
        return HOUR if self.stamps == "settlement" else MINUTE

    @property
    def lead_ms(self) -> int:
        return _LEAD_MS[self.stamps]


@dataclass(frozen=True)
class ArchiveSpec:
    """One kind of archive file. `path` has the fields {symbol} and {day}, its first day.

    `lag` is the seconds from a row's stamp to its grid time: a bar's width, if stamped at its open.
    """

    table: Literal["settlements", "premiums"]
    period: Literal["month", "day"]
    path: str
    checksum: bool = False
    lag: int = 0


@dataclass(frozen=True)
class Adapter:
    client: Client

    posts: ClassVar[bool] = False
    archives: ClassVar[tuple[ArchiveSpec, ...]] = ()
    archive_terms: ClassVar[str] = ""

    def contracts(self, wanted: Sequence[str] | None) -> list[Listing]:
        """Today's listings: those of `wanted` at least, or all for None."""
        raise NotImplementedError

    def feeds(self) -> list[Feed]:
        raise NotImplementedError

    def check(self, status: int, body: Any) -> None:
        """Raise for the errors that this venue reports in its own way."""

    def call(self, path: str, weight: float = 1, /, **arguments: Any) -> Any:
        """The JSON that an endpoint answers."""

        def read(reply: Reply) -> Any:
            body = reply.json()
            self.check(reply.status, body)
            require_success(reply)
            if body is None:
                raise Transient(f"the reply of {path} is cut short or is not JSON")
            return body

        payload = {"json" if self.posts else "params": arguments}
        return self.client.request(path, read, weight=weight, **payload)


def rows(records: Iterable[Any], stamp: str | int, unit_ms: int = 1, **fields: Any) -> pl.DataFrame:
    """A page: `stamp` in ms, and a column for each field, from the given keys or positions."""
    schema = {"stamp": pl.Int64, **dict.fromkeys(fields, pl.Float64)}
    values = [
        (round(float(record[stamp]) * unit_ms), *(number(record[key]) for key in fields.values()))
        for record in records
    ]
    return pl.DataFrame(values, schema=schema, orient="row")


def number(value: Any, factor: float = 1) -> float | None:
    """Venues send numbers as text, and nothing as an empty string."""
    return None if value is None or value == "" else float(value) * factor


def seconds(value: Any, per_second: int = 1) -> int | None:
    """An epoch time, where zero means none."""
    return int(number(value) or 0) // per_second or None
