"""Filling a contract's holes from a venue's bulk archive."""

import hashlib
import zlib
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import polars as pl

from funding_bt.adapters.remote.adapter import ArchiveSpec
from funding_bt.adapters.remote.client import Client, NotFound, Reply, require_success
from funding_bt.adapters.remote.state import FetchState
from funding_bt.errors import FetchError, InputError, listing
from funding_bt.market.spans import Span, without
from funding_bt.market.tables import Contract
from funding_bt.readers.files import tables_in, unpack_gzip
from funding_bt.readers.interpret import interpret
from funding_bt.readers.reading import ReadOptions
from funding_bt.times import DAY

# How long after its period a file may take to appear. Monthly ones wait for a first Monday.
_PATIENCE = {"month": 9 * DAY, "day": 3 * DAY}
_DAMAGED_ATTEMPTS = 3


def fill_from_archive(
    state: FetchState, archive_spec: ArchiveSpec, client: Client, source: str
) -> None:
    """Take each file that could fill a hole. One that is damaged does not stop the others."""
    channel = f"{source}: {archive_spec.table} by {archive_spec.period}"
    lacking = state.lacking(archive_spec.table, channel)
    holes = state.lacking(archive_spec.table)
    held = without(state.span, holes)
    if archive_spec.period == "day":
        # Daily files fill in and continue the monthly ones. They do not reach further back.
        first = min([state.now - 45 * DAY, *(start for start, _ in held)])
        lacking = [(max(start, first), end) for start, end in lacking if end > first]

    absent, pending, damaged = [], [], []
    for day, period in _periods(lacking, archive_spec):
        label = f"{day:%Y-%m}" if archive_spec.period == "month" else f"{day:%Y-%m-%d}"
        path = archive_spec.path.format(symbol=quote(state.symbol, safe=""), day=day)
        try:
            if period[1] > state.now:
                raise NotFound
            for contract in _read(state, _download(client, path, archive_spec), path):
                state.take(_within(contract, holes, source))
            held.append(period)
        except NotFound:
            if period[1] + _PATIENCE[archive_spec.period] > state.now:
                pending.append(label)
                continue
            absent.append((label, period))
        except InputError as error:
            damaged.append(str(error).rstrip("."))
            continue
        start, end = state.span
        state.settle(channel, [(max(period[0], start), min(period[1], end))], patience=0)

    where = f"{state.venue.name} {state.symbol}: the archive's {archive_spec.table} for"
    gaps = [
        label
        for label, (start, end) in absent
        if any(a < start for a, _ in held) and any(b > end for _, b in held)
    ]
    if gaps:
        state.notes.append(f"{where} {listing(gaps, 4)} are missing: a gap in the archive.")
    if pending and archive_spec.table == "settlements":
        state.notes.append(f"{where} {listing(pending)} are not available yet.")
    if damaged:
        raise FetchError(listing(damaged, 2))


def _periods(spans: list[Span], archive_spec: ArchiveSpec) -> Iterator[tuple[datetime, Span]]:
    """The first day of each file that `spans` touch, and the grid times that the file holds."""
    monthly, done = archive_spec.period == "month", 0
    for start, end in spans:
        day = datetime.fromtimestamp(max(start - archive_spec.lag, done), UTC)
        day = datetime(day.year, day.month, 1 if monthly else day.day, tzinfo=UTC)
        while day.timestamp() + archive_spec.lag < end:
            following = (day + timedelta(32)).replace(day=1) if monthly else day + timedelta(1)
            done = int(following.timestamp())
            yield day, (int(day.timestamp()) + archive_spec.lag, done + archive_spec.lag)
            day = following


def _download(client: Client, path: str, archive_spec: ArchiveSpec) -> bytes:
    """A file's content, unpacked if it is a .gz. Raises `InputError` if it stays damaged."""

    def body(reply: Reply) -> bytes:
        require_success(reply)
        return reply.content

    for _ in range(_DAMAGED_ATTEMPTS):
        content, problem = client.request(path, body), "it does not match its checksum"
        if archive_spec.checksum:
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


def _read(state: FetchState, content: bytes, path: str) -> Iterator[Contract]:
    reading = ReadOptions((state.venue,))
    for raw in (
        tables_in(content, path, path.rpartition("/")[2].removesuffix(".gz")) if content else ()
    ):
        for piece in interpret(replace(raw, symbol=state.symbol), reading, state.notes):
            yield piece.contract


def _within(contract: Contract, holes: list[Span], source: str) -> Contract:
    """Only the rows that fill a hole, marked as the archive's."""
    edges = pl.Series([edge for hole in holes for edge in hole], dtype=pl.Int64)

    def wanted(table: pl.DataFrame) -> pl.DataFrame:
        inside = edges.search_sorted(table["stamp"].dt.epoch("s"), side="right") % 2 == 1
        return table.filter(inside).with_columns(source=pl.lit(source))

    tables = map(wanted, (contract.settlements, contract.premiums))
    return Contract.of(contract.venue, contract.symbol, *tables)
