"""A finished run, in memory or in its folder, and leaderboards over runs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from funding_bt.api.common import PathLike
from funding_bt.engine.executor import Threads
from funding_bt.engine.folder import part_files, read_manifest
from funding_bt.errors import InputError, listing
from funding_bt.evaluation import calibration
from funding_bt.evaluation import leaderboard as ranking
from funding_bt.evaluation.scores import randomised_pit, score_rows
from funding_bt.evaluation.sums import QUESTION, Part
from funding_bt.mechanism.columns import FORECASTS


@dataclass(frozen=True, eq=False)
class Run:
    """`manifest` is the content of `run.json`. `path` is None for a run that was not written."""

    manifest: dict[str, Any] = field(repr=False)
    parts: Sequence[pl.LazyFrame] = field(repr=False)
    path: Path | None = None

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
        return pl.concat(self.parts).collect()

    def scores(self, seed: int = 0) -> pl.DataFrame:
        """Each forecast's error, CRPS, log score, PIT interval and, by `seed`, randomised PIT."""
        forecasts = self.forecasts
        scores = score_rows(forecasts)
        pit = randomised_pit(scores["pit_low"].to_numpy(), scores["pit_high"].to_numpy(), seed)
        keys = forecasts.select(
            "venue", "symbol", "model", "origin", "target", *QUESTION, "simulated"
        )
        return keys.hstack(scores).with_columns(pit=pl.Series(pit, nan_to_null=True))

    def pit_histogram(self, bins: int = 10) -> pl.DataFrame:
        """By venue, model, lead and horizon, the `share` of the PIT in each `bin`."""
        keys = ["venue", "model", *QUESTION, "simulated"]
        shares = (share.mean() for share in calibration.pit_histogram(bins))
        wide = self.scores().drop_nulls("pit").group_by(keys).agg(shares)
        long = wide.unpivot(index=keys, variable_name="bin", value_name="share")
        return long.with_columns(pl.col("bin").cast(pl.Int64)).sort(*keys, "bin")

    def skips(self) -> dict[str, Counter[str]]:
        """For each model, the targets that it skipped, by reason."""
        skips: dict[str, Counter[str]] = {}
        for series in self.manifest["series"]:
            for model, record in series["models"].items():
                skips.setdefault(model, Counter()).update(record["skipped"])
        return skips

    def leaderboard(self, by: str | Sequence[str] = "venue", metric: str = "skill") -> pl.DataFrame:
        return leaderboard(self, by=by, metric=metric)


def open_run(path: PathLike) -> Run:
    """Open a run folder. It is checked against its manifest, so a lost part cannot go unseen."""
    folder = Path(path).expanduser()
    # Resolved once, so that a later run moving `latest` cannot swap the parts.
    real = folder.resolve()
    manifest = read_manifest(folder)
    parts = [pl.scan_parquet(file, glob=False, schema=FORECASTS) for file in part_files(real)]
    with _damage_to([str(folder)]):
        held = sum(count.item() for count in pl.collect_all(p.select(pl.len()) for p in parts))
    if held != manifest["forecasts"]:
        raise InputError(
            f"{folder} is damaged: it should hold {manifest['forecasts']:,} forecasts and holds "
            f"{held:,}. Restore it, or run the backtest again."
        )
    return Run(manifest, parts, folder)


def leaderboard(
    *runs: Run | PathLike, by: str | Sequence[str] = "venue", metric: str = "skill"
) -> pl.DataFrame:
    """Score and rank the models of one or more runs on the targets that they share.

    `by` takes venue, symbol, year, quarter, month (or period), week and day. `metric` is skill,
    skill_rmse, crps, rmse or mae. Several runs add a `run` column.
    """
    if not runs:
        raise InputError("Name at least one run, such as runs/latest.")
    labelled = label_runs([run if isinstance(run, Run) else open_run(run) for run in runs])
    parts = [Part(label, table) for label, run in labelled.items() for table in run.parts]
    keys = [key.strip().lower() for key in (by.split(",") if isinstance(by, str) else by)]
    with _damage_to(list(labelled)):
        # polars' own setting, which `--jobs` lowers, bounds these threads too.
        each = Threads(pl.thread_pool_size()).map
        return ranking.leaderboard(parts, keys, metric.lower().removesuffix("_bp"), each)


def label_runs(runs: Sequence[Run]) -> dict[str, Run]:
    """Runs by their folder's name, or by their whole path where names repeat."""
    names = [run.path.name if run.path else f"run {n}" for n, run in enumerate(runs, 1)]
    if len(set(names)) < len(names) or "" in names:
        names = [str(run.path or name) for run, name in zip(runs, names, strict=True)]
    return dict(zip(names, runs, strict=True))


@contextmanager
def _damage_to(names: list[str]) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"Cannot read the forecasts of {listing(names)}: {str(error).splitlines()[0]}. "
            "Restore the folder, or run the backtest again."
        ) from error
