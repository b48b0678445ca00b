"""Choosing the columns that say whose each row is, by what their cells hold."""

import re
from collections.abc import Sequence

import polars as pl

from funding_bt.mechanism.symbols import asset_of, split_pair
from funding_bt.readers.cells import has_numbers
from funding_bt.readers.columns import key_of
from funding_bt.readers.names import BASE_KEYS, QUOTE_KEYS, TICKER_KEYS, is_id, known_venues

_CONTRACT_TYPE = re.compile(
    r"(?i)([\W_]*(perpetuals?|perps?|swaps?|linear|inverse|futures?|spot|crypto|derivatives?|"
    r"tradifi|quarterly|contract|margined|usd[tcs]?[-_ ]?m|coin[-_ ]?m|[uc]m|永续|永續|合约))+"
)


def symbol_columns(frame: pl.DataFrame, candidates: Sequence[str]) -> dict[str, str]:
    """Return the columns for the roles `symbol` and `quote`, as far as the table has them.

    Where contracts are only numbered, that column has the role `id`.
    """
    # Columns called `base` and `quote` may as well hold volumes or prices.
    bases, quotes = (
        [name for name in frame.columns if key_of(name) in keys.split() and _has_coins(frame[name])]
        for keys in (BASE_KEYS, QUOTE_KEYS)
    )
    firsts = {
        name: first for name in (*candidates, *bases) if (first := _first(frame[name])) is not None
    }
    found = {"quote": quotes[0]} if quotes else {}
    if symbol := _naming_column(frame, firsts):
        return found | {"symbol": symbol}
    ids = [name for name, first in firsts.items() if is_id(first)]
    return found | {"id": ids[0]} if ids else found


def _naming_column(frame: pl.DataFrame, firsts: dict[str, str]) -> str | None:
    """Return the column that names the contracts, given the first cell of each that might.

    A column such as `contract` or `market` may hold a type of contract, or the venue, instead. Of a
    coin and its pair, the pair says more.
    """
    naming = [
        name
        for name, first in firsts.items()
        if _is_contract(first) or any(map(_is_contract, frame[name].unique().drop_nulls()))
    ]
    if not naming:  # PERP, SWAP and ASTER are tickers too
        tickers = (name for name, first in firsts.items() if re.fullmatch("[A-Z]{2,5}", first))
        return next((name for name in tickers if key_of(name) in TICKER_KEYS.split()), None)
    coin = asset_of(firsts[naming[0]])
    for name in naming:
        first = firsts[name]
        if (":" in first or split_pair(first)[1]) and asset_of(first) == coin:
            return name
    return naming[0]


def _first(cells: pl.Series) -> str | None:
    if cells.null_count() == len(cells) or cells.dtype.is_nested():
        return None
    return str(cells[0] if cells[0] is not None else cells.drop_nulls()[0]).strip()


def _has_coins(cells: pl.Series) -> bool:
    is_text = cells.dtype in (pl.String, pl.Categorical, pl.Enum)
    return is_text and cells.count() > 0 and not has_numbers(cells)


def _is_contract(cell: object) -> bool:
    text = str(cell).strip()
    return not (_CONTRACT_TYPE.fullmatch(text) or text.lower() in known_venues() or is_id(text))
