"""The forecast table: a law as columns, so that a row can be scored from the table alone."""

from collections.abc import Iterator
from dataclasses import fields

import numpy as np
import polars as pl

from funding_bt.arrays import Bools, Floats, Rows
from funding_bt.errors import InputError
from funding_bt.mechanism.law import FAMILIES, Law
from funding_bt.mechanism.transform import Transform

QUANTILES = {
    "q025": 0.025, "q10": 0.1, "q25": 0.25, "q50": 0.5, "q75": 0.75, "q90": 0.9, "q975": 0.975,
}  # fmt: skip
PARAMETERS = list(dict.fromkeys(field.name for kind in FAMILIES.values() for field in fields(kind)))
G_COLUMNS = [f"g_{name}" for name in Transform._fields]
LAW_COLUMNS = ["family", *PARAMETERS, *G_COLUMNS]

FORECASTS = pl.Schema(
    {
        **dict.fromkeys(["venue", "symbol", "model"], pl.String()),
        **dict.fromkeys(["origin", "target"], pl.Datetime("ms", "UTC")),
        **dict.fromkeys(["hours", "lead_hours", "horizon_hours", "actual", "mean"], pl.Float64()),
        **dict.fromkeys([*QUANTILES, "p_interest"], pl.Float64()),
        "input": pl.String(),
        "simulated": pl.Boolean(),
        "family": pl.String(),
        **dict.fromkeys([*PARAMETERS, *G_COLUMNS], pl.Float64()),
        "samples": pl.List(pl.Float32()),
    }
)


def family_of(law: Law) -> str:
    return next(name for name, kind in FAMILIES.items() if type(law) is kind)


def law_columns(law: Law, g: Transform, of_integral: Bools) -> dict[str, Floats]:
    """The numbers that describe a law: its summaries, its parameters and its G."""
    if not of_integral.all():
        g = g.caps_only(~of_integral)
    mean, flat_mass = law.mean_and_flat_mass(g)
    return {
        "mean": mean,
        **{name: law.quantile(g, level) for name, level in QUANTILES.items()},
        "p_interest": np.where(of_integral, flat_mass, np.nan),
        **vars(law),
        **dict(zip(G_COLUMNS, g, strict=True)),
    }


def read_laws(table: pl.DataFrame) -> Iterator[tuple[Rows, Law, Transform]]:
    """The rows of each family in a forecast table, with their law and G."""
    for name in table["family"].unique():
        if name not in FAMILIES:
            raise InputError(f"Forecasts of the family {name!r} need a newer funding-bt.")
        chosen = table["family"] == name
        names = [field.name for field in fields(FAMILIES[name])]
        part = table.select(*names, *G_COLUMNS).filter(chosen)
        columns = [_as_array(column) for column in part]
        law = FAMILIES[name](*columns[: len(names)])
        yield chosen.to_numpy(), law, Transform(*columns[len(names) :])


def _as_array(column: pl.Series) -> Floats:
    if column.dtype == pl.List:
        return column.explode().to_numpy().astype(np.float64).reshape(len(column), -1)
    return column.to_numpy(writable=True)
