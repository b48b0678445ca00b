"""A run's account of itself: `run.json`, and what was asked for and not delivered."""

import dataclasses
import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from funding_bt.engine.contracts import Market
from funding_bt.engine.runner import Outcome
from funding_bt.engine.schedule import Schedule
from funding_bt.engine.settings import Settings
from funding_bt.errors import InputError, counted, listing
from funding_bt.market.series import Series
from funding_bt.models.custom.wrappers import CustomModel
from funding_bt.models.interface import Model, Skip
from funding_bt.models.registry import DEFAULT_MODELS, options_of
from funding_bt.notes import announce
from funding_bt.runs.folder import FORMAT_VERSION
from funding_bt.times import format_time, iso_time, now
from funding_bt.version import __version__, code_fingerprint

Records = Sequence[dict[str, Any]]

# They say how and where a run is made, and change nothing in it.
_CIRCUMSTANCES = ("jobs", "cluster", "out", "runs", "fetch", "archive", "base_url")


def check_history(surveyed: Market, settings: Settings, notes: list[str]) -> None:
    """Refuse a run that has no target, saying why, and note the contracts that have none."""
    idle = [f"{each.venue} {each.symbol}" for each in surveyed.contracts if not each.has_targets]
    if len(idle) < len(surveyed.contracts):
        if idle:
            notes.append(f"No target in the period, or too little history: {listing(idle, 5)}.")
        return
    specs, schedule = settings.specs(), settings.schedule()

    def has_targets(series: Series, schedule: Schedule) -> bool:
        return any(len(schedule.origins(series, spec)) for spec in specs)

    listing_periods = (
        series for each in surveyed.contracts for series in each.listing_periods.get()
    )
    market = [dataclasses.replace(series, bars=()) for series in listing_periods]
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
    skips = np.concatenate([whole.due(series, each)[1] for series in market for each in specs])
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


def recipe(settings: Settings, models: Mapping[str, Model], market: Market) -> str | None:
    """A hash of the data, settings and code that make a run, or None if that cannot be known."""
    if any(isinstance(model, CustomModel) for model in models.values()):
        return None
    bearing = msgspec.structs.asdict(settings) | dict.fromkeys(_CIRCUMSTANCES)
    code = [code_fingerprint(), np.__version__, version("numba")]
    rules = [contract.rules for contract in market.contracts]
    return hashlib.sha256(
        msgspec.json.encode([bearing, code, market.fingerprint, rules])
    ).hexdigest()


def build_manifest(
    settings: Settings,
    models: Mapping[str, Model],
    market: Market,
    outcome: Outcome,
    notes: list[str],
) -> dict[str, Any]:
    """The manifest. Raises if no model could forecast anything."""
    if not outcome.delivered:
        raise InputError(
            "\n".join(_model_errors(outcome.series).values())
            or f"Too little history: no window holds enough for {listing(models)}. "
            "Pass more data, or change the window so that it holds several settlements. "
            "(`running` needs --lead, and premium bars inside the interval.)"
        )
    return {
        "format_version": FORMAT_VERSION,
        "package_version": __version__,
        "created": iso_time(now()),
        "simulated": any(series["simulated"] for series in outcome.series),
        # A URL can hold a password, and runs get passed around.
        "settings": _plain(replace(settings, base_url=None)),
        "models": _plain({name: options_of(model) for name, model in models.items()}),
        "fingerprint": market.fingerprint,
        "recipe": recipe(settings, models, market),
        "forecasts": _made(outcome.series).total(),
        "failures": failures(settings, outcome.series),
        "notes": notes + _blind_leads(outcome),
        "pools": outcome.pools,
        "series": outcome.series,
    }


def _plain(value: Any) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value))


def _made(records: Records) -> Counter[tuple[str, str, str]]:
    made: Counter[tuple[str, str, str]] = Counter()
    for series in records:
        for model, record in series["models"].items():
            made[series["venue"], series["symbol"], model] += record["forecast"]
    return +made


def _model_errors(records: Records) -> dict[str, str]:
    first: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for series in records:
        for model, record in series["models"].items():
            if "error" in record:
                first.setdefault(model, f"{series['venue']} {series['symbol']}: {record['error']}")
                counts[model] += record["skipped"]["failed"]
    return {
        model: f"Model {model} failed on {counted(counts[model], 'target')}. First on {place}."
        for model, place in first.items()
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


def failures(settings: Settings, records: Records) -> list[str]:
    """The venues, symbols and models that were asked for and did not deliver."""
    symbols, models, made = defaultdict(set), defaultdict(set), _made(records)
    for name, symbol, model in made:
        symbols[name].add(symbol)
        models[name].add(model)
    errors = _model_errors(records)
    missing = list(errors.values())
    # `running` is added unasked, and has nothing to say where there are no bars.
    asked = settings.model_names() if settings.models or settings.grid else DEFAULT_MODELS
    for venue in settings.venues():
        held = sorted(symbols[venue.name])
        if not held:
            missing.append(f"{venue.name} has no forecast: it has no data, or too little.")
            continue
        missing += [
            f"{venue.name} {text} has no forecast: it has no data, or too little."
            for text in settings.symbols
            if not venue.symbols.match(text, held)
        ]
        missing += [
            f"Model {model} has no forecast on {venue.name}: the data holds too little for it."
            for model in asked
            if model not in models[venue.name] and model not in errors
        ]
    return missing
