"""The universe of a book: every position that it could take, and when."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from funding_bt.arrays import Bools, Floats, Ints
from funding_bt.errors import InputError, counted, listing
from funding_bt.mechanism.assets import MOST_PRICE_GAP, identify
from funding_bt.notes import announce
from funding_bt.parallel import Executor
from funding_bt.progress import tracked
from funding_bt.strategy.hedges import SPOT, UNPRICED, Hedge, HedgeFinder, Periods
from funding_bt.strategy.legs import Leg
from funding_bt.strategy.policy import Ranking
from funding_bt.strategy.settings import YEAR, BookRequest, Kind

MOST_CELLS = 50_000_000  # decisions times positions
_LEAST_PRICED = 0.9  # the share of the candidates that stored prices must cover to be used


@dataclass(frozen=True)
class Universe:
    """The positions, with a value for each in `hedge`, `sign` and `asset`.

    `first`, `second` and the columns of `candidate`, `funding` and `moves` are the hedges', as
    `Hedge` describes them. A `sign` of −1 is long the first leg. `asset` indexes `asset_names`.
    """

    periods: Periods
    legs: Sequence[Leg]
    first: Ints
    second: Ints
    candidate: Bools
    funding: Floats
    moves: Floats | None
    hedge: Ints
    sign: Ints
    asset: Ints
    asset_names: Sequence[str]
    notes: Sequence[str]

    @cached_property
    def short(self) -> Ints:
        """The number of the leg that each position is short, or `SPOT`."""
        return np.where(self.sign > 0, self.first[self.hedge], self.second[self.hedge])

    @cached_property
    def long(self) -> Ints:
        """The number of the leg that each position is long, or `SPOT`."""
        return np.where(self.sign > 0, self.second[self.hedge], self.first[self.hedge])

    @cached_property
    def names(self) -> pl.DataFrame:
        """The venue and the symbol of each position's legs, which are null for spot."""
        return pl.DataFrame(
            {
                f"{side}_{part}": pl.Series(
                    [*(getattr(leg.key, part) for leg in self.legs), None], dtype=pl.String
                ).gather(numbers)
                for side, numbers in (("short", self.short), ("long", self.long))
                for part in ("venue", "symbol")
            }
        )

    def since(self, moment: int) -> "Universe":
        """Return the universe without the decisions before `moment`."""
        rows = slice(int(self.periods.times.searchsorted(moment)), None)
        return replace(
            self,
            periods=Periods(self.periods.times[rows], self.periods.ends[rows]),
            candidate=self.candidate[rows],
            funding=self.funding[rows],
            moves=None if self.moves is None else self.moves[:, rows],
        )

    def of_kinds(self, kinds: Collection[Kind]) -> Bools:
        """Tell which positions are of one of `kinds`."""
        kind = np.select([self.long == SPOT, self.short == SPOT], ["short", "long"], "pair")
        return np.isin(kind, list(kinds))

    def expected_funding(self, sums: Floats) -> Floats:
        """Turn the legs' expected sums, from `as_matrix`, into the positions'."""
        return sums[:, self.short] - sums[:, self.long]

    def expected_borrow(self, books: BookRequest) -> Floats:
        """Return what each position pays to borrow spot over the horizon."""
        return np.where(self.short == SPOT, books.borrow * books.horizon / YEAR, 0.0)

    def rank(self, sums: Floats, books: BookRequest) -> Ranking:
        """Return the positions' expected incomes, given the legs' expected sums."""
        income = np.ascontiguousarray(self.expected_funding(sums)) - self.expected_borrow(books)
        income[~(self.candidate[:, self.hedge] & self.of_kinds(books.kinds))] = np.nan
        return Ranking(income, self.asset)


