"""The venues' words for the kind of asset that a contract is on."""

import re

from funding_bt.mechanism.venue import Underlying

_PATTERNS: dict[Underlying, str] = {
    "coin": "coin|crypto|innovation|adventure",
    "stock": r"x?stocks?|(\w+_)?equity|etf",
    "commodity": "commodity|commodities|metals?",
    "index": "index|indices",
    "forex": "forex|fx",
    "bond": "bonds?",
}


def underlying_kind(word: str | None) -> Underlying | None:
    """Return the kind that a venue's word names, or None if it is missing or unknown."""
    kinds = (kind for kind, words in _PATTERNS.items() if re.fullmatch(words, word or "", re.I))
    return next(kinds, None)


def coin_unless_marked(word: str | None) -> Underlying | None:
    """Return the kind on a venue that leaves the word empty for coins."""
    return "coin" if word == "" else underlying_kind(word)
