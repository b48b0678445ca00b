"""Importing ten million minute bars, beside polars merely reading and writing them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from timing import best_seconds

from funding_bt import import_data
from funding_bt.market.simulator import Simulation, simulate
from funding_bt.mechanism.venue import load_venue

SIMULATION = Simulation(contracts=19, days=366)


def minute_bars() -> pl.DataFrame:
    venue = load_venue("binance")
    return pl.concat(
        simulate(venue, symbol, SIMULATION).premiums.select(
            open_time=pl.col("stamp").dt.epoch("ms") - 60_000,
            symbol=pl.lit(symbol),
            premium=pl.col("premium").round(8),
        )
        for symbol in SIMULATION.symbols()
    )


def bare(read: Callable[[Path], pl.DataFrame], files: list[Path]) -> None:
    with TemporaryDirectory() as out:
        for file in files:
            read(file).write_parquet(Path(out, f"{file.stem}.parquet"))


def ours(files: list[Path]) -> None:
    with TemporaryDirectory() as store:
        import_data(files, "binance", store=store)


def main() -> None:
    bars = minute_bars()
    dated = bars.with_columns(pl.col("open_time").cast(pl.Datetime("ms")))
    read_dated = partial(pl.read_csv, try_parse_dates=True)
    print(f"| {len(bars):,} bars in | polars, s | `import`, s | ratio |\n|---|---:|---:|---:|")
    for label, tables, suffix, read in (
        ("one CSV file", [bars], "csv", pl.read_csv),
        ("one CSV file with ISO times", [dated], "csv", read_dated),
        ("a CSV file a contract", bars.partition_by("symbol"), "csv", pl.read_csv),
        ("one Parquet file", [bars], "parquet", pl.read_parquet),
    ):
        with TemporaryDirectory() as scratch:
            files = [Path(scratch, f"{number}.{suffix}") for number in range(len(tables))]
            for table, file in zip(tables, files, strict=True):
                getattr(table, f"write_{suffix}")(file)
            floor, taken = (
                best_seconds(partial(bare, read, files)),
                best_seconds(partial(ours, files)),
            )
        print(f"| {label} | {floor:.2f} | {taken:.2f} | {taken / floor:.1f} |", flush=True)
