"""Every command, and its function in Python, on a small and a large store."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import best_seconds
from workloads import WIDE, Workload, command

import funding_bt as fb

# `forecast` refuses a time in the future, so the year starts earlier.
SIZES = {
    "5 contracts, 60 days of minutes": Workload("binance", 5, 60),
    "wide": replace(WIDE, start="2025-11-01"),
}


def tasks(workload: Workload, scratch: Path):
    """Each one's name, its command's words, and its call."""
    venue, store, run = workload.venue, workload.store(scratch / "store"), scratch / "run"
    source, held = ["--venue", venue, "--store", store], {"store": store}
    backtest, page = ["backtest", *source, "--out", run], scratch / "report.html"
    at = fb.list_data(store=store)["last"].max()
    live = [*source, "--at", at]
    files = [store / "settlements", store / "premiums"]
    yield (
        "backtest",
        [*backtest, "--force"],
        lambda: fb.backtest(venue, out=run, force=True, **held).leaderboard(),
    )
    yield "backtest, unchanged", backtest, lambda: fb.backtest(venue, out=run, **held).leaderboard()
    yield "backtest, in memory", None, lambda: fb.backtest(venue, **held).leaderboard()
    yield "backtest --cluster local", [*backtest, "--force", "--cluster", "local"], None
    yield "leaderboard", ["leaderboard", run], lambda: fb.leaderboard(run)
    yield "compare", ["compare", run], lambda: fb.compare(run)
    yield "report", ["report", run, "--out", page], lambda: fb.write_report(run, out=page)
    yield "forecast", ["forecast", *live], lambda: fb.forecast(venue, at=at, **held)
    yield "carry", ["carry", *live], lambda: fb.carry(venue, at=at, **held)
    yield "data", ["data", *source], lambda: fb.list_data(venue, **held)
    yield (
        "import, of rows already held",
        ["import", *files, *source],
        lambda: fb.import_data(files, venue, **held),
    )
    for study in ("reconstruction", "half-life", "sample-complexity"):
        function = getattr(fb, f"study_{study.replace('-', '_')}")
        yield f"study {study}", ["study", study, *source], lambda f=function: f(venue, **held)
    yield (
        "models check adaptive",
        ["models", "check", "adaptive"],
        lambda: fb.check_model("adaptive"),
    )


def main() -> None:
    cells: dict[str, list[str]] = {}
    for workload in SIZES.values():
        with TemporaryDirectory() as scratch:
            for name, words, call in tasks(workload, Path(scratch)):
                cells.setdefault(name, []).extend(
                    [
                        f"{command(*words)[0]:.2f}" if words else "",
                        f"{best_seconds(call, 3):.2f}" if call else "",
                    ]
                )
    print(f"| Seconds | {' | '.join(f'{size} | in Python' for size in SIZES)} |")
    print(f"|---|{'---:|' * 2 * len(SIZES)}")
    for name, own in cells.items():
        print(f"| `{name}` | {' | '.join(own)} |")
