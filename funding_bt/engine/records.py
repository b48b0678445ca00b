"""Building a run's manifest, and saying what was asked for and not delivered."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import asdict, replace

from funding_bt import times
from funding_bt.engine.contracts import Market
from funding_bt.engine.request import Request
from funding_bt.engine.results import Results, SeriesKey
from funding_bt.engine.settings import Settings
from funding_bt.errors import InputError, counted, listing
from funding_bt.models.registry import (
    DEFAULT_MODELS,
    is_self_contained,
    options_of,
    pretraining_notes,
)
from funding_bt.notes import announce
from funding_bt.runs.manifest import Manifest, SeriesRecord
from funding_bt.times import HOUR, format_time, iso_time, parse_time
from funding_bt.version import __version__, code_fingerprint

# These keys say how and where a run is made, and change nothing in it.
_CIRCUMSTANCES = ("jobs", "cluster", "out", "runs", "fetch", "archive", "base_url")


def recipe(request: Request, data: str | None) -> str | None:
    """Hash the settings, rules and code that make a run, together with a hash of its data.

    Returns None without that hash, and for a run with a user's model, which may depend on anything.
    """
    if data is None or not all(map(is_self_contained, request.models.values())):
        return None
    settings = asdict(request.settings) | dict.fromkeys(_CIRCUMSTANCES)
    code = [code_fingerprint(), np.__version__, version("numba")]
    ingredients = [settings, request.settings.venues(), code, data]
    return hashlib.sha256(msgspec.json.encode(ingredients)).hexdigest()


def build_manifest(
    request: Request, market: Market, results: Results, notes: list[str]
) -> Manifest:
    """Describe a finished job. Raises `InputError` if no model could forecast anything."""
    blind: dict[SeriesKey, dict[str, int]] = defaultdict(dict)
    for (key, lead), count in results.origins_without_bars.items():
        blind[key][lead] = count
    records = [
        replace(record, models=models, origins_without_bars=blind[key])
        for record, (key, models) in zip(market.records, results.models.items(), strict=True)
    ]
    if not (forecasts := _forecast_counts(records).total()):
        raise InputError(
            "\n".join(_model_errors(records).values())
            or f"Too little history: no window holds enough for {listing(request.models)}. "
            "Pass more data, or change the window so that it holds several settlements. "
            "(`running` needs --lead, and premium bars inside the interval.)"
        )
    remarks = _leads_without_bars(records) + _fitted_on_period(request, records)
    remarks += pretraining_notes(request.models)
    announce(remarks)
    return Manifest(
        package_version=__version__,
        created=iso_time(times.now()),
        simulated=any(record.simulated for record in records),
        # A URL can hold a password, and runs get passed around.
        settings=_as_json(replace(request.settings, base_url=None)),
        models=_as_json({name: options_of(model) for name, model in request.models.items()}),
        fingerprint=market.fingerprint,
        recipe=recipe(request, market.identity),
        forecasts=forecasts,
        failures=[],  # set by the caller, as they depend on when the run is asked for
        notes=notes + remarks,
        pools=results.pools,
        series=records,
        files=results.files,
    )


def undelivered(settings: Settings, records: Sequence[SeriesRecord]) -> list[str]:
    """Name the venues, symbols and models that were asked for and have no forecast, or failed."""
    symbols, models = defaultdict(set), defaultdict(set)
    for name, symbol, model in _forecast_counts(records):
        symbols[name].add(symbol)
        models[name].add(model)
    errors = _model_errors(records)
    failures = list(errors.values())
    # Others are added unasked, and `running` has nothing to say where there are no bars.
    asked = settings.model_names() if settings.models or settings.grid else DEFAULT_MODELS
    for venue in settings.venues():
        if not (held := sorted(symbols[venue.name])):
            failures.append(f"{venue.name} has no forecast: it has no data, or too little.")
            continue
        failures += [
            f"{venue.name} {text} has no forecast: it has no data, or too little."
            for text in settings.symbols
            if not venue.symbols.match(text, held)
        ]
        failures += [
            f"Model {model} has no forecast on {venue.name}: the data holds too little for it."
            for model in asked
            if model not in models[venue.name] and model not in errors
        ]
    return failures


def stale_contracts(request: Request, records: Sequence[SeriesRecord]) -> list[str]:
    """Name the listed contracts whose data is meant to be current and is over two intervals old."""
    schedule = request.settings.schedule()
    present = min(times.now(), schedule.end)
    return [
        stale_message(record.venue, record.symbol, last)
        for record in records
        if request.data.current and not (record.delisted or record.simulated)
        if present > (last := parse_time(record.last)) + 2 * record.last_terms["hours"] * HOUR
        # One that ended before the period is history that the store keeps, unless it was named.
        if last >= schedule.start or request.settings.symbols
    ]


def stale_message(venue: str, symbol: str, last: int) -> str:
    return f"{venue} {symbol} is stale: its last settlement was {format_time(last)}."


def _as_json(value: Any) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value))


def _forecast_counts(records: Sequence[SeriesRecord]) -> Counter[tuple[str, str, str]]:
    """Count the forecasts by venue, symbol and model, leaving out those with none."""
    counts: Counter[tuple[str, str, str]] = Counter()
    for series in records:
        for model, record in series.models.items():
            counts[series.venue, series.symbol, model] += record.forecast
    return +counts


def _model_errors(records: Sequence[SeriesRecord]) -> dict[str, str]:
    first: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for series in records:
        for model, record in series.models.items():
            if record.error is not None:
                first.setdefault(model, f"{series.venue} {series.symbol}: {record.error}")
                counts[model] += record.skipped["failed"]
    return {
        model: f"Model {model} failed on {counted(counts[model], 'target')}. First on {place}."
        for model, place in first.items()
    }


def _leads_without_bars(records: Sequence[SeriesRecord]) -> list[str]:
    by_lead: dict[str, Counter[str]] = defaultdict(Counter)
    for series in records:
        for lead, count in series.origins_without_bars.items():
            by_lead[lead][f"{series.venue} {series.symbol}"] += count
    return [
        f"At lead {lead}, {counted(counts.total(), 'origin')} of {listing(+counts, 3)} have no "
        "premium bars inside the interval, so the lead tells models nothing more there."
        for lead, counts in by_lead.items()
        if counts.total()
    ]


def _fitted_on_period(request: Request, records: Sequence[SeriesRecord]) -> list[str]:
    """Note the models whose shipped constants were fitted on a period that the run scores."""
    schedule = request.settings.schedule()
    starts = (parse_time(each.first) + schedule.window for each in records if not each.simulated)
    first_target = max(schedule.start, min(starts, default=schedule.end))
    overlapping = defaultdict(list)
    for name, model in request.models.items():
        if model.fitted_until is not None and first_target < model.fitted_until:
            overlapping[format_time(model.fitted_until)[:10]].append(name)
    return [
        f"The constants of {listing(names, 3)} were fitted on real data from before {day}, so "
        f"earlier targets are no clean test. For one, add `--start {day}`."
        for day, names in overlapping.items()
    ]
