"""Checking that a backtest has something to forecast, and saying why if it has not."""

from dataclasses import replace

import numpy as np

from funding_bt.engine.contracts import Market
from funding_bt.engine.schedule import WalkForward
from funding_bt.engine.settings import Settings
from funding_bt.errors import InputError, counted, listing
from funding_bt.models.interface import Skip
from funding_bt.times import format_time


def check_history(market: Market, settings: Settings, notes: list[str]) -> None:
    """Note the contracts that have no target. Raise `InputError` with the cause if none has."""
    idle = [f"{each.venue} {each.symbol}" for each in market.contracts if not each.targets]
    if len(idle) == len(market.contracts):
        raise InputError(_why_no_targets(market, settings))
    if idle:
        notes.append(f"No target in the period, or too little history: {listing(idle, 5)}.")


def _why_no_targets(market: Market, settings: Settings) -> str:
    held = [replace(series, bars=()) for each in market.contracts for series in each.series.get()]
    if not held:
        return "Every contract in the data is delisted. Pass data of a live one."
    longest = max(held, key=lambda series: series.time[-1] - series.time[0])
    span = (
        f"{longest.symbol} has {counted(len(longest.time), 'settlement')}, from "
        f"{format_time(longest.time[0])} to {format_time(longest.time[-1])}"
    )
    any_date = WalkForward(settings.schedule().window)
    skips = np.concatenate(
        [any_date.candidates(series, spec)[1] for series in held for spec in settings.specs()]
    )
    if Skip.NONE in skips:
        every = settings.schedule().every
        if every and all((series.time % every).all() for series in held):
            return (
                f"No settlement falls on a UTC multiple of {settings.every}: {span}. "
                "Give a shorter --every, or none."
            )
        thinned = " Or give a shorter --every." if every else ""
        return (
            f"No target lies between --start and --end: {span}, and the first {settings.window} "
            f"are warm-up. Widen the dates.{thinned}"
        )
    if Skip.LEAD_BEYOND_INTERVAL in skips:
        return (
            f"Every lead is longer than the interval, which is {longest.hours[-1]}h for "
            f"{longest.symbol}. Give a shorter --lead."
        )
    if len(skips):
        return (
            f"Every target meets a gap: {span}, not spaced as {longest.venue.name} settles. "
            "Check --venue, and pass every settlement."
        )
    return (
        f"Too little history: {span}, and the first target needs more than the window of "
        f"{settings.window} before it, and any horizon after. "
        "Pass more data, or a shorter --window."
    )
