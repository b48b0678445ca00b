"""Choosing the contracts and the origins at which a run's leak check forecasts again."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, zip_longest
from typing import NamedTuple

import numpy as np

from funding_bt.arrays import Floats
from funding_bt.engine.contracts import LoadedContract
from funding_bt.market.series import Series
from funding_bt.mechanism.symbols import asset_of
from funding_bt.models.interface import Targets
from funding_bt.times import DAY

CONTRACTS_A_VENUE = 4
_WEEK, _MONDAY = 7 * DAY, 4 * DAY  # multiples of a week fall on Thursdays


class CheckedSeries(NamedTuple):
    """A series, its targets at one lead and horizon, and the values that the run forecast."""

    series: Series
    targets: Targets
    values: Floats


class CheckedOrigin(NamedTuple):
    """A moment at which to cut some series. `share_before` of their origins precede it.

    One that is not `required` is checked only if there is time.
    """

    checked: list[CheckedSeries]
    moment: int
    share_before: float
    required: bool


def choose_contracts(contracts: Sequence[LoadedContract]) -> list[LoadedContract]:
    """Choose contracts on each venue, evenly from the longest down. Shared assets come first."""
    listed = Counter(asset for _, asset in {(c.venue, asset_of(c.symbol)) for c in contracts})
    chosen = []
    for _, group in groupby((each for each in contracts if each.targets), lambda c: c.venue):
        ranked = sorted(group, key=lambda each: (-listed[asset_of(each.symbol)], -each.targets))
        chosen += ranked[:: -(-len(ranked) // CONTRACTS_A_VENUE)]
    return chosen


def choose_origins(checked: list[CheckedSeries]) -> Iterator[CheckedOrigin]:
    """Yield the origins to check, taking the leads and horizons in turn."""
    by_question = defaultdict(list)
    for each in checked:
        by_question[each.targets.lead, each.targets.horizon].append(each)
    return filter(None, chain(*zip_longest(*map(_origins_of_question, by_question.values()))))


def between(checked: list[CheckedSeries], first: int, last: int) -> list[CheckedSeries]:
    """Keep the targets with origins from `first` to `last`, and the series that have any."""
    kept = []
    for series, targets, values in checked:
        rows = slice(*targets.origin.searchsorted((first, last + 1)))
        if rows.stop > rows.start:
            kept.append(CheckedSeries(series, targets.take(rows), values[rows]))
    return kept


def _origins_of_question(checked: list[CheckedSeries]) -> list[CheckedOrigin]:
    """Choose the origins at which leaks show best. Early ones cost least, so they come first.

    Models often refit at their first origin or as a week starts, and an outcome that has not
    settled shows there. A look at the next rate shows best before a large move.
    """
    origins = [each.targets.origin[~np.isnan(each.values[:, 0])] for each in checked]
    every = np.unique(np.concatenate(origins))

    def before_largest_move(number: int, share: float) -> int:
        series, made = checked[number % len(checked)].series, origins[number % len(checked)]
        moves = np.abs(np.diff(series.rate, append=series.rate[-1]))
        stop = max(3, int(share * len(made)))
        span = made[min(stop // 3, len(made) - 1) : stop]
        return int(span[moves[series.time.searchsorted(span, side="right") - 1].argmax()])

    def first_in_a_week(start: int) -> list[int]:
        return [*every[1:][np.diff((every - start) // _WEEK) > 0][:1]]

    required = [every[0], before_largest_move(0, 0.02), *first_in_a_week(0)]
    others = [before_largest_move(n, share) for n, share in enumerate((0.05, 0.15, 0.4, 1), 1)]
    others = [*first_in_a_week(_MONDAY), *others, *(each[0] for each in origins)]
    return [
        CheckedOrigin(checked, int(at), float(np.mean(every < at)), at in required)
        for at in dict.fromkeys(required + others)
    ]
