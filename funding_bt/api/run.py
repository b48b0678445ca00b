"""A finished run, in memory or in its folder."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from funding_bt.arguments import PathLike
from funding_bt.arrays import Floats, Map
from funding_bt.errors import InputError, listing
from funding_bt.evaluation import calibration
from funding_bt.evaluation import leaderboard as ranking
from funding_bt.evaluation.matrices import map_score_matrices
from funding_bt.evaluation.scores import score_rows
from funding_bt.evaluation.sums import PERIODS, SPEC_KEYS, ScoreSums, sum_scores
from funding_bt.parallel import Threads
from funding_bt.runs.folder import part_files, read_manifest
from funding_bt.runs.parts import FilePart, Part, Source


@dataclass(frozen=True, eq=False)
class Run:
    """`manifest` is the content of `run.json`. `path` is None for a run that was not written.

    `unchanged` says that `backtest` found this run up to date and made no other. `missed` holds
    the thresholds that it missed.
    """

    manifest: dict[str, Any] = field(repr=False)
    parts: Sequence[Part] = field(repr=False)
    path: Path | None = None
    _tallies: dict[tuple[str, ...], list[ScoreSums]] = field(default_factory=dict, repr=False)
    unchanged: bool = False
    missed: list[str] = field(default_factory=list)

    @property
    def simulated(self) -> bool:
        return bool(self.manifest["simulated"])

    @property
    def notes(self) -> list[str]:
        """What was left out of the data, and why."""
        return list(self.manifest["notes"])

    @property
    def failures(self) -> list[str]:
        """What was asked for and not delivered: a venue, a symbol, a model or current data."""
        return list(self.manifest["failures"])

    @property
    def forecasts(self) -> pl.DataFrame:
        """One row for each model and target."""
        tables: list[pl.LazyFrame] = list(in_parallel()(lambda part: part.table(), self.parts))
        return pl.concat(tables).collect()

    def scores(self, seed: int = 0) -> pl.DataFrame:
        """Each forecast's error, CRPS, log score, PIT interval and, by `seed`, randomised PIT."""

        def scored(part: Part) -> pl.DataFrame:
            names = ("venue", "symbol", "model", "origin", "target", *SPEC_KEYS, "simulated")
            return part.table().select(names).collect().hstack(score_rows(part.blocks()))

        scores: pl.DataFrame = pl.concat(in_parallel()(scored, self.parts))
        low, high = (scores[name].to_numpy() for name in ("pit_low", "pit_high"))
        pit = calibration.randomised_pit(low, high, seed)
        return scores.with_columns(pit=pl.Series(pit, nan_to_null=True))

    def pit_histogram(self, bins: int = 10) -> pl.DataFrame:
        """By venue, model, lead and horizon, the `share` of the PIT in each `bin`."""
        counts: dict[tuple[Any, ...], Floats] = defaultdict(lambda: np.zeros(bins))
        for block in (block for part in self.parts for block in part.blocks()):
            (venue, _, *asked, simulated), pit = (
                block.task_key,
                block.distribution.score(block.g, block.actual),
            )
            own = calibration.pit_histogram(pit.pit_low, pit.pit_high, bins)
            counts[venue, block.model, *asked, simulated] += own
        rows = [
            (*key, place, count / own.sum())
            for key, own in sorted(counts.items())
            for place, count in enumerate(own if own.any() else ())
        ]
        names = ["venue", "model", *SPEC_KEYS, "simulated", "bin", "share"]
        kinds = [pl.String, pl.String, pl.Float64, pl.Float64, pl.Boolean, pl.Int64, pl.Float64]
        table = pl.DataFrame(rows, schema=dict(zip(names, kinds, strict=True)), orient="row")
        return table.with_columns(pl.col(SPEC_KEYS).replace(0, None))

    def skips(self) -> dict[str, Counter[str]]:
        """For each model, the targets that it skipped, by reason."""
        skips: dict[str, Counter[str]] = {}
        for series in self.manifest["series"]:
            for model, record in series["models"].items():
                skips.setdefault(model, Counter()).update(record["skipped"])
        return skips

    def leaderboard(self, by: str | Sequence[str] = "venue", metric: str = "skill") -> pl.DataFrame:
        return rank([Source("", self.parts)], by, metric, self._tallies, [str(self.path)])


def open_run(path: PathLike) -> Run:
    """Open a run folder. It is checked against its manifest, so a lost part cannot go unseen."""
    folder = Path(path).expanduser()
    # Resolved once, so that a later run moving `latest` cannot swap the parts.
    real = folder.resolve()
    manifest, parts = read_manifest(folder), list(map(FilePart.at, part_files(real)))
    with damage_to([str(folder)]):
        counts = pl.collect_all(part.table().select(pl.len()) for part in parts)
    if (held := sum(count.item() for count in counts)) != manifest["forecasts"]:
        raise InputError(
            f"{folder} is damaged: it should hold {manifest['forecasts']:,} forecasts and holds "
            f"{held:,}. Restore it, or run the backtest again."
        )
    return Run(manifest, parts, folder)


def rank(
    sources: Sequence[Source],
    by: str | Sequence[str],
    metric: str,
    tallies: dict[tuple[str, ...], list[ScoreSums]],
    names: list[str],
) -> pl.DataFrame:
    """The leaderboard. `tallies` keeps the sums for each choice of periods, to be used again."""
    asked = by.split(",") if isinstance(by, str) else by
    keys = list(dict.fromkeys(key.strip().lower() for key in asked))
    metric = metric.lower().removesuffix("_bp")
    ranking.check_choices(keys, metric)
    periods = tuple(key for key in keys if key in PERIODS)
    if periods not in tallies:
        with damage_to(names):
            tallies[periods] = list(
                map_score_matrices(sources, partial(sum_scores, periods=periods), in_parallel())
            )
    return ranking.leaderboard(tallies[periods], keys, metric)


def in_parallel() -> Map:
    # polars' own setting, which `--jobs` lowers, bounds these threads too.
    return Threads(pl.thread_pool_size()).map


@contextmanager
def damage_to(names: list[str]) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"Cannot read the forecasts of {listing(names)}: {str(error).splitlines()[0]}. "
            "Restore the folder, or run the backtest again."
        ) from error
