"""Live forecasts and carry rankings, laid out for reading."""

import polars as pl


def _figure(column: str, factor: float, form: str) -> pl.Expr:
    return pl.col(column).map_elements(lambda value: format(value * factor, form), pl.String)


def _interval(decimals: int) -> pl.Expr:
    low, high = (_figure(column, 1e4, f"z.{decimals}f") for column in ("q10", "q90"))
    return pl.concat_str(low, high, separator=" to ").alias("80% interval")


def _age() -> pl.Expr:
    hours = pl.col("age_hours")
    return (
        pl.when(hours < 1).then(_figure("age_hours", 60, ".0f") + "m")
        .when(hours < 100).then(_figure("age_hours", 1, ".0f") + "h")
        .otherwise(_figure("age_hours", 1 / 24, ".0f") + "d")
        + pl.when("stale").then(pl.lit("!")).otherwise(pl.lit(""))
    ).alias("age")  # fmt: skip


def _notes(table: pl.DataFrame) -> list[str]:
    return [
        note
        for column, note in (
            ("simulated", "SIMULATED data: these are not real rates."),
            ("stale", "! marks stale data: its forecast is of a time that has passed."),
        )
        if table[column].any()
    ]


def forecast_view(table: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """The table to print, and the lines that go under it."""
    several = table["model"].n_unique() > 1
    view = table.select(
        "venue",
        "symbol",
        *["model"] * several,
        pl.col("target").dt.strftime("%m-%d %H:%M").alias("until"),
        (_figure("hours", 1, ".0f") + "h").alias("span"),
        _figure("mean", 1e4, "z.3f").alias("mean"),
        _interval(2),
        _figure("annualised", 1, "z.1%").alias("a year"),
        _figure("p_interest", 1, ".0%").alias("P(flat)"),
        _figure("p_negative", 1, ".0%").alias("P(<0)"),
        _age(),
    )
    model = "" if several else f"Model: {table['model'][0]}. "
    legend = f"{model}Rates in bp, times in UTC. P(flat): the chance of exactly the interest rate."
    return view, [*_notes(table), legend]


def carry_view(table: pl.DataFrame, cost: str) -> tuple[pl.DataFrame, list[str]]:
    short, long = (
        pl.concat_str(f"{side}_venue", f"{side}_symbol", separator=" ").alias(side)
        for side in ("short", "long")
    )
    view = table.select(
        short,
        long,
        _figure("mean", 1e4, ".1f").alias("mean"),
        _interval(1),
        _figure("annualised", 1, ".1%").alias("a year"),
        _figure("correlation", 1, "z.2f").alias("corr"),
        (_figure("break_even_days", 1, ",.0f") + "d").alias("break-even"),
        _age(),
    )
    hours = table["horizon_hours"][0]
    span = f"{hours / 24:g} days" if hours > 24 else f"{hours:g} hours"
    notes = [f"Funding received over {span}, in bp. Break-even is against a round trip of {cost}."]
    paired = table.drop_nulls(["short_venue", "long_venue"])
    if paired["correlation"].has_nulls():
        notes.append("A pair with no corr has too few past errors, and is taken as independent.")
    return view, [*_notes(table), *notes]
