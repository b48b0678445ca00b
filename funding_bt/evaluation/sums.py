"""Score sums for each contract on common targets, a few contracts at a time to bound memory."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from funding_bt.arrays import Map
from funding_bt.evaluation.calibration import LEVELS, interval_cover, pit_cover
from funding_bt.evaluation.scores import NEEDED, score_rows

BASELINE = "last"
LEAST_SHARE_TO_RANK = 0.8

PERIODS = {
    "year": "%Y", "quarter": "%Y-Q%q", "month": "%Y-%m", "period": "%Y-%m", "week": "%G-W%V",
    "day": "%Y-%m-%d",
}  # fmt: skip
COVERS = {f"cover_{level}": interval_cover(level) for level in LEVELS} | {
    f"pit_cover_{level}": pit_cover(level) for level in LEVELS
}
CONTRACT = ["venue", "symbol"]
QUESTION = ["lead_hours", "horizon_hours"]  # null is read as zero, so that it can be joined on
ENTRANT = ["run", "model"]


@dataclass(frozen=True)
class Part:
    """Some of the forecasts of the run labelled `run`."""

    run: str
    table: pl.LazyFrame


def contract_sums(parts: Sequence[Part], group: list[str], each: Map = map) -> pl.DataFrame:
    """A row for each group, contract and entrant (a model in a run), with its `ranked` flag.

    The sums are over the targets that all ranked entrants of the group share. An entrant with
    under 80% of the fullest one's targets is unranked, so that it cannot shrink that sample.
    One that shares no target is unranked too, and is summed over its own. `each` may run the
    batches in parallel.
    """
    cell = list(dict.fromkeys([*group, *CONTRACT]))
    counts = pl.concat(
        pl.collect_all(
            _keyed(part, group).group_by(*cell, *ENTRANT).len().with_columns(part=number)
            for number, part in enumerate(parts)
        )
    )
    entrants = (
        counts.group_by(*group, *ENTRANT)
        .agg(forecasts=pl.col("len").cast(pl.Int64).sum())
        .with_columns(
            ranked=pl.col("forecasts") >= LEAST_SHARE_TO_RANK * pl.max("forecasts").over(group)
        )
        .with_columns(field=pl.sum("ranked").over(group))
    )

    def task(batch: tuple[tuple[int, ...], list[tuple[str, str]]]) -> pl.DataFrame:
        numbers, contracts = batch
        return _batch_sums([parts[number] for number in numbers], contracts, entrants, group, cell)

    sums: pl.DataFrame = pl.concat(list(each(task, _batches(counts).items())))
    shares_some = pl.col("common").any().over(*group, *ENTRANT)
    return (
        sums.join(entrants.drop("field"), on=[*group, *ENTRANT])
        .filter(pl.col("common") | ~shares_some)
        .with_columns(ranked=pl.col("ranked") & pl.col("common"))
        .sort(*cell, *ENTRANT)
    )


def _keyed(part: Part, group: list[str]) -> pl.LazyFrame:
    day = pl.col("target").dt.date()
    periods = {key: day.dt.strftime(PERIODS[key]) for key in group if key in PERIODS}
    return part.table.with_columns(pl.col(QUESTION).fill_null(0), run=pl.lit(part.run), **periods)


def _batches(counts: pl.DataFrame) -> dict[tuple[int, ...], list[tuple[str, str]]]:
    """Contracts, gathered by the parts that hold them."""
    batches = defaultdict(list)
    held = counts.group_by(CONTRACT).agg(pl.col("part").unique().sort()).sort(CONTRACT)
    for venue, symbol, numbers in held.iter_rows():
        batches[tuple(numbers)].append((venue, symbol))
    return batches


def _batch_sums(
    parts: list[Part],
    contracts: list[tuple[str, str]],
    entrants: pl.DataFrame,
    group: list[str],
    cell: list[str],
) -> pl.DataFrame:
    keys = [*cell, *ENTRANT]
    rows = pl.concat(_keyed(part, group).select(*keys, "target", *NEEDED) for part in parts)
    table = rows.collect()
    # Rows come in long stretches with the same keys. Joining on those, not on rows, is far faster.
    stretch = pl.any_horizontal(pl.col(keys).ne_missing(pl.col(keys).shift())).alias("starts")
    starts = table.select(stretch).to_series()
    stretches = (
        table.select(keys)
        .filter(starts)
        .join(entrants, on=[*group, *ENTRANT], how="left", maintain_order="left")
        .with_row_index("stretch")
        .with_columns(
            contract=pl.col("stretch").min().over(*CONTRACT, *QUESTION),
            wanted=pl.concat_str(CONTRACT, separator="/").is_in(list(map("/".join, contracts))),
            baseline=pl.col("model") == BASELINE,
        )
    )
    marks = stretches.select("stretch", "contract", "wanted", "ranked", "field", "baseline")
    table = table.select("target", *NEEDED).hstack(marks[starts.cum_sum() - 1]).filter("wanted")
    scored = table.drop("mean", *NEEDED[2:]).hstack(score_rows(table))

    # Runs on different data can disagree about an outcome. Those are not the same target.
    target = ["contract", "target", "actual"]
    by_target = (
        scored.lazy()
        .group_by(target)
        .agg(
            present=pl.sum("ranked"),
            base_error=pl.when("baseline").then(pl.col("error").abs()).max(),
        )
    )
    error, base = pl.col("error"), pl.col("base_error")
    sums = (
        scored.lazy()
        .join(by_target, on=target, maintain_order="left")
        .with_columns(common=pl.col("present") == pl.col("field"), squared=error**2, **COVERS)
        .group_by("stretch", "common")
        .agg(
            pl.sum("squared", "crps", "log_score", *COVERS),
            n=pl.len(),
            hours_spanned=(pl.max("target") - pl.min("target")).dt.total_hours(),
            absolute=error.abs().sum(),
            with_law=pl.count("pit_low"),
            with_log_score=pl.count("log_score"),
            with_base=base.count(),
            base_crps=base.sum(),
            base_squared=(base**2).sum(),
        )
        .collect(engine="in-memory")
    )
    return (
        sums.join(stretches.select("stretch", *keys), on="stretch")
        .sort("stretch")
        .drop("stretch")
        .group_by(*keys, "common")
        .sum()
    )
