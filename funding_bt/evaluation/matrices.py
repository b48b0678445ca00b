"""Every entrant's scores on one contract and question, side by side, a few contracts at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from funding_bt.arrays import Bools, Floats, Ints, Map, Rows
from funding_bt.distributions.families import Normal, Point, Scores
from funding_bt.runs.parts import Part, Source
from funding_bt.runs.table import ForecastBlock, TaskKey

Digest = TypeVar("Digest")


class ModelKey(NamedTuple):
    """A model in a run."""

    run: str
    model: str


@dataclass(frozen=True)
class ScoreMatrix:
    """Scores have a row for each entrant and a column for each target, and NaN where undefined.

    `error` is the mean less the outcome.
    """

    task_key: TaskKey
    blocks: dict[ModelKey, list[ForecastBlock]]
    target: Ints
    error: Floats
    scores: Scores

    @property
    def present(self) -> Bools:
        return ~np.isnan(self.error)

    @property
    def has_density(self) -> list[bool]:
        return [
            any(isinstance(b.distribution, Normal) for b in own) for own in self.blocks.values()
        ]


def score_matrices(blocks: Iterable[tuple[str, ForecastBlock]]) -> Iterator[ScoreMatrix]:
    """`blocks` come with the labels of their runs."""
    task_keys: dict[TaskKey, dict[ModelKey, list[ForecastBlock]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for run, block in blocks:
        task_keys[block.task_key][ModelKey(run, block.model)].append(block)
    for task_key, model_keys in task_keys.items():
        target, places = _line_up([block for own in model_keys.values() for block in own])
        columns = np.full((1 + len(Scores._fields), len(model_keys), len(target)), np.nan)
        for row, own in enumerate(model_keys.values()):
            for block in own:
                at, error = next(places), block.mean - block.actual
                if isinstance(block.distribution, Point):
                    scores: Sequence[Floats] = (np.abs(error),)
                else:
                    scores = block.distribution.score(block.g, block.actual)
                for column, values in zip(columns, (error, *scores), strict=False):
                    column[row, at] = values
        yield ScoreMatrix(task_key, dict(model_keys), target, columns[0], Scores(*columns[1:]))


def _line_up(blocks: Sequence[ForecastBlock]) -> tuple[Ints, Iterator[Rows]]:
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


def map_score_matrices(
    sources: Sequence[Source], digest: Callable[[ScoreMatrix], Digest], each: Map = map
) -> Iterator[Digest]:
    """`digest` of every panel, in a fixed order. `each` may run batches of them in parallel."""
    parts = [(source.run, part) for source in sources for part in source.parts]

    def task(batch: tuple[tuple[int, ...], set[TaskKey] | None]) -> list[Digest]:
        numbers, wanted = batch
        blocks = ((parts[n][0], block) for n in numbers for block in parts[n][1].blocks())
        chosen = (pair for pair in blocks if wanted is None or pair[1].task_key in wanted)
        return list(map(digest, score_matrices(chosen)))

    alone = [((number,), None) for number in range(len(parts))]
    batches = alone if len(sources) == 1 else _batches([part for _, part in parts], each)
    for digests in each(task, batches):
        yield from digests


def _batches(parts: Sequence[Part], each: Map) -> list[tuple[tuple[int, ...], set[TaskKey]]]:
    """Cases, gathered by the parts that hold them."""
    holders: dict[TaskKey, dict[int, None]] = defaultdict(dict)
    for number, index in enumerate(each(lambda part: part.index(), parts)):
        for task_key, _, _ in index:
            holders[task_key][number] = None
    batches = defaultdict(set)
    for task_key, numbers in holders.items():
        batches[tuple(numbers)].add(task_key)
    return list(batches.items())
