"""What each column of a table is, going by its name."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

# Names without case or punctuation. Where a table has several for a role, the first wins.
ALIASES = {
    "time": "fundingtime fundingratetimestamp calctime settlementts settlementtime settletime "
    "opentime timestamp datetime date time ts t closetime 时间",
    "clock": "time",
    "close_time": "closetime",
    "rate": "realizedrate fundingrate lastfundingrate settledrate rateraw rate funding r 资金费率",
    "premium": "premium premiumindex averagepremium",
    "open": "open o",
    "high": "high h",
    "low": "low l",
    "close": "close c",
    "volume": "volume",
    "symbol": "venuesymbol symbol coin contract contracts instid instrumentname instrument pair "
    "ticker market asset 合约",
    "venue": "venue exchange",
    "hours": "fundingintervalhours intervalhours fundinginterval interval hours",
    "predicted": "ispredicted",
    "kind": "ratetype",
    "bid_difference": "biddifference",
    "ask_difference": "askdifference",
    "index_price": "indexprice",
    "received": "localtimestamp",
}
VALUE_ROLES = ("rate", "premium", "close", "bid_difference")
NAMEABLE = ("time", "rate", "premium", "symbol", "venue", "hours", "close_time")
_ZONE = re.compile(r"(?:UTC|GMT) ?([+-]\d{1,2})(?::?(\d\d))?", re.IGNORECASE)
_UNITS = {"%": "percent", "pct": "percent", "percent": "percent", "bp": "bp", "bps": "bp"}
_QUALIFIERS = {*_UNITS, "utc", "gmt", "ms"}

_KLINE = "open_time open high low close volume close_time quote_volume count base quote ignore"

_GATE_UPDATE = "time estimate interest bid_difference ask_difference mark index_price samples"

EXPECTED = (
    "A table needs a time column (such as timestamp or date) and a funding_rate, premium or "
    "close column. Name them, as in --column time=When --column rate=Paid."
)


@dataclass(frozen=True)
class Roles:
    """The column for each role that a table fills, and the roles that two columns claim."""

    columns: dict[str, str]
    twice: tuple[str, ...]
    complete: bool


@dataclass(frozen=True)
class Layout:
    """A kind of table: how its columns are recognised, and what to say if they are not."""

    roles: Callable[[Sequence[str]], Roles]
    expected: str


def market_layout(named: Mapping[str, str]) -> Layout:
    return Layout(lambda names: find_roles(names, named), EXPECTED)


def find_roles(names: Sequence[str], named: Mapping[str, str]) -> Roles:
    """`named` gives the user's own column for some roles. It applies to tables that have it."""
    by_folded = {name.strip().casefold(): name for name in names}
    columns = {
        role: by_folded[name.strip().casefold()]
        for role, name in named.items()
        if name.strip().casefold() in by_folded
    }
    if "close_time" in columns:
        columns.setdefault("time", columns["close_time"])
    twice = assign_roles(names, ALIASES, columns)
    return Roles(columns, twice, "time" in columns and not columns.keys().isdisjoint(VALUE_ROLES))


def assign_roles(
    names: Sequence[str], known: Mapping[str, str], columns: dict[str, str]
) -> tuple[str, ...]:
    """Add to `columns` the roles whose `known` names occur, and give those that occur twice."""
    keys = [None if name in columns.values() else _key(name) for name in names]
    twice = []
    for role, aliases in known.items():
        alias = next((alias for alias in aliases.split() if alias in keys), None)
        if alias and role not in columns:
            columns[role] = names[keys.index(alias)]
            if keys.count(alias) > 1:
                twice.append(role)
    return tuple(twice)


def unit_in(name: str) -> str | None:
    """The unit that a name such as `Funding Rate (%)` or `rate_bp` declares."""
    return next((_UNITS[word] for word in _words(name) if word in _UNITS), None)


def offset_in(text: str) -> int | None:
    """The seconds east of UTC that text such as `Time (UTC+8)` declares."""
    if zone := _ZONE.search(text):
        minutes = int(zone[1][0] + (zone[2] or "0"))
        return 3600 * int(zone[1]) + 60 * minutes
    return 0 if {"utc", "gmt"} & set(_words(text)) else None


def headerless_names(first_row: Sequence[str], file_name: str) -> list[str]:
    """The columns of the layouts that Binance, Bybit, Gate and freqtrade write without a header."""
    if not first_row or not re.fullmatch(r"\d{10,19}(\.\d+)?", first_row[0]):
        return []
    width = len(first_row)
    if width == 2 and "premium" not in file_name.lower():
        return ["time", "rate"]
    if width == 3 and first_row[1] in ("1", "2", "4", "8"):
        return ["time", "hours", "rate"]
    if width == 8:
        return _GATE_UPDATE.split()
    return _KLINE.split()[:width] if width in (5, 6, 12) else []


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+|%", _ZONE.sub("", name).lower())


def _key(name: str) -> str:
    """`#2` is how the CSV reader tells apart columns of the same name."""
    return "".join(word for word in _words(re.sub(r"#\d+$", "", name)) if word not in _QUALIFIERS)
