"""What the public functions share: loose arguments in, and notes and results out."""

import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any
from uuid import uuid4

import polars as pl

from funding_bt.config import shipped
from funding_bt.errors import InputError, counted
from funding_bt.mechanism.venue import Venue, load_venue
from funding_bt.times import parse_moment

PathLike = str | os.PathLike[str]
Names = str | Sequence[str]
When = str | date

MOST_LOGGED = 12

log = logging.getLogger("funding_bt")


@dataclass(frozen=True, eq=False)
class Transfer:
    """What a fetch or an import did to the store: a row for each contract, and remarks.

    `failures` is what was asked for and not delivered. `understood` says how files were read.
    """

    table: pl.DataFrame
    notes: list[str]
    failures: list[str] = field(default_factory=list)
    understood: list[str] = field(default_factory=list)


def as_list(value: Any) -> list[Any]:
    """Where a list is expected, one item will do."""
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def named_venues(names: Names | None) -> tuple[Venue, ...]:
    if not names:
        raise InputError(f"Name a venue with --venue: {', '.join(shipped('venues'))}.")
    return tuple(dict.fromkeys(map(load_venue, as_list(names))))


def period(start: When | None, end: When | None) -> tuple[int, int]:
    """Epoch seconds from `start` up to `end`. Either may be left open."""
    first = 0 if start is None else parse_moment(str(start))
    stop = 2**62 if end is None else parse_moment(str(end))
    if first >= stop:
        raise InputError(f"The end, {end}, must come after the start, {start}.")
    return first, stop


def check_suffix(name: PathLike, suffixes: Sequence[str]) -> Path:
    """The path of a file to write. The check keeps a slip from overwriting data."""
    path = Path(name).expanduser()
    if path.is_dir() or path.suffix[1:].lower() not in suffixes:
        endings = " or ".join(f".{suffix}" for suffix in suffixes)
        raise InputError(f"Cannot write to {str(name)!r}. Name a file that ends in {endings}.")
    return path


def write_file(path: Path, content: bytes) -> None:
    """Replace `path` in one step, so that a failure leaves what was there."""
    draft = path.with_name(f".{path.name}.{uuid4().hex[:8]}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def announce(messages: Sequence[str], level: int = logging.WARNING) -> None:
    for message in messages[:MOST_LOGGED]:
        log.log(level, message)
    if more := len(messages[MOST_LOGGED:]):
        log.log(level, f"... and {counted(more, 'more note')} like these.")
