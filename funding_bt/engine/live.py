"""The one target that a series has at its end, and models' answers for it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from funding_bt.engine.contracts import Market
from funding_bt.engine.pooling import Batch, pool_venues
from funding_bt.engine.predicting import Answer, ask
from funding_bt.engine.schedule import Plan
from funding_bt.market.series import Series
from funding_bt.mechanism.terms import DatedRules
from funding_bt.models.interface import Model, Targets
from funding_bt.parallel import Executor
from funding_bt.scratch import LazyList, ScratchStore
from funding_bt.times import HOUR


def upcoming(known: Series, whole: Series) -> Targets:
    """The next settlement after the `known` part of a series, from its latest closed bar.

    Its time and interval count as announced. They come from `whole` if that has the settlement,
    else from the venue's rules or a snapshot taken since the last one, else they stay as they were.
    """
    last, count = int(known.time[-1]), len(known.time)
    origin = max([last, *(int(bars.close[-1]) for bars in known.bars)])
    if count < len(whole.time) and whole.follows[count]:
        time, hours = int(whole.time[count]), int(whole.hours[count])
    else:
        fixed = DatedRules(known.venue, known.symbol, np.array([origin + HOUR])).values("hours", 0)
        seen, announced = known.venue.announced_interval
        hours = int(fixed[0]) or (announced if last <= seen <= origin + HOUR else 0)
        hours = hours or int(known.hours[-1])
        time = (origin // (hours * HOUR) + 1) * hours * HOUR
    terms = known.extended(time, hours).terms.take(slice(-1, None))
    lead = None if origin == last else time - origin
    return Targets(np.array([origin]), np.array([time]), np.array([hours]), terms, lead)


def answer_live(
    market: Sequence[Series],
    targets: Sequence[Targets],
    horizons: Sequence[int | None],
    models: Mapping[str, Model],
    executor: Executor,
) -> Iterator[list[Answer]]:
    """For each series, an answer for each horizon and model. The outcomes are NaN."""
    scratch, asked = ScratchStore(), Market()
    for series, own in zip(market, targets, strict=True):
        asked.add_origins(series.venue.name, own.origin)
    batches = [Batch(series.venue.name, LazyList([scratch.put([series])])) for series in market]
    pools = pool_venues(batches, asked.origins, models, executor, scratch)

    def task(number: int) -> list[Answer]:
        series = market[number]
        plans = (
            Plan(replace(targets[number], horizon=each), np.full(1, np.nan)) for each in horizons
        )
        return [
            ask(series, plan, name, model, pools.get(series.venue.name, name))
            for plan in plans
            for name, model in models.items()
        ]

    return executor.map(task, range(len(market)))
