"""Contract names: any usual spelling in, the venue's own form out."""

import re
import unicodedata
from collections.abc import Iterable
from fnmatch import fnmatchcase

from funding_bt.config import Strict

SIMULATED_PREFIX = "SIM-"

_QUOTES = "USDT|USDC|BUSD|USD1"
_DECORATION = re.compile(r"([-_ ]+(PERPETUAL|PERP|SWAP)|\.P)$")
_SETTLE_SUFFIX = re.compile(r"(?<=[-_/])(\w+?)[:_]\1$|(?<=/)(\w+):\w+$")
_PAIR = re.compile(rf"(.+)/(\w+)|(.+)[-_ ]({_QUOTES}|USD)|(.+?)({_QUOTES})")
_SIZE = re.compile(r"^(?:10{3,}|1M)(?=[A-Z])|(?<=[A-Z])10{3,}$")


def is_simulated(symbol: str) -> bool:
    """The label goes with the name, so that it survives any file. `SIM-USDT` is a real pair."""
    return re.match(f"{SIMULATED_PREFIX}(?!USD|PERP)", symbol) is not None


def split_pair(text: str) -> tuple[str, str | None]:
    """The upper-case base and quote of `btc`, `BTCUSDT`, `BTC-USDT-SWAP` or `BTC/USDT:USDT`."""
    name = _DECORATION.sub("", text.strip().upper())
    name = _SETTLE_SUFFIX.sub(lambda match: match[1] or match[2], name)
    if pair := _PAIR.fullmatch(name):
        base, quote = filter(None, pair.groups())
        return base, quote
    return name, None


class SymbolForm(Strict, frozen=True):
    """How one venue spells its contracts."""

    form: str
    quote: str
    verbatim: tuple[str, ...] = ()

    def native(self, text: str) -> str:
        """The venue's own name for a contract given in any usual form."""
        text = unicodedata.normalize("NFKC", text).strip().removesuffix(".")
        if is_simulated(text.upper()):
            return text.upper()
        if text.isalnum() and any(fnmatchcase(text, pattern) for pattern in self.verbatim):
            return text
        base, quote = split_pair(text)
        if "{quote}" not in self.form:
            if dex := re.fullmatch(r"(\w+)[:-](.+)", base):
                return f"{dex[1].lower()}:{dex[2]}"
            if re.match(r"k[A-Z]{2}", text):
                return "k" + base[1:]
        spelt = {name.upper(): name for name in self.verbatim}
        name = self.form.format(base=base, quote=quote or self.quote)
        return spelt.get(base if quote is None else name, name)

    def match(self, text: str, held: Iterable[str]) -> list[str]:
        """Those of `held` that `text` names: the exact one, or else those on the same asset."""
        held, native = list(held), self.native(text)
        for name in (native.upper(), text.strip().upper()):
            if exact := [symbol for symbol in held if symbol.upper() == name]:
                return exact if native not in exact else [native]
        asset, quote = asset_of(native), split_pair(text)[1]
        return [
            symbol
            for symbol in held
            if asset in symbol.upper()
            and asset_of(symbol) == asset
            and (quote is None or split_pair(symbol)[1] in (None, quote))
            and (is_simulated(symbol) or not is_simulated(native))
            and (":" in symbol) == (":" in native)
        ]


def asset_of(symbol: str) -> str:
    """What a contract is on, for matching across venues: `1000PEPEUSDT` and `kPEPE` are PEPE."""
    name = symbol.removeprefix(SIMULATED_PREFIX) if is_simulated(symbol) else symbol
    base, _ = split_pair(re.sub(r"^[a-z]+:|^k(?=[A-Z])", "", name))
    return _SIZE.sub("", base)
