"""The settings of a run, from a scenario file, the caller's options, or both."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from funding_bt.config import Strict, convert, read_toml, shipped
from funding_bt.engine.plan import Schedule
from funding_bt.errors import InputError, unknown
from funding_bt.market.simulator import Simulation
from funding_bt.mechanism.venue import Rule, Venue, load_venue
from funding_bt.models.interface import DEFAULT_WINDOW, window_seconds
from funding_bt.models.registry import MODELS
from funding_bt.times import parse_time

Rules = dict[str, tuple[Rule, ...]]

_LISTS = ("venue", "symbols", "models", "data")


class Settings(Strict, frozen=True):
    """The keys of a scenario, which are also the arguments of `backtest`."""

    description: str = ""
    venue: tuple[str, ...] = ()
    symbols: tuple[str, ...] = ()
    models: tuple[str, ...] = tuple(MODELS)
    window: str = DEFAULT_WINDOW
    start: str | None = None
    end: str | None = None
    data: tuple[str, ...] = ()
    timezone: str | None = None
    unit: Literal["fraction", "percent", "bp"] | None = None
    rules: Rules = {}  # noqa: RUF012 (msgspec copies an empty default)
    sample: bool = False
    simulation: Simulation | None = None
    out: str | None = None
    runs: str | None = None
    jobs: Annotated[int, Meta(ge=1, le=1024)] | None = None

    def venues(self) -> tuple[Venue, ...]:
        if not self.venue:
            raise InputError(f"Name a venue with --venue: {', '.join(shipped('venues'))}.")
        overrides = {load_venue(name).name: rules for name, rules in self.rules.items()}
        chosen = dict.fromkeys(map(load_venue, self.venue))
        return tuple(venue.overridden(overrides.get(venue.name, ())) for venue in chosen)

    def schedule(self) -> Schedule:
        bounds = {"start": self.start, "end": self.end}
        given = {key: parse_time(text) for key, text in bounds.items() if text is not None}
        schedule = Schedule(window_seconds(self.window), **given)
        if schedule.start >= schedule.end:
            raise InputError(f"The end, {self.end}, must come after the start, {self.start}.")
        return schedule


def resolve_settings(scenario: str | Path | None, options: Mapping[str, Any]) -> Settings:
    """The scenario's settings, with those `options` that are not None laid over them."""
    given = _with_lists({key: value for key, value in options.items() if value is not None})
    if isinstance(given.get("rules"), str | Path):
        given["rules"] = _read_rules(Path(given["rules"]))
    stored = {} if scenario is None else _read_scenario(scenario)

    # An option replaces the scenario's choice of source or of destination as a whole.
    for choices in ((("data",), ("sample", "simulation")), (("out",), ("runs",))):
        for one, other in (choices, choices[::-1]):
            if any(given.get(key) for key in one):
                stored = {key: value for key, value in stored.items() if key not in other}
    settings = convert(stored | given, Settings, "the options")
    if settings.data and (settings.sample or settings.simulation):
        raise InputError("Simulated and real data do not mix. Give --sample or --data, not both.")
    if settings.out and settings.runs:
        raise InputError("Give --out for one exact folder or --runs for dated ones, not both.")
    if not settings.models:
        raise InputError(f"Name at least one model: {', '.join(MODELS)}.")
    return settings


def _with_lists(raw: Mapping[str, Any]) -> dict[str, Any]:
    """Where a list is expected, one name will do."""
    return {
        key: [value] if key in _LISTS and isinstance(value, str) else value
        for key, value in raw.items()
    }


def _read_rules(path: Path) -> Rules:
    return convert(read_toml(path.expanduser()), Rules, str(path))


def _read_scenario(scenario: str | Path) -> dict[str, Any]:
    built_in = shipped("scenarios")
    path = built_in.get(str(scenario), Path(scenario).expanduser())
    if not path.exists() and not path.suffix:
        raise unknown("scenario", str(scenario), built_in, " (a file's path will do too)")
    raw = _with_lists(read_toml(path))

    def beside(name: str) -> str:
        """Paths are relative to the scenario, so that it runs the same from any folder."""
        return str(path.parent / Path(name).expanduser())

    if isinstance(raw.get("rules"), str):
        raw["rules"] = _read_rules(Path(beside(raw["rules"])))
    checked = convert(raw, Settings, str(path))
    raw["data"] = list(map(beside, checked.data))
    return raw | {key: beside(raw[key]) for key in ("out", "runs") if key in raw}
