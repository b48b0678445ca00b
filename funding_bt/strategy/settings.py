"""The settings of books: a scenario's `[pnl]` table, and the options of `pnl` and `carry`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta, structs

from funding_bt.arguments import as_list, period
from funding_bt.config import Strict, convert
from funding_bt.engine.decisions import Decisions
from funding_bt.engine.request import Request
from funding_bt.engine.schedule import ForecastSpec
from funding_bt.errors import InputError
from funding_bt.models.interface import window_seconds
from funding_bt.models.registry import build_model
from funding_bt.times import DAY, HOUR, parse_duration

BASELINE, ORACLE = "trailing", "oracle"
DEFAULT_MODEL = "adaptive"
YEAR = 365 * DAY
MOST_TOP, MOST_POLICIES = 1000, 10_000
HIGHEST_COST, HIGHEST_BORROW = 0.2, 10.0

_BACKTEST_ONLY = ("leads", "horizons", "every", "baseline", "compare", "published")

Kind = Literal["short", "long", "pair"]


class Policy(NamedTuple):
    """How many positions a book holds at most, and what a round trip of both legs costs."""

    top: int
    cost: float
    buffer: bool

    @property
    def cost_bp(self) -> float:
        return round(self.cost * 1e4, 8)


class BookThreshold(Strict, frozen=True, omit_defaults=True):
    """Limits that every book of `model` must meet. All but the Sharpe ratio are fractions."""

    model: str
    min_net: Annotated[float, Meta(ge=-10, le=10)] | None = None
    min_ahead: Annotated[float, Meta(ge=-10, le=10)] | None = None
    min_sharpe: Annotated[float, Meta(ge=-100, le=100)] | None = None
    max_drawdown: Annotated[float, Meta(ge=0, le=10)] | None = None

    def __post_init__(self) -> None:
        if all(limit is None for limit in structs.astuple(self)[1:]):
            raise InputError("Give a threshold min_net, min_ahead, min_sharpe or max_drawdown")


class BookSettings(Strict, frozen=True):
    """The keys of `[pnl]`. docs/pnl.md describes each."""

    models: tuple[str, ...] = ()
    horizon: str = "7d"
    rebalance: str = "1d"
    top: tuple[int, ...] = (5,)
    cost: tuple[str, ...] = ("33.01bp",)
    position: tuple[Kind, ...] = ()
    borrow: str = "10%"
    buffer: bool = True
    thresholds: tuple[BookThreshold, ...] = ()
    report: bool | None = None

    def policies(self) -> list[Policy]:
        """Return every `top` with every `cost`."""
        for top in (top for top in self.top if not 1 <= top <= MOST_TOP):
            raise InputError(f"`--top {top}` is out of range. Give from 1 to {MOST_TOP:,}.")
        costs = dict.fromkeys(parse_share(text, "cost", HIGHEST_COST) for text in self.cost)
        tops = dict.fromkeys(self.top)
        if not 1 <= len(tops) * len(costs) <= MOST_POLICIES:
            raise InputError(
                f"--top and --cost make {len(tops) * len(costs):,} policies. "
                f"Give from 1 to {MOST_POLICIES:,}."
            )
        return [Policy(top, cost, self.buffer) for top in tops for cost in costs]


@dataclass(frozen=True)
class BookRequest:
    """A checked call of `pnl` or `carry`. The models of `request` include the baseline.

    `borrow` is a fraction a year. `prices_given` says that the user named files of prices.
    """

    request: Request
    settings: BookSettings
    policies: list[Policy]
    kinds: tuple[Kind, ...]
    horizon: int
    borrow: float
    prices_given: bool

    @property
    def spec(self) -> ForecastSpec:
        return ForecastSpec(horizon=self.horizon)

    @property
    def report(self) -> bool | str:
        """Whether to write a report inside the run, or else where."""
        shared = self.request.settings.report
        return shared if self.settings.report is None else self.settings.report

    def schedule(self) -> Decisions:
        """Return the schedule of a walk-forward book."""
        shared = self.request.settings
        every = parse_duration(self.settings.rebalance, "--rebalance")
        if not HOUR <= every <= 30 * DAY or every % HOUR:
            raise InputError(
                f"`--rebalance {self.settings.rebalance}` is not whole hours from 1h to 30d."
            )
        return Decisions(window_seconds(shared.window), *period(shared.start, shared.end), every)


def run_options(options: Mapping[str, Any], prices: Any, spot: Any) -> dict[str, Any]:
    """Return the options that books share with backtests, with the prices among the covariates."""
    for key in (key for key in _BACKTEST_ONLY if options.get(key) is not None):
        raise InputError(f"`{key}` belongs to a backtest. A book takes one `horizon`.")
    given = {name: each for name, each in (("price", prices), ("spot", spot)) if as_list(each)}
    covariates = {**(options.get("covariates") or {}), **given}
    return {**options, "covariates": covariates or None}


def resolve_books(
    request: Request, options: Mapping[str, Any], *, models_given: bool, prices_given: bool
) -> BookRequest:
    """Lay the `options` that are not None over the scenario's `[pnl]`, and check the result."""
    shared = request.settings
    given = _with_lists({key: value for key, value in options.items() if value is not None})
    scenario = _with_lists(shared.pnl)
    convert(scenario, BookSettings, "[pnl]")
    settings = convert(scenario | given, BookSettings, "the options")
    horizon = parse_duration(settings.horizon, "--horizon")
    ForecastSpec(horizon=horizon)

    if models_given or (not settings.models and (shared.models or shared.grid)):
        models, names = dict(request.models), [BASELINE]
    else:
        models, names = {}, [*(settings.models or [DEFAULT_MODEL]), BASELINE]
    for name in (name for name in names if name not in models):
        models[name] = build_model(name, shared.window, shared.model_folder)
    if ORACLE in models:
        raise InputError(f"{ORACLE!r} names the book that knows the future. Rename your model.")

    several = len(shared.venues()) > 1
    if "pair" in settings.position and not several:
        raise InputError("`--position pair` needs two venues. Give --venue again.")
    kinds: tuple[Kind, ...] = settings.position or (("short", "pair") if several else ("short",))
    recorded = structs.replace(
        shared,
        models=tuple(models),
        horizons=(settings.horizon,),
        pnl=msgspec.to_builtins(structs.replace(settings, position=kinds)),
        **dict.fromkeys(("grid", "leads", "thresholds"), ()),
        every=None,
    )
    warm_up = max(request.data.warm_up, horizon + max(model.span for model in models.values()))
    return BookRequest(
        Request(recorded, models, replace(request.data, warm_up=warm_up)),
        settings,
        settings.policies(),
        kinds,
        horizon,
        parse_share(settings.borrow, "borrow", HIGHEST_BORROW),
        prices_given or {"price", "spot"} <= shared.covariates.keys(),
    )


