"""Every entrant's scores on one contract and question, side by side, a few contracts at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from funding_bt.arrays import Bools, Floats, Ints, Map, Rows
from funding_bt.evaluation.parts import Part, Source
from funding_bt.mechanism.columns import Block, Case
from funding_bt.mechanism.law import Normal, Point, Scores

Digest = TypeVar("Digest")


class Entrant(NamedTuple):
    """A model in a run."""

    run: str
    model: str


@dataclass(frozen=True)
class Panel:
    """Scores have a row for each entrant and a column for each target, and NaN where undefined.

    `error` is the mean less the outcome.
    """

    case: Case
    blocks: dict[Entrant, list[Block]]
    target: Ints
    error: Floats
    scores: Scores

    @property
    def present(self) -> Bools:
        return ~np.isnan(self.error)

    @property
    def has_density(self) -> list[bool]:
        return [any(isinstance(b.law, Normal) for b in own) for own in self.blocks.values()]


def panels_of(blocks: Iterable[tuple[str, Block]]) -> Iterator[Panel]:
    """`blocks` come with the labels of their runs."""
    cases: dict[Case, dict[Entrant, list[Block]]] = defaultdict(lambda: defaultdict(list))
    for run, block in blocks:
        cases[block.case][Entrant(run, block.model)].append(block)
    for case, entrants in cases.items():
        target, places = _line_up([block for own in entrants.values() for block in own])
        columns = np.full((1 + len(Scores._fields), len(entrants), len(target)), np.nan)
        for row, own in enumerate(entrants.values()):
            for block in own:
                at, error = next(places), block.mean - block.actual
                if isinstance(block.law, Point):
                    scores: Sequence[Floats] = (np.abs(error),)
                else:
                    scores = block.law.score(block.g, block.actual)
                for column, values in zip(columns, (error, *scores), strict=False):
                    column[row, at] = values
        yield Panel(case, dict(entrants), target, columns[0], Scores(*columns[1:]))


def _line_up(blocks: Sequence[Block]) -> tuple[Ints, Iterator[Rows]]:
    """All targets in order, and the place of each block's among them."""
    first = blocks[0]
    if all(
        np.array_equal(block.target, first.target) and np.array_equal(block.actual, first.actual)
        for block in blocks
    ):
        return first.target, (slice(None) for _ in blocks)
    # Runs on different data can disagree about an outcome. Those are not the same target.
    keys = [block.target + 1j * block.actual for block in blocks]
    merged = np.sort(np.concatenate(keys), kind="stable")
    merged = merged[np.append(True, merged[1:] != merged[:-1])]
    return merged.real.astype(np.int64), (np.searchsorted(merged, own) for own in keys)


def map_panels(
    sources: Sequence[Source], digest: Callable[[Panel], Digest], each: Map = map
) -> Iterator[Digest]:
    """`digest` of every panel, in a fixed order. `each` may run batches of them in parallel."""
    parts = [(source.run, part) for source in sources for part in source.parts]

    def task(batch: tuple[tuple[int, ...], set[Case] | None]) -> list[Digest]:
        numbers, wanted = batch
        blocks = ((parts[n][0], block) for n in numbers for block in parts[n][1].blocks())
        chosen = (pair for pair in blocks if wanted is None or pair[1].case in wanted)
        return list(map(digest, panels_of(chosen)))

    alone = [((number,), None) for number in range(len(parts))]
    batches = alone if len(sources) == 1 else _batches([part for _, part in parts], each)
    for digests in each(task, batches):
        yield from digests


def _batches(parts: Sequence[Part], each: Map) -> list[tuple[tuple[int, ...], set[Case]]]:
    """Cases, gathered by the parts that hold them."""
    holders: dict[Case, dict[int, None]] = defaultdict(dict)
    for number, index in enumerate(each(lambda part: part.index(), parts)):
        for case, _, _ in index:
            holders[case][number] = None
    batches = defaultdict(set)
    for case, numbers in holders.items():
        batches[tuple(numbers)].add(case)
    return list(batches.items())
