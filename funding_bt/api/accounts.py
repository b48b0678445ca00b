"""A run's account of itself: `run.json`, and what was asked for and not delivered."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from funding_bt.api.settings import Settings
from funding_bt.engine.folder import FORMAT_VERSION
from funding_bt.engine.plan import Schedule
from funding_bt.engine.walk import Job, Outcome
from funding_bt.errors import InputError, counted, listing
from funding_bt.market.series import Series
from funding_bt.times import format_time, iso_time, now
from funding_bt.version import __version__


def check_history(
    market: Sequence[Series], settings: Settings, schedule: Schedule, notes: list[str]
) -> None:
    """Refuse a run that has no target, saying why, and note the series that have none."""
    idle = [series for series in market if not len(schedule.askable(series))]
    if len(idle) < len(market):
        if idle:
            names = listing((f"{series.venue.name} {series.symbol}" for series in idle), 5)
            notes.append(f"Too little history for a target in the period: {names}.")
        return
    if not market:
        raise InputError("Every contract in the data is delisted. Pass data of a live one.")
    longest = max(market, key=lambda series: series.time[-1] - series.time[0])
    span = (
        f"{longest.symbol} has {counted(len(longest.time), 'settlement')}, from "
        f"{format_time(longest.time[0])} to {format_time(longest.time[-1])}"
    )
    whole = Schedule(schedule.window)
    if any(len(whole.askable(series)) for series in market):
        raise InputError(
            f"No target lies between --start and --end: {span}, and the first {settings.window} "
            "are warm-up. Widen the dates."
        )
    if any(len(whole.due(series)) for series in market):
        raise InputError(
            f"Every target comes after a gap: {span}, not spaced as {longest.venue.name} settles. "
            "Check --venue, and pass every settlement."
        )
    raise InputError(
        f"Too little history: {span}, and the first target needs more than the window of "
        f"{settings.window} before it. Pass more data, or a shorter --window."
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
            "Pass more data, or change the window so that it holds several settlements."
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
        "notes": notes,
        "pools": outcome.pools,
        "series": outcome.series,
    }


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
            f"Model {model} has no forecast on {venue.name}: no window holds enough for it."
            for model in dict.fromkeys(settings.models)
            if model not in models[venue.name]
        ]
    return failures
