"""Opening a user's file as a table, whatever its container and layout."""

import csv
import gzip
import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePath
from typing import IO, Any

import polars as pl

from funding_bt.adapters.columns import EXPECTED, find_roles, headerless_names
from funding_bt.errors import InputError

MOST_BYTES = 2 << 30

_TEXT = (".csv", ".tsv", ".txt")
_BINARY = {".parquet": pl.read_parquet, ".feather": pl.read_ipc, ".arrow": pl.read_ipc}
_PLAIN = (*_TEXT, ".json", *_BINARY)
SUFFIXES = (*_PLAIN, ".gz", ".zip")

_SEPARATORS = (",", ";", "\t", "|")
_MOST_TITLE_LINES = 50


@dataclass(frozen=True)
class RawTable:
    """A table as its source holds it. `first_row` is the number by which users know row 0."""

    table: pl.DataFrame
    source: str
    name: str = ""
    first_row: int = 1


def open_tables(path: Path) -> Iterator[RawTable]:
    """The table in a file, or each table in a zip."""
    try:
        _check_size(path.stat().st_size, str(path))
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                members = [each for each in archive.infolist() if _is_table(each.filename)]
                if not members:
                    raise InputError(f"{path} holds no table. Unpack it and pass the right file.")
                _check_size(sum(member.file_size for member in members), str(path))
                for member in members:
                    source = f"{path} ({member.filename})"
                    yield _parse(archive.read(member), source, PurePath(member.filename).name)
        elif path.suffix.lower() == ".gz":
            with gzip.open(path) as packed:
                yield _parse(_unpack(packed, str(path)), str(path), path.stem)
        else:
            yield _parse(path.read_bytes(), str(path), path.name)
    except (OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {cause}. Check it, or save it again.") from None


def _is_table(name: str) -> bool:
    path = PurePath(name)
    return path.suffix.lower() in _PLAIN and not path.name.startswith(".")


def _check_size(size: int, source: str) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"{source} holds more than the limit of {MOST_BYTES >> 30} GiB. "
            "Split it, for example by contract."
        )


def _unpack(packed: IO[bytes] | gzip.GzipFile, source: str) -> bytes:
    # Seeking unpacks without keeping anything, so an oversized file costs no memory.
    _check_size(packed.seek(MOST_BYTES + 1), source)
    packed.seek(0)
    return packed.read()


def _parse(content: bytes, source: str, name: str) -> RawTable:
    suffix = PurePath(name).suffix.lower()
    if suffix not in _PLAIN:
        raise InputError(f"{source} is of no known type. Save it as one of {', '.join(_PLAIN)}.")
    if not content:
        raise InputError(f"{source} is empty. Save it again, or leave it out.")
    try:
        if suffix in _BINARY:
            return RawTable(_BINARY[suffix](io.BytesIO(content)), source, name)
        text = content.decode(json.detect_encoding(content), errors="replace")
        return (
            _parse_json(text, source, name) if suffix == ".json" else _parse_csv(text, source, name)
        )
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, csv.Error) as error:
        cause = str(error).splitlines()[0]
        raise InputError(
            f"{source} is not a sound {suffix} file: {cause}. Save it again."
        ) from None


def _parse_csv(text: str, source: str, name: str) -> RawTable:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    skip, separator, names = _find_header(text, source, name)
    body = text.split("\n", skip)[skip:]
    try:
        # The spare column catches a row with a field too many, as an unquoted decimal comma gives.
        table = pl.read_csv(
            "".join([separator * len(names), "\n", *body]).encode(),
            has_header=False,
            separator=separator,
            infer_schema=False,
            truncate_ragged_lines=True,
        )[1:]
    except pl.exceptions.ComputeError:
        line = next((n for n, row in enumerate(text.split("\n"), 1) if row.count('"') % 2), None)
        if line is None:
            raise
        raise InputError(f"{source}, row {line}: a quote is not closed. Correct it.") from None
    spare = table.to_series(-1).str.strip_chars().fill_null("") != ""
    if spare.any():
        raise InputError(
            f"{source}, row {skip + 1 + (spare.arg_max() or 0)}: more fields than the "
            f"{len(names)} columns. Correct the row, and quote any value that holds {separator!r}."
        )
    labels = [label if label not in names[:i] else f"{label}#{i}" for i, label in enumerate(names)]
    table = table.select(pl.nth(i).alias(label) for i, label in enumerate(labels))
    return RawTable(table, source, name, first_row=skip + 1)


def _find_header(text: str, source: str, name: str) -> tuple[int, str, list[str]]:
    """The lines before the data, the separator and the column names."""
    lines = list(islice(io.StringIO(text[: 1 << 16]), _MOST_TITLE_LINES))
    for number, line in enumerate(lines):
        for separator in _SEPARATORS:
            fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = [field.strip() for field in fields]
            if find_roles(names).complete:
                return number + 1, separator, names
    for separator in _SEPARATORS:
        if known := headerless_names("".join(lines[:1]).strip().split(separator), name):
            return 0, separator, known
    start = next((line.strip()[:80] for line in lines if line.strip()), "")
    raise InputError(f"{source}: no header was recognised; the file starts {start!r}. {EXPECTED}")


def _parse_json(text: str, source: str, name: str) -> RawTable:
    try:
        rows = json.loads(text)
    except ValueError as error:
        raise InputError(f"{source} is not JSON: {error}. Correct it there.") from None
    if isinstance(rows, list) and rows and all(isinstance(row, list) for row in rows):
        names = headerless_names(list(map(str, rows[0])), name)
        rows = [dict(zip(names, row, strict=False)) for row in rows] if names else None
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise InputError(f"{source} is not a JSON list of records. {EXPECTED}")
    records = [_flatten(row) for row in rows]
    columns = {
        key: [None if (value := row.get(key)) is None else str(value) for row in records]
        for key in dict.fromkeys(key for row in records for key in row)
    }
    return RawTable(pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String)), source, name)


def _flatten(record: dict[str, Any]) -> dict[str, Any]:
    """ccxt keeps the venue's own row, with the premium and the kind of rate, under `info`."""
    info = record.pop("info", None)
    return info | record if isinstance(info, dict) else record
