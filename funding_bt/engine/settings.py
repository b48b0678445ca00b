"""The settings of a run: the keys of a scenario, which are also the arguments of `backtest`."""

from typing import Annotated, Any

from msgspec import Meta, field

from funding_bt.arguments import period
from funding_bt.data.request import DataSettings
from funding_bt.engine.schedule import ForecastSpec, WalkForward
from funding_bt.evaluation.design import Design
from funding_bt.evaluation.published import Published
from funding_bt.evaluation.thresholds import Threshold
from funding_bt.models.grids import Grid, expand
from funding_bt.models.interface import DEFAULT_WINDOW, window_seconds
from funding_bt.models.registry import DEFAULT_MODELS
from funding_bt.times import parse_duration


class Settings(DataSettings, frozen=True):
    """docs/commands.md describes each key."""

    description: str = ""
    models: tuple[str, ...] = ()
    grid: tuple[Grid, ...] = ()
    model_folder: str = ""
    leads: tuple[str, ...] = ()
    horizons: tuple[str, ...] = ()
    window: str = DEFAULT_WINDOW
    every: str | None = None
    out: str | None = None
    runs: str | None = None
    jobs: Annotated[int, Meta(ge=1, le=1024)] | None = None
    cluster: str | None = None
    baseline: str | None = None
    compare: Design = field(default_factory=Design)
    thresholds: tuple[Threshold, ...] = ()
    published: Published | None = None
    report: bool | str = False
    pnl: dict[str, Any] = field(default_factory=dict)  # checked by the package that uses it

    def model_names(self) -> list[str]:
        """Return the texts that name the models in results."""
        listed = [*self.models, *expand(self.grid, self.window)]
        added = ["trailing"] * bool(self.horizons) + ["running"] * bool(self.leads)
        return list(dict.fromkeys(listed or (*DEFAULT_MODELS, *added)))

    def specs(self) -> tuple[ForecastSpec, ...]:
        """Return what is to be forecast: every lead with every horizon."""
        leads, horizons = (
            dict.fromkeys(parse_duration(text, flag) for text in texts) or [None]
            for texts, flag in ((self.leads, "--lead"), (self.horizons, "--horizon"))
        )
        return tuple(ForecastSpec(lead, horizon) for lead in leads for horizon in horizons)

    def schedule(self) -> WalkForward:
        """Return the schedule of a backtest's origins."""
        every = None if self.every is None else parse_duration(self.every, "--every")
        window = window_seconds(self.window, "--window")
        return WalkForward(window, *period(self.start, self.end), every)
