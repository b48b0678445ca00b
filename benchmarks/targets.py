"""The whole command against its targets for time, memory and cores."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from workloads import MINUTE, PEERS_PYTHON, WIDE, command, measure

from funding_bt.parallel import usable_cores

_READ = """import sys, time, polars as pl
times = []
for _ in range(3):
    start = time.perf_counter()
    pl.read_parquet(sys.argv[1] + "/settlements"), pl.read_parquet(sys.argv[1] + "/premiums")
    times.append(time.perf_counter() - start)
open(sys.argv[2], "w").write(str(min(times)))"""


def row(measure: str, detail: str, value: float, bound: float, unit: str = "×", sign="≤") -> None:
    met = value <= bound if sign == "≤" else value >= bound
    target = f"{sign} {bound:g} {unit}{'' if met else ', **missed**'}"
    print(f"| {measure} | {detail} | {value:.2f} {unit} | {target} |", flush=True)


def ratio(measure: str, ours: float, theirs: float, bound: float, **how: str) -> None:
    row(measure, f"{ours:.2f} s ÷ {theirs:.2f} s", ours / theirs, bound, **how)


def backtest(venue: str, store: Path, out: Path, threads: int, repeats: int = 3):
    def once():
        shutil.rmtree(out, ignore_errors=True)
        words = ("backtest", "--venue", venue, "--store", store, "--out", out, "--jobs", threads)
        return command(*words, repeats=1, threads=threads)

    return min(once() for _ in range(repeats))


def on_wide(scratch: Path, cores: int) -> None:
    store, run, times = WIDE.store(scratch / "wide"), scratch / "run", {}
    for threads in dict.fromkeys((1, cores)):
        times[threads], memory = backtest(WIDE.venue, store, run, threads)
        smoothing = WIDE.peer("statsforecast smoothing", "rate", threads)[0]
        name = (
            f"`backtest` on wide ÷ statsforecast's smoothing, {threads} thread{'s' * (threads > 1)}"
        )
        ratio(name, times[threads], smoothing, 0.5)
    ratio(f"1 thread ÷ {cores}", times[1], times[cores], 0.85 * cores, sign="≥")
    ratio("`compare` ÷ that `backtest`", command("compare", run)[0], times[cores], 1)
    page = scratch / "report.html"
    ratio("`report` ÷ that `backtest`", command("report", run, "--out", page)[0], times[cores], 1)
    row("The page", "", page.stat().st_size / 1e6, 10, "MB")
    row("Peak memory on wide", "", memory, 1, "GB")
    tenfold = replace(WIDE, contracts=10 * WIDE.contracts).store(scratch / "tenfold")
    seconds, more = backtest(WIDE.venue, tenfold, run, cores, repeats=1)
    row(
        "Peak memory at ten times the contracts",
        f"{more:.2f} GB, {seconds:.0f} s",
        more / memory,
        1.5,
    )


def on_minutes(scratch: Path, cores: int) -> None:
    store = replace(MINUTE, contracts=100, days=365).store(scratch / "minutes")
    seconds, memory = backtest(MINUTE.venue, store, scratch / "run", cores)
    measure(sys.executable, "-c", _READ, store, scratch / "read", repeats=1, threads=cores)
    read = float((scratch / "read").read_text())
    ratio("100 contracts × a year of minutes ÷ polars' read", seconds, read, 5)
    row("Its peak memory", "", memory, 2, "GB")


def starting(scratch: Path, cores: int) -> None:
    sample = ("backtest", "--venue", "gate", "--sample", "--force", "--out", scratch / "sample")
    importing = measure(PEERS_PYTHON, "-c", "import statsforecast", repeats=7)[0]
    warm = command(*sample, repeats=7)[0]
    ratio("`backtest --venue gate` ÷ `import statsforecast`", warm, importing, 2)
    ratio("`--help` ÷ `import statsforecast`", command("--help", repeats=7)[0], importing, 0.2)
    cold = command(*sample, repeats=1, NUMBA_CACHE_DIR=scratch / "no cache")[0]
    row("Compiling, on the first run", "", cold - warm, 20, "s")
    row("`study sample-complexity`", "", command("study", "sample-complexity")[0], 20, "s")
    example = Path(__file__).parents[1] / "examples/with_statsforecast.py:ets"
    measure(PEERS_PYTHON, "-m", "funding_bt", *sample, "--model", example, repeats=1)


def main() -> None:
    print("| Measure | From | Measured | Target |\n|---|---|---:|---|")
    for part in (starting, on_wide, on_minutes):
        with TemporaryDirectory() as scratch:
            part(Path(scratch), usable_cores())
