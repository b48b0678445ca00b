"""Reading users' files: large ones, thousands of small ones, and the memory that one takes."""

import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from timing import best_seconds
from workloads import command

from funding_bt import import_data
from funding_bt.market.simulator import Simulation, simulate
from funding_bt.mechanism.venue import load_venue

SIMULATION = Simulation(contracts=19, days=366)
MINUTE_MS, DAY_MS = 60_000, 86_400_000
FIRST_MS = 1_735_689_600_000  # 2025-01-01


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


def large_imports() -> None:
    """Ten million minute bars, beside polars merely reading and writing them."""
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


def write_daily_zips(folder: Path, contracts: int, days: int) -> None:
    """Write simulated premium bars as Binance's archive holds them: a zip a contract and day."""
    random = np.random.default_rng(0)
    for day in range(days):
        opens = FIRST_MS + DAY_MS * day + MINUTE_MS * np.arange(1440)
        candle = {name: random.normal(0, 3e-4, 1440) for name in ("open", "high", "low", "close")}
        unused = dict.fromkeys(("quote_volume", "count", "taker_base", "taker_quote", "ignore"), 0)
        columns = {
            "open_time": opens,
            **candle,
            "volume": 0,
            "close_time": opens + 59_999,
            **unused,
        }
        text = pl.DataFrame(columns).write_csv(float_precision=8)
        for contract in range(contracts):
            name = f"SIM-C{contract}-1m-{np.datetime64(int(opens[0]), 'ms').astype('M8[D]')}"
            with zipfile.ZipFile(folder / f"{name}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr(f"{name}.csv", text)


def unzip_and_parse(folder: Path) -> None:
    for path in sorted(folder.iterdir()):
        with zipfile.ZipFile(path) as archive:
            pl.read_csv(archive.read(archive.namelist()[0]))


def daily_zips(contracts: int = 25, days: int = 400) -> None:
    """Importing an archive's daily zips, beside a plain loop that only unzips and parses them."""
    with TemporaryDirectory() as scratch:
        write_daily_zips(folder := Path(scratch), contracts, days)
        floor = best_seconds(partial(unzip_and_parse, folder))
        taken = best_seconds(partial(ours, [folder]))
    print("| Daily zips | a plain loop, s | `import`, s | ratio |\n|---|---:|---:|---:|")
    print(f"| {contracts * days:,} | {floor:.1f} | {taken:.1f} | {taken / floor:.1f} |")


def write_one_file(folder: Path, contracts: int) -> Path:
    """Write a simulated year of minute premiums to one CSV file, and their rates beside it."""
    venue, simulation = load_venue("binance"), Simulation(contracts=contracts, days=365)
    with (folder / "premiums.csv").open("wb") as bars, (folder / "rates.csv").open("wb") as rates:
        for number, symbol in enumerate(simulation.symbols()):
            contract, stamp = simulate(venue, symbol, simulation), pl.col("stamp").dt.epoch("ms")
            contract.premiums.select(
                "premium", open_time=stamp - MINUTE_MS, symbol=pl.lit(symbol)
            ).write_csv(bars, include_header=not number, float_precision=8)
            contract.settlements.select("rate", time=stamp, symbol=pl.lit(symbol)).write_csv(
                rates, include_header=not number
            )
    return folder / "premiums.csv"


def one_large_file(sizes: tuple[int, ...] = (11, 110)) -> None:
    """The peak memory of a backtest whose `--data` is one large file."""
    print("| One CSV file, GB | backtest, s | peak memory, GB |\n|---|---:|---:|")
    for contracts in sizes:
        with TemporaryDirectory() as scratch:
            (data := Path(scratch, "data")).mkdir()
            size = write_one_file(data, contracts).stat().st_size / 1e9
            arguments = ("--venue", "binance", "--data", data, "--out", Path(scratch, "run"))
            seconds, memory = command("backtest", *arguments, "--model", "last", repeats=1)
        print(f"| {size:.1f} | {seconds:.1f} | {memory:.2f} |", flush=True)


def main() -> None:
    for benchmark in (large_imports, daily_zips, one_large_file):
        benchmark()
        print()