def parse_share(text: str, flag: str, highest: float) -> float:
    """Return the fraction that a text such as `33.01bp` or `0.2%` stands for."""
    match = re.fullmatch(r"(\d+(?:\.\d*)?|\.\d+) ?(bps?|%)|0*\.?0+", text.strip().lower())
    example = "33.01bp or 0.2%" if flag == "cost" else "10%"
    if match is None:
        raise InputError(
            f"`--{flag} {text}` is not a {flag} of zero or more with its unit. "
            f"Write it as {example}."
        )
    share = float(match[1] or 0) / (100 if match[2] == "%" else 1e4)
    if share > highest:
        raise InputError(f"`--{flag} {text}` is over {highest:.0%}. Check its unit: {example}.")
    return share


def _with_lists(raw: Mapping[str, Any]) -> dict[str, Any]:
    """Wrap a single value wherever a list is expected, and let a bare number be refused by name."""
    wrapped = dict(raw)
    for key in raw.keys() & {"models", "top", "cost", "position"}:
        value = raw[key].tolist() if hasattr(raw[key], "tolist") else raw[key]
        wrapped[key] = list(value) if isinstance(value, range) else as_list(value)
    if "cost" in raw:
        wrapped["cost"] = list(map(str, wrapped["cost"]))
    if "borrow" in raw:
        wrapped["borrow"] = str(raw["borrow"])
    return wrapped
