"""Scores for each forecast, from the law that it carries."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from funding_bt.distributions.families import Scores
from funding_bt.runs.table import ForecastBlock


def score_rows(blocks: Iterable[ForecastBlock]) -> pl.DataFrame:
    """`error` (mean − actual), `crps`, `log_score`, `pit_low` and `pit_high`, row for row.

    Errors and CRPS are fractions. A score is null where it is undefined: all but the first two
    for a point forecast, and the log score where the law has no density or rules the outcome out.
    """
    scored = [
        (each.mean - each.actual, *each.distribution.score(each.g, each.actual)) for each in blocks
    ]
    columns = map(np.concatenate, zip(*scored, strict=True))
    return pl.DataFrame(
        dict(zip(("error", *Scores._fields), columns, strict=True)), nan_to_null=True
    )
