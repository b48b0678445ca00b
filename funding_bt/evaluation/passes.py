"""Passing over the forecasts of some runs, a few contracts at a time, reading each part once."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from threading import Lock
from typing import TypeVar

import polars as pl

from funding_bt.evaluation.matrices import MODEL_KEY, ScoreMatrix, score_matrices
from funding_bt.parallel import in_parallel
from funding_bt.progress import tracked
from funding_bt.runs.parts import Index, Part, Source
from funding_bt.runs.table import ForecastBlock, TaskKey

Result = TypeVar("Result")
Contract = tuple[str, str]  # a venue and a symbol
Batch = tuple[tuple[int, ...], set[TaskKey] | None]  # some parts, and which tasks of them, or all


def count_forecasts(sources: Sequence[Source]) -> pl.DataFrame:
    """Return a row for each block: its task, run and model, and its number of forecasts, `n`."""
    runs = [source.run for source in sources for _ in source.parts]
    rows = [
        (*task_key, run, model, n)
        for run, index in zip(runs, _indexes(sources), strict=True)
        for task_key, model, n in index
    ]
    return pl.DataFrame(rows, schema=[*TaskKey._fields, *MODEL_KEY, "n"], orient="row")


def map_batches(
    sources: Sequence[Source],
    function: Callable[[Iterator[ScoreMatrix]], Result],
    *,
    whole_tasks: bool = True,
    contracts: Collection[Contract] | None = None,
) -> Iterator[Result]:
    """Apply `function` to batches of score matrices, in parallel, and yield its results in order.

    Without `whole_tasks`, a task that is split over parts may come as several matrices, each with
    some of its targets, which bounds memory. `contracts` keeps only some contracts.
    """
    parts = [(source.run, part) for source in sources for part in source.parts]
    batches: list[Batch] = [((number,), None) for number in range(len(parts))]
    if whole_tasks or len(sources) > 1 or contracts is not None:
        batches = _batches(_indexes(sources), contracts)
    uses = Counter(number for numbers, _ in batches for number in numbers)
    shared = {number: _SharedPart(parts[number][1], count) for number, count in uses.items()}

    def run(batch: Batch) -> Result:
        numbers, tasks = batch
        blocks = ((parts[n][0], block) for n in numbers for block in shared[n].blocks())
        return function(score_matrices(b for b in blocks if not tasks or b[1].task_key in tasks))

    return tracked(in_parallel(run, batches), "Scoring", len(batches))


def _indexes(sources: Sequence[Source]) -> list[Index]:
    parts = [part for source in sources for part in source.parts]
    return list(tracked(in_parallel(lambda part: part.index(), parts), "Indexing", len(parts)))


def _batches(indexes: Sequence[Index], contracts: Collection[Contract] | None) -> list[Batch]:
    """Gather the tasks that the same parts hold, in order of contract."""
    holders: dict[TaskKey, dict[int, None]] = defaultdict(dict)
    for number, index in enumerate(indexes):
        for task_key, _, _ in index:
            if contracts is None or task_key[:2] in contracts:
                holders[task_key][number] = None
    batches = defaultdict(set)
    for task_key in sorted(holders):
        batches[tuple(holders[task_key])].add(task_key)
    return [*batches.items()]


class _SharedPart:
    """A part that is read for the first batch that needs it, and let go after the last."""

    def __init__(self, part: Part, uses: int) -> None:
        self._part, self._uses, self._lock = part, uses, Lock()
        self._blocks: Sequence[ForecastBlock] = ()

    def blocks(self) -> Sequence[ForecastBlock]:
        with self._lock:
            blocks = self._blocks or self._part.blocks()
            self._uses -= 1
            self._blocks = blocks if self._uses else ()
        return blocks
