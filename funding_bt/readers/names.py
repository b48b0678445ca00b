"""What a file's name and folders say about its contract and venue."""

import re
from collections.abc import Collection
from pathlib import PurePath

from funding_bt.mechanism.symbols import asset_of, split_pair
from funding_bt.mechanism.venue import Venue

_PAIR = re.compile(
    r"(?i)(?<![^\W_])(XYZ-)?(?P<base>[^\W_]+?)[-_]?(?P<quote>USDT|USDC|BUSD|USD1)(?![^\W_])"
)
_GENERIC = re.compile(
    r"(?i)\d+[mhd]?|funding|rates?|fundingrates?|premiums?|index|history|historical|data|export|"
    r"perps?|perpetual|swap|futures|bars|klines|raw|all|utc|csv|binance|gate|gateio|hyperliquid|hl|"
    r"aster|bybit|okx"
)
_MAJORS = {"BTC", "ETH", "SOL", "BNB", "XRP", "DOGE", "HYPE"}


def symbol_in_name(name: str, venue: Venue, requested: Collection[str]) -> str | None:
    """The contract that a file is named after, or None if its name does not clearly say.

    A pair counts anywhere in the name. A bare word counts if it is the only one and looks like a
    ticker: in capitals, a major coin, or one that was asked for.
    """
    if "/" in name:  # a sheet, then its workbook
        sheet, book = name.rsplit("/", 1)
        own = symbol_in_name(f"{sheet.replace('/', '_')}.xlsx", venue, requested)
        return own or symbol_in_name(book, venue, requested)
    stem = PurePath(name).stem
    pair = _PAIR.search(stem)
    if pair and not _GENERIC.fullmatch(pair["base"].lstrip("0123456789") or "x"):
        return venue.symbols.native(f"{pair[1] or ''}{pair['base']}/{pair['quote']}")
    words = [word for word in re.findall(r"(?:[^\W_]|:)+", stem) if not _GENERIC.fullmatch(word)]
    if len(words) != 1:
        return None
    familiar = _MAJORS | {asset_of(symbol) for symbol in requested}
    ticker = re.sub(r"^(k|\w+:)", "", words[0]).isupper() or split_pair(words[0])[0] in familiar
    return venue.symbols.native(words[0]) if ticker else None


def venues_in_path(source: str, names: Collection[str]) -> list[str]:
    """Those of `names` that the innermost telling part of a path mentions."""
    for part in reversed(PurePath(source).parts):
        words = {venue_name(word) for word in re.findall(r"[A-Za-z]+", part)}
        if found := [name for name in names if name in words]:
            return found
    return []


def venue_name(text: str) -> str:
    """`Gate.io`, `binance-futures` and `binanceusdm` as the venue files name them."""
    word = re.split(r"[\W_]", text.strip().lower())[0]
    return re.sub(r"(io|usdm)$", "", word)
