"""The forecasts that are set side by side: runs, and tables that were made elsewhere."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from funding_bt.errors import InputError
from funding_bt.evaluation import leaderboard as ranking
from funding_bt.evaluation.matrices import map_score_matrices
from funding_bt.evaluation.sums import PERIODS, ScoreSums, sum_scores
from funding_bt.parallel import in_parallel
from funding_bt.runs.parts import MemoryPart, Source
from funding_bt.runs.reading import StoredRun, read_run

_NO_RUN = "Name at least one run, such as runs/latest."


@dataclass(frozen=True, eq=False)
class ScoredRun(StoredRun):
    """A run that keeps the score sums it has computed, by the periods that they are split by."""

    score_sums: dict[tuple[str, ...], list[ScoreSums]] = field(default_factory=dict, repr=False)

    def leaderboard(self, by: str | Sequence[str] = "venue", metric: str = "skill") -> pl.DataFrame:
        return rank([Source("", self.parts)], by, metric, self.score_sums)


def rank(
    sources: Sequence[Source],
    by: str | Sequence[str],
    metric: str,
    tallies: dict[tuple[str, ...], list[ScoreSums]],
) -> pl.DataFrame:
    """The leaderboard. `tallies` keeps the sums for each choice of periods, to be used again."""
    asked = by.split(",") if isinstance(by, str) else by
    keys = list(dict.fromkeys(key.strip().lower() for key in asked))
    metric = metric.lower().removesuffix("_bp")
    ranking.check_choices(keys, metric)
    periods = tuple(key for key in keys if key in PERIODS)
    if periods not in tallies:
        summed = map_score_matrices(sources, partial(sum_scores, periods=periods), in_parallel)
        tallies[periods] = list(summed)
    return ranking.leaderboard(tallies[periods], keys, metric)


@dataclass(frozen=True)
class RunSet:
    """`runs` are by their labels. Tables count as part of the first."""

    runs: dict[str, ScoredRun]
    sources: list[Source]

    def leaderboard(self, by: str | Sequence[str], metric: str) -> pl.DataFrame:
        if len(self.sources) == 1:
            return self.first.leaderboard(by, metric)
        return rank(self.sources, by, metric, {})

    @property
    def first(self) -> ScoredRun:
        return next(iter(self.runs.values()))

    def failures(self) -> list[str]:
        return list(
            dict.fromkeys(text for run in self.runs.values() for text in run.record.failures)
        )

    def skips(self) -> dict[str, Counter[str]]:
        """Each model's skipped targets, by the name that tables show."""
        return {
            f"{model} ({label})" if len(self.runs) > 1 else model: reasons
            for label, run in self.runs.items()
            for model, reasons in run.record.skips().items()
        }


def open_runs(items: Sequence[Any]) -> RunSet:
    """Each item is a run, a run's folder, or a file or frame of forecasts."""
    runs = [
        item if isinstance(item, ScoredRun) else ScoredRun(**vars(read_run(item)))
        for item in items
        if _is_run(item)
    ]
    if not runs:
        outcomes = " A table of forecasts is scored on a run's targets."
        raise InputError(_NO_RUN + outcomes * bool(items))
    labelled = _labelled(runs)
    sources = [Source(label, run.parts) for label, run in labelled.items()]
    taken = set(runs[0].record.models)
    for number, item in enumerate(items, 1):
        for source, part in () if _is_run(item) else _read(item, number, runs):
            names = {model for _, model, _ in part.index()}
            if clash := names & taken:
                raise InputError(
                    f"{source}: a model called {min(clash)!r} is already in the run. Rename the "
                    "file, or the model in its `model` column."
                )
            taken |= names
            sources.append(Source(sources[0].run, [part]))
    return RunSet(labelled, sources)


def _is_run(item: Any) -> bool:
    if not isinstance(item, str | os.PathLike):
        return isinstance(item, ScoredRun)
    path = Path(item).expanduser()
    return not path.is_file() or path.name == "run.json"


def _read(item: Any, number: int, runs: list[ScoredRun]) -> Iterator[tuple[str, MemoryPart]]:
    from funding_bt.evaluation.external import match_forecasts
    from funding_bt.readers.files import open_tables
    from funding_bt.readers.forecasts import LAYOUT, read_forecasts
    from funding_bt.readers.reading import RawTable
    from funding_bt.readers.sources import as_polars

    if isinstance(item, str | os.PathLike):
        tables = open_tables(Path(item).expanduser(), LAYOUT)
    else:
        tables = iter([RawTable(as_polars(item, number), f"frame {number}", first_row=0)])
    parts = [part for run in runs for part in run.parts]
    for raw in tables:
        name = raw.name.rpartition(".")[0] or raw.source
        yield raw.source, MemoryPart(match_forecasts(read_forecasts(raw), name, parts))


def _labelled(runs: Sequence[ScoredRun]) -> dict[str, ScoredRun]:
    """Runs by their folder's name, or by their whole path where names repeat."""
    names = [run.path.name if run.path else f"run {n}" for n, run in enumerate(runs, 1)]
    if len(set(names)) < len(names) or "" in names:
        names = [str(run.path or name) for run, name in zip(runs, names, strict=True)]
    return dict(zip(names, runs, strict=True))
