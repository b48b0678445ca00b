"""Asking one model about one series, and keeping account of what it could not answer."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from funding_bt.arrays import Ints, as_rows
from funding_bt.distributions.families import Distribution, Point, take
from funding_bt.engine.schedule import Plan, count_skips
from funding_bt.errors import explain
from funding_bt.market.series import Series
from funding_bt.models.interface import Forecast, Model, Pool, Skip
from funding_bt.runs.table import TableBlock, TaskKey
from funding_bt.times import HOUR, format_time


@dataclass(frozen=True)
class Answer:
    """One model's forecasts on one series, and their entry for `run.json`."""

    block: TableBlock
    record: dict[str, Any]


def ask(series: Series, plan: Plan, name: str, model: Model, pool: Pool | str) -> Answer:
    """`pool` is text if pooling failed. What a model fails at is recorded, and ends no run."""
    targets, horizon = plan.targets, plan.targets.horizon
    forecast = _predict(series, plan, model, pool)
    skip = forecast.skip.copy()
    # A model may have a longer window than the run's.
    skip[: np.searchsorted(targets.origin, series.time[0] + model.span)] = Skip.WARM_UP
    broken = _mark_broken(forecast.distribution, skip, targets.origin)
    made = as_rows(skip == 0)

    g, of_integral = targets.terms.transform, forecast.of_integral
    if horizon is not None:
        g, of_integral = g.of_sums(targets.settlements), np.zeros(len(targets), bool)
    elif not of_integral.all():
        g = g.caps_only(~of_integral)
    distribution, g = take(forecast.distribution, made), g.take(made)
    mean, flat_mass = distribution.mean_and_flat_mass(g)
    flat_mass[~of_integral[made]] = np.nan
    asked = ((seconds or 0) / HOUR for seconds in (targets.lead, horizon))
    block = TableBlock(
        task_key=TaskKey(
            series.venue.name, series.symbol, next(asked), next(asked), series.simulated
        ),
        model=name,
        origin=targets.origin[made],
        target=targets.time[made] if horizon is None else targets.origin[made] + horizon,
        actual=plan.actual[made],
        mean=mean,
        distribution=distribution,
        g=g,
        hours=targets.hours[made] if horizon is None else np.full(len(mean), horizon // HOUR),
        from_premium=forecast.from_premium[made],
        p_interest=flat_mass,
    )

    skipped = plan.skipped + count_skips(skip)
    from_premium = int(np.count_nonzero(block.from_premium))
    record = {
        "expected": len(block) + skipped.total(),
        "forecast": len(block),
        "skipped": {reason.name.lower(): n for reason, n in skipped.items()},
        "input": {"premium": from_premium, "rates": len(block) - from_premium},
        **({"error": forecast.error or broken} if skipped[Skip.FAILED] else {}),
        **forecast.details,
    }
    return Answer(block, record)


def _predict(series: Series, plan: Plan, model: Model, pool: Pool | str) -> Forecast:
    if isinstance(pool, Pool):
        try:
            return model.predict(series, plan.targets, pool)
        except (Exception, SystemExit) as error:
            pool = explain(error)
    size = len(plan.targets)
    never = np.zeros(size, bool)
    return Forecast(Point(np.zeros(size)), never, never, np.full(size, Skip.FAILED), error=pool)


def _mark_broken(distribution: Distribution, skip: Ints, origins: Ints) -> str | None:
    """Count a forecast that is not finite as a failure, and describe the first."""
    message = None
    for name, values in vars(distribution).items():
        sound = np.isfinite(values if values.ndim == 1 else values[:, 0])
        if not sound.all() and (broken := ~sound & (skip == 0)).any():
            skip[broken] = Skip.FAILED
            when = format_time(origins[broken.argmax()])
            message = message or f"from the origin {when}, its {name} is not a finite number"
    return message
