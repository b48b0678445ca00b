"""The engine beside its peers, in memory and on one thread each, with a check that they agree."""

import numpy as np
from timing import best_seconds
from workloads import MINUTE, SMALL, WIDE, Workload

from funding_bt.engine.contracts import load_contracts, loaders_of
from funding_bt.engine.runner import Job, forecast_series, walk_forward
from funding_bt.engine.schedule import Schedule
from funding_bt.models.registry import build_model
from funding_bt.parallel import Threads

WORKLOADS = {"wide": WIDE, "minute": MINUTE, "small": SMALL}
SAME, ALIKE = 1e-6, 0.15  # the same estimator, or one that fits an intercept in place of the mean

# Our model, the workload, the peer, how near they must be, the ratio aimed at, and any subset.
CONTESTS = [
    ("ou", "wide", "polars-ols AR(1)", ALIKE, 10, {}),
    ("ou:shrink=false", "wide", "polars-ols AR(1)", ALIKE, None, {}),
    ("attention", "wide", "polars-ols AR(32)", ALIKE, 10, {}),
    ("ou", "minute", "numpy loop", SAME, 10, {}),
    ("ewma", "wide", "statsforecast smoothing", SAME, 100, {}),
    ("last", "wide", "statsforecast naive", SAME, 100, {}),
    ("ou", "wide", "numpy loop", SAME, None, {"series": 10}),
    ("ou", "wide", "skforecast AR(1)", ALIKE, None, {"series": 1, "days": 20}),
    ("ou", "wide", "statsforecast AR(1)", ALIKE, None, {"series": 1, "days": 10}),
    ("ou", "small", "polars-ols AR(1)", ALIKE, None, {}),
    ("attention", "small", "polars-ols AR(32)", ALIKE, None, {}),
    ("ewma", "small", "statsforecast smoothing", SAME, None, {}),
]
# Peers neither pool contracts nor guard their steps, so agreement is checked without those.
_PLAIN = {"ou": "ou:shrink=false", "attention": "attention:guard=false"}


def job_of(name: str, **options) -> Job:
    model = build_model(name)
    return Job({name: model}, Schedule(model.span), **options)


def seconds(name: str, workload: Workload) -> float:
    """From validated series to each forecast's mean and 95% interval, through the venue's rule."""

    def with_intervals(number, blocks):
        return len(
            [block.distribution.quantile(block.g, q) for block in blocks for q in (0.025, 0.975)]
        )

    job, one = job_of(name, deliver=with_intervals), Threads(1)
    market = load_contracts(
        loaders_of(workload.market), job.schedule, job.specs, one, job.scratch, []
    )
    walk_forward(market, job, one)
    return best_seconds(lambda: walk_forward(market, job, one))


def disagreement(name: str, workload: Workload, theirs: np.ndarray, column: str) -> float:
    """The RMS difference between the forecasts, as a share of our own RMS error."""
    market = workload.market[: len(theirs)]
    delivered = forecast_series(market, job_of(_PLAIN.get(name, name)), Threads(1)).delivered
    ours = np.array([block.distribution.loc for blocks in delivered for block in blocks])
    truth = np.array([s.integrals if column == "premium" else s.rate for s in market])
    error = ours - truth[:, -ours.shape[1] :]
    return float(np.sqrt(np.mean((ours[:, : theirs.shape[1]] - theirs) ** 2) / np.mean(error**2)))


def main() -> None:
    print("| Model | Workload | Peer | Ours, s | Peer, s | Ratio | Target | Difference |")
    print("|---|---|---|---:|---:|---:|---|---:|")
    timed = {}
    for name, size, peer, tolerance, target, subset in CONTESTS:
        workload, column = WORKLOADS[size], "rate" if name in ("last", "ewma") else "premium"
        if (size, peer) not in timed:
            timed[size, peer] = workload.peer(peer, column, **subset)
        slow, forecasts = timed[size, peer]
        apart, fast = disagreement(name, workload, forecasts, column), seconds(name, workload)
        assert apart <= tolerance, f"{name} and {peer} differ by {apart:.1%} of the error"
        aim = f"≥ {target}{'' if slow / fast >= target else ', **missed**'}" if target else ""
        theirs = f"{float(f'{slow:.3g}'):,g}{'*' * bool(subset)}"
        ratio = f"{slow / fast:,.{int(slow / fast < 100)}f}"
        cells = (f"`{name}`", size, peer, f"{fast:.3g}", theirs, ratio, aim, f"{apart:.1%}")
        print(f"| {' | '.join(cells)} |", flush=True)
    for name in ("recurrent", "adaptive"):
        print(f"| `{name}` | wide | | {seconds(name, WIDE):.3g} | | | | |", flush=True)
