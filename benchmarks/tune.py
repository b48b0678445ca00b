"""Choose `adaptive`'s constants on the first half of each real data set, and print them.

python benchmarks/tune.py PART [generations]

PART is a field of `Constants`. Tune them in the order of `SETS`, pasting each result in.
"""

import logging
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from datasets import HALFWAY, ROOT, venue_of

from funding_bt.data.loading import load_market
from funding_bt.engine.schedule import ForecastSpec, Plan, Schedule, plan_series
from funding_bt.engine.settings import Settings
from funding_bt.models.adaptive.constants import CONSTANTS, Constants
from funding_bt.models.adaptive.model import Adaptive
from funding_bt.models.baselines import Last
from funding_bt.models.interface import Pool
from funding_bt.parallel import Threads
from funding_bt.times import HOUR, parse_time

RATES = ["binance/year.parquet", "gate/freqtrade", "bybit"]
OTHER_RATES = ["binance/many", "gate/btc-2020-2023.csv", "aster"]
HOURLY = ["hyperliquid/btc-eth.csv", "hyperliquid/all-coins.csv"]
NEXT, SUMS = [ForecastSpec()], [ForecastSpec(horizon=24 * HOUR), ForecastSpec(horizon=168 * HOUR)]
SETS = {
    "longer": (RATES + OTHER_RATES, NEXT),
    "hourly": (HOURLY, NEXT),
    "market": (RATES + OTHER_RATES[:1] + HOURLY[1:], NEXT),
    "bars": (["binance/with-premium"], NEXT),
    "calibration": (list(HALFWAY), NEXT),
    "hourly_paths": (HOURLY[:1], SUMS),
    "longer_paths": (RATES[1:] + OTHER_RATES[1:], SUMS),
}
# One contract is too little to choose these on: it would trade learning for a tailored prior.
FIXED = {"bars": ("memory", "trust", "half_lives", "robustness")}
MOST_CONTRACTS = 80
PULL_TO_START = 2e-4  # keeps a constant that hardly matters from wandering


class Candidate(Adaptive, frozen=True):
    trial: Any = CONSTANTS

    @property
    def constants(self) -> Constants:
        return self.trial


def first_half(name: str, spec: ForecastSpec) -> list[Any]:
    settings, end = Settings(venue=(venue_of(name),)), parse_time(HALFWAY[name])
    market = load_market(settings, [ROOT / name], Threads(2))
    task_keys = []
    for series in [each.until(end - 1) for each in market if each.time[0] < end][:MOST_CONTRACTS]:
        plan = plan_series(series, Schedule(168 * HOUR), spec)
        if spec.horizon:  # neighbouring sums say much the same
            some = np.arange(0, len(plan.targets), 1 + len(plan.targets) // 500)
            plan = Plan(plan.targets.take(some), plan.actual[some])
        if len(plan.targets) >= 40:
            errors = Last().predict(series, plan.targets, Pool()).distribution.loc - plan.actual
            if errors.any():
                task_keys.append((series, plan))
    return task_keys


def loss(constants: Constants, sets: list[list[Any]], pooled: bool) -> float:
    """log CRPS and half of log RMSE, over contracts and then sets, plus coverage errors."""
    total = 0.0
    for task_keys in sets:
        logs, lows, highs = [], [], []
        model, origins = Candidate(trial=constants), np.zeros(0, int)
        pool = (
            model.pool(origins, [model.summarise(s, origins) for s, _ in task_keys])
            if pooled
            else Pool()
        )
        for series, plan in task_keys:
            distribution = model.predict(series, plan.targets, pool).distribution
            g = plan.targets.terms.transform
            g = g.of_sums(plan.targets.settlements) if plan.targets.horizon else g
            scores, errors = (
                distribution.score(g, plan.actual),
                distribution.mean_and_flat_mass(g)[0] - plan.actual,
            )
            logs.append(np.log(scores.crps.mean()) + 0.25 * np.log(np.mean(errors**2)))
            lows.append(scores.pit_low)
            highs.append(scores.pit_high + 1e-9)
        low, high = np.concatenate(lows), np.concatenate(highs)
        for band in (0.5, 0.8, 0.95):
            edges = (0.5 - band / 2, 0.5 + band / 2)
            total += (
                10 * (np.mean((high.clip(*edges) - low.clip(*edges)) / (high - low)) - band) ** 2
            )
        total += np.mean(logs)
    return total / len(sets)


def moved(part: Any, step: np.ndarray, fixed: Sequence[str]) -> Any:
    """Priors move by addition; all else is positive and moves by a factor."""
    steps, changed = iter(step), {}
    for name, value in part._asdict().items():
        values = [
            each + 0.25 * next(steps) if name == "prior" else each * np.exp(next(steps))
            for each in np.atleast_1d(value)
        ]
        values = np.minimum(values, 1) if name in ("feedback", "fast", "quick_error") else values
        rounded = tuple(float(f"{each:.3g}") for each in values)
        changed[name] = rounded if isinstance(value, tuple) else rounded[0]
    return part._replace(**{name: changed[name] for name in changed.keys() - fixed})


def main(which: str, generations: int = 60) -> None:
    """A seeded evolution strategy with a step size for each constant."""
    logging.disable()
    names, specs = SETS[which]
    sets = [first_half(name, spec) for name in names for spec in specs]
    start, fixed = getattr(CONSTANTS, which), FIXED.get(which, ())
    size, random = len(np.hstack(start)), np.random.default_rng(0)
    centre, spread = np.zeros(size), np.full(size, 0.12)

    def cost(step: np.ndarray) -> float:
        trial = CONSTANTS._replace(**{which: moved(start, step, fixed)})
        return float(
            np.nan_to_num(loss(trial, sets, which == "market"), nan=np.inf)
            + PULL_TO_START * step @ step
        )

    before = cost(centre)
    with ThreadPoolExecutor(2) as pool:
        for _ in range(generations):
            draws = random.standard_normal((10, size))
            steps = centre + spread * np.vstack([draws, -draws])
            best = steps[np.argsort(list(pool.map(cost, steps)))[:5]]
            spread = np.sqrt(0.92 * spread**2 + 0.08 * ((best - centre) ** 2).mean(axis=0))
            centre = best.mean(axis=0)
    print(f"{which}={moved(start, centre, fixed)}\nloss changed by {cost(centre) - before:+.4f}")


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
