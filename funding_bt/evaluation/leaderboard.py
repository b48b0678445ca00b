"""The leaderboard: scores on common targets, by group, best first."""

from collections.abc import Sequence

import polars as pl

from funding_bt.errors import InputError, unknown
from funding_bt.evaluation.sums import (
    CONTRACT,
    COVERS,
    MODEL_KEY,
    PERIODS,
    SPEC_KEYS,
    ScoreSums,
    contract_sums,
)

POOLED = "pooled"
GROUP_KEYS = [*CONTRACT, *PERIODS]

# What each metric sorts by, lowest first. Without a skill, its own loss decides.
METRICS = {
    "skill": (-pl.col("skill"), pl.col("crps_bp")),
    "skill_rmse": (-pl.col("skill_rmse"), pl.col("rmse_bp")),
    "crps": (pl.col("crps_bp"),),
    "rmse": (pl.col("rmse_bp"),),
    "mae": (pl.col("mae_bp"),),
}

MOVING = ["rank", "n", "skill", "crps_bp", "rmse_bp", "pit_cover_95"]

_BP = 1e4
_NO_LOSS = 1e-12  # a mean loss below this is float error, and would rule a geometric mean


def check_choices(by: Sequence[str], metric: str) -> None:
    for key in by:
        if key not in GROUP_KEYS:
            raise unknown("grouping", key, GROUP_KEYS)
    if metric == "log_score":
        raise InputError("Log scores of masses and of densities do not compare. Rank by crps.")
    if metric not in METRICS:
        raise unknown("metric", metric, METRICS)


def leaderboard(
    tallies: Sequence[ScoreSums], by: Sequence[str] = ("venue",), metric: str = "skill"
) -> pl.DataFrame:
    """A row for each group and model. docs/formats.md describes the columns.

    The tallies must have been made for the periods in `by`.
    """
    several_runs = len({model_key.run for each in tallies for model_key in each.model_keys}) > 1
    group = [*by, *SPEC_KEYS, "simulated"]
    sums = contract_sums(tallies, group).with_columns(pooled=False)
    if "venue" in by and "symbol" not in by:
        sums = pl.concat([sums, _pooled(sums, group)])
    group = ["pooled", *group]
    board = _scores(sums, group).sort(
        *group, ~pl.col("ranked"), *METRICS[metric], *MODEL_KEY, nulls_last=True
    )
    asked = [key for key in SPEC_KEYS if board[key].gt(0).any()]
    place = pl.int_range(1, pl.len() + 1).over(group)
    tied = [pl.col("ranked"), *(key.alias(f"key {i}") for i, key in enumerate(METRICS[metric]))]
    return (
        board.with_columns(place=place)
        .with_columns(rank=pl.when("ranked").then(pl.min("place").over(*group, *tied)))
        .with_columns(pl.col(SPEC_KEYS).replace(0, None))
        .select(
            *by, *asked, *MODEL_KEY[not several_runs :], "simulated", "n",
            "rmse_bp", "mae_bp", "crps_bp", "log_score", "skill", "skill_rmse", *COVERS,
            "rank", "forecasts", "ruled_out", *["n_disjoint"] * ("horizon_hours" in asked),
        )
    )  # fmt: skip


def _pooled(sums: pl.DataFrame, group: list[str]) -> pl.DataFrame:
    """The sums again as one venue, where there are several. To rank, be ranked on each of them."""
    rest = [key for key in group if key != "venue"]
    model_key = [*rest, *MODEL_KEY]
    venues = pl.col("venue").n_unique()
    first_of_venue = pl.col("venue").is_first_distinct()
    return sums.filter(venues.over(rest) > 1).with_columns(
        ranked=pl.col("ranked").all().over(model_key)
        & (venues.over(model_key) == venues.over(rest)),
        forecasts=pl.col("forecasts").filter(first_of_venue).sum().over(model_key),
        venue=pl.lit(POOLED),
        pooled=True,
    )


def _scores(sums: pl.DataFrame, group: list[str]) -> pl.DataFrame:
    def mean(total: str, count: str = "n") -> pl.Expr:
        return pl.when(pl.sum(count) > 0).then(pl.sum(total) / pl.sum(count))

    def skill(loss: pl.Expr, base: pl.Expr) -> pl.Expr:
        defined = (pl.col("with_base") == pl.col("n")) & (loss > _NO_LOSS) & (base > _NO_LOSS)
        return 1 - pl.when(defined).then((loss / base).log()).mean().exp()

    n = pl.col("n")
    # Cells that interleave count the same span twice.
    spans = (pl.col("hours_spanned") / pl.col("horizon") + 1).cast(pl.Int64, strict=False)
    disjoint = pl.min_horizontal("n_disjoint", spans)
    ruled_out = pl.when("has_density").then(pl.col("with_law") - pl.col("with_log_score"))
    return (
        sums.with_columns(horizon="horizon_hours")
        .group_by(*group, *MODEL_KEY)
        .agg(
            pl.first("ranked", "forecasts"),
            n=n.sum(),
            n_disjoint=disjoint.sum(),
            rmse_bp=_BP * mean("squared").sqrt(),
            mae_bp=_BP * mean("absolute"),
            crps_bp=_BP * mean("crps"),
            log_score=mean("log_score", "with_log_score"),
            ruled_out=ruled_out.sum(),
            skill=skill(pl.col("crps") / n, pl.col("base_crps") / n),
            skill_rmse=skill((pl.col("squared") / n).sqrt(), (pl.col("base_squared") / n).sqrt()),
            **{name: mean(name, "with_law") for name in COVERS},
        )
    )


def with_moves(board: pl.DataFrame, earlier: pl.DataFrame) -> pl.DataFrame:
    """With each row's change since `earlier`, then the rows that only that one has."""
    asked = [key for key in SPEC_KEYS if key in board.columns or key in earlier.columns]
    board, earlier = (
        table.with_columns(pl.lit(None, pl.Float64).alias(k) for k in asked if k not in table)
        for table in (board, earlier)
    )
    group = [key for key in board.columns if key in (*GROUP_KEYS, *asked, "simulated")]
    before = earlier.select(*group, "model", *(pl.col(k).alias(f"previous_{k}") for k in MOVING))
    both = board.join(
        before,
        on=[*group, "model"],
        how="full",
        coalesce=True,
        nulls_equal=True,
        maintain_order="left_right",
    )
    changes = {f"{key}_change": pl.col(key) - pl.col(f"previous_{key}") for key in MOVING}
    return (
        both.with_columns(pl.col("rank", "previous_rank").cast(pl.Int64))
        .with_columns(**changes)
        .with_row_index("place")
        .sort(pl.min("place").over(group), "place")
        .drop("place")
    )
