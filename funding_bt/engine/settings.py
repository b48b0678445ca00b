"""The settings of a run, from a scenario file, the caller's options, or both."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, field
from msgspec.structs import replace

from funding_bt.arguments import as_list, period
from funding_bt.config import Strict, convert, read_toml, shipped
from funding_bt.engine.schedule import ForecastSpec, Schedule
from funding_bt.errors import InputError, unknown
from funding_bt.evaluation.design import Design
from funding_bt.evaluation.published import Published
from funding_bt.evaluation.thresholds import Threshold
from funding_bt.market.simulator import Simulation
from funding_bt.mechanism.venue import Rule, Venue, load_venue, named_venues
from funding_bt.models.grids import Grid, expand
from funding_bt.models.interface import DEFAULT_WINDOW, Model, window_seconds
from funding_bt.models.registry import DEFAULT_MODELS, adopt, build_model, label_of
from funding_bt.times import iso_time, parse_duration, parse_moment

Rules = dict[str, tuple[Rule, ...]]

_LISTS = ("venue", "symbols", "models", "leads", "horizons", "data")

# Ways that exclude each other, by their keys. An option replaces a scenario's way as a whole.
_CHOICES = {
    "Give one source of data: --data, --sample or --fetch.": (
        {"data"}, {"sample", "simulation"}, {"fetch", "archive", "base_url"},
    ),
    "Give --out for one exact folder or --runs for dated ones, not both.": ({"out"}, {"runs"}),
    "Give --symbol or --all, not both.": ({"symbols"}, {"all_symbols"}),
}  # fmt: skip


class Settings(Strict, frozen=True):
    """The keys of a scenario, which are also the arguments of `backtest`."""

    description: str = ""
    venue: tuple[str, ...] = ()
    symbols: tuple[str, ...] = ()
    all_symbols: bool = False
    models: tuple[str, ...] = ()
    leads: tuple[str, ...] = ()
    horizons: tuple[str, ...] = ()
    window: str = DEFAULT_WINDOW
    start: str | None = None
    end: str | None = None
    data: tuple[str, ...] = ()
    timezone: str | None = None
    unit: Literal["fraction", "percent", "bp"] | None = None
    columns: dict[str, str] = field(default_factory=dict)
    store: str | None = None
    fetch: bool = False
    archive: bool = False
    base_url: str | None = None
    rules: Rules = field(default_factory=dict)
    sample: bool = False
    simulation: Simulation | None = None
    out: str | None = None
    runs: str | None = None
    jobs: Annotated[int, Meta(ge=1, le=1024)] | None = None
    cluster: str | None = None
    grid: tuple[Grid, ...] = ()
    model_folder: str = ""
    compare: Design = field(default_factory=Design)
    thresholds: tuple[Threshold, ...] = ()
    published: Published | None = None
    report: bool | str = False

    def venues(self) -> tuple[Venue, ...]:
        overrides = {load_venue(name).name: rules for name, rules in self.rules.items()}
        return tuple(v.overridden(overrides.get(v.name, ())) for v in named_venues(self.venue))

    def model_names(self) -> list[str]:
        """The texts that name the models in results."""
        listed = [*self.models, *expand(self.grid, self.window)]
        return list(dict.fromkeys(listed or (*DEFAULT_MODELS, *["running"] * bool(self.leads))))

    def built_models(self, given: Any = None) -> dict[str, Model]:
        """The models by name. `given` is the caller's `models`, which may hold Python objects."""
        objects = {name: each for name, each in _labelled(given).items() if each != name}
        return {
            name: adopt(name, objects[name], self.window, self.model_folder)
            if name in objects
            else build_model(name, self.window, self.model_folder)
            for name in self.model_names()
        }

    def specs(self) -> tuple[ForecastSpec, ...]:
        """Every lead with every horizon."""
        leads, horizons = (
            dict.fromkeys(map(parse_duration, texts)) or [None]
            for texts in (self.leads, self.horizons)
        )
        return tuple(ForecastSpec(lead, horizon) for lead in leads for horizon in horizons)

    def schedule(self) -> Schedule:
        return Schedule(window_seconds(self.window), *period(self.start, self.end))


def resolve_settings(scenario: str | Path | None, options: Mapping[str, Any]) -> Settings:
    """The scenario's settings, with those `options` that are not None laid over them."""
    given = _with_lists({key: value for key, value in options.items() if value is not None})
    if "models" in given:
        given["models"] = list(_labelled(given["models"]))
    if "data" in given:
        given["data"] = [
            item if isinstance(item, str | os.PathLike) else f"frame {number}"
            for number, item in enumerate(as_list(given["data"]), 1)
        ]
        if not given["data"]:
            raise InputError(
                "`data` is an empty list. Pass paths or frames, or None for the store."
            )
    if isinstance(given.get("rules"), str | os.PathLike):
        given["rules"] = _read_rules(Path(given["rules"]))
    stored = {} if scenario is None else _read_scenario(scenario)

    for complaint, ways in _CHOICES.items():
        for layer in (stored, given):
            if sum(any(layer.get(key) for key in way) for way in ways) > 1:
                raise InputError(complaint)
        for way in (way for way in ways if any(given.get(key) for key in way)):
            others = set[str]().union(*ways) - way
            stored = {key: value for key, value in stored.items() if key not in others}
    if "store" in given and not (given.get("sample") or given.get("simulation")):
        stored |= {"sample": False, "simulation": None}
    if given.get("models"):
        stored |= {"grid": (), "model_folder": ""}
    settings = convert(stored | given, Settings, "the options")
    for key in ("start", "end"):
        if (text := getattr(settings, key) or "").strip().startswith("-"):
            settings = replace(settings, **{key: iso_time(parse_moment(text))})
    if (settings.archive or settings.base_url) and not settings.fetch:
        raise InputError("--archive and --base-url say how to fetch. Add --fetch.")
    if settings.sample or settings.simulation:
        settings = replace(settings, sample=True, simulation=settings.simulation or Simulation())
    settings.specs()
    settings.schedule()
    return settings


def _labelled(models: Any) -> dict[str, Any]:
    """Each model by its name in results: its key, its text, or its function's or class's name."""
    labelled: dict[str, Any] = {}
    for model in as_list(models.tolist() if hasattr(models, "tolist") else models):
        own = model if isinstance(model, Mapping) else {label_of(model): model}
        for label, each in own.items():
            if labelled.setdefault(label, each) != each:
                raise InputError(
                    f"Two models are called {label!r}. Name them, as in models={{'a': f, 'b': g}}."
                )
    return labelled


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
    raw.setdefault("model_folder", "" if str(scenario) in built_in else ".")
    paths = ("out", "runs", "store", "report", "model_folder")
    return raw | {
        key: beside(raw[key]) for key in paths if raw.get(key) not in (None, "", True, False)
    }
