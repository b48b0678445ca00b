"""The whole `backtest` command: its time, its memory, and how both scale."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from workloads import MINUTE, PEERS_PYTHON, WIDE, Workload, command, measure

from funding_bt.parallel import usable_cores

SHORT = Workload("hyperliquid", 3000, 10)
LONG = Workload("hyperliquid", 2, 1000, start="2024-01-01")

_READ = """import sys, time, polars as pl
times = []
for _ in range(3):
    start = time.perf_counter()
    pl.read_parquet(sys.argv[1] + "/settlements"), pl.read_parquet(sys.argv[1] + "/premiums")
    times.append(time.perf_counter() - start)
open(sys.argv[2], "w").write(str(min(times)))"""


def row(what: str, ours: str, against: str = "", ratio: float | None = None) -> None:
    print(f"| {what} | {ours} | {against} | {f'{ratio:.2f}' if ratio else ''} |", flush=True)


def timed(what: str, ours: float, name: str, theirs: float) -> None:
    row(what, f"{ours:.2f} s", f"{name}, {theirs:.2f} s", ours / theirs)


def gigabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*.parquet")) / 1e9


def backtest(venue: str, store: Path, out: Path, threads: int, *more: object, repeats: int = 2):
    """Return the seconds and the peak memory of the fastest of a few fresh backtests."""

    def once():
        shutil.rmtree(out, ignore_errors=True)
        words = ("backtest", "--venue", venue, "--store", store, "--out", out, "--jobs", threads)
        return command(*words, *more, repeats=1, threads=threads)

    return min(once() for _ in range(repeats))


def starting(scratch: Path, cores: int) -> None:
    sample = ("backtest", "--venue", "gate", "--sample", "--force", "--out", scratch / "sample")
    importing = measure(PEERS_PYTHON, "-c", "import statsforecast", repeats=4)[0]
    warm = command(*sample, repeats=4)[0]
    timed("The sample", warm, "`import statsforecast`", importing)
    timed("`--help`", command("--help", repeats=4)[0], "`import statsforecast`", importing)
    cold = command(*sample, repeats=1, NUMBA_CACHE_DIR=scratch / "no cache")[0]
    row("Compiling, on the first run", f"{cold - warm:.1f} s")
    example = Path(__file__).parents[1] / "examples/with_statsforecast.py:ets"
    measure(PEERS_PYTHON, "-m", "funding_bt", *sample, "--model", example, repeats=1)


def on_wide(scratch: Path, cores: int) -> None:
    store, run, page = WIDE.store(scratch / "wide"), scratch / "run", scratch / "report.html"
    alone, _ = backtest(WIDE.venue, store, run, 1)
    smoothing = WIDE.peer("statsforecast smoothing", "rate")[0]
    timed("wide, one thread", alone, "statsforecast's smoothing alone", smoothing)
    seconds, memory = backtest(WIDE.venue, store, run, cores)
    timed(f"wide, {cores} threads", seconds, "one thread", alone)
    row("Its peak memory", f"{memory:.2f} GB")
    again = command("backtest", "--venue", WIDE.venue, "--store", store, "--out", run)[0]
    timed("A rerun that changes nothing", again, "the backtest", seconds)
    timed("`compare`", command("compare", run)[0], "the backtest", seconds)
    timed("`report`", command("report", run, "--out", page)[0], "the backtest", seconds)
    row("The report's size", f"{page.stat().st_size / 1e6:.1f} MB")
    plain, grouped = (command("leaderboard", run, *by)[0] for by in ((), ("--by", "day,symbol")))
    timed("`leaderboard --by day,symbol`", grouped, "the plain leaderboard", plain)

    disk = gigabytes(run)
    weekly, _ = backtest(WIDE.venue, store, run, cores, "--horizon", "7d", repeats=1)
    timed("wide with `--horizon 7d`", weekly, "the next settlement", seconds)
    more = gigabytes(run)
    row(
        "Its forecasts on disk",
        f"{more:.2f} GB",
        f"the next settlement, {disk:.2f} GB",
        more / disk,
    )


def at_ten_times(scratch: Path, cores: int) -> None:
    peaks = []
    for times in (1, 10):
        store = replace(WIDE, contracts=times * WIDE.contracts).store(scratch / str(times))
        seconds, peak = backtest(WIDE.venue, store, scratch / "run", cores, repeats=1)
        peaks.append(peak)
    what = f"Peak memory on ten times wide, which takes {seconds:.0f} s"
    row(what, f"{peaks[1]:.2f} GB", f"wide, {peaks[0]:.2f} GB", peaks[1] / peaks[0])


def on_minutes(scratch: Path, cores: int) -> None:
    store = replace(MINUTE, contracts=100, days=365).store(scratch / "minutes")
    seconds, memory = backtest(MINUTE.venue, store, scratch / "run", cores)
    measure(sys.executable, "-c", _READ, store, scratch / "read", repeats=1, threads=cores)
    read = float((scratch / "read").read_text())
    timed("100 contracts × a year of minutes", seconds, "polars reading that store", read)
    row("Its peak memory", f"{memory:.2f} GB")


def on_odd_shapes(scratch: Path, cores: int) -> None:
    run = scratch / "run"
    seconds, _ = backtest(SHORT.venue, SHORT.store(scratch / "short"), run, cores)
    each = 1000 * seconds / SHORT.contracts
    row(f"{SHORT.contracts:,} contracts × {SHORT.days} days", f"{each:.1f} ms a contract")
    grid = [word for hours in range(72, 172) for word in ("--model", f"ou:window={hours}h")]
    store = LONG.store(scratch / "long")
    seconds, memory = backtest(LONG.venue, store, run, cores, *grid, "--horizon", "24h", repeats=1)
    what = f"100 `ou` windows and a horizon on {LONG.contracts} contracts × {LONG.days:,} days"
    row(what, f"{seconds:.1f} s, {memory:.2f} GB")


def main() -> None:
    print("| Measure | funding-bt | Against | Ratio |\n|---|---:|---|---:|")
    for part in (starting, on_wide, on_minutes, on_odd_shapes, at_ten_times):
        with TemporaryDirectory() as scratch:
            part(Path(scratch), usable_cores())
