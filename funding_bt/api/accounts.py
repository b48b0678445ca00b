"""A run's account of itself: `run.json`, and what was asked for and not delivered."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from funding_bt.api.common import announce
from funding_bt.api.settings import Settings
from funding_bt.engine.folder import FORMAT_VERSION
from funding_bt.engine.plan import Schedule
from funding_bt.engine.walk import Job, Outcome
from funding_bt.errors import InputError, counted, listing
from funding_bt.market.series import Series
from funding_bt.models.interface import Skip
from funding_bt.models.registry import DEFAULT_MODELS
from funding_bt.times import format_time, iso_time, now
from funding_bt.version import __version__


def check_history(
    market: Sequence[Series], settings: Settings, schedule: Schedule, notes: list[str]
) -> None:
    """Refuse a run that has no target, saying why, and note the series that have none."""
    questions = settings.questions()

    def has_targets(series: Series, schedule: Schedule) -> bool:
        return any(len(schedule.origins(series, question)) for question in questions)

    served: dict[str, bool] = defaultdict(bool)
    for series in market:
        served[f"{series.venue.name} {series.symbol}"] |= has_targets(series, schedule)
    if any(served.values()):
        if idle := [name for name in served if not served[name]]:
            notes.append(f"No target in the period, or too little history: {listing(idle, 5)}.")
        return
    if not market:
        raise InputError("Every contract in the data is delisted. Pass data of a live one.")
    longest = max(market, key=lambda series: series.time[-1] - series.time[0])
    span = (
        f"{longest.symbol} has {counted(len(longest.time), 'settlement')}, from "
        f"{format_time(longest.time[0])} to {format_time(longest.time[-1])}"
    )
    whole = Schedule(schedule.window)
    if any(has_targets(series, whole) for series in market):
        raise InputError(
            f"No target lies between --start and --end: {span}, and the first {settings.window} "
            "are warm-up. Widen the dates."
        )
    skips = np.concatenate([whole.due(series, each)[1] for series in market for each in questions])
    if Skip.LEAD_BEYOND_INTERVAL in skips:
        raise InputError(
            f"Every lead is longer than the interval, which is {longest.hours[-1]}h for "
            f"{longest.symbol}. Give a shorter --lead."
        )
    if len(skips):
        raise InputError(
            f"Every target meets a gap: {span}, not spaced as {longest.venue.name} settles. "
            "Check --venue, and pass every settlement."
        )
    raise InputError(
        f"Too little history: {span}, and the first target needs more than the window of "
        f"{settings.window} before it, and any horizon after. "
        "Pass more data, or a shorter --window."
    )


def write_up(settings: Settings, job: Job, outcome: Outcome, notes: list[str]) -> dict[str, Any]:
    """The manifest. Raises if no model could forecast anything."""
    made: Counter[tuple[str, str, str]] = Counter()
    for series in outcome.series:
        for model, record in series["models"].items():
            made[series["venue"], series["symbol"], model] += record["forecast"]
    if not made.total():
        raise InputError(
            f"Too little history: no window holds enough for {listing(job.models)}. "
            "Pass more data, or change the window so that it holds several settlements. "
            "(`running` needs --lead, and premium bars inside the interval.)"
        )
    prints = "".join(series["fingerprint"] for series in outcome.series)
    return {
        "format_version": FORMAT_VERSION,
        "package_version": __version__,
        "created": iso_time(now()),
        "simulated": any(series["simulated"] for series in outcome.series),
        # A URL can hold a password, and runs get passed around.
        "settings": msgspec.json.decode(msgspec.json.encode(replace(settings, base_url=None))),
        "models": msgspec.to_builtins(job.models),
        "fingerprint": hashlib.sha256(prints.encode()).hexdigest(),
        "forecasts": made.total(),
        "failures": _failures(settings, +made),
        "notes": notes + _blind_leads(outcome),
        "pools": outcome.pools,
        "series": outcome.series,
    }


def _blind_leads(outcome: Outcome) -> list[str]:
    blind: dict[str, Counter[str]] = defaultdict(Counter)
    for series in outcome.series:
        for lead, count in series.get("origins_without_bars", {}).items():
            blind[lead][f"{series['venue']} {series['symbol']}"] += count
    notes = [
        f"At lead {lead}, {counted(counts.total(), 'origin')} of {listing(+counts, 3)} have no "
        "premium bars inside the interval, so the lead tells models nothing more there."
        for lead, counts in blind.items()
        if counts.total()
    ]
    announce(notes)
    return notes


def _failures(settings: Settings, made: Counter[tuple[str, str, str]]) -> list[str]:
    symbols, models = defaultdict(set), defaultdict(set)
    for name, symbol, model in made:
        symbols[name].add(symbol)
        models[name].add(model)
    failures = []
    for venue in settings.venues():
        held = sorted(symbols[venue.name])
        if not held:
            failures.append(f"{venue.name} has no forecast: it has no data, or too little.")
            continue
        failures += [
            f"{venue.name} {text} has no forecast: it has no data, or too little."
            for text in settings.symbols
            if not venue.symbols.match(text, held)
        ]
        failures += [
            f"Model {model} has no forecast on {venue.name}: the data holds too little for it."
            for model in dict.fromkeys(settings.models or DEFAULT_MODELS)
            if model not in models[venue.name]
        ]
    return failures
