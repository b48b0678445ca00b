"""The studies: kernels, sample complexity and half-lives."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from funding_bt.arguments import Names, PathLike, as_list, period
from funding_bt.data.loading import load_market
from funding_bt.engine.settings import resolve_settings
from funding_bt.errors import InputError
from funding_bt.files import check_suffix, write_file
from funding_bt.market.series import Series
from funding_bt.parallel import Threads, usable_cores
from funding_bt.report.figures.data_figures import reconstruction_figure
from funding_bt.report.figures.figure import IMAGE_FORMATS, Figure
from funding_bt.report.figures.study_figures import half_life_figure, sample_complexity_figure
from funding_bt.studies import half_life, reconstruction, sample_complexity

SMALLEST_SIZE, LARGEST_SIZE = 50, 100_000
MOST_SEEDS = 10_000


@dataclass(frozen=True, eq=False)
class Study:
    """A study's `table`, what it shows in a few sentences, and what a fetch failed to deliver."""

    table: pl.DataFrame
    conclusions: list[str]
    failures: list[str]
    _figure: Figure = field(repr=False)

    def draw(self, path: PathLike) -> Path:
        """Write the study's figure as SVG or PNG, as the name says."""
        file = check_suffix(path, IMAGE_FORMATS)
        write_file(file, self._figure.image(file.suffix[1:].lower()))
        return file


def study_reconstruction(venue: Names, **source: Any) -> Study:
    """Rebuild each settled rate from its own interval's premiums, under each kernel.

    `source` takes the arguments of `backtest` that choose the data, with `start` and `end`.
    """
    market, dates, failures = _market(venue, source)
    table = reconstruction.kernel_errors(market, *dates)
    (figure,) = reconstruction_figure(table.to_dicts())
    return _study(table, reconstruction.conclusions(table, market), failures, figure)


def study_half_life(venue: Names, **source: Any) -> Study:
    """Fit an AR(1) to each contract's annualised funding. `source` is as for `backtest`."""
    market, dates, failures = _market(venue, source)
    table = half_life.half_lives(market, *dates)
    if not table["pairs"].sum():
        raise InputError("No two settlements follow each other in that period. Widen the dates.")
    return _study(table, half_life.conclusions(table), failures, half_life_figure(table))


def study_sample_complexity(
    venue: Names | None = None,
    *,
    sizes: Sequence[int] | None = None,
    seeds: int = sample_complexity.SEEDS,
    seed: int = 0,
    **source: Any,
) -> Study:
    """The proxies' error against training size: on the paper's processes, or a venue's data."""
    chosen = sorted(set(map(int, as_list(sizes))))
    if not all(SMALLEST_SIZE <= size <= LARGEST_SIZE for size in chosen):
        raise InputError(f"Give each --size from {SMALLEST_SIZE} to {LARGEST_SIZE:,} rows.")
    if not 2 <= seeds <= MOST_SEEDS or seed < 0:
        raise InputError(f"Give --seeds from 2 to {MOST_SEEDS:,}, and a --seed of zero or more.")
    failures: list[str] = []
    if venue or any(value is not None for value in source.values()):
        market, dates, failures = _market(venue, source)
        table = sample_complexity.on_series(market, chosen, *dates)
    else:
        table = sample_complexity.on_processes(chosen or sample_complexity.SIZES, seeds, seed)
    figure = sample_complexity_figure(table)
    return _study(table, sample_complexity.conclusions(table), failures, figure)


def _study(table: pl.DataFrame, said: Iterable[str], failures: list[str], figure: Figure) -> Study:
    return Study(table, ["SIMULATED data."] * figure.simulated + list(said), failures, figure)


def _market(
    venue: Names | None, source: dict[str, Any]
) -> tuple[list[Series], tuple[int, int], list[str]]:
    options: dict[str, Any] = source | {"venue": venue}
    settings = resolve_settings(options.pop("scenario", None), options)
    dates, failures = period(settings.start, settings.end), []
    if settings.fetch:
        from funding_bt.data.refresh import Refresh

        failures = Refresh(settings, 0, None).failures
    market = load_market(settings, source.get("data"), Threads(settings.jobs or usable_cores()))
    return market, dates, failures
