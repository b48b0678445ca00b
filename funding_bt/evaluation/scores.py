"""Scores for each row of a forecast table, from the law that the row itself carries."""

import numpy as np
import polars as pl

from funding_bt.arrays import Floats
from funding_bt.mechanism.columns import LAW_COLUMNS, read_laws
from funding_bt.mechanism.law import Scores

NEEDED = ["actual", "mean", *LAW_COLUMNS]


def score_rows(forecasts: pl.DataFrame) -> pl.DataFrame:
    """`error` (mean − actual), `crps`, `log_score`, `pit_low` and `pit_high`, row for row.

    Errors and CRPS are fractions. A score is null where it is undefined: all but the first two
    for a point forecast, and the log score where the law rules the outcome out.
    """
    actual = forecasts["actual"].to_numpy()
    columns = {name: np.empty(len(actual)) for name in Scores._fields}
    for rows, law, g in read_laws(forecasts):
        for name, values in law.score(g, actual[rows])._asdict().items():
            columns[name][rows] = values
    error = forecasts["mean"].to_numpy() - actual
    return pl.DataFrame({"error": error, **columns}, nan_to_null=True)


def randomised_pit(low: Floats, high: Floats, seed: int) -> Floats:
    """A seeded uniform draw in each PIT interval."""
    return low + (high - low) * np.random.default_rng(seed).random(len(low))
