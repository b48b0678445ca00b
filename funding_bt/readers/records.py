"""JSON: saved REST replies, ccxt and freqtrade dumps, JSON Lines and pandas' layouts."""

import json
from collections.abc import Iterator
from typing import Any

import polars as pl

from funding_bt.errors import InputError
from funding_bt.readers.columns import EXPECTED, headerless_names
from funding_bt.readers.reading import RawTable

_ENVELOPES = ("result", "data", "list")

Record = dict[str, Any]


def parse_records(text: str, source: str, name: str) -> RawTable:
    try:
        records = list(_records(_load(text, source), name))
    except TypeError:
        raise InputError(f"{source} holds JSON that is not a table. {EXPECTED}") from None
    if not records:
        raise InputError(f"{source} has no rows of data. Save it again, or leave it out.")
    columns = {
        key: [None if (value := row.get(key)) is None else str(value) for row in records]
        for key in dict.fromkeys(key for row in records for key in row)
    }
    return RawTable(pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String)), source, name)


def _load(text: str, source: str) -> Any:
    try:
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
            return [json.loads(line) for line in text.splitlines() if line.strip()]
    except ValueError as error:
        raise InputError(f"{source} is not JSON: {error}. Correct it there.") from None


def _records(value: Any, name: str) -> Iterator[Record]:
    """The rows in any nesting of pages and envelopes. Raises `TypeError` for anything else."""
    match value:
        case {"columns": list(keys), "data": list(rows)}:
            yield from (dict(zip(keys, row, strict=False)) for row in rows)
        case dict() if envelope := next((key for key in _ENVELOPES if key in value), None):
            shared = {"symbol": value["symbol"]} if "symbol" in value else {}
            yield from (shared | row for row in _records(value[envelope], name))
        case dict() if value and all(isinstance(each, list | dict) for each in value.values()):
            columns = (each.values() if isinstance(each, dict) else each for each in value.values())
            yield from (dict(zip(value, row, strict=True)) for row in zip(*columns, strict=False))
        case {"info": dict(info)}:
            # ccxt keeps the venue's own row here, with the premium and the kind of rate.
            kept: Record = {key: info[key] for key in ("premium", "rateType") if key in info}
            yield kept | value
        case dict():
            yield value
        case [str() | int() | float(), *_] if keys := headerless_names(list(map(str, value)), name):
            yield dict(zip(keys, value, strict=True))
        case list():
            for item in value:
                yield from _records(item, name)
        case _:
            raise TypeError
