"""Filling a contract's holes from a venue's bulk archive."""

import hashlib
import zlib
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import polars as pl

from funding_bt.adapters.readers.files import tables_in, unpack_gzip
from funding_bt.adapters.readers.interpret import interpret
from funding_bt.adapters.readers.reading import Reading
from funding_bt.adapters.remote.adapter import Shelf
from funding_bt.adapters.remote.client import Client, NotFound, Reply, require_success
from funding_bt.adapters.remote.holdings import Holdings
from funding_bt.errors import FetchError, InputError, listing
from funding_bt.market.spans import Span, without
from funding_bt.market.tables import Contract
from funding_bt.times import DAY

# How long after its period a file may take to appear. Monthly ones wait for a first Monday.
_PATIENCE = {"month": 9 * DAY, "day": 3 * DAY}
_DAMAGED_ATTEMPTS = 3


def fill_from_archive(holdings: Holdings, shelf: Shelf, client: Client, source: str) -> None:
    """Take each file that could fill a hole. One that is damaged does not stop the others."""
    channel = f"{source}: {shelf.table} by {shelf.period}"
    lacking = holdings.lacking(shelf.table, channel)
    holes = holdings.lacking(shelf.table)
    held = without(holdings.span, holes)
    if shelf.period == "day":
        # Daily files fill in and continue the monthly ones. They do not reach further back.
        first = min([holdings.now - 45 * DAY, *(start for start, _ in held)])
        lacking = [(max(start, first), end) for start, end in lacking if end > first]

    absent, pending, damaged = [], [], []
    for day, period in _periods(lacking, shelf):
        label = f"{day:%Y-%m}" if shelf.period == "month" else f"{day:%Y-%m-%d}"
        path = shelf.path.format(symbol=quote(holdings.symbol, safe=""), day=day)
        try:
            if period[1] > holdings.now:
                raise NotFound
            for contract in _read(holdings, _download(client, path, shelf), path):
                holdings.take(_within(contract, holes, source))
            held.append(period)
        except NotFound:
            if period[1] + _PATIENCE[shelf.period] > holdings.now:
                pending.append(label)
                continue
            absent.append((label, period))
        except InputError as error:
            damaged.append(str(error).rstrip("."))
            continue
        start, end = holdings.span
        holdings.settle(channel, [(max(period[0], start), min(period[1], end))], patience=0)

    where = f"{holdings.venue.name} {holdings.symbol}: the archive's {shelf.table} for"
    gaps = [
        label
        for label, (start, end) in absent
        if any(a < start for a, _ in held) and any(b > end for _, b in held)
    ]
    if gaps:
        holdings.notes.append(f"{where} {listing(gaps, 4)} are missing: a gap in the archive.")
    if pending and shelf.table == "settlements":
        holdings.notes.append(f"{where} {listing(pending)} are not available yet.")
    if damaged:
        raise FetchError(listing(damaged, 2))


def _periods(spans: list[Span], shelf: Shelf) -> Iterator[tuple[datetime, Span]]:
    """The first day of each file that `spans` touch, and the grid times that the file holds."""
    monthly, done = shelf.period == "month", 0
    for start, end in spans:
        day = datetime.fromtimestamp(max(start - shelf.lag, done), UTC)
        day = datetime(day.year, day.month, 1 if monthly else day.day, tzinfo=UTC)
        while day.timestamp() + shelf.lag < end:
            following = (day + timedelta(32)).replace(day=1) if monthly else day + timedelta(1)
            done = int(following.timestamp())
            yield day, (int(day.timestamp()) + shelf.lag, done + shelf.lag)
            day = following


def _download(client: Client, path: str, shelf: Shelf) -> bytes:
    """A file's content, unpacked if it is a .gz. Raises `InputError` if it stays damaged."""

    def body(reply: Reply) -> bytes:
        require_success(reply)
        return reply.content

    for _ in range(_DAMAGED_ATTEMPTS):
        content, problem = client.request(path, body), "it does not match its checksum"
        if shelf.checksum:
            try:
                published = client.request(f"{path}.CHECKSUM", body)
            except NotFound:
                published, problem = b"", "it has no checksum"
            if published[:64].lower() != hashlib.sha256(content).hexdigest().encode():
                continue
        if not path.endswith(".gz"):
            return content
        try:
            text = unpack_gzip(content, path)
        except (OSError, EOFError, zlib.error):
            problem = "it is not a whole gzip file"
        else:
            return text[: text.rfind(b"\n") + 1]  # a last line without its end may be cut
    raise InputError(f"{path} was rejected: {problem}")


def _read(holdings: Holdings, content: bytes, path: str) -> Iterator[Contract]:
    reading = Reading((holdings.venue,))
    for raw in (
        tables_in(content, path, path.rpartition("/")[2].removesuffix(".gz")) if content else ()
    ):
        for piece in interpret(replace(raw, symbol=holdings.symbol), reading, holdings.notes):
            yield piece.contract


def _within(contract: Contract, holes: list[Span], source: str) -> Contract:
    """Only the rows that fill a hole, marked as the archive's."""
    edges = pl.Series([edge for hole in holes for edge in hole], dtype=pl.Int64)

    def wanted(table: pl.DataFrame) -> pl.DataFrame:
        inside = edges.search_sorted(table["stamp"].dt.epoch("s"), side="right") % 2 == 1
        return table.filter(inside).with_columns(source=pl.lit(source))

    tables = map(wanted, (contract.settlements, contract.premiums))
    return Contract.of(contract.venue, contract.symbol, *tables)
