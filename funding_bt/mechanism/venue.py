"""Venues and their dated rules, as `venues/*.toml` and users' overrides state them."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from fnmatch import fnmatchcase
from functools import cache
from typing import Annotated, Literal

from msgspec import Meta, field
from msgspec.structs import replace

from funding_bt.arguments import Names, as_list
from funding_bt.config import Strict, convert, read_toml, shipped
from funding_bt.errors import InputError, unknown
from funding_bt.mechanism.symbols import SymbolForm
from funding_bt.times import parse_time

Kernel = Literal["linear", "equal"]
KERNELS: tuple[Kernel, ...] = ("linear", "equal")


class Rule(Strict, frozen=True, omit_defaults=True):
    """Values that hold for settlements at or after `from`. What is left out stays as it was."""

    since: str | None = field(default=None, name="from")
    symbols: tuple[str, ...] = ()
    hours: Literal[1, 2, 4, 8] | None = None
    formula: Literal["old", "scaled"] | None = None
    kernel: Kernel | None = None
    hourly_kernel: Kernel | None = None
    interest: Annotated[float, Meta(ge=-0.01, le=0.01)] | None = None
    dead_zone: Annotated[float, Meta(ge=0, le=0.01)] | None = None
    multiplier: Annotated[float, Meta(gt=0, le=10)] | None = None
    cap: Annotated[float, Meta(gt=0, le=0.1)] | None = None
    floor: Annotated[float, Meta(ge=-0.1, lt=0)] | None = None
    uses_premium: bool | None = None
    listed: bool | None = None

    def __post_init__(self) -> None:
        if self.since is not None:
            parse_time(self.since)

    @property
    def start(self) -> int:
        return 0 if self.since is None else parse_time(self.since)

    def covers(self, symbol: str) -> bool:
        return not self.symbols or any(fnmatchcase(symbol, pattern) for pattern in self.symbols)


class Endpoints(Strict, frozen=True):
    """REST requests may weigh `budget` in all in any `budget_seconds`."""

    rest: str
    budget: int
    budget_seconds: int
    archive: str | None = None


class Authority(IntEnum):
    """Who stated a rule, weakest first."""

    FILE = 0
    SNAPSHOT = 1
    USER = 2


class Venue(Strict, frozen=True):
    """One venue file, with the user's overrides and a contract's snapshots if there are any."""

    name: str
    decimals: int
    sample_seconds: int
    bar_seconds: int
    late_seconds: int
    intervals: tuple[int, ...]
    symbols: SymbolForm
    endpoints: Endpoints
    rules: tuple[Rule, ...]
    snapshots: tuple[Rule, ...] = ()
    announced_interval: tuple[int, int] = (0, 0)  # when the last snapshot was taken, and its hours
    underlying: str | None = None  # the kind of asset, as the newest snapshot states it
    overrides: tuple[Rule, ...] = ()
    hourly_returns_to: int = 0
    premium_with_rate: bool = False
    premium_known_at_stamp: bool = False
    zero_when_delisted: bool = False

    @property
    def rounding(self) -> float:
        return 10.0**-self.decimals

    def overridden(self, rules: Sequence[Rule]) -> "Venue":
        """This venue with a user's rules on top. Their symbols may be in any usual form."""

        def respell(symbol: str) -> str:
            return symbol if "*" in symbol else self.symbols.native(symbol)

        respelt = (replace(rule, symbols=tuple(map(respell, rule.symbols))) for rule in rules)
        return replace(self, overrides=tuple(respelt))

    def rules_for(self, symbol: str) -> Iterator[tuple[Rule, Authority]]:
        """A contract's rules, weakest first.

        Within one authority, a contract's beat the venue's, and later beat earlier.
        """
        layers = (self.rules, self.snapshots, self.overrides)
        for layer, authority in zip(layers, Authority, strict=True):
            covering = (rule for rule in layer if rule.covers(symbol))
            for rule in sorted(covering, key=lambda rule: (bool(rule.symbols), rule.start)):
                yield rule, authority


@cache
def load_venue(name: str) -> Venue:
    files = shipped("venues")
    path = files.get(name.strip().lower())
    if path is None:
        raise unknown("venue", name, files)
    return convert(read_toml(path), Venue, str(path))


def named_venues(names: Names | None) -> tuple[Venue, ...]:
    if not names:
        raise InputError(f"Name a venue with --venue: {', '.join(shipped('venues'))}.")
    return tuple(dict.fromkeys(map(load_venue, as_list(names))))
