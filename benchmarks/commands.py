"""Whole commands and API calls, on simulated data saved as users' files."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from timing import best_seconds

import funding_bt
from funding_bt.market.simulator import Simulation, simulate
from funding_bt.mechanism.venue import load_venue


def save(folder: Path, venue: str, contracts: int, days: int) -> Path:
    """A Parquet file of rates and one of premiums for each contract."""
    folder.mkdir()
    simulation = Simulation(contracts=contracts, days=days)
    for symbol in simulation.symbols():
        contract = simulate(load_venue(venue), symbol, simulation)
        rates = contract.settlements.select("rate", time="stamp", symbol=pl.lit(symbol))
        bars = contract.premiums.select("premium", close_time="stamp", symbol=pl.lit(symbol))
        rates.write_parquet(folder / f"{symbol}-rates.parquet")
        bars.write_parquet(folder / f"{symbol}-premium.parquet")
    return folder


def command(*arguments: object) -> None:
    words = [sys.executable, "-m", "funding_bt", *map(str, arguments)]
    subprocess.run(words, check=True, capture_output=True)


def in_python(venue: str, data: Path, out: Path) -> None:
    funding_bt.backtest(venue, data=data, out=out).leaderboard()


def main() -> None:
    print("| Seconds, all models | `backtest` | in Python | `leaderboard` |\n|---|---:|---:|---:|")
    for venue, contracts, days in (
        ("gate", 3, 38),
        ("gate", 20, 365),
        ("hyperliquid", 20, 365),
        ("hyperliquid", 200, 365),
    ):
        with TemporaryDirectory() as scratch:
            data, out = save(Path(scratch, "data"), venue, contracts, days), Path(scratch, "run")
            tasks = (
                partial(command, "backtest", "--venue", venue, "--data", data, "--out", out),
                partial(in_python, venue, data, out),
                partial(command, "leaderboard", out),
            )
            cells = " | ".join(f"{best_seconds(task, 2):.2f}" for task in tasks)
        bars = "minute" if venue == "gate" else "hourly"
        print(f"| {contracts} contracts, {days} days of {bars} bars | {cells} |", flush=True)