def build_universe(
    legs: Sequence[Leg],
    periods: Periods,
    kinds: Collection[Kind],
    executor: Executor,
    *,
    prices_given: bool,
) -> Universe:
    """Find the positions of `kinds`. What is left out is logged, with the reason."""
    singles, notes = "short" in kinds or "long" in kinds, list[str]()
    priced = prices_given or _store_has_prices(legs, notes, need_spot=singles)
    by_asset: dict[str, dict[int, Leg]] = defaultdict(dict)
    assets = identify([(leg.venue, leg.key.symbol, leg.last) for leg in legs])
    for number, leg in enumerate(legs):
        by_asset[assets[number].name][number] = leg
    _check_size(periods, sum(len(group) ** 2 + len(group) for group in by_asset.values()))

    found = executor.map(HedgeFinder(periods, singles, "pair" in kinds, priced), by_asset.values())
    hedges = [each for group in tracked(found, "Matching hedges", len(by_asset)) for each in group]
    hedges.sort(key=lambda each: (each.second != SPOT, each.first, each.second))
    notes += _left_out(hedges, legs)
    announce(notes)
    if hedges and priced and all(each.left_out == UNPRICED for each in hedges):
        raise InputError(
            "No position has prices for both its legs at any decision. A pair needs --prices for "
            "both venues, and a short or a long needs --prices and --spot. Check that their "
            "symbols and dates are those of the rates."
        )

    def stacked(values: list[Floats] | list[Bools], *shape: int) -> Floats:
        by_hedge = np.reshape(values, (len(hedges), *shape, len(periods.times)))
        return np.ascontiguousarray(np.moveaxis(by_hedge, 0, -1))

    allowed = {1: "short" in kinds, -1: "long" in kinds}
    positions = [
        (number, sign)
        for number, each in enumerate(hedges)
        for sign in (1, -1)
        if allowed[sign] or each.second != SPOT
    ]
    hedge, sign = np.array(positions, np.int64).reshape(-1, 2).T
    first, second = np.array([each[:2] for each in hedges], np.int64).reshape(-1, 2).T
    names, asset = np.unique([assets[leg].name for leg in first[hedge]], return_inverse=True)
    moves = [each.moves for each in hedges if each.moves is not None]
    return Universe(
        periods,
        legs,
        first,
        second,
        candidate=stacked([each.candidate for each in hedges]).astype(bool),
        funding=stacked([each.funding for each in hedges]),
        moves=stacked(moves, 2) if priced else None,
        hedge=hedge,
        sign=sign,
        asset=asset.astype(np.int64),
        asset_names=names.tolist(),
        notes=notes,
    )


def _check_size(periods: Periods, positions: int) -> None:
    if len(periods.times) * positions > MOST_CELLS:
        raise InputError(
            f"{len(periods.times):,} decisions over {positions:,} positions are too many: the "
            f"limit for their product is {MOST_CELLS:,}. Give a longer --rebalance, a later "
            "--start, or fewer contracts."
        )


def _store_has_prices(legs: Sequence[Leg], notes: list[str], *, need_spot: bool) -> bool:
    """Tell whether prices that nobody asked for cover enough of the market to mark it."""
    priced = sum(
        min(leg.with_price, leg.with_spot) if need_spot else leg.with_price for leg in legs
    )
    share = priced / max(sum(len(leg.decisions) for leg in legs), 1)
    if 0 < share < _LEAST_PRICED:
        notes.append(
            f"Prices cover only {share:.0%} of the candidates, so basis is left out. Choose the "
            "venues, symbols and dates that have them, or run `funding-bt fetch --prices`."
        )
    return share >= _LEAST_PRICED


def _left_out(hedges: Sequence[Hedge], legs: Sequence[Leg]) -> list[str]:
    """Name the hedges that are refused: those of each cause together, the lasting ones first."""
    mismatched, by_reason = [], defaultdict(list)
    for hedge in sorted(hedges, key=lambda each: each.candidate.sum()):
        other = "spot" if hedge.second == SPOT else legs[hedge.second].name
        name = f"{legs[hedge.first].name} against {other}"
        if hedge.price_gap > MOST_PRICE_GAP:
            mismatched.append(f"{name} (by {hedge.price_gap:.0%})")
        elif hedge.left_out:
            by_reason[hedge.left_out].append(name)
    notes = [
        f"Left out {counted(len(names), 'hedge')}, as {reason}: {listing(names, 3)}."
        for reason, names in by_reason.items()
    ]
    if mismatched:
        count, names = counted(len(mismatched), "hedge"), listing(mismatched)
        notes.insert(0, f"Left out {count} while the prices of the two legs differed: {names}.")
    return notes
