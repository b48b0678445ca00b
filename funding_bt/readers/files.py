"""Opening a user's file as tables, whatever its container and type."""

import csv
import gzip
import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath

import polars as pl

from funding_bt.errors import InputError
from funding_bt.readers.columns import Layout, market_layout
from funding_bt.readers.delimited import NoHeader, parse_delimited
from funding_bt.readers.reading import RawTable
from funding_bt.readers.records import parse_records

MOST_BYTES = 2 << 30

_DELIMITED = (".csv", ".tsv", ".txt")
_RECORDS = (".json", ".jsonl", ".ndjson")
_BINARY = {".parquet": pl.read_parquet, ".feather": pl.read_ipc, ".arrow": pl.read_ipc}
_PLAIN = (*_DELIMITED, *_RECORDS, *_BINARY, ".xlsx")
SUFFIXES = (*_PLAIN, ".gz", ".zip")

_MARKET = market_layout({})


def open_tables(path: Path, layout: Layout) -> Iterator[RawTable]:
    """The table in a file, or each one in a zip or a workbook."""
    with _explained(str(path)):
        _check_size(path.stat().st_size, str(path))
        content = path.read_bytes()
    return tables_in(content, str(path), path.name, layout)


def tables_in(
    content: bytes, source: str, name: str, layout: Layout = _MARKET
) -> Iterator[RawTable]:
    with _explained(source):
        if _suffix(name) == ".gz":
            content, name = unpack_gzip(content, source), PurePath(name).stem
        if _suffix(name) != ".zip":
            yield from _parse(content, source, name, layout)
            return
        with _open_zip(content, source) as archive:
            members = [
                member
                for member in map(PurePath, archive.namelist())
                if _suffix(member.name) in _PLAIN and not member.name.startswith(".")
            ]
            if not members:
                raise InputError(f"{source} holds no table. Unpack it and pass the right file.")
            for member in members:
                inner = archive.read(member.as_posix())
                yield from _parse(inner, f"{source} ({member})", member.name, layout)


def unpack_gzip(content: bytes, source: str) -> bytes:
    with gzip.open(io.BytesIO(content)) as packed:
        # Deflate packs at most 1,032 to 1. Seeking unpacks without keeping anything.
        if 1032 * len(content) > MOST_BYTES:
            _check_size(packed.seek(MOST_BYTES + 1), source)
            packed.seek(0)
        return packed.read()


def _open_zip(content: bytes, source: str) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(io.BytesIO(content))
    _check_size(sum(member.file_size for member in archive.infolist()), source)
    return archive


def _suffix(name: str) -> str:
    return PurePath(name).suffix.lower()


def _check_size(size: int, source: str) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"{source} holds more than the limit of {MOST_BYTES >> 30} GiB. "
            "Split it, for example by contract."
        )


def _parse(content: bytes, source: str, name: str, layout: Layout) -> Iterator[RawTable]:
    suffix = _suffix(name)
    if suffix not in _PLAIN:
        raise InputError(f"{source} is of no known type. Save it as one of {', '.join(_PLAIN)}.")
    if not content:
        raise InputError(f"{source} is empty. Save it again, or leave it out.")
    if suffix in _BINARY:
        yield RawTable(_BINARY[suffix](io.BytesIO(content)), source, name)
    elif suffix == ".xlsx":
        yield from _sheets(content, source, name, layout)
    elif suffix in _RECORDS:
        yield parse_records(content.decode(json.detect_encoding(content), "replace"), source, name)
    else:
        yield parse_delimited(_as_utf8(content), source, name, layout)


def _as_utf8(content: bytes) -> bytes:
    encoding = json.detect_encoding(content)
    return content if encoding == "utf-8" else content.decode(encoding, "replace").encode()


def _sheets(content: bytes, source: str, name: str, layout: Layout) -> Iterator[RawTable]:
    """Each sheet that has a header. Others, such as notes and charts, are not data."""
    from python_calamine import CalamineError, CalamineWorkbook

    _open_zip(content, source).close()
    tables, refusals = [], []
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for sheet in workbook.sheet_names:
            text = io.StringIO()
            csv.writer(text).writerows(
                workbook.get_sheet_by_name(sheet, load_merged_cells=False).to_python(False)
            )
            own_name = name if len(workbook.sheet_names) == 1 else f"{sheet}/{name}"
            try:
                tables.append(
                    parse_delimited(
                        text.getvalue().encode(), f"{source} ({sheet})", own_name, layout
                    )
                )
            except NoHeader as error:
                refusals.append(error)
    except CalamineError as error:
        raise OSError(str(error)) from None
    if not tables:
        raise refusals[0]
    yield from tables


@contextmanager
def _explained(source: str) -> Iterator[None]:
    try:
        yield
    except (
        OSError, EOFError, KeyError, RuntimeError, csv.Error, zlib.error, zipfile.BadZipFile,
        pl.exceptions.PolarsError, pl.exceptions.PanicException,
    ) as error:  # fmt: skip
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"Cannot read {source}: {cause}. Check it, or save it again.") from None
