"""The store's folder: where it is, how files are named, and how they are written safely."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import polars as pl
from filelock import FileLock

from funding_bt.errors import InputError

FORMAT_VERSION = 1
STAMP = "store.json"
TABLES = ("settlements", "premiums", "covariates")


def file_name(venue: str, symbol: str) -> str:
    """Return a contract's name in the store, which is safe and distinct on every file system."""
    return f"{venue}-{escape(symbol, 'A-Z')}"


def contract_of(name: str) -> tuple[str, str]:
    """Return the venue and the symbol that `file_name` was given."""
    venue, _, symbol = name.partition("-")
    return venue, unescape(symbol)


def escape(text: str, letters: str) -> str:
    """Make text safe in a path. Only one case of `letters` stays, as file systems may fold case."""
    unsafe = f"[^{letters}0-9_-]".encode()
    return re.sub(unsafe, lambda match: b"~%02X" % match[0][0], text.encode()).decode()


def unescape(name: str) -> str:
    raw = re.sub(rb"~([0-9A-F]{2})", lambda match: bytes([int(match[1], 16)]), name.encode())
    return raw.decode(errors="replace")


@dataclass(frozen=True)
class Store:
    """Nothing is created until something is written. Readers need no lock."""

    root: Path

    def __post_init__(self) -> None:
        if self.root.exists() and not self.root.is_dir():
            raise InputError(f"{self.root} is a file. Give --store a folder.")
        has_tables = any((self.root / table).exists() for table in TABLES)
        version = self.read_json(self.root / STAMP).get("format_version")
        if has_tables and not isinstance(version, int):
            raise InputError(f"{self.root} has no {STAMP}, so it is not a store. Check --store.")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(f"{self.root} was written by a newer funding-bt. Upgrade to open it.")

    def contracts(self) -> list[tuple[str, str]]:
        """The venue and symbol of everything held."""
        files = (file for table in TABLES for file in self.root.glob(f"{table}/*/*.parquet"))
        return sorted({contract_of(file.parent.name) for file in files})

    def files(self, table: str, name: str) -> list[Path]:
        return sorted((self.root / table / name).glob("[!.]*.parquet"))

    def read_table(
        self, path: Path, schema: pl.Schema, optional: Sequence[str] = ()
    ) -> pl.DataFrame:
        """Read the columns of `schema` from one file, or no rows if it is absent.

        The `optional` columns, which older files lack, are then null.
        """
        with _reading(path):
            # One read of the bytes sees one version of the file, whatever a writer does.
            return _parse_table(path.read_bytes(), schema, optional)
        return schema.to_frame()

    def read_json(self, path: Path) -> dict[str, Any]:
        with _reading(path):
            return dict(json.loads(path.read_bytes()))
        return {}

    @contextmanager
    def writing(self, name: str) -> Iterator["Writer"]:
        """Hold the lock of the contract, or the venue, called `name`."""
        if not (self.root / STAMP).exists():
            with self._locked("store") as writer:
                writer.json(self.root / STAMP, {"format_version": FORMAT_VERSION})
        with self._locked(name) as writer:
            yield writer

    @contextmanager
    def _locked(self, name: str) -> Iterator["Writer"]:
        work = self.root / ".work"
        work.mkdir(parents=True, exist_ok=True)
        with FileLock(work / f"{name}.lock"):
            yield Writer(work / f"{name}.partial")


@dataclass(frozen=True)
class Writer:
    """Replaces files in one step. The scratch file belongs to the lock, so none pile up."""

    scratch: Path

    def table(self, path: Path, table: pl.DataFrame) -> None:
        if table.is_empty():
            path.unlink(missing_ok=True)
            return
        content = BytesIO()
        table.write_parquet(content, compression_level=1, statistics=False)
        self._put(path, content.getbuffer())

    def json(self, path: Path, value: object) -> None:
        self._put(path, json.dumps(value).encode())

    def _put(self, path: Path, content: bytes | memoryview) -> None:
        with self.scratch.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        path.parent.mkdir(parents=True, exist_ok=True)
        self.scratch.replace(path)


def _parse_table(content: bytes, schema: pl.Schema, optional: Sequence[str]) -> pl.DataFrame:
    # pyarrow opens a small file in half the time that polars takes.
    from pyarrow import ArrowException, BufferReader
    from pyarrow.parquet import ParquetFile

    try:
        held = ParquetFile(BufferReader(content)).read(schema.names(), use_threads=False)
    except (OSError, ArrowException) as error:
        raise ValueError(error) from None
    table = pl.DataFrame(held)
    if absent := [name for name in optional if name not in table]:
        table = table.with_columns(**dict.fromkeys(absent))
    return table if table.schema == schema else table.select(schema.names()).cast(schema)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """An absent file falls through to the caller's empty value. A damaged one is an error."""
    try:
        yield
    except (FileNotFoundError, NotADirectoryError):
        pass
    except (ValueError, TypeError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"{path} is damaged: {str(error).splitlines()[0]}. "
            "Restore it, or move it away and fetch or import its rows again."
        ) from None
