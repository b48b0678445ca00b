"""Deciding which models are ranked, and keeping the targets that all of those forecast."""

from collections.abc import Sequence

import polars as pl

from funding_bt.evaluation.matrices import MODEL_KEY

LEAST_SHARE_TO_RANK = 0.8
POOLED = "pooled"


def with_ranks(counts: pl.DataFrame, group: Sequence[str]) -> pl.DataFrame:
    """Count each model's `forecasts` in each group from rows with an `n`, and flag it `ranked`.

    A model with under 80% of the fullest one's is not, so that it cannot shrink the others' sample.
    """
    fullest = pl.max("forecasts").over(group)
    return (
        counts.group_by(*group, *MODEL_KEY, maintain_order=True)
        .agg(forecasts=pl.sum("n"))
        .with_columns(ranked=pl.col("forecasts") >= LEAST_SHARE_TO_RANK * fullest)
    )


def on_common_targets(sums: pl.DataFrame, group: Sequence[str]) -> pl.DataFrame:
    """Keep the cells that are `common` to each group's ranked models, and add `with_ranks`.

    A model that has no such cell keeps all of its own, and is unranked.
    """
    model = [*group, *MODEL_KEY]
    models = with_ranks(sums, group).with_columns(needed=pl.sum("ranked").over(group))
    ranks = sums.select(model).join(models, model, maintain_order="left").drop(model)
    return (
        sums.hstack(ranks)
        .with_columns(common=pl.sum("ranked").over("cell") == pl.col("needed"))
        .filter(pl.col("common") | ~pl.col("common").any().over(model))
        .with_columns(ranked=pl.col("ranked") & pl.col("common"))
    )


def pooled_over_venues(sums: pl.DataFrame, others: Sequence[str]) -> pl.DataFrame:
    """Return the sums again as one venue, in the groups of `others` that have several.

    A model is ranked there only if it is on each of them.
    """
    model = [*others, *MODEL_KEY]
    venues = pl.col("venue").n_unique()
    return sums.filter(venues.over(others) > 1).with_columns(
        ranked=pl.col("ranked").all().over(model) & (venues.over(model) == venues.over(others)),
        forecasts=pl.col("forecasts").filter(pl.col("venue").is_first_distinct()).sum().over(model),
        venue=pl.lit(POOLED),
    )
