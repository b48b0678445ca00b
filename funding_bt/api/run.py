"""A finished run, in memory or in its folder."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import polars as pl

from funding_bt.api.boundary import public
from funding_bt.arguments import PathLike
from funding_bt.arrays import Floats
from funding_bt.evaluation import calibration
from funding_bt.evaluation.run_set import ScoredRun
from funding_bt.evaluation.scores import score_rows
from funding_bt.evaluation.sums import SPEC_KEYS
from funding_bt.parallel import in_parallel
from funding_bt.runs.parts import Part
from funding_bt.runs.reading import read_run


@dataclass(frozen=True, eq=False)
class Run(ScoredRun):
    """`manifest` is the content of `run.json`. `path` is None for a run that was not written.

    `unchanged` says that `backtest` found this run up to date and made no other. `missed` holds
    the thresholds that it missed.
    """

    unchanged: bool = False
    missed: list[str] = field(default_factory=list)

    @cached_property
    def manifest(self) -> dict[str, Any]:
        """The content of `run.json`."""
        return dict(msgspec.json.decode(self.record.to_json()))

    @property
    def simulated(self) -> bool:
        return self.record.simulated

    @property
    def notes(self) -> list[str]:
        """What was left out of the data, and why."""
        return list(self.record.notes)

    @property
    def failures(self) -> list[str]:
        """What was asked for and not delivered: a venue, a symbol, a model or current data."""
        return list(self.record.failures)

    @property
    def forecasts(self) -> pl.DataFrame:
        """One row for each model and target."""
        return pl.concat(in_parallel(lambda part: part.table(), self.parts))

    def scores(self, seed: int = 0) -> pl.DataFrame:
        """Each forecast's error, CRPS, log score, PIT interval and, by `seed`, randomised PIT."""

        def scored(part: Part) -> pl.DataFrame:
            names = ("venue", "symbol", "model", "origin", "target", *SPEC_KEYS, "simulated")
            return part.table().select(names).hstack(score_rows(part.blocks()))

        scores: pl.DataFrame = pl.concat(in_parallel(scored, self.parts))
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
        return self.record.skips()


@public
def open_run(path: PathLike) -> Run:
    """Open a run folder. It is checked against its manifest, so damage cannot go unseen."""
    return Run(**vars(read_run(path)))
